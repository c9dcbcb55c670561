package io.ratelimit.internal.startup;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitDefinition;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.properties.RateLimitProperties;
import io.ratelimit.internal.store.RoutingBucketStore;

/** Rejects a limit whose choice of store would discard its usage. */
record StoreValidator(RateLimitProperties properties, LimitRegistry limits, RoutingBucketStore routingStore) {
    /**
     * Rejects a limit that needs a shared or durable store, if its store is memory only because none was configured.
     */
    void validateDefaultStore(Limit limit) {
        LimitDefinition definition = limit.getDefinition();
        if (properties.store() != null
                || definition.store() != null
                || routingStore.getDefaultStoreType() != StoreType.MEMORY) {
            return;
        }
        if (definition.quota().window().isLongerThanDay() && !limits.isRuntimeLimit(limit)) {
            throw new ConfigValue(
                            definition.quota().window().toString(),
                            definition.attributeOrigins().getOrDefault("window", ""))
                    .createInvalidException(
                            "but no store is configured, so each restart would discard the usage of the limit '"
                                    + limit.getName() + "'",
                            "Set ratelimit.store, or this limit's store, to redis or jdbc. To accept the loss, set it to memory");
        }
        if (definition.namespace() != null) {
            throw new ConfigValue(
                            definition.namespace(),
                            definition.attributeOrigins().getOrDefault("namespace", ""))
                    .createInvalidException(
                            "but there is no store that applications could share",
                            "Add spring-boot-starter-data-redis, or set ratelimit.store. With 'memory', each instance counts separately");
        }
    }

    /**
     * Rejects a refresh that moves a limit to another store or namespace, because the limit's usage and the permits of
     * its running calls would remain in the previous location.
     */
    void requireUnchangedStores(LimitRegistry refreshedLimits) {
        for (Limit refreshedLimit : refreshedLimits.getLimits()) {
            Limit currentLimit = limits.findLimit(refreshedLimit.getName());
            if (currentLimit != null
                    && !routingStore
                            .resolveDestination(currentLimit)
                            .equals(routingStore.resolveDestination(refreshedLimit))) {
                throw new InvalidLimitException(
                        "The limit '" + refreshedLimit.getName() + "'",
                        "would move from " + routingStore.resolveDestination(currentLimit) + " to "
                                + routingStore.resolveDestination(refreshedLimit) + ", which would discard its usage",
                        "Restart the application to change a limit's store");
            }
        }
    }
}

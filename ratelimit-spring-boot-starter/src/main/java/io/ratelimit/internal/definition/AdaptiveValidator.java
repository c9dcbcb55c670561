package io.ratelimit.internal.definition;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.model.Quota;

/** Rejects the attributes that contradict the adaptive algorithm, or that only the adaptive algorithm supports. */
final class AdaptiveValidator {
    private AdaptiveValidator() {}

    static void validateDeclaration(Declaration declaration, Algorithm algorithm) {
        ConfigValue minLimitValue = declaration.getValue(Attribute.MIN_LIMIT);
        if (algorithm != Algorithm.ADAPTIVE) {
            if (minLimitValue != null) {
                throw minLimitValue.createInvalidException(
                        "but only an adaptive limit has a floor", "Remove it, or set algorithm to adaptive");
            }
            return;
        }
        long ceiling = declaration.parseValue(Attribute.LIMIT, Long.class, Quota.NO_MAX_LIMIT);
        if (minLimitValue != null && minLimitValue.parsePermits(1) > ceiling) {
            throw minLimitValue.createInvalidException(
                    "which is more than the limit of " + ceiling, "Lower min-limit, or raise limit");
        }
        ConfigValue storeValue = declaration.getValue(Attribute.STORE);
        if (storeValue != null && storeValue.parseEnum(StoreType.class) != StoreType.MEMORY) {
            throw storeValue.createInvalidException("but an adaptive limit is always in memory", "Remove it");
        }
        ConfigValue namespaceValue = declaration.getValue(Attribute.NAMESPACE);
        if (namespaceValue != null) {
            throw namespaceValue.createInvalidException("but each instance has its own adaptive limit", "Remove it");
        }
        ConfigValue callerLimitValue =
                declaration.tiers().values().stream().findAny().orElse(declaration.getValue(Attribute.LIMIT_FROM));
        if (callerLimitValue != null) {
            throw callerLimitValue.createInvalidException(
                    "but an adaptive limit has one bucket for all callers", "Use priority or shareBy instead");
        }
    }
}

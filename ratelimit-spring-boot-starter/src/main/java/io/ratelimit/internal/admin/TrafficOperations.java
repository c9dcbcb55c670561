package io.ratelimit.internal.admin;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.sync.RepositoryStatus;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.telemetry.traffic.TrafficAggregator;
import io.ratelimit.internal.telemetry.traffic.TrafficViews;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Builds the console's traffic statistics, aggregated over all instances. */
public final class TrafficOperations {

    private record StoreView(
            String type, boolean degraded, @Nullable String cause) implements Json.Value {}

    private final BucketResolver resolver;
    private final Supplier<@Nullable TrafficAggregator> aggregatorSupplier;

    TrafficOperations(BucketResolver resolver, Supplier<@Nullable TrafficAggregator> aggregatorSupplier) {
        this.resolver = resolver;
        this.aggregatorSupplier = aggregatorSupplier;
    }

    public Map<String, Object> buildClusterView() {
        BucketStore.Status storeStatus = resolver.engine().getBucketStore().getStatus();
        RepositoryStatus repositoryStatus = resolver.policyService().getStatus();
        return Json.merge(
                requireViews().buildClusterView(),
                Map.of(
                        "store",
                                Json.merge(new StoreView(
                                        storeStatus.type(),
                                        storeStatus.degraded(),
                                        storeStatus.remote() == null
                                                ? null
                                                : storeStatus.remote().cause())),
                        "repository",
                                Json.merge(
                                        new StoreView(repositoryStatus.type(), !repositoryStatus.reachable(), null))));
    }

    public Map<String, Object> buildCallersView(String limitName) {
        return requireViews().buildCallersView(resolver.requireLimit(limitName));
    }

    public Map<String, Object> buildSizingView(
            String limitName, @Nullable String tier, @Nullable String candidateLimit) {
        Limit limit = resolver.requireLimit(limitName);
        if (limit.getDefinition().quota().isConcurrency()) {
            throw new InvalidLimitException(
                    "name", "is a concurrency limit, and sizing requires a window", "Monitor its rejections instead");
        }
        String tierName = tier == null
                ? ""
                : requireNonNull(
                        PolicyScope.ofTier(limit, new ConfigValue(tier, "tier")).tier());
        return requireViews()
                .buildSizingView(
                        limit,
                        tierName,
                        ConfigValue.parseOptional(candidateLimit, "limit", configValue -> configValue.parsePermits(0)));
    }

    private TrafficViews requireViews() {
        TrafficAggregator aggregator = aggregatorSupplier.get();
        if (aggregator == null) {
            throw new ManagementException(
                    ManagementException.Reason.NOT_FOUND,
                    null,
                    "Nothing is gathered unless the ratelimits-console endpoint is exposed.");
        }
        return aggregator.getViews();
    }
}

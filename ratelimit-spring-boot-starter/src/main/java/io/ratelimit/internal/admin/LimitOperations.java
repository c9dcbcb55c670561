package io.ratelimit.internal.admin;

import com.fasterxml.jackson.annotation.JsonUnwrapped;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.adapter.login.AccountStatus;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitDefinition;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyFactory;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.adaptive.AdaptiveStore;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Describes the limits, their overrides and their statistics. */
public final class LimitOperations {
    private static final int MAX_LISTED_OVERRIDES = 100;

    private record Overview(
            String store,
            boolean degraded,
            String repository,
            @Nullable Boolean policiesEnabled,
            @Nullable String rejectedConfiguration,
            List<LimitView> limits)
            implements Json.Value {}

    private record LimitView(
            String name,
            @JsonUnwrapped Quota.View quota,
            Mode mode,
            @Nullable String store,
            @Nullable String namespace,
            @Nullable String disagreement,
            @Nullable String hostsWarning,
            @Nullable List<String> lockout,
            @Nullable String maxPause,
            @Nullable Boolean showKey,
            @Nullable Boolean prefetch,
            @Nullable String tolerance,
            @Nullable List<String> thresholds,
            @Nullable AdaptiveView adaptive,
            @Nullable Long inFlight,
            @Nullable Long waiting,
            @Nullable Boolean fixed,
            @Nullable Boolean byAccount,
            @Nullable Map<String, Long> tiers,
            @Nullable Map<String, Long> unknownTiers,
            @Nullable String key,
            List<String> appliesTo,
            Map<String, String> sources,
            long allowed,
            long rejected,
            long shadowRejected)
            implements Json.Value {}

    private record AdaptiveView(
            boolean overloaded, @Nullable Long currentLimit, long minLimit) implements Json.Value {}

    private record LimitDetail(
            List<?> overrides,
            List<?> mostRefused,
            @Nullable BucketView bucket) implements Json.Value {}

    private final BucketResolver resolver;
    private final BucketOperations bucketOperations;
    private final LimitRegistry limits;
    private final RateLimitEngine engine;
    private final PolicyService policyService;

    LimitOperations(BucketResolver resolver, BucketOperations bucketOperations) {
        this.resolver = resolver;
        this.bucketOperations = bucketOperations;
        this.limits = resolver.limits();
        this.engine = resolver.engine();
        this.policyService = resolver.policyService();
    }

    public Map<String, Object> buildOverview() {
        BucketStore.Status storeStatus = engine.getBucketStore().getStatus();
        return Json.merge(new Overview(
                storeStatus.type(),
                storeStatus.degraded(),
                policyService.getStatus().type(),
                policyService.getRegistry().isEnabled() ? null : false,
                limits.getConfigurationError(),
                limits.getLimits().stream().map(this::describeLimit).toList()));
    }

    public Map<String, Object> buildLimitDetail(String limitName, @Nullable String key, @Nullable String bucketId) {
        Limit limit = resolver.requireLimit(limitName);
        BucketKey bucketKey = resolver.resolveBucket(limit, key, bucketId);
        PolicyRegistry registry = policyService.getRegistry();
        Stream<Policy> globalAndTierOverrides = Stream.concat(
                        Stream.of(PolicyScope.ALL_CALLERS),
                        limit.getDefinition().tiers().keySet().stream().map(PolicyScope::ofTier))
                .flatMap(scope -> registry.findPoliciesInScope(limitName, scope).stream());
        Stream<Policy> bucketOverrides = bucketKey == null
                ? registry.streamPoliciesForLimit(limitName)
                        .filter(policy -> policy.scope().bucketId() != null)
                : resolver.streamOverrides(bucketKey);
        List<?> overrides = Stream.concat(globalAndTierOverrides, bucketOverrides.limit(MAX_LISTED_OVERRIDES))
                .filter(policy -> !policy.equals(registry.findDefiningPolicy(limitName))
                        || !policy.scope().isAllCallers())
                .map(OverrideOperations::describePolicy)
                .toList();
        return Json.merge(
                describeLimit(limit),
                new LimitDetail(
                        overrides,
                        resolver.rejectionTracker().listMostRejected(limit),
                        bucketKey == null ? null : bucketOperations.describeBucket(bucketKey)));
    }

    private LimitView describeLimit(Limit limit) {
        Quota quota = limit.getEffectiveQuota(null, engine.getTicker());
        Map<String, String> sources = new LinkedHashMap<>(limit.getDefinition().attributeOrigins());
        PolicyRegistry registry = policyService.getRegistry();
        for (Policy policy : registry.isEnabled()
                ? registry.findPoliciesInScope(limit.getName(), PolicyScope.ALL_CALLERS)
                : List.<Policy>of()) {
            Stream.of("limit", "window", "burst", "mode")
                    .filter(Json.merge(policy.toView())::containsKey)
                    .forEach(field -> sources.put(field, "policy " + policy.getId()));
        }
        if (limit.getOverrides().isLocalShadowEnabled(engine.getTicker()::now)) {
            sources.put("mode", "this instance alone");
        }
        Map<String, Long> tiers = limit.getEffectiveTierLimits(null, engine.getTicker());
        LimitStatistics statistics = limit.getStatistics();
        Map<String, Long> unknownTiers = statistics.unknownTiers.getCounts();
        LimitDefinition definition = limit.getDefinition();
        return new LimitView(
                limit.getName(),
                quota.toView(),
                quota.mode(),
                Optional.ofNullable(limit.getDefinition().store())
                        .map(Names::formatEnum)
                        .orElse(null),
                definition.namespace(),
                limit.getNamespaceConflict(),
                describeUnusedHosts(limit),
                limit.hasLockout()
                        ? definition.lockoutDurations().stream()
                                .map(Names::formatDuration)
                                .toList()
                        : null,
                definition.outbound() || sources.containsKey("maxPause")
                        ? Names.formatDuration(definition.maxPause())
                        : null,
                definition.showsKeys() ? true : null,
                definition.prefetchEnabled() ? true : null,
                definition.tolerance().isZero() ? null : definition.tolerance().toString(),
                definition.thresholds().isEmpty()
                        ? null
                        : definition.thresholds().stream()
                                .map(threshold -> threshold.percentage().toString())
                                .toList(),
                describeAdaptiveState(limit),
                quota.isConcurrency() ? statistics.activePermits.sum() : null,
                quota.isConcurrency() ? statistics.waitingCount.sum() : null,
                PolicyFactory.isManagementLimit(limit.getName()) ? true : null,
                AccountStatus.isKeyedByAccount(limit.getName()) ? true : null,
                tiers.isEmpty() ? null : tiers,
                unknownTiers.isEmpty() ? null : unknownTiers,
                limit.getKeyExpressions().isEmpty() ? null : String.join(" | ", limit.getKeyExpressions()),
                limit.getBindings().stream()
                        .map(Limit.BindingDescriptor::location)
                        .toList(),
                sources,
                statistics.allowedCount.sum(),
                statistics.rejectedCount.sum(),
                statistics.shadowRejectedCount.sum());
    }

    private @Nullable AdaptiveView describeAdaptiveState(Limit limit) {
        AdaptiveStore.AdaptiveStatus status = engine.findAdaptiveStatus(limit);
        return status == null
                ? null
                : new AdaptiveView(
                        status.overloaded(),
                        status.currentLimit(),
                        limit.getDefinition().minLimit());
    }

    /**
     * Returns a warning if {@code limit} has hosts but has not checked any call, which suggests that the application
     * uses an unsupported HTTP client. Otherwise returns null.
     */
    private @Nullable String describeUnusedHosts(Limit limit) {
        Declaration declaration = limits.findConfiguredDeclaration(limit.getName());
        return declaration == null
                        || declaration.route().hosts().isEmpty()
                        || limit.getStatistics().getCheckCount() > 0
                ? null
                : "This limit has seen no call since this instance started. If the application has called its hosts,"
                        + " it uses an HTTP client that the hosts property does not support.";
    }
}

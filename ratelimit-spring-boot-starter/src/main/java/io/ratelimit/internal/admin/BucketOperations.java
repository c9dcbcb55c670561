package io.ratelimit.internal.admin;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.BucketReset;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Reads and resets a bucket that an operator identifies by key or by bucket id. */
public final class BucketOperations {
    private final BucketResolver resolver;
    private final RateLimitEngine engine;
    private final PolicyService policyService;

    BucketOperations(BucketResolver resolver) {
        this.resolver = resolver;
        this.engine = resolver.engine();
        this.policyService = resolver.policyService();
    }

    public Map<String, Object> resetBucket(Actor actor, AdminTarget target) {
        Limit limit = resolver.requireLimit(target.limitName());
        BucketKey bucketKey = resolver.resolveBucket(limit, target.key(), target.bucketId());
        if (bucketKey == null) {
            throw new InvalidLimitException("key", "is missing", "Specify a key or a bucketId");
        }
        LimitResult resultBeforeReset = resolver.lookUpBucket(bucketKey);

        Long discardedPermits = resultBeforeReset.outcome() instanceof Snapshot snapshot
                ? snapshot.usage().usedPermits()
                : null;
        BucketKey restoredKey = resolver.rejectionTracker().restoreKey(bucketKey);
        return Json.merge(
                describeBucket(restoredKey, engine.getBucketInspector().resetBuckets(BucketQuery.of(restoredKey))),
                Map.of("resource", limit.getName()),
                discardedPermits == null ? Map.of() : Map.of("discarded", discardedPermits),
                policyService
                        .getHistory()
                        .recordReset(
                                actor,
                                new BucketReset(
                                        limit.getName(), bucketKey.getId().toString(), discardedPermits, false)));
    }

    BucketView describeBucket(BucketKey requestedKey) {
        BucketKey key = resolver.rejectionTracker().restoreKey(requestedKey);
        return describeBucket(key, resolver.lookUpBucket(key));
    }

    private BucketView describeBucket(BucketKey key, LimitResult result) {
        boolean isLimitKnown = result.hasStoredBucket()
                || engine.getBucketInspector().canResolveQuotaParameters(BucketQuery.of(key))
                || (policyService.getRegistry().isEnabled()
                        && resolver.streamOverrides(key)
                                .anyMatch(policy -> policy.quotaPatch().limit() != null));
        return BucketView.of(result, isLimitKnown ? describeLimitSource(key, result.getQuota()) : null, isLimitKnown);
    }

    /**
     * Describes the source of the bucket's effective limit. In order of precedence, the source is an override,
     * {@code limitFrom}, the tier, or the limit's declaration.
     */
    private String describeLimitSource(BucketKey key, Quota quota) {
        PolicyRegistry registry = policyService.getRegistry();
        String limitName = key.getLimit().getName();
        List<Policy> policiesByPrecedence = Stream.of(
                        registry.findPoliciesInScope(limitName, PolicyScope.ALL_CALLERS).stream(),
                        registry.findPoliciesInScope(limitName, PolicyScope.ofTier(quota.getTier())).stream()
                                .filter(policy -> !quota.getTier().isEmpty()),
                        resolver.streamOverrides(key))
                .flatMap(policyStream -> policyStream)
                .filter(policy -> registry.isEnabled() && policy.quotaPatch().limit() != null)
                .toList();
        if (!policiesByPrecedence.isEmpty()) {
            Policy effectivePolicy = policiesByPrecedence.getLast();
            String scopeDescription = effectivePolicy.scope().isAllCallers()
                    ? "everyone"
                    : effectivePolicy.scope().tier() != null
                            ? "the tier " + effectivePolicy.scope().tier()
                            : "this caller";
            return "policy " + effectivePolicy.getId() + ", for " + scopeDescription;
        }
        if (quota.parameters().limit() != null) {
            return "limitFrom";
        }
        return quota.getTier().isEmpty()
                ? key.getLimit().getDefinition().attributeOrigins().getOrDefault("limit", "")
                : "the tier " + quota.getTier();
    }
}

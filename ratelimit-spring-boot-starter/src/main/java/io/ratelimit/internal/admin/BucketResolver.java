package io.ratelimit.internal.admin;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.KeyFormatValidator;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.telemetry.traffic.RejectionTracker;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Resolves the limit and the bucket that an operator specifies. Lookups and writes both use this class, so they always
 * select the same bucket.
 */
record BucketResolver(
        LimitRegistry limits,
        RateLimitEngine engine,
        PolicyService policyService,
        KeyFormatValidator keyFormatValidator,
        RejectionTracker rejectionTracker) {

    Limit requireLimit(String limitName) {
        Limit limit = limits.findLimit(limitName);
        if (limit == null) {
            throw new ManagementException(
                    ManagementException.Reason.NOT_FOUND, "name", "There is no limit of that name.");
        }
        return limit;
    }

    /**
     * Returns the bucket for {@code key} or {@code bucketId}, or null if both are null.
     *
     * <p>An operator may pass a bucket id as {@code key}, and a real key can have the format of an id. In that case the
     * method selects the interpretation whose bucket is in use, and throws if neither bucket is in use.
     */
    @Nullable
    BucketKey resolveBucket(Limit limit, @Nullable String key, @Nullable String bucketId) {
        if (key != null && (bucketId != null || key.isBlank())) {
            throw new InvalidLimitException(
                    "key", "is blank, or is combined with a bucketId", "Specify a key or a bucketId");
        }
        if (key == null) {
            return ConfigValue.parseOptional(bucketId, "bucketId", id -> BucketKey.of(limit, BucketId.parse(id)));
        }
        BucketKey bucketByKey = BucketKey.of(limit, key, CallContext.NONE);
        if (!BucketId.isValid(key) || isBucketInUse(bucketByKey)) {
            validateKeyFormat(bucketByKey);
            return bucketByKey;
        }
        BucketKey bucketById = BucketKey.of(limit, BucketId.parse(new ConfigValue(key, "key")));
        if (isBucketInUse(bucketById)) {
            return bucketById;
        }
        throw new InvalidLimitException(
                "key",
                "could be a key or a bucket's id, and neither is in use",
                "Pass it as bucketId if it is an id; if it is a key, its bucketId is " + bucketByKey.getId());
    }

    /**
     * Rejects a key that none of the limit's bindings can produce. The key is accepted if its bucket is in use anyway,
     * for example through the programmatic API.
     */
    private void validateKeyFormat(BucketKey bucketKey) {
        if (bucketKey.getLimit().getDefinition().quota().isAdaptive() && BucketKey.ALL.equals(bucketKey.getText())) {
            return;
        }
        String key = bucketKey.getText();
        List<@Nullable String> corrections = new ArrayList<>();
        for (Limit.BindingDescriptor binding : key == null
                ? List.<Limit.BindingDescriptor>of()
                : bucketKey.getLimit().getBindings()) {
            corrections.add(
                    binding.constantKey() != null && !binding.constantKey().equals(key)
                            ? "no key, because the limit has one global bucket; or " + binding.constantKey()
                            : keyFormatValidator.suggestCorrection(binding.keyKind(), requireNonNull(key)));
        }
        if (!corrections.isEmpty() && !corrections.contains(null) && !isBucketInUse(bucketKey)) {
            throw new InvalidLimitException(
                    "key",
                    "would never match, because '" + bucketKey.getLimit().getName() + "' is keyed by "
                            + String.join(" and ", bucketKey.getLimit().getKeyExpressions()),
                    "Give " + corrections.getFirst());
        }
    }

    private boolean isBucketInUse(BucketKey bucketKey) {
        return rejectionTracker.containsBucket(bucketKey)
                || streamOverrides(bucketKey).findAny().isPresent()
                || lookUpBucket(bucketKey).hasStoredBucket();
    }

    LimitResult lookUpBucket(BucketKey bucketKey) {
        return engine.getBucketInspector().lookUpBucket(BucketQuery.of(bucketKey));
    }

    Stream<Policy> streamOverrides(BucketKey bucketKey) {
        return bucketKey.getAllIds().stream()
                .flatMap(
                        id -> policyService
                                .getRegistry()
                                .findPoliciesInScope(bucketKey.getLimit().getName(), PolicyScope.of(id))
                                .stream());
    }
}

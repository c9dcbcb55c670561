package io.ratelimit.test;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.springframework.util.Assert;

/**
 * Lets a test advance the limiter's clock and exhaust buckets. {@link AutoConfigureRateLimits} registers a bean of this
 * type.
 */
public final class RateLimitTester {

    private static final Actor ACTOR = new Actor("(test)", "local", "", null);

    private final ManualTicker ticker;
    private final LimitRegistry registry;
    private final RateLimitEngine engine;
    private final BucketStore bucketStore;
    private final PolicyService policyService;
    private final UsedBucketTracker usedBuckets;
    private final Instant startTime;

    RateLimitTester(
            ManualTicker ticker,
            LimitRegistry registry,
            RateLimitEngine engine,
            BucketStore bucketStore,
            PolicyService policyService) {
        this.ticker = ticker;
        this.registry = registry;
        this.engine = engine;
        this.bucketStore = bucketStore;
        this.policyService = policyService;
        this.startTime = now();
        this.usedBuckets = new UsedBucketTracker(bucketStore);
        engine.addObserver(usedBuckets);
    }

    /** Returns the current time on the limiter's clock. */
    public Instant now() {
        return Ticker.instant(ticker.now());
    }

    /**
     * Advances the limiter's clock by {@code duration}. As a result, permits are replenished, waiting calls whose
     * reservations are due proceed, and temporary overrides expire.
     *
     * @throws IllegalArgumentException if {@code duration} is negative
     */
    public void advance(Duration duration) {
        ticker.advanceTime(duration);
    }

    /** Returns the number of calls that are waiting for a permit under their {@code maxWait}. */
    public int waiting() {
        return engine.getWaiterCount();
    }

    /**
     * Acquires all remaining permits of a limit that has one global bucket.
     *
     * @param name the name of the limit
     * @throws IllegalArgumentException if the limit does not exist, or if it has a separate bucket for each key
     */
    public void exhaust(String name) {
        Limit limit = requireLimit(name);
        if (!limit.getBindings().stream().allMatch(Limit.BindingDescriptor::hasGlobalBucket)) {
            throw new IllegalArgumentException(
                    "Limit '" + name + "' has no global bucket, because its key expressions are "
                            + limit.getKeyExpressions() + ". Call exhaust(name, key)");
        }
        exhaust(
                name,
                requireNonNullElse(
                        limit.getBindings().isEmpty()
                                ? null
                                : limit.getBindings().getFirst().constantKey(),
                        BucketKey.ALL));
    }

    /**
     * Acquires all remaining permits in the bucket for {@code key}. Metrics and listeners do not record this
     * acquisition.
     *
     * <p>This method uses the quota of the key's tier. If the key does not determine the tier, it uses the quota of the
     * largest tier, so a caller on a smaller tier may then have to wait for up to one window.
     *
     * @param name the name of the limit
     * @param key the value that the limit's key expression produces, such as {@code "user:alice"} for {@code caller}
     * @throws IllegalArgumentException if the limit does not exist, or if {@code key} is not a valid key
     */
    public void exhaust(String name, Object key) {
        Limit limit = requireLimit(name);
        String keyText = toKeyText(key);
        String resolvedTier = BucketQuery.of(BucketKey.of(limit, keyText, CallContext.NONE))
                .withRawKey(key)
                .evaluateTier();
        if (resolvedTier != null) {
            acquireRemainingPermits(createRequest(limit, keyText, resolvedTier));
            return;
        }
        // Usage carries over between tiers, so the tier with the largest capacity is exhausted last.
        Stream.concat(Stream.of(""), limit.getDefinition().tiers().keySet().stream())
                .map(tier -> createRequest(limit, keyText, tier))
                .sorted(Comparator.comparingLong(request -> request.quota().getCapacity()))
                .forEach(this::acquireRemainingPermits);
    }

    /**
     * Acquires all remaining permits in the bucket for {@code key}, as calls by a caller on {@code tier} would.
     *
     * @param name the name of the limit
     * @param key the value that the limit's key expression produces
     * @param tier the name of the tier. For an unknown tier, the limit's default quota applies.
     * @throws IllegalArgumentException if the limit does not exist, or if {@code key} is not a valid key
     */
    public void exhaust(String name, Object key, String tier) {
        acquireRemainingPermits(createRequest(requireLimit(name), toKeyText(key), tier));
    }

    private LimitRequest createRequest(Limit limit, String keyText, String tier) {
        BucketKey bucketKey = BucketKey.of(limit, keyText, CallContext.NONE);
        return LimitRequest.of(
                bucketKey,
                engine.getQuotaResolver()
                        .resolveQuota(bucketKey, resolveQuotaParameters(bucketKey, tier), CallContext.NONE),
                1,
                CallContext.NONE);
    }

    /**
     * Returns the quota parameters for {@code tier}. They include the caller's {@code limitFrom} and {@code anchor}
     * values if those expressions can be evaluated from {@code bucketKey} alone.
     */
    private CallerQuotaParameters resolveQuotaParameters(BucketKey bucketKey, String tier) {
        return engine.getBucketInspector()
                .peekBucket(BucketQuery.of(bucketKey))
                .getQuota()
                .parameters()
                .withTier(tier);
    }

    private void acquireRemainingPermits(LimitRequest request) {
        usedBuckets.trackBucket(request);
        LimitResult result = applyRequest(request.toCheck(Peek::new));
        if (result.getRemaining() > 0) {
            result = applyRequest(request.withCommand(Acquire.of(result.getRemaining(), 0)));
        }
        if (!result.isCounted()) {
            throw result.toException();
        }
    }

    private LimitResult applyRequest(LimitRequest request) {
        return LimitResult.of(
                request, bucketStore.applyRequests(List.of(request)).join().getFirst());
    }

    private Limit requireLimit(String name) {
        Limit limit = registry.findLimit(name);
        if (limit == null) {
            throw new IllegalArgumentException("There is no limit named '" + name + "'. Use one of "
                    + registry.getLimits().stream().map(Limit::getName).toList());
        }
        return limit;
    }

    private static String toKeyText(Object key) {
        try {
            String keyText = ExpressionValues.toKeyText(key);
            Assert.notNull(keyText, "The key is null or blank");
            return keyText;
        } catch (Expression.EvaluationFailure failure) {
            throw new IllegalArgumentException("The key " + failure.getMessage(), failure);
        }
    }

    /**
     * Fires the timers that the previous test left pending, clears the limiter's state, and resets the clock to
     * {@link #startTime}.
     */
    void resetStateAndClock() {
        advance(Duration.ofDays(1));
        clearState();
        ticker.resetTime(startTime);
    }

    void clearState() {
        usedBuckets.resetBuckets();
        for (Policy policy : policyService.getRegistry().streamPoliciesAfter("").toList()) {
            // Deleting a run-time limit deletes its overrides too.
            if (policyService.getRegistry().findPolicy(policy.getId()) != null) {
                policyService.deletePolicy(ACTOR, policy.getId());
            }
        }
    }
}

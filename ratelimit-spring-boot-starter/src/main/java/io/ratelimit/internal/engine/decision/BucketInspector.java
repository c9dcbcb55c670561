package io.ratelimit.internal.engine.decision;

import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Limit.KeyExpression.Value;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Reads and resets buckets, and blocks until the store responds. If a query's tier or per-caller limit cannot be
 * evaluated, the last value stored in the bucket is used.
 */
public record BucketInspector(RequestDecider decider) {
    private static final Logger log = LoggerFactory.getLogger(BucketInspector.class);

    /** Reads the bucket in which the query's call would be counted, bypassing the cache. */
    public LimitResult peekBucket(BucketQuery query) {
        return inspectBuckets(query, false, Peek.of(query.cost()));
    }

    /** Reads a bucket of the query's key for any HTTP method, bypassing the cache. */
    public LimitResult lookUpBucket(BucketQuery query) {
        return inspectBuckets(query, true, Peek.of(query.cost()));
    }

    /** Refills every bucket of the query's key. Throws an exception if the store cannot apply the reset. */
    public LimitResult resetBuckets(BucketQuery query) {
        LimitResult result = inspectBuckets(query, true, new Reset());
        if (!result.isCounted()) {
            throw result.toException();
        }
        return result;
    }

    /**
     * Returns whether {@code query} alone determines the tier and the per-caller limit, so that no stored bucket needs
     * to be read.
     */
    public boolean canResolveQuotaParameters(BucketQuery query) {
        return resolveTier(query).isPresent()
                && evaluateOrIgnoreFailure(() -> query.evaluateQuotaParameter(Attribute.LIMIT_FROM))
                        .isPresent();
    }

    private static Optional<String> resolveTier(BucketQuery query) {
        return evaluateOrIgnoreFailure(() -> Optional.ofNullable(query.evaluateTier()));
    }

    /**
     * Applies {@code command} to the query's bucket. A key has a separate bucket for each window that may apply to it,
     * and the result describes the first bucket that has stored state. A reset is applied to all of these buckets.
     */
    private LimitResult inspectBuckets(BucketQuery query, boolean includeAllWindows, BucketCommand command) {
        QuotaResolver quotaResolver = decider.quotaResolver();
        Optional<String> tier = resolveTier(query);
        // An operator's lookup (includeAllWindows) must succeed even if an expression fails. A caller's peek must fail
        // instead, because it would report a quota that is not the caller's.
        Function<Attribute, Optional<Value>> parameterEvaluator = attribute -> includeAllWindows
                ? evaluateOrIgnoreFailure(() -> query.evaluateQuotaParameter(attribute))
                : query.evaluateQuotaParameter(attribute);
        Optional<Value> callerLimit = parameterEvaluator.apply(Attribute.LIMIT_FROM);
        CallerQuotaParameters quotaParameters = CallerQuotaParameters.of(
                tier.orElse(""),
                callerLimit.map(value -> (Long) value.object()).orElse(null),
                parameterEvaluator
                        .apply(Attribute.ANCHOR)
                        .map(value -> (Anchor) value.object())
                        .orElse(null));
        boolean parametersResolved = tier.isPresent() && callerLimit.isPresent();
        List<Quota> windowQuotas = parametersResolved && !includeAllWindows
                ? List.of(quotaResolver.resolveQuota(query.key(), quotaParameters, query.call()))
                : quotaResolver.resolveWindowQuotas(query.key(), quotaParameters, query.call(), includeAllWindows);
        Quota selectedQuota = windowQuotas.getFirst();
        for (Quota windowQuota : !parametersResolved || windowQuotas.size() > 1 ? windowQuotas : List.<Quota>of()) {
            Snapshot snapshot =
                    applyCommand(query, windowQuota, Peek.of(query.cost())).findSnapshot();
            if (snapshot != null && snapshot.storedTier() != null) {
                CallerQuotaParameters storedParameters = CallerQuotaParameters.of(
                        tier.orElse(snapshot.storedTier()),
                        callerLimit.isEmpty() ? Long.valueOf(snapshot.usage().lastLimit()) : quotaParameters.limit(),
                        quotaParameters.anchor());
                Quota resolvedQuota = parametersResolved
                        ? windowQuota
                        : quotaResolver.resolveQuota(query.key(), storedParameters, query.call());
                selectedQuota = resolvedQuota.series().equals(windowQuota.series()) ? resolvedQuota : windowQuota;
                break;
            }
        }
        LimitResult result = decider.withOverrideExpiry(applyCommand(query, selectedQuota, command));
        windowQuotas.stream()
                .filter(otherQuota -> command instanceof Reset
                        && !otherQuota.series().equals(result.getQuota().series()))
                .forEach(otherQuota -> applyCommand(query, otherQuota, command));
        return result;
    }

    private static <T> Optional<T> evaluateOrIgnoreFailure(Supplier<Optional<T>> parameterSupplier) {
        try {
            return parameterSupplier.get();
        } catch (RuntimeException e) {
            log.debug(
                    "An expression failed, so the bucket's last stored tier and limit are used: error={}",
                    e.getClass().getName());
            return Optional.empty();
        }
    }

    private LimitResult applyCommand(BucketQuery query, Quota quota, BucketCommand command) {
        LimitRequest request = LimitRequest.of(query.key(), quota, query.cost(), query.call());
        return decider.applyRequests(List.of(request.withCommand(command)))
                .join()
                .getFirst();
    }
}

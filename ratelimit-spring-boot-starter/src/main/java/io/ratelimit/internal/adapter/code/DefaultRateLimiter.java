package io.ratelimit.internal.adapter.code;

import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.ratelimit.Decision;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.RateLimiter;
import io.ratelimit.Usage;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.ActiveCallStack;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Share;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.thread.Futures;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.Assert;

/**
 * The {@link RateLimiter} bean. It looks up the limit by name, and submits each request to the {@link RateLimitEngine}.
 */
public final class DefaultRateLimiter implements RateLimiter {
    private static final Logger log = LoggerFactory.getLogger(DefaultRateLimiter.class);

    private final Set<String> limitsWarnedOfMissingCaller = ConcurrentHashMap.newKeySet();
    private final LimitRegistry limitRegistry;
    private final RateLimitEngine engine;
    private final Supplier<CallContext> currentCall;

    public DefaultRateLimiter(LimitRegistry limitRegistry, RateLimitEngine engine, Supplier<CallContext> currentCall) {
        this.limitRegistry = limitRegistry;
        this.engine = engine;
        this.currentCall = currentCall;
    }

    @Override
    public RateLimitRequest request(String name, @Nullable Object key) {
        return new FluentRequest(this, name, key, 1, null, Duration.ZERO, 0, null);
    }

    @Override
    public boolean reset(String name, @Nullable Object key) {
        return engine.getBucketInspector()
                .resetBuckets(createQuery(requireLimit(name), key, 1, null))
                .hasStoredBucket();
    }

    @Override
    public Permit current(String name) {
        Permit permit = ActiveCallStack.findPermit(requireLimit(name), currentCall.get());
        Assert.state(
                permit != null,
                () -> "The current thread is executing no method or request that has the limit '" + name
                        + "'. Call current(name) in the limited method, and pass the Permit to other threads");
        return permit;
    }

    private Limit requireLimit(String name) {
        Limit limit = limitRegistry.findLimit(name);
        if (limit == null) {
            throw new IllegalArgumentException(
                    "There is no limit named '" + name + "'. Declare it under ratelimit.limits, or in @RateLimited");
        }
        return limit;
    }

    private BucketQuery createQuery(Limit limit, @Nullable Object key, long cost, @Nullable String tier) {
        if (cost < 0) {
            throw new InvalidRateLimitRequestException(limit.getName(), "its cost is negative", null);
        }
        try {
            String keyText = ExpressionValues.toKeyText(key);
            CallContext call = keyText == null ? currentCall.get() : CallContext.NONE;
            if (keyText == null && call.getCaller() == null && limitsWarnedOfMissingCaller.add(limit.getName())) {
                log.warn(
                        "The key is blank and the limiter found no caller, so all such calls share one bucket: limit={}",
                        limit.getName());
            }
            return new BucketQuery(BucketKey.of(limit, keyText, call), key, cost, call, currentCall, tier);
        } catch (Expression.EvaluationFailure failure) {
            throw LimitBinding.createInvalidRequestException(limit, Attribute.KEY, failure);
        }
    }

    private LimitRequest toLimitRequest(FluentRequest fluentRequest) {
        Assert.isTrue(!fluentRequest.maxWait.isNegative(), "maxWait must not be negative");
        LimitRequest request = createAcquisition(fluentRequest);
        Duration clampedMaxWait = fluentRequest.maxWait.compareTo(ConfigValue.MAX_DURATION) < 0
                ? fluentRequest.maxWait
                : ConfigValue.MAX_DURATION;
        return clampedMaxWait.isZero() ? request : request.withMaxWait(clampedMaxWait.toNanos());
    }

    private LimitRequest createAcquisition(FluentRequest fluentRequest) {
        Limit limit = requireLimit(fluentRequest.name);
        Quota quota = limit.getDefinition().quota();
        if (!quota.isAdaptive() && fluentRequest.explicitPriority == 0 && fluentRequest.tenant == null) {
            return createQuery(limit, fluentRequest.key, fluentRequest.permits, fluentRequest.explicitTier)
                    .toRequest(engine.getQuotaResolver());
        }
        if (!quota.isConcurrency()) {
            throw InvalidRateLimitRequestException.ofApplicationError(
                    limit.getName(), "priority() and shareBy() need algorithm=adaptive or algorithm=concurrency", null);
        }
        String tenantText;
        try {
            tenantText = ExpressionValues.toKeyText(fluentRequest.tenant);
        } catch (Expression.EvaluationFailure failure) {
            throw LimitBinding.createInvalidRequestException(limit, Attribute.SHARE_BY, failure);
        }
        // An adaptive limit has one bucket, and its key identifies the tenant.
        Object key = quota.isAdaptive() ? requireNonNullElse(tenantText, BucketKey.ALL) : fluentRequest.key;
        return createQuery(limit, key, fluentRequest.permits, fluentRequest.explicitTier)
                .toRequest(engine.getQuotaResolver())
                .withShare(new Share(fluentRequest.explicitPriority, requireNonNullElse(tenantText, "")));
    }

    /**
     * Returns {@code request}, or throws if it is for a concurrency limit. An operation that returns no {@link Permit}
     * could never release the concurrency permits.
     */
    private static LimitRequest requireNotConcurrency(LimitRequest request) {
        if (request.quota().isConcurrency()) {
            throw InvalidRateLimitRequestException.ofApplicationError(
                    request.getLimit().getName(),
                    "tryAcquire() and charge() are not supported for algorithm="
                            + Names.formatEnum(request.quota().algorithm()) + ". Call reserve() and close the Permit",
                    null);
        }
        return request;
    }

    private Decision chargeCost(LimitRequest request) {
        if (request.getPermits() > ConfigValue.MAX_PERMITS) {
            throw new InvalidRateLimitRequestException(
                    request.getLimit().getName(), "its cost is more than " + ConfigValue.MAX_PERMITS, null);
        }
        return validatePermit(admitRequest(request.toChargeRequest()), false).decision();
    }

    private boolean isUncounted(LimitRequest request) {
        return request.quota().mode() == Mode.OFF || request.getLimit().exemptsCaller(currentCall, engine.getTicker());
    }

    private CallPermit admitRequest(LimitRequest request) {
        return isUncounted(request)
                ? engine.createPermit(List.of(
                        LimitResult.createUncounted(request, engine.getTicker().now())))
                : engine.admitCall(
                        List.of(request), request.getMaxWaitNanos() == 0 ? CallContext.NONE : currentCall.get());
    }

    private <T> CompletableFuture<T> admitRequestAsync(
            Supplier<LimitRequest> requestSupplier, Function<CallPermit, T> resultMapper) {
        try {
            LimitRequest request = requestSupplier.get();
            CallContext inboundCall = request.getMaxWaitNanos() == 0 ? CallContext.NONE : currentCall.get();
            return isUncounted(request)
                    ? completedFuture(resultMapper.apply(admitRequest(request)))
                    : engine.admitCallAsync(
                            List.of(request),
                            inboundCall,
                            false,
                            permit -> completedFuture(resultMapper.apply(permit)));
        } catch (RuntimeException e) {
            return failedFuture(e);
        }
    }

    /**
     * Completes {@code permit} immediately and returns its decision, because the caller receives no {@link Permit} to
     * close.
     */
    private static Decision completeAndGetDecision(CallPermit permit) {
        if (permit.requiresCompletion()) {
            permit.completeCancelledCall();
        }
        return validatePermit(permit, false).decision();
    }

    /**
     * Returns {@code permit}, or throws if the store made no decision. If {@code throwOnRejection} is true, also throws
     * if the limit rejected the call.
     */
    private static Permit validatePermit(CallPermit permit, boolean throwOnRejection) {
        LimitResult rejection = permit.findRejection();
        if (rejection != null && (throwOnRejection || !rejection.isCounted())) {
            throw rejection.toException();
        }
        return permit;
    }

    private record FluentRequest(
            DefaultRateLimiter limiter,
            String name,
            @Nullable Object key,
            long permits,
            @Nullable String explicitTier,
            Duration maxWait,
            int explicitPriority,
            @Nullable Object tenant)
            implements RateLimitRequest {
        @Override
        public RateLimitRequest cost(long cost) {
            return new FluentRequest(limiter, name, key, cost, explicitTier, maxWait, explicitPriority, tenant);
        }

        @Override
        public RateLimitRequest tier(@Nullable String tier) {
            return new FluentRequest(limiter, name, key, permits, tier, maxWait, explicitPriority, tenant);
        }

        @Override
        public RateLimitRequest maxWait(Duration maxWait) {
            return new FluentRequest(limiter, name, key, permits, explicitTier, maxWait, explicitPriority, tenant);
        }

        @Override
        public RateLimitRequest priority(int priority) {
            return new FluentRequest(limiter, name, key, permits, explicitTier, maxWait, priority, tenant);
        }

        @Override
        public RateLimitRequest shareBy(@Nullable Object value) {
            return new FluentRequest(limiter, name, key, permits, explicitTier, maxWait, explicitPriority, value);
        }

        @Override
        public Decision peek() {
            LimitResult result = limiter.engine
                    .getBucketInspector()
                    .peekBucket(limiter.createQuery(limiter.requireLimit(name), key, permits, explicitTier));
            if (result.request().getLimit().exemptsCaller(limiter.currentCall, limiter.engine.getTicker())) {
                return LimitResult.createUncounted(result.request(), result.getDecidedAt())
                        .toDecision();
            }
            return validatePermit(limiter.engine.createPermit(List.of(result)), false)
                    .decision();
        }

        @Override
        public Decision tryAcquire() {
            return completeAndGetDecision(limiter.admitRequest(requireNotConcurrency(limiter.toLimitRequest(this))));
        }

        @Override
        public void pause(Duration duration) {
            Futures.joinUnlessOnEventLoop(limiter.engine.pauseBucket(limiter.toLimitRequest(this), duration));
        }

        @Override
        public Decision charge() {
            return limiter.chargeCost(requireNotConcurrency(limiter.toLimitRequest(this)));
        }

        @Override
        public Usage usage() {
            return readStoredBucket().toUsage();
        }

        @Override
        public Usage previousUsage() {
            Limit limit = limiter.requireLimit(name);
            Window window = limit.getDefinition().quota().window();
            if (!window.isRecurringCalendar()) {
                throw InvalidRateLimitRequestException.ofApplicationError(
                        limit.getName(),
                        "previousUsage() needs the window day, week, month or year, but window=" + window,
                        null);
            }
            return readStoredBucket().toPreviousUsage();
        }

        private LimitResult readStoredBucket() {
            LimitResult result = limiter.engine
                    .getBucketInspector()
                    .peekBucket(limiter.createQuery(limiter.requireLimit(name), key, 0, explicitTier));
            if (result.failure() != null) {
                throw new RateLimitUnavailableException(
                        result.request().getLimit().getName(), result.failure().getDescription());
            }
            return result;
        }

        @Override
        public Permit tryReserve() {
            return validatePermit(limiter.admitRequest(limiter.toLimitRequest(this)), false);
        }

        @Override
        public Permit reserve() {
            return validatePermit(limiter.admitRequest(limiter.toLimitRequest(this)), true);
        }

        @Override
        public CompletableFuture<Permit> reserveAsync() {
            return limiter.admitRequestAsync(
                    () -> limiter.toLimitRequest(this), permit -> validatePermit(permit, true));
        }

        @Override
        public CompletableFuture<Decision> tryAcquireAsync() {
            return limiter.admitRequestAsync(
                    () -> requireNotConcurrency(limiter.toLimitRequest(this)),
                    DefaultRateLimiter::completeAndGetDecision);
        }

        /** Omits {@code key}, which may be a secret. */
        @Override
        public String toString() {
            return "RateLimitRequest[" + name + "]";
        }
    }
}

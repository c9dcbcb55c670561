package io.ratelimit.internal.adapter.listener;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome.Unavailable;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.store.StoreFailure;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Admits one message to a limited listener method. If the message exceeds a limit, the consumer thread waits for
 * permits instead of rejecting the message.
 */
public final class ListenerAdmission {
    private static final Logger log = LoggerFactory.getLogger(ListenerAdmission.class);

    /**
     * The interval at which a blocked thread checks whether its container is stopping. Containers provide no callback
     * for that state.
     */
    private static final long STOP_CHECK_MILLIS = 50;

    /** How long the thread keeps waiting for a pending decision after its blocking time has elapsed. */
    private static final long GRACE_PERIOD_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

    private static final long MIN_RETRY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    private final RateLimitEngine engine;
    private final Delivery delivery;
    private final CallContext call;
    private final @Nullable Predicate<LimitResult> fallbackPredicate;
    private final long startedAt;

    /**
     * Creates the admission for one delivery, and records its start time.
     *
     * @param fallbackPredicate tests whether the method's fallback handles a rejection; null if the method has no
     *     fallback
     */
    public ListenerAdmission(
            RateLimitEngine engine,
            Delivery delivery,
            CallContext call,
            @Nullable Predicate<LimitResult> fallbackPredicate) {
        this.engine = engine;
        this.delivery = delivery;
        this.call = call;
        this.fallbackPredicate = fallbackPredicate;
        this.startedAt = engine.getTicker().now();
    }

    /**
     * Blocks until the message is admitted. The returned permit holds a rejection only if a fallback handles that
     * rejection, or if the cost exceeds the capacity of the bucket.
     *
     * @param requestSupplier builds the limit requests. It is called for each attempt, so that each attempt uses the
     *     effective quotas.
     * @throws DeliveryDeferredException if the consumer thread may not block any longer
     */
    public CallPermit awaitPermit(Supplier<List<LimitRequest>> requestSupplier) {
        while (true) {
            List<LimitRequest> requests = requestSupplier.get();
            long waitNanos = Math.clamp(delivery.getRemainingBlockingNanos(), 0, Delivery.MAX_WAIT_NANOS);
            Attempt attempt = new Attempt(requests, engine.getTicker().now() - startedAt, waitNanos, fallbackPredicate);
            CompletableFuture<CallPermit> permitFuture =
                    engine.attemptAdmission(attempt.buildRequests(), call, attempt::shouldRetry);
            if (!awaitCompletion(permitFuture)) {
                return deferOrChargeMessage(requests, 0);
            }
            CallPermit permit = permitFuture.join();
            LimitResult rejection = permit.findRejection();
            if (rejection == null || !attempt.shouldRetry(rejection)) {
                return permit;
            }
            logDelay(rejection);
            long delayNanos = computeRetryDelayNanos(rejection, waitNanos);
            if (delayNanos >= delivery.getRemainingBlockingNanos()
                    || rejection.getRetryNanos() > delivery.getRemainingBlockingNanos()) {
                return deferOrChargeMessage(requests, delayNanos);
            }
            if (!awaitCompletion(engine.getTicker().after(delayNanos))) {
                return deferOrChargeMessage(requests, 0);
            }
        }
    }

    /**
     * One admission attempt.
     *
     * @param elapsedNanos the total duration of the earlier attempts
     * @param waitNanos the maximum time that the engine waits for permits in this attempt
     */
    private record Attempt(
            List<LimitRequest> declaredRequests,
            long elapsedNanos,
            long waitNanos,
            @Nullable Predicate<LimitResult> fallbackPredicate) {

        List<LimitRequest> buildRequests() {
            return declaredRequests.stream()
                    .map(request -> request.withMaxWait(
                            fallbackPredicate == null
                                    ? waitNanos
                                    : Math.min(waitNanos, request.getMaxWaitNanos() - elapsedNanos)))
                    .toList();
        }

        boolean shouldRetry(LimitResult rejection) {
            boolean waitWasStopped = rejection.outcome() instanceof Unavailable
                    && (rejection.failure() == null || rejection.failure() == StoreFailure.SHUTDOWN);
            if (waitWasStopped) {
                return true;
            }
            if (fallbackPredicate != null && fallbackPredicate.test(rejection)) {
                long remainingNanos = declaredRequests.stream()
                        .filter(request -> request.key().isSameBucket(rejection.getKey()))
                        .mapToLong(request -> request.getMaxWaitNanos() - elapsedNanos)
                        .max()
                        .orElse(0);
                return remainingNanos > waitNanos && rejection.getRetryNanos() <= remainingNanos;
            }
            // An operator sets the limit to 0 to suspend a consumer, so such a rejection is retried instead of being
            // passed to the error handler.
            return rejection.getRetryNanos() != BucketLevel.NEVER
                    || rejection.getQuota().limit() == 0
                    || rejection.getQuota().window().isLifetime();
        }
    }

    /**
     * Returns the delay before the next attempt. The delay ends before the permits are available, so that the attempt
     * can reserve them and wait for the reservation in the engine.
     */
    private static long computeRetryDelayNanos(LimitResult rejection, long waitNanos) {
        if (!rejection.isCounted() || rejection.getQuota().isConcurrency()) {
            return MIN_RETRY_NANOS;
        }
        return Math.clamp(
                rejection.getRetryNanos() - Math.max(MIN_RETRY_NANOS, waitNanos / 2),
                Math.min(MIN_RETRY_NANOS, rejection.getRetryNanos()),
                Delivery.MAX_WAIT_NANOS);
    }

    /**
     * Waits for {@code future} to complete. If the thread must stop blocking first, cancels {@code future} and returns
     * false.
     */
    private boolean awaitCompletion(CompletableFuture<?> future) {
        try {
            while (!isDoneWithinCheckInterval(future)) {
                if (delivery.isContainerStopping() || delivery.getRemainingBlockingNanos() < -GRACE_PERIOD_NANOS) {
                    return !future.cancel(false);
                }
            }
            return true;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return !future.cancel(false);
        }
    }

    private static boolean isDoneWithinCheckInterval(CompletableFuture<?> future) throws InterruptedException {
        try {
            future.get(STOP_CHECK_MILLIS, TimeUnit.MILLISECONDS);
            return true;
        } catch (TimeoutException | ExecutionException e) {
            return future.isDone();
        }
    }

    /**
     * Defers the message if the broker can redeliver it. A message that is already acknowledged would be lost, so it is
     * instead charged and admitted, even though it exceeds the limit.
     */
    private CallPermit deferOrChargeMessage(List<LimitRequest> requests, long pauseNanos) {
        if (delivery.isRedeliverable()) {
            throw new DeliveryDeferredException(pauseNanos);
        }
        engine.chargeRequests(requests);
        return engine.admitCall(List.of(), call);
    }

    private static void logDelay(LimitResult rejection) {
        Limit limit = rejection.request().getLimit();
        if (limit.getStatistics().delayLogThrottle.recordOccurrence() > 0) {
            log.info(
                    "A listener is waiting for permits: limit={} reason={}",
                    limit.getName(),
                    Json.write(rejection.toException().getMessage()));
        }
    }
}

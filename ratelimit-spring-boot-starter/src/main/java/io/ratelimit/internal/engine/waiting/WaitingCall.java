package io.ratelimit.internal.engine.waiting;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.engine.decision.RequestDecider;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.AcquireShare;
import io.ratelimit.internal.model.BucketCommand.Confirm;
import io.ratelimit.internal.model.BucketOutcome.AttemptsPending;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.spi.Ticker;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The admission of one call that may wait. The call either waits until its reservations become usable, or retries when
 * another call completes, a pause ends, a calendar period begins or the store recovers.
 */
public final class WaitingCall {
    private static final long OUTAGE_RETRY_NANOS = 100_000_000;

    /**
     * The retry interval of the first waiter in a queue. Polling is needed because this instance is not notified when a
     * call completes on another instance.
     */
    private static final long POLL_INTERVAL_NANOS = 50_000_000;

    private final RequestDecider decider;
    private final Ticker ticker;
    private final WaiterRegistry waiterRegistry;
    private final List<LimitRequest> requests;
    private final CallContext inboundCall;
    private final Runnable unregisterAction;
    private final CompletableFuture<@Nullable StoreFailure> stopSignal = new CompletableFuture<>();

    /**
     * The total wait so far. No lock is needed, because futures chain the steps, and only one thread runs a step at a
     * time.
     */
    private long waitedNanos;

    /** The time at which the latest acquisition was sent. */
    private long attemptedAt;

    private RetryQueue.@Nullable Waiter waiter;

    private WaitingCall(
            RequestDecider decider,
            WaiterRegistry waiterRegistry,
            List<LimitRequest> requests,
            CallContext inboundCall,
            Runnable unregisterAction) {
        this.inboundCall = inboundCall;
        this.decider = decider;
        this.ticker = decider.quotaResolver().ticker();
        this.waiterRegistry = waiterRegistry;
        this.requests = requests;
        this.unregisterAction = unregisterAction;
    }

    /**
     * Creates a waiting call, or returns null if no request may wait. If the waiter limit is reached, the maximum wait
     * of every request is set to 0, so that the call makes no reservation.
     */
    public static @Nullable WaitingCall of(
            List<LimitRequest> requests,
            RequestDecider decider,
            WaiterRegistry waiterRegistry,
            CallContext inboundCall,
            boolean isBlocking) {
        for (int i = 0; i < requests.size(); i++) {
            if (requests.get(i).getMaxWaitNanos() > 0) {
                LimitRequest waitingRequest = selectWaitingRequest(requests, waiterRegistry.getRetryQueue());
                Runnable unregisterAction = waiterRegistry.tryRegisterWaiter(waitingRequest, inboundCall, isBlocking);
                return unregisterAction != null
                        ? new WaitingCall(decider, waiterRegistry, requests, inboundCall, unregisterAction)
                        : new WaitingCall(
                                decider,
                                waiterRegistry,
                                requests.stream()
                                        .map(request -> request.withMaxWait(0))
                                        .toList(),
                                inboundCall,
                                () -> {});
            }
        }
        return null;
    }

    /** Returns the request for which the call is most likely to wait. At least one request must have a maximum wait. */
    private static LimitRequest selectWaitingRequest(List<LimitRequest> requests, RetryQueue retryQueue) {
        LimitRequest selectedRequest = null;
        for (LimitRequest request : requests) {
            if (request.getMaxWaitNanos() > 0) {
                if (request.command() instanceof AcquireShare && retryQueue.hasWaiters(request)) {
                    return request;
                }
                selectedRequest =
                        selectedRequest == null || selectedRequest.quota().isAdaptive() ? request : selectedRequest;
            }
        }
        return requireNonNull(selectedRequest);
    }

    /**
     * Admits a call whose only limits with a maximum wait are adaptive, without the cost of a waiting call. Returns null
     * if the call has other such limits, or if it cannot be admitted at once.
     */
    public static @Nullable List<LimitResult> tryAdmitWithoutWaiting(
            List<LimitRequest> requests, RequestDecider decider, WaiterRegistry waiterRegistry) {
        boolean mayWait = false;
        for (int i = 0; i < requests.size(); i++) {
            LimitRequest request = requests.get(i);
            if (request.getMaxWaitNanos() > 0) {
                if (!request.quota().isAdaptive()
                        || waiterRegistry.getRetryQueue().hasWaiters(request)) {
                    return null;
                }
                mayWait = true;
            }
        }
        List<LimitResult> results = mayWait ? decider.tryAcquireLocally(requests) : null;
        return results == null || LimitResult.findRejection(results) != null ? null : results;
    }

    public CompletableFuture<List<LimitResult>> start() {
        return completedFuture(requests)
                .thenCompose(allRequests -> allRequests.stream()
                        .filter(this::mustQueue)
                        .findFirst()
                        .map(queuedRequest -> queuedRequest.getMaxWaitNanos() == 0
                                ? completedFuture(createOutrankedResults(queuedRequest))
                                : awaitRetry(queuedRequest, POLL_INTERVAL_NANOS, createUnavailableResults(null)))
                        .orElseGet(() -> acquireAll(allRequests).thenCompose(this::handleResults)))
                .whenComplete((results, failure) -> {
                    leaveRetryQueue();
                    unregisterAction.run();
                });
    }

    /** Returns whether {@code request} would overtake waiting calls. A request that can never succeed does not queue. */
    private boolean mustQueue(LimitRequest request) {
        boolean requiresQueueOrder = request.command() instanceof AcquireShare
                ? request.isEnforced()
                        && request.getPermits() <= request.quota().getCapacity()
                : request.getMaxWaitNanos() > 0 && waitsForOtherCalls(request);
        return requiresQueueOrder && waiterRegistry.getRetryQueue().hasWaiters(request);
    }

    private List<LimitResult> createOutrankedResults(LimitRequest outrankedRequest) {
        long now = ticker.now();
        return requests.stream()
                .map(request -> request.key().equals(outrankedRequest.key())
                        ? LimitResult.createOutranked(request, now)
                        : LimitResult.createUncounted(request, now))
                .toList();
    }

    /**
     * Acquires the permits for {@code pendingRequests}. A call under a concurrency limit makes no reservation, because
     * the call would either hold a concurrency permit while it waits for the reservation, or miss the reservation while
     * it waits for the permit.
     */
    private CompletableFuture<List<LimitResult>> acquireAll(List<LimitRequest> pendingRequests) {
        attemptedAt = ticker.now();
        if (requests.stream().noneMatch(request -> request.quota().isConcurrency() && request.isEnforced())) {
            return decider.acquireAll(pendingRequests);
        }
        return decider.acquireAll(pendingRequests.stream()
                .map(request -> waitsForOtherCalls(request) ? request : request.withMaxWait(0))
                .toList());
    }

    /**
     * Returns the rejection to handle, or null if the call may proceed. A rate limit's rejection, which has an exact
     * retry delay, takes precedence over the rejection of a concurrency limit for which the call may wait.
     */
    private static @Nullable LimitResult selectRejection(List<LimitResult> results) {
        LimitResult rejection = LimitResult.findRejection(results);
        if (rejection == null
                || !rejection.getQuota().isConcurrency()
                || rejection.request().getMaxWaitNanos() == 0) {
            return rejection;
        }
        List<LimitResult> rateResults = results.stream()
                .filter(result -> !result.getQuota().isConcurrency())
                .toList();
        return requireNonNullElse(LimitResult.findRejection(rateResults), rejection);
    }

    private LimitRequest withRemainingWait(LimitRequest request) {
        return request.withMaxWait(request.getMaxWaitNanos() - waitedNanos);
    }

    /** Returns whether {@code request} waits for other calls to complete, and not for a refill. */
    private static boolean waitsForOtherCalls(LimitRequest request) {
        return request.quota().isConcurrency() || request.isLoginAttempt();
    }

    private List<LimitResult> createUnavailableResults(@Nullable StoreFailure cause) {
        return requests.stream()
                .map(request -> LimitResult.createUnavailable(request, cause, ticker.now()))
                .toList();
    }

    /** Stops the wait immediately. The call fails as unavailable, and its permits are refunded. */
    public void stop(@Nullable StoreFailure cause) {
        stopSignal.complete(cause);
    }

    public long getWaitedNanos() {
        return waitedNanos;
    }

    private CompletableFuture<List<LimitResult>> handleResults(List<LimitResult> results) {
        LimitResult rejection = selectRejection(results);
        if (rejection == null) {
            leaveRetryQueue();
            return results.stream().anyMatch(result -> result.getUsableAt() > result.getDecidedAt())
                    ? awaitReservations(results)
                    : completedFuture(results);
        }
        LimitRequest rejectedRequest = withRemainingWait(requests.get(results.indexOf(rejection)));
        long retryDelayNanos = computeRetryDelayNanos(rejection, rejectedRequest.getMaxWaitNanos());
        return decider.refundPermits(results, result -> true).thenCompose(refundedResults -> {
            boolean isBlockedByOtherCalls = rejectedRequest.quota().isConcurrency()
                    ? rejection.getRetryNanos()
                            <= Math.max(
                                    rejectedRequest.getMaxWaitNanos(),
                                    rejectedRequest.quota().window().nanos())
                    : rejection.outcome() instanceof AttemptsPending;
            if (isBlockedByOtherCalls && rejectedRequest.getMaxWaitNanos() > 0) {
                return awaitRetry(rejectedRequest, POLL_INTERVAL_NANOS, refundedResults);
            }
            if (retryDelayNanos > 0
                    && rejection.failure() == null
                    && rejectedRequest.quota().algorithm() != Algorithm.FIXED_WINDOW) {
                // Subtract the time since the attempt, because the pause continued during the round trips.
                return awaitRetry(rejectedRequest, retryDelayNanos - (ticker.now() - attemptedAt), refundedResults);
            }
            leaveRetryQueue();
            if (retryDelayNanos == 0) {
                return completedFuture(refundedResults);
            }
            CompletableFuture<Void> timer = ticker.after(retryDelayNanos);
            stopSignal.thenRun(() -> timer.complete(null));
            return trackWait(timer)
                    .thenCompose(ignoredResult -> reacquirePermits(refundedResults, retryDelayNanos, result -> true));
        });
    }

    /**
     * Returns the delay before the next attempt, or 0 if the call must not retry. A bucket that supports reservations
     * never rejects a call whose reservation would be within {@code maxWaitNanos}.
     */
    private static long computeRetryDelayNanos(LimitResult rejection, long maxWaitNanos) {
        if (rejection.getRetryNanos() > maxWaitNanos
                || (rejection.isCounted() && rejection.request().isLoginAttempt())) {
            return 0;
        }
        return rejection.failure() == StoreFailure.OUTAGE
                ? Math.min(OUTAGE_RETRY_NANOS, maxWaitNanos)
                : rejection.getRetryNanos();
    }

    /**
     * Waits in the retry queue, and then retries. The first waiter retries after {@code retryDelayNanos} at the latest.
     * Any other waiter retries when it becomes first or when its maximum wait expires.
     */
    private CompletableFuture<List<LimitResult>> awaitRetry(
            LimitRequest rejectedRequest, long retryDelayNanos, List<LimitResult> results) {
        if (waiter == null || !waiter.matchesRequest(rejectedRequest)) {
            leaveRetryQueue();
            waiter = waiterRegistry.getRetryQueue().enqueueWaiter(rejectedRequest);
        }
        RetryQueue.Waiter currentWaiter = waiter;
        long waitStartedAt = ticker.now();
        CompletableFuture<Void> retrySignal = currentWaiter.getRetrySignal();
        CompletableFuture<Void> timer = retrySignal.isDone() || (currentWaiter.isFirstInQueue() && retryDelayNanos <= 0)
                ? Futures.COMPLETED
                : ticker.after(
                        currentWaiter.isFirstInQueue()
                                ? Math.min(retryDelayNanos, rejectedRequest.getMaxWaitNanos())
                                : rejectedRequest.getMaxWaitNanos());
        return trackWait(CompletableFuture.anyOf(retrySignal, timer, stopSignal))
                .thenCompose(ignoredResult -> {
                    timer.complete(null);
                    long elapsedNanos = Math.max(0, ticker.now() - waitStartedAt);
                    boolean isNext = currentWaiter.consumeRetrySignal();
                    boolean ignoresRank =
                            !(rejectedRequest.command() instanceof AcquireShare) && !currentWaiter.isDisplaced();
                    if (isNext || ignoresRank || stopSignal.isDone()) {
                        return reacquirePermits(results, elapsedNanos, result -> true);
                    }
                    waitedNanos += elapsedNanos;
                    return continueAsQueuedWaiter(
                            rejectedRequest.withMaxWait(rejectedRequest.getMaxWaitNanos() - elapsedNanos),
                            currentWaiter,
                            results);
                });
    }

    /** Continues a call that is not next in its queue after its wait, and therefore must not acquire an available permit. */
    private CompletableFuture<List<LimitResult>> continueAsQueuedWaiter(
            LimitRequest request, RetryQueue.Waiter currentWaiter, List<LimitResult> results) {
        if (!currentWaiter.isDisplaced()) {
            if (request.getMaxWaitNanos() > 0) {
                return awaitRetry(request, POLL_INTERVAL_NANOS, results);
            }
            currentWaiter.recordTimeout();
            if (request.quota().isAdaptive() && waiterRegistry.getRetryQueue().outranksRecentCalls(request)) {
                return reacquirePermits(results, 0, result -> true);
            }
        }
        return completedFuture(createOutrankedResults(request));
    }

    /** Tracks the wait. A waiting request uses no capacity, so the permits that it holds for its path are released. */
    private <T> CompletableFuture<T> trackWait(CompletableFuture<T> waitFuture) {
        if (!waitFuture.isDone()) {
            inboundCall.releaseAdaptivePermits();
        }
        return waiterRegistry.trackWait(this, waitFuture);
    }

    private void leaveRetryQueue() {
        if (waiter != null) {
            waiter.leaveQueue();
            waiter = null;
        }
    }

    /**
     * Waits for all reservations, and then reacquires the permits that became usable before the last reservation did. A
     * permit must be counted at the time when the call runs, because otherwise calls that another limit delayed would
     * run in a burst.
     */
    private CompletableFuture<List<LimitResult>> awaitReservations(List<LimitResult> reservedResults) {
        List<CompletableFuture<LimitResult>> grantFutures = reservedResults.stream()
                .map(reservation -> waiterRegistry.getReservationQueue().awaitReservation(reservation, stopSignal))
                .toList();
        return trackWait(Futures.collectResults(grantFutures)).thenCompose(grantedResults -> {
            // Each duration is measured by the clock of its own store.
            List<Long> waitDurationsNanos = IntStream.range(0, grantedResults.size())
                    .mapToObj(i -> grantedResults.get(i).getUsableAt()
                            - reservedResults.get(i).getDecidedAt())
                    .toList();
            long longestWaitNanos = Collections.max(waitDurationsNanos);
            long latestUsableAt = grantedResults
                    .get(waitDurationsNanos.indexOf(longestWaitNanos))
                    .getUsableAt();
            return findPausedBuckets(grantedResults.stream()
                            .filter(result -> result.getUsableAt() == latestUsableAt && result.holdsPermit())
                            .toList())
                    .thenCompose(pausedKeys -> reacquirePermits(
                            grantedResults,
                            Math.max(0, longestWaitNanos),
                            result -> result.getUsableAt() != latestUsableAt || pausedKeys.contains(result.getKey())));
        });
    }

    /**
     * Returns the keys of the buckets that were paused, possibly by another instance, after {@code grantedResults} were
     * reserved.
     */
    private CompletableFuture<List<BucketKey>> findPausedBuckets(List<LimitResult> grantedResults) {
        return decider.applyRequests(grantedResults.stream()
                        .filter(result ->
                                !stopSignal.isDone() && result.request().isEnforced())
                        .map(result -> result.request().toCheck(Confirm::new))
                        .toList())
                .thenApply(confirmResults -> confirmResults.stream()
                        .filter(confirmResult -> confirmResult.outcome() instanceof Rejected)
                        .map(LimitResult::getKey)
                        .toList());
    }

    /**
     * Refunds the results that match {@code isStale} and acquires their permits again, with the remainder of the call's
     * maximum wait.
     */
    private CompletableFuture<List<LimitResult>> reacquirePermits(
            List<LimitResult> results, long elapsedNanos, Predicate<LimitResult> isStale) {
        if (stopSignal.isDone()) {
            return decider.refundPermits(results, result -> true)
                    .thenApply(refundedResults -> createUnavailableResults(stopSignal.join()));
        }
        waitedNanos += elapsedNanos;
        List<LimitRequest> retryRequests = IntStream.range(0, requests.size())
                .filter(i -> isStale.test(results.get(i)))
                .mapToObj(i -> withRemainingWait(requests.get(i)))
                .toList();
        return decider.refundPermits(results, isStale)
                .thenCompose(refundedResults -> acquireAll(retryRequests))
                .thenCompose(acquiredResults -> handleResults(RequestDecider.mergeResults(results, acquiredResults)));
    }
}

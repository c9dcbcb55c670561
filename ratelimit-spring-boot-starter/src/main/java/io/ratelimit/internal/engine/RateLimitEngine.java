package io.ratelimit.internal.engine;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.engine.decision.BucketInspector;
import io.ratelimit.internal.engine.decision.RequestDecider;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.observer.Observation;
import io.ratelimit.internal.engine.observer.ObserverDispatcher;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.permit.CompletionSender;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.engine.waiting.ReservationQueue;
import io.ratelimit.internal.engine.waiting.RetryQueue;
import io.ratelimit.internal.engine.waiting.WaiterRegistry;
import io.ratelimit.internal.engine.waiting.WaitingCall;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.platform.thread.CallbackExecutor;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.SchedulerBacklog;
import io.ratelimit.internal.platform.thread.SpinWait;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.adaptive.AdaptiveStore;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.context.SmartLifecycle;

/**
 * Admits calls. Every adapter passes one {@link LimitRequest} for each limit of a call, and receives a
 * {@link CallPermit}.
 *
 * <p>A {@link RequestDecider} makes the decision. A {@link WaitingCall} retries the decision for a call that may wait.
 * This class chooses the thread on which a call continues: observers and application code run on the caller's thread or
 * on a callback thread, and never on a store's event loop.
 */
public final class RateLimitEngine implements SmartLifecycle, AutoCloseable {
    private final QuotaResolver quotaResolver;
    private final RequestDecider decider;
    private final CompletionSender completionSender;
    private final WaiterRegistry waiterRegistry;
    private final ObserverDispatcher observers = new ObserverDispatcher();
    private final SchedulerBacklog schedulerBacklog = new SchedulerBacklog(System::nanoTime);
    private final SpinWait spinWait = new SpinWait();
    private final CallbackExecutor callbackExecutor = new CallbackExecutor();

    public RateLimitEngine(BucketStore bucketStore, Ticker ticker, int maxWaitingRequests) {
        RetryQueue retryQueue = new RetryQueue(task -> callbackExecutor.execute(task, false), ticker);
        this.quotaResolver = new QuotaResolver(ticker);
        this.decider = new RequestDecider(bucketStore, quotaResolver, callbackExecutor, retryQueue);
        this.completionSender = new CompletionSender(decider, observers, callbackExecutor);
        this.waiterRegistry =
                new WaiterRegistry(maxWaitingRequests, new ReservationQueue(bucketStore, ticker), retryQueue);
    }

    /**
     * Blocks until the call is decided. Only a wait for permits can be interrupted. Any other blocking is bounded by
     * the store's timeout or by its first connection attempt.
     *
     * @param inboundCall the inbound request that this thread serves, if any. The number of inbound requests that may
     *     wait is limited.
     */
    public CallPermit admitCall(List<LimitRequest> requests, CallContext inboundCall) {
        CallPermit permit = awaitDecision(requests, inboundCall);
        if (Thread.currentThread().isVirtual() && permit.holdsAdaptivePermits()) {
            schedulerBacklog.yieldIfDue();
        }
        return permit;
    }

    private CallPermit awaitDecision(List<LimitRequest> requests, CallContext inboundCall) {
        Observation observation = observers.beginObservation(requests);
        List<LimitResult> immediateResults = WaitingCall.tryAdmitWithoutWaiting(requests, decider, waiterRegistry);
        if (immediateResults != null) {
            return reportAdmission(observation, immediateResults, 0);
        }
        WaitingCall waitingCall = WaitingCall.of(requests, decider, waiterRegistry, inboundCall, true);
        if (waitingCall == null) {
            List<LimitResult> results = decider.tryAcquireLocally(requests);
            return reportAdmission(
                    observation, results != null ? results : spinWait.awaitResult(decider.acquireAll(requests)), 0);
        }
        CompletableFuture<List<LimitResult>> resultsFuture = waitingCall.start();
        try {
            List<LimitResult> results =
                    resultsFuture.isDone() ? resultsFuture.join() : Futures.joinInterruptibly(resultsFuture);
            return reportAdmission(observation, results, waitingCall.getWaitedNanos());
        } catch (CompletionException e) {
            if (!(e.getCause() instanceof InterruptedException)) {
                throw e;
            }
            waitingCall.stop(null);
            callbackExecutor.dispatchCompletion(resultsFuture).thenAccept(results -> {
                observation.reportResults(results, waitingCall.getWaitedNanos());
                decider.refundPermits(results, _ -> true);
            });
            throw new RateLimitUnavailableException(
                    requests.getFirst().getLimit().getName(), "the thread was interrupted");
        }
    }

    /**
     * Admits a call without blocking. Cancelling the returned future ends any wait, and refunds the permits.
     *
     * @param mayBlock whether the code that follows the decision may block its thread
     * @param resultMapper maps the permit to the result, on a thread that may run application code
     */
    public <T> CompletableFuture<T> admitCallAsync(
            List<LimitRequest> requests,
            CallContext inboundCall,
            boolean mayBlock,
            Function<CallPermit, CompletableFuture<T>> resultMapper) {
        return admitCallAsync(requests, inboundCall, mayBlock, resultMapper, _ -> false);
    }

    /**
     * Admits a call without blocking. A rejection for which {@code isRetried} returns true is excluded from statistics,
     * logs and events.
     */
    public CompletableFuture<CallPermit> attemptAdmission(
            List<LimitRequest> requests, CallContext inboundCall, Predicate<LimitResult> isRetried) {
        return admitCallAsync(requests, inboundCall, false, CompletableFuture::completedFuture, isRetried);
    }

    private <T> CompletableFuture<T> admitCallAsync(
            List<LimitRequest> requests,
            CallContext inboundCall,
            boolean mayBlock,
            Function<CallPermit, CompletableFuture<T>> resultMapper,
            Predicate<LimitResult> isRetried) {
        Observation observation = observers.beginObservation(requests);
        List<LimitResult> immediateResults = WaitingCall.tryAdmitWithoutWaiting(requests, decider, waiterRegistry);
        if (immediateResults != null) {
            return completedFuture(immediateResults)
                    .thenCompose(results -> resultMapper.apply(reportAdmission(observation, results, 0)));
        }
        WaitingCall waitingCall = WaitingCall.of(requests, decider, waiterRegistry, inboundCall, false);
        Function<List<LimitResult>, CallPermit> permitFactory = results -> {
            LimitResult rejection = LimitResult.findRejection(results);
            if (rejection != null && isRetried.test(rejection)) {
                observation.endWithoutReport(results);
                return createPermit(results);
            }
            return reportAdmission(observation, results, waitingCall == null ? 0 : waitingCall.getWaitedNanos());
        };
        CompletableFuture<List<LimitResult>> resultsFuture =
                waitingCall == null ? acquireAll(requests) : waitingCall.start();
        if (resultsFuture.isDone()) {
            return resultsFuture.thenCompose(results -> resultMapper.apply(permitFactory.apply(results)));
        }
        CompletableFuture<T> resultFuture = new CompletableFuture<>();
        resultsFuture.whenComplete((_, _) -> callbackExecutor.execute(
                () -> deliverResult(() -> permitFactory.apply(resultsFuture.join()), resultMapper, resultFuture),
                mayBlock));
        if (waitingCall != null) {
            resultFuture.whenComplete((_, _) -> waitingCall.stop(null));
        }
        return resultFuture;
    }

    private CompletableFuture<List<LimitResult>> acquireAll(List<LimitRequest> requests) {
        List<LimitResult> localResults = decider.tryAcquireLocally(requests);
        return localResults != null ? completedFuture(localResults) : decider.acquireAll(requests);
    }

    /**
     * Completes {@code resultFuture} with the mapped permit. Refunds the permit if {@code resultFuture} was cancelled
     * first.
     */
    private static <T> void deliverResult(
            Supplier<CallPermit> permitSupplier,
            Function<CallPermit, CompletableFuture<T>> resultMapper,
            CompletableFuture<T> resultFuture) {
        try {
            CallPermit permit = permitSupplier.get();
            (resultFuture.isDone() ? resultFuture : resultMapper.apply(permit)).whenComplete((value, failure) -> {
                if (!Futures.completeFuture(resultFuture, value, failure)) {
                    permit.refundPermits(_ -> true);
                }
            });
        } catch (RuntimeException | Error e) {
            resultFuture.completeExceptionally(e instanceof CompletionException ? e : new CompletionException(e));
        }
    }

    private CallPermit reportAdmission(Observation observation, List<LimitResult> results, long waitedNanos) {
        completionSender.reportLockouts(results);
        // The other limits of a shed call have not been checked.
        LimitResult rejection = results.size() > 1 ? LimitResult.findRejection(results) : null;
        observation.reportResults(rejection != null && rejection.isShed() ? List.of(rejection) : results, waitedNanos);
        return createPermit(results);
    }

    /** Rejects {@code request} without applying it to its bucket, and reports that decision to the observers. */
    public LimitResult rejectRequest(LimitRequest request, Duration retryDelay) {
        LimitResult result = LimitResult.createRejected(
                request, retryDelay.toNanos(), getTicker().now());
        observers.beginObservation(List.of(request)).reportResults(List.of(result), 0);
        return result;
    }

    /** Returns a permit for results that were not reported to the observers. */
    public CallPermit createPermit(List<LimitResult> results) {
        return new CallPermit(completionSender, results);
    }

    /**
     * Charges each rate limit in {@code requests} for a call that proceeded without admission. This method does not
     * block.
     */
    public void chargeRequests(List<LimitRequest> requests) {
        List<LimitRequest> chargeRequests = requests.stream()
                .filter(request -> !request.quota().isConcurrency())
                .map(LimitRequest::toChargeRequest)
                .toList();
        if (!chargeRequests.isEmpty()) {
            attemptAdmission(chargeRequests, CallContext.NONE, _ -> false);
        }
    }

    /**
     * Pauses the bucket of {@code request} without blocking. The returned future may complete on a store's event loop.
     */
    public CompletableFuture<?> pauseBucket(LimitRequest request, Duration duration) {
        if (!duration.isPositive()
                || request.quota().mode() == Mode.OFF
                || request.getLimit().getDefinition().maxPause().isZero()) {
            return Futures.COMPLETED;
        }
        request.getLimit().getStatistics().pauseCount.increment();
        observers.notifyPaused(request);
        return decider.applyRequests(List.of(request.toPauseRequest(duration)));
    }

    public BucketStore getBucketStore() {
        return decider.bucketStore();
    }

    public Ticker getTicker() {
        return quotaResolver.ticker();
    }

    public QuotaResolver getQuotaResolver() {
        return quotaResolver;
    }

    public BucketInspector getBucketInspector() {
        return new BucketInspector(decider);
    }

    public SchedulerBacklog getSchedulerBacklog() {
        return schedulerBacklog;
    }

    public CallbackExecutor getCallbackExecutor() {
        return callbackExecutor;
    }

    /** Returns the state of {@code limit}, or null if it is not adaptive. */
    public AdaptiveStore.@Nullable AdaptiveStatus findAdaptiveStatus(Limit limit) {
        BucketRequest request = BucketRequest.of(
                BucketKey.of(limit, BucketKey.ALL, CallContext.NONE),
                limit.getDefinition().quota(),
                Peek.of(1));
        return getBucketStore().findLocalStore(request) instanceof AdaptiveStore store
                ? store.getAdaptiveStatus(limit)
                : null;
    }

    /** Returns the number of calls that are waiting for permits. */
    public int getWaiterCount() {
        return waiterRegistry.getWaiterCount();
    }

    public void addObserver(DecisionObserver observer) {
        observers.addObserver(observer);
    }

    @Override
    public void start() {
        waiterRegistry.setOpen(true);
    }

    /**
     * Fails all waiting calls. In the default lifecycle phase, this bean stops before the web server, whose graceful
     * shutdown would otherwise wait for these calls.
     */
    @Override
    public void stop() {
        waiterRegistry.setOpen(false);
    }

    @Override
    public boolean isRunning() {
        return waiterRegistry.isOpen();
    }

    @Override
    public void close() {
        stop();
        callbackExecutor.close();
    }
}

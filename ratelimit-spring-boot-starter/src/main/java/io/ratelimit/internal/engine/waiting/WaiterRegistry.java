package io.ratelimit.internal.engine.waiting;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.model.BucketCommand.AcquireShare;
import io.ratelimit.internal.store.StoreFailure;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the calls that are waiting for permits. It limits the number of waiting inbound requests, so that the server
 * can still handle other requests.
 */
public final class WaiterRegistry {
    /**
     * Counts the blocking or the asynchronous waiters, in total and per key. One key may use at most half of
     * {@code maxWaiters}.
     */
    private static final class WaiterCounter {
        private final Map<Object, Integer> countsByKey = new HashMap<>();
        private int totalCount;

        synchronized boolean tryIncrementCount(Object key, int maxWaiters) {
            if (totalCount >= maxWaiters || countsByKey.getOrDefault(key, 0) >= Math.max(1, maxWaiters / 2)) {
                return false;
            }
            incrementCount(key);
            return true;
        }

        synchronized void incrementCount(Object key) {
            totalCount++;
            countsByKey.merge(key, 1, Integer::sum);
        }

        synchronized void decrementCount(Object key) {
            totalCount--;
            countsByKey.computeIfPresent(key, (ignoredKey, waiterCount) -> waiterCount == 1 ? null : waiterCount - 1);
        }
    }

    private final WaiterCounter blockingWaiters = new WaiterCounter();
    private final WaiterCounter asyncWaiters = new WaiterCounter();
    private final int maxAsyncWaiters;

    private final ReservationQueue reservationQueue;
    private final RetryQueue retryQueue;
    private final Set<WaitingCall> waitingCalls = ConcurrentHashMap.newKeySet();
    private volatile boolean open = true;

    public WaiterRegistry(int maxAsyncWaiters, ReservationQueue reservationQueue, RetryQueue retryQueue) {
        this.retryQueue = retryQueue;
        this.maxAsyncWaiters = maxAsyncWaiters;
        this.reservationQueue = reservationQueue;
    }

    ReservationQueue getReservationQueue() {
        return reservationQueue;
    }

    public RetryQueue getRetryQueue() {
        return retryQueue;
    }

    /**
     * Registers a waiter and returns the action that unregisters it. If the waiter limit is reached, a request with a
     * {@link Share} may displace another waiter. Returns null if the call may not wait.
     */
    @Nullable
    Runnable tryRegisterWaiter(LimitRequest request, CallContext inboundCall, boolean isBlocking) {
        int maxWaiters = computeMaxWaiters(inboundCall, isBlocking);
        AcquireShare shared = request.command() instanceof AcquireShare acquisition ? acquisition : null;
        if (maxWaiters == CallContext.UNBOUNDED && shared == null) {
            return () -> {};
        }
        if (request.quota().isAdaptive() && retryQueue.isBacklogLimitReached(request)) {
            return null;
        }
        boolean holdsServerThread = isBlocking && maxWaiters != CallContext.UNBOUNDED;
        WaiterCounter waiterCounter = holdsServerThread ? blockingWaiters : asyncWaiters;
        BucketKey bucketKey = request.key();
        Object key =
                request.quota().isAdaptive() || bucketKey.isGlobal() ? bucketKey.getLimit() : bucketKey.getLookupKey();
        boolean hasThread =
                shared == null || !isBlocking || shared.threadUsage().hasSpareThread();
        if (!hasThread || !waiterCounter.tryIncrementCount(key, holdsServerThread ? maxWaiters : maxAsyncWaiters)) {
            if (shared == null || !retryQueue.displaceWaiter(request)) {
                return null;
            }
            // The displaced waiter unregisters itself when it resumes.
            waiterCounter.incrementCount(key);
        }
        return () -> waiterCounter.decrementCount(key);
    }

    /** Tracks {@code call} until {@code waitFuture} completes, so that a shutdown can stop the wait. */
    <T> CompletableFuture<T> trackWait(WaitingCall call, CompletableFuture<T> waitFuture) {
        waitingCalls.add(call);
        if (!open) {
            call.stop(StoreFailure.SHUTDOWN);
        }
        return waitFuture.whenComplete((value, failure) -> waitingCalls.remove(call));
    }

    public int getWaiterCount() {
        return waitingCalls.size();
    }

    public boolean isOpen() {
        return open;
    }

    /**
     * Opens or closes the registry. Closing stops all current waits, and every wait that begins while the registry is
     * closed.
     */
    public void setOpen(boolean open) {
        this.open = open;
        waitingCalls.stream().filter(call -> !open).forEach(call -> call.stop(StoreFailure.SHUTDOWN));
    }

    private int computeMaxWaiters(CallContext inboundCall, boolean isBlocking) {
        if (!isBlocking) {
            return inboundCall.getRequest() == null ? CallContext.UNBOUNDED : maxAsyncWaiters;
        }
        int threadCount =
                Thread.currentThread().isVirtual() ? CallContext.UNBOUNDED : inboundCall.getServerThreadCount();
        return threadCount == CallContext.UNBOUNDED ? threadCount : threadCount / 2;
    }
}

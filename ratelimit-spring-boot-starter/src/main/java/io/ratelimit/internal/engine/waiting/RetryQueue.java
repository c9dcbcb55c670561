package io.ratelimit.internal.engine.waiting;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.decision.PermitObserver;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.AcquireShare;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Share;
import io.ratelimit.spi.Ticker;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/**
 * Queues, per bucket, the calls that wait without a reservation: for a running call to complete or for a pause to end.
 * Only the first call in each queue retries. A {@link FairQueue} selects that call. Calls without a priority or a tenant
 * go in the order of their arrival.
 */
public final class RetryQueue implements PermitObserver {

    private static final long MAX_REMAINING_PERMITS_FOR_TRACKING = 10_000;

    private record BucketIdentity(Limit limit, Object lookupKey) {
        static BucketIdentity of(LimitRequest request) {
            return new BucketIdentity(
                    request.getLimit(),
                    request.quota().isAdaptive() ? "" : request.key().getLookupKey());
        }
    }

    /**
     * Identifies a queue within a bucket. Under a concurrency limit, only calls with the same capacity and cost share a
     * queue, because such calls become admissible at the same time. Calls with a {@link Share} use one queue whatever
     * their cost, so that cheap calls cannot overtake a higher priority.
     */
    private record PermitDemand(long capacity, long cost) {
        static PermitDemand of(LimitRequest request, BucketCommand acquisition) {
            return request.quota().isConcurrency() && !request.quota().isAdaptive()
                    ? new PermitDemand(
                            request.quota().getCapacity(),
                            acquisition instanceof AcquireShare ? 1 : acquisition.permits())
                    : new PermitDemand(0, 0);
        }
    }

    /** One call's entry in a queue. */
    final class Waiter {
        private final LimitRequest request;
        private final FairQueue<Waiter> queue;
        private CompletableFuture<Void> retrySignal = new CompletableFuture<>();

        /** Whether a signal has selected this waiter since its latest retry. */
        private boolean selected;

        /** Whether this waiter has been first, so that it may be the one that polls. */
        private boolean hasBeenFirst;

        private volatile boolean displaced;

        private Waiter(LimitRequest request, FairQueue<Waiter> queue) {
            this.request = request;
            this.queue = queue;
        }

        boolean matchesRequest(LimitRequest otherRequest) {
            return BucketIdentity.of(request).equals(BucketIdentity.of(otherRequest))
                    && PermitDemand.of(request, request.command())
                            .equals(PermitDemand.of(otherRequest, otherRequest.command()));
        }

        boolean isFirstInQueue() {
            synchronized (RetryQueue.this) {
                boolean isFirst = equals(queue.findNextWaiter(ticker.now()));
                hasBeenFirst |= isFirst;
                return isFirst;
            }
        }

        boolean isDisplaced() {
            return displaced;
        }

        /** Returns a future that completes when a retry may succeed, or when this waiter is displaced. */
        CompletableFuture<Void> getRetrySignal() {
            synchronized (RetryQueue.this) {
                return retrySignal;
            }
        }

        /**
         * Consumes the retry signal, and returns whether this waiter is next. If this waiter was first and another has
         * overtaken it, signals that waiter instead.
         */
        boolean consumeRetrySignal() {
            synchronized (RetryQueue.this) {
                // The newest waiter of a tenant changes constantly, so a selected waiter yields only to another tenant.
                Waiter firstWaiter = queue.findNextWaiter(ticker.now());
                boolean isNext = !displaced
                        && firstWaiter != null
                        && (equals(firstWaiter)
                                || (selected
                                        && getShare(firstWaiter.request.command())
                                                .equals(getShare(request.command()))));
                hasBeenFirst |= isNext;
                if (!isNext && hasBeenFirst) {
                    hasBeenFirst = false;
                    signalFirstWaiter(queue);
                }
                selected = false;
                retrySignal = new CompletableFuture<>();
                return isNext;
            }
        }

        void recordTimeout() {
            synchronized (RetryQueue.this) {
                queue.recordTimeout(getShare(request.command()));
            }
        }

        void leaveQueue() {
            synchronized (RetryQueue.this) {
                boolean wasFirst = hasBeenFirst || isFirstInQueue();
                if (queue.removeWaiter(getShare(request.command()), this)) {
                    request.getLimit().getStatistics().waitingCount.decrement();
                    if (wasFirst) {
                        signalFirstWaiter(queue);
                    }
                    removeQueueIfIdle(request, request.command());
                }
            }
        }

        /** Completes the signal on a callback thread, so that a completing call's thread does not run the next call. */
        private void sendSignal() {
            CompletableFuture<Void> signal = retrySignal;
            callbackExecutor.execute(() -> signal.complete(null));
        }
    }

    /** This object's monitor guards the values. */
    private final Map<BucketIdentity, Map<PermitDemand, FairQueue<Waiter>>> queuesByBucket = new ConcurrentHashMap<>();

    private final Executor callbackExecutor;
    private final Ticker ticker;

    public RetryQueue(Executor callbackExecutor, Ticker ticker) {
        this.callbackExecutor = callbackExecutor;
        this.ticker = ticker;
    }

    private static Share getShare(BucketCommand acquisition) {
        return acquisition instanceof AcquireShare shared ? shared.share() : Share.DEFAULT;
    }

    boolean hasWaiters(LimitRequest request) {
        if (request.getLimit().getStatistics().waitingCount.sum() == 0) {
            return false;
        }
        synchronized (this) {
            FairQueue<Waiter> queue = findQueue(request, request.command());
            return queue != null && queue.getWaiterCount() > 0;
        }
    }

    synchronized Waiter enqueueWaiter(LimitRequest request) {
        FairQueue<Waiter> queue = getOrCreateQueue(request);
        Waiter waiter = new Waiter(request, queue);
        long maxWaitNanos = request.command() instanceof AcquireShare ? request.getMaxWaitNanos() : Long.MAX_VALUE;
        queue.addWaiter(getShare(request.command()), waiter, maxWaitNanos, ticker.now());
        request.getLimit().getStatistics().waitingCount.increment();
        if (queue.getWaiterCount() == 1) {
            // A permit may have been released since the call was rejected.
            waiter.retrySignal.complete(null);
        }
        return waiter;
    }

    synchronized boolean isBacklogLimitReached(LimitRequest request) {
        FairQueue<Waiter> queue = findQueue(request, request.command());
        return queue != null && queue.isBacklogLimitReached(getShare(request.command()));
    }

    /** Rejects a waiter with a lower rank than {@code request}. Returns false if there is no such waiter. */
    synchronized boolean displaceWaiter(LimitRequest request) {
        FairQueue<Waiter> queue = findQueue(request, request.command());
        Waiter waiter = queue == null ? null : queue.findDisplaceableWaiter(getShare(request.command()));
        if (waiter == null) {
            return false;
        }
        waiter.displaced = true;
        waiter.leaveQueue();
        waiter.sendSignal();
        return true;
    }

    @Override
    public synchronized boolean outranksRecentCalls(LimitRequest request) {
        FairQueue<Waiter> queue = findQueue(request, request.command());
        return queue != null && queue.outranksRecentCalls(getShare(request.command()));
    }

    @Override
    public void onPermitAcquired(LimitRequest request, Grant grant) {
        if (isCountedForTenant(request, grant)) {
            synchronized (this) {
                getOrCreateQueue(request).recordAcquisition(getShare(request.command()), request.getPermits());
            }
        }
    }

    /** Returns false for a grant of an adaptive limit that is far from full, which saves a healthy call the cost of counting. */
    private static boolean isCountedForTenant(LimitRequest request, Grant grant) {
        return grant.command() instanceof AcquireShare
                && !(request.quota().isAdaptive() && grant.level().remaining() > MAX_REMAINING_PERMITS_FOR_TRACKING);
    }

    @Override
    public void onPermitReleased(LimitRequest request) {
        if (queuesByBucket.isEmpty()) {
            return;
        }
        Grant grant = ((Completion) request.command()).getGrant();
        BucketCommand acquisition = grant.command();
        boolean isCounted = isCountedForTenant(request, grant);
        if (!isCounted && request.getLimit().getStatistics().waitingCount.sum() == 0) {
            return;
        }
        synchronized (this) {
            Map<PermitDemand, FairQueue<Waiter>> queues =
                    queuesByBucket.getOrDefault(BucketIdentity.of(request), Map.of());
            FairQueue<Waiter> queue = isCounted ? queues.get(PermitDemand.of(request, acquisition)) : null;
            if (queue != null) {
                queue.recordRelease(getShare(acquisition), request.getPermits());
                removeQueueIfIdle(request, acquisition);
            }
            queues.values().forEach(this::signalFirstWaiter);
        }
    }

    private void signalFirstWaiter(FairQueue<Waiter> queue) {
        Waiter waiter = queue.getWaiterCount() == 0 ? null : queue.findNextWaiter(ticker.now());
        if (waiter != null) {
            waiter.selected = true;
            waiter.hasBeenFirst = true;
            waiter.sendSignal();
        }
    }

    private @Nullable FairQueue<Waiter> findQueue(LimitRequest request, BucketCommand acquisition) {
        return queuesByBucket
                .getOrDefault(BucketIdentity.of(request), Map.of())
                .get(PermitDemand.of(request, acquisition));
    }

    private FairQueue<Waiter> getOrCreateQueue(LimitRequest request) {
        return queuesByBucket
                .computeIfAbsent(BucketIdentity.of(request), _ -> new HashMap<>(2))
                .computeIfAbsent(PermitDemand.of(request, request.command()), _ -> new FairQueue<>());
    }

    /** Removes a queue that has no waiters and no permits. An adaptive limit keeps its only queue. */
    private void removeQueueIfIdle(LimitRequest request, BucketCommand acquisition) {
        if (!request.quota().isAdaptive()) {
            queuesByBucket.computeIfPresent(BucketIdentity.of(request), (_, queues) -> {
                queues.computeIfPresent(
                        PermitDemand.of(request, acquisition), (_, queue) -> queue.isIdle() ? null : queue);
                return queues.isEmpty() ? null : queues;
            });
        }
    }
}

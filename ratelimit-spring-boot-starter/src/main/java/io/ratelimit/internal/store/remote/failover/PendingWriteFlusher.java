package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.health.CircuitBreaker;
import io.ratelimit.internal.store.remote.health.Watchdog;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Flushes pending writes and renews leases in the background. At most two batches are in flight, so that a flush does
 * not starve the requests of live calls. Runs on the event loop.
 */
public final class PendingWriteFlusher {
    /** Sends requests to the store in batches. */
    public interface RequestQueue {
        /**
         * Queues {@code request} for {@code entry}. The caller must hold the monitor of {@code entry}, and call
         * {@link #scheduleDispatch} after releasing the monitor.
         */
        CompletableFuture<StoreResult> enqueueRequest(FailoverEntry entry, BucketRequest request, long nanoTime);

        void scheduleDispatch();
    }

    private static final int BATCH_SIZE = 64;
    private static final int MAX_FINAL_FLUSHES = 10;

    /** The time allowed for the other instances to detect a recovery, which takes at most one watchdog period. */
    private static final long PEER_RECOVERY_NANOS = Watchdog.PERIOD_NANOS + 100_000_000;

    private final PendingWriteRegistry pendingWriteRegistry;
    private final RequestQueue requestQueue;
    private final CircuitBreaker breaker;
    private final InstanceMembership membership;
    private final StoreEventLoop eventLoop;
    private final StoreClock clock;

    private CompletableFuture<Void> currentFlush = Futures.COMPLETED;
    private volatile CompletableFuture<Void> reconciliation = Futures.COMPLETED;

    public PendingWriteFlusher(
            PendingWriteRegistry pendingWriteRegistry, RequestQueue requestQueue, FailurePolicy failurePolicy) {
        this.pendingWriteRegistry = pendingWriteRegistry;
        this.requestQueue = requestQueue;
        this.breaker = failurePolicy.breaker();
        this.membership = failurePolicy.membership();
        this.eventLoop = failurePolicy.eventLoop();
        this.clock = failurePolicy.clock();
    }

    /**
     * Starts the reconciliation after an outage: runs {@code enableTraffic}, and flushes the pending writes. If other
     * instances may also have writes to flush, the reconciliation lasts at least {@link #PEER_RECOVERY_NANOS}.
     */
    public void reconcileAfterOutage(Runnable enableTraffic) {
        CompletableFuture<Void> completion = new CompletableFuture<>();
        reconciliation = completion;
        enableTraffic.run();
        CompletableFuture<Void> peerRecoveryDelay = new CompletableFuture<>();
        eventLoop.schedule(
                () -> peerRecoveryDelay.complete(null),
                membership.getInstanceCount() > 1 && pendingWriteRegistry.getPendingBucketCount() > 0
                        ? PEER_RECOVERY_NANOS
                        : 0);
        flushAfterCurrentFlush().runAfterBoth(peerRecoveryDelay, () -> completion.complete(null));
    }

    /**
     * Flushes the pending writes, and repeats the flush as long as each attempt reduces their number. This method blocks
     * for up to {@code timeoutSeconds} for each attempt, so it must not run on the event loop.
     */
    public void flushWhileProgressing(long timeoutSeconds) {
        int previousCount = Integer.MAX_VALUE;
        for (int attemptCount = 0;
                attemptCount < MAX_FINAL_FLUSHES && !pendingWriteRegistry.isEmpty();
                attemptCount++) {
            int pendingCount = pendingWriteRegistry.getPendingBucketCount();
            if (attemptCount > 0 && (pendingCount == 0 || pendingCount >= previousCount)) {
                return;
            }
            previousCount = pendingCount;
            Futures.COMPLETED
                    .thenComposeAsync(ignored -> flushAfterCurrentFlush(), eventLoop)
                    .completeOnTimeout(null, timeoutSeconds, TimeUnit.SECONDS)
                    .join();
        }
    }

    /** Flushes all pending writes after any running flush, which may have skipped or already passed some entries. */
    private CompletableFuture<Void> flushAfterCurrentFlush() {
        return currentFlush.thenCompose(ignored -> flushPendingWrites());
    }

    /** Returns whether a reconciliation is in progress. This method is thread-safe. */
    public boolean isReconciling() {
        return !reconciliation.isDone();
    }

    /**
     * Starts a flush unless a flush is already running. The returned future completes after one attempt for each
     * registered entry.
     */
    public CompletableFuture<Void> flushPendingWrites() {
        if (currentFlush.isDone() && !pendingWriteRegistry.isEmpty()) {
            Iterator<FailoverEntry> remainingEntries = pendingWriteRegistry.iterator();
            // Both senders consume the same iterator, so each entry is sent once.
            CompletableFuture<?> firstSender = sendAllBatches(remainingEntries);
            currentFlush = CompletableFuture.allOf(firstSender, sendAllBatches(remainingEntries));
        }
        return currentFlush;
    }

    private CompletableFuture<Void> sendAllBatches(Iterator<FailoverEntry> remainingEntries) {
        CompletableFuture<Void> completion = new CompletableFuture<>();
        sendNextBatch(remainingEntries, completion);
        return completion;
    }

    private void sendNextBatch(Iterator<FailoverEntry> remainingEntries, CompletableFuture<Void> completion) {
        List<CompletableFuture<StoreResult>> resultFutures = new ArrayList<>();
        for (int i = 0; i < BATCH_SIZE && remainingEntries.hasNext(); i++) {
            FailoverEntry entry = remainingEntries.next();
            synchronized (entry) {
                BucketRequest flushRequest = entry.findFlushRequest(clock.getCurrentTime(entry.key));
                if (flushRequest != null && !breaker.isDown(entry.key)) {
                    resultFutures.add(requestQueue.enqueueRequest(entry, flushRequest, eventLoop.getNanoTime()));
                }
            }
        }
        requestQueue.scheduleDispatch();
        Futures.collectResults(resultFutures)
                .thenRunAsync(
                        remainingEntries.hasNext()
                                ? () -> sendNextBatch(remainingEntries, completion)
                                : () -> completion.complete(null),
                        eventLoop);
    }
}

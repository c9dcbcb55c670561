package io.ratelimit.internal.store.remote;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.remote.RemoteBucketEntry.PendingRequest;
import io.ratelimit.internal.store.remote.failover.FailurePolicy;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;

/** Holds the requests that wait for the store, grouped by entry, and completes each one once. Any thread may enqueue a request. */
final class PendingRequestQueue {
    private static final int MAX_PENDING_REQUESTS = 65_536;

    /** The entries that have queued requests, and no CAS in flight. */
    final Queue<RemoteBucketEntry> readyEntries = new ConcurrentLinkedQueue<>();

    private final AtomicInteger pendingRequestCount = new AtomicInteger();

    private final LongAdder retriedRequestCount = new LongAdder();

    private final CompletableFuture<Void> drainFuture = new CompletableFuture<>();

    private final FailurePolicy failurePolicy;
    private volatile boolean closed;

    PendingRequestQueue(FailurePolicy failurePolicy) {
        this.failurePolicy = failurePolicy;
    }

    /** Returns the number of requests that are queued or in flight. */
    int getPendingCount() {
        return pendingRequestCount.get();
    }

    /** The caller must hold the monitor of {@code entry}. */
    CompletableFuture<StoreResult> enqueueRequest(RemoteBucketEntry entry, BucketRequest request, long nanoTime) {

        // Increment the count before reading closed, so that either close() waits for this request, or this request
        // sees that closed is true.
        if (pendingRequestCount.incrementAndGet() > MAX_PENDING_REQUESTS || closed) {
            recordCompletions(1);
            return completedFuture(failurePolicy.handleRequest(
                    entry, request, closed ? StoreFailure.SHUTDOWN : StoreFailure.OVERLOAD));
        }
        PendingRequest pendingRequest = new PendingRequest(request, nanoTime);
        if (entry.queuedRequests == null) {
            entry.queuedRequests = new ArrayList<>(1);
            readyEntries.add(entry);
        }
        entry.queuedRequests.add(pendingRequest);
        return pendingRequest;
    }

    List<PendingRequest> drainPendingRequests(RemoteBucketEntry entry) {
        synchronized (entry) {
            List<PendingRequest> pendingRequests = requireNonNull(entry.queuedRequests);
            entry.queuedRequests = new ArrayList<>(0);
            return pendingRequests;
        }
    }

    void completeWithFailurePolicy(
            RemoteBucketEntry entry, List<PendingRequest> pendingRequests, StoreFailure failure) {
        List<StoreResult> results = applyFailurePolicy(entry, pendingRequests, failure);
        releaseEntry(entry);
        completeRequests(pendingRequests, results);
    }

    List<StoreResult> applyFailurePolicy(
            RemoteBucketEntry entry, List<PendingRequest> pendingRequests, StoreFailure failure) {
        synchronized (entry) {
            return pendingRequests.stream()
                    .map(pendingRequest -> failurePolicy.handleRequest(entry, pendingRequest.request, failure))
                    .toList();
        }
    }

    /** Queues {@code entry} again if new requests arrived while it was in flight, and otherwise marks it as idle. */
    void releaseEntry(RemoteBucketEntry entry) {
        entry.casFailureCount = 0;
        synchronized (entry) {
            if (entry.queuedRequests == null || entry.queuedRequests.isEmpty()) {
                entry.queuedRequests = null;
            } else {
                readyEntries.add(entry);
            }
        }
    }

    /**
     * Completes each request with its result. The caller must not hold any entry's monitor, because completion runs the
     * engine's callbacks, which may lock another entry.
     */
    void completeRequests(List<PendingRequest> pendingRequests, List<StoreResult> results) {
        for (int i = 0; i < pendingRequests.size(); i++) {
            if (pendingRequests.get(i).roundTripCount > 1) {
                retriedRequestCount.increment();
            }
            pendingRequests.get(i).complete(results.get(i));
        }
        recordCompletions(pendingRequests.size());
    }

    private void recordCompletions(int completedCount) {
        if (pendingRequestCount.addAndGet(-completedCount) == 0 && closed) {
            drainFuture.complete(null);
        }
    }

    /** Returns the number of requests that needed more than one round trip. */
    long getRetriedRequestCount() {
        return retriedRequestCount.sum();
    }

    boolean isClosed() {
        return closed;
    }

    /** Fails the queued requests, and waits up to twice the store timeout for the requests that are in flight. */
    void close(long timeoutNanos) {
        closed = true;
        if (pendingRequestCount.get() > 0) {
            drainFuture
                    .completeOnTimeout(null, 2 * timeoutNanos, TimeUnit.NANOSECONDS)
                    .join();
        }
    }
}

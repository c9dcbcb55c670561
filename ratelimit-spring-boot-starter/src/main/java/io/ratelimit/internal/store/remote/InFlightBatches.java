package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.store.driver.StoreDriver;

/**
 * Limits the number of batches that are in flight concurrently. With a low-latency store, one batch at a time is
 * fastest, because each batch is then larger. A backlog or a high-latency store benefits from more batches. Only the
 * event loop accesses this class.
 */
final class InFlightBatches {
    private static final long LOW_LATENCY_NANOS = 150_000;

    /**
     * The number of pending requests at which a batch is sent without yielding. A low-latency store can execute that
     * batch while the next requests accumulate.
     */
    private static final int TARGET_REQUESTS_PER_BATCH = 12;

    private static final int MAX_KEYS = 64;

    private final StoreDriver driver;
    private int inFlightCount;
    private boolean hasBacklog;
    private boolean hasConcurrentRequests;
    private long minRoundTripNanos = Long.MAX_VALUE;
    private long lastRoundTripNanos;

    InFlightBatches(StoreDriver driver) {
        this.driver = driver;
    }

    /**
     * Returns the maximum number of keys in a batch. A sharded store gets one key per batch, and the batches are
     * pipelined.
     */
    int getMaxKeysPerBatch() {
        return driver.isSharded() ? 1 : MAX_KEYS;
    }

    boolean hasCapacity() {
        return inFlightCount
                < (hasBacklog || hasHighLatency() ? driver.getMaxBatches() * MAX_KEYS / getMaxKeysPerBatch() : 1);
    }

    private boolean hasHighLatency() {
        return minRoundTripNanos > LOW_LATENCY_NANOS;
    }

    /**
     * Yields the CPU under concurrent load, so that other threads can add their requests to the next batch. Unlike a
     * timer, yielding adds no delay if no other thread is runnable.
     */
    @SuppressWarnings("ThreadPriorityCheck") // Thread.yield() affects only performance here.
    void yieldForBatching(int pendingRequestCount) {
        if (hasConcurrentRequests
                && !hasBacklog
                && (pendingRequestCount < TARGET_REQUESTS_PER_BATCH || hasHighLatency())) {
            Thread.yield();
        }
    }

    void recordBatchSent(int keyCount, int pendingRequestCount) {
        hasConcurrentRequests = pendingRequestCount > 1;
        inFlightCount++;
        hasBacklog = keyCount >= getMaxKeysPerBatch();
    }

    void recordReply(long roundTripNanos) {
        inFlightCount--;
        lastRoundTripNanos = roundTripNanos;
        minRoundTripNanos = Math.min(minRoundTripNanos, roundTripNanos);
    }

    /** Records a failed batch, and resets the minimum latency, because the next connection may be to another server. */
    void recordFailure() {
        inFlightCount--;
        minRoundTripNanos = Long.MAX_VALUE;
    }

    long getLastRoundTripNanos() {
        return lastRoundTripNanos;
    }
}

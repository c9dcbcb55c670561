package io.ratelimit.internal.store.remote.health;

import io.ratelimit.internal.store.driver.StoreEventLoop;

/**
 * Detects pauses of this JVM, such as garbage collection pauses, so that they are not counted as time spent waiting for
 * the store. Only the event loop accesses this class.
 */
public final class PauseDetector {

    private static final long PAUSE_THRESHOLD_NANOS = 100_000_000;

    private final StoreEventLoop eventLoop;
    private long nextTickAt;
    private long resumedAt;

    public PauseDetector(StoreEventLoop eventLoop) {
        this.eventLoop = eventLoop;
        nextTickAt = eventLoop.getNanoTime();
        resumedAt = nextTickAt;
    }

    /**
     * Records that the next tick is due in {@code delayNanos}. A tick that is late by more than
     * {@link #PAUSE_THRESHOLD_NANOS} indicates a pause.
     */
    void expectNextTick(long delayNanos) {
        long now = eventLoop.getNanoTime();
        getNanosSinceLastPause(now);
        nextTickAt = now + delayNanos;
    }

    /** Checks for a pause at {@code nanoTime}, and returns the time since the latest pause ended. */
    public long getNanosSinceLastPause(long nanoTime) {
        if (nanoTime - nextTickAt > PAUSE_THRESHOLD_NANOS) {
            nextTickAt = nanoTime;
            resumedAt = nanoTime;
        }
        return nanoTime - resumedAt;
    }
}

package io.ratelimit.internal.platform.thread;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Waits for a store response. If many threads are waiting, a thread first calls {@code Thread.yield()} a bounded number
 * of times, which is cheaper than parking and unparking. With few waiting threads, yielding would only waste CPU time,
 * so the thread parks immediately.
 */
public final class SpinWait {
    private static final int CONTENTION_THRESHOLD = 4 * Runtime.getRuntime().availableProcessors();
    private static final int MAX_YIELDS = 200;
    private static final int MAX_SPIN_SCORE = 8;
    private static final int PROBE_INTERVAL = 64;

    private final AtomicInteger waitingThreadCount = new AtomicInteger();

    /**
     * Increases when a future completes during the yields, and halves otherwise. At 0, as with a high-latency store,
     * only one in {@link #PROBE_INTERVAL} waits yields. Concurrent updates may be lost.
     */
    private volatile int spinScore = MAX_SPIN_SCORE;

    public <T> T awaitResult(CompletableFuture<T> future) {
        if (future.isDone()) {
            return future.join();
        }
        try {
            if (waitingThreadCount.incrementAndGet() > CONTENTION_THRESHOLD
                    && !Thread.currentThread().isVirtual()) {
                yieldUntilDone(future);
            }
            return future.join();
        } finally {
            waitingThreadCount.decrementAndGet();
        }
    }

    @SuppressWarnings("ThreadPriorityCheck") // Thread.yield() affects only performance.
    private void yieldUntilDone(CompletableFuture<?> future) {
        int previousScore = spinScore;
        if (previousScore == 0 && ThreadLocalRandom.current().nextInt(PROBE_INTERVAL) != 0) {
            return;
        }
        for (int i = 0; i < MAX_YIELDS && !future.isDone(); i++) {
            Thread.yield();
        }
        int newScore = future.isDone() ? Math.min(MAX_SPIN_SCORE, previousScore + 1) : previousScore / 2;
        if (newScore != previousScore) {
            spinScore = newScore;
        }
    }
}

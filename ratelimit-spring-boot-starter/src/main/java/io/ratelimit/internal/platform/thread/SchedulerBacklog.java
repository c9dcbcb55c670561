package io.ratelimit.internal.platform.thread;

import java.util.concurrent.ThreadLocalRandom;
import java.util.function.LongSupplier;

/**
 * Decides whether a call yields to the other tasks of its scheduler, after it has acquired an adaptive permit.
 *
 * <p>Neither a virtual thread nor an event loop preempts a task. CPU-bound calls therefore queue in the scheduler before
 * they reach a limit, which sees only the few calls that are running. If each admitted call yields, that queue moves
 * behind the limit, where it is measured. A yield costs microseconds, so calls only sample its delay while that is short.
 */
public final class SchedulerBacklog {
    private static final int SAMPLING_INTERVAL = 16;
    private static final long MIN_BACKLOG_NANOS = 1_000_000;
    private static final long BACKLOG_TTL_NANOS = 1_000_000_000;

    private final LongSupplier nanoClock;
    private volatile long backlogExpiresAt;

    /** @param nanoClock measures real time, because a scheduler does not follow the application's clock */
    public SchedulerBacklog(LongSupplier nanoClock) {
        this.nanoClock = nanoClock;
        this.backlogExpiresAt = nanoClock.getAsLong();
    }

    public boolean shouldYield() {
        return ThreadLocalRandom.current().nextInt(SAMPLING_INTERVAL) == 0
                || nanoClock.getAsLong() - backlogExpiresAt < 0;
    }

    /** Starts to measure a yield. The caller must run the returned action when it resumes. */
    public Runnable beginYield() {
        long yieldedAt = nanoClock.getAsLong();
        return () -> {
            long now = nanoClock.getAsLong();
            if (now - yieldedAt > MIN_BACKLOG_NANOS) {
                backlogExpiresAt = now + BACKLOG_TTL_NANOS;
            }
        };
    }

    /** Yields the current virtual thread if {@link #shouldYield} is true. */
    @SuppressWarnings("ThreadPriorityCheck") // A virtual thread's yield is a defined scheduling point.
    public void yieldIfDue() {
        if (shouldYield()) {
            Runnable resumeAction = beginYield();
            Thread.yield();
            resumeAction.run();
        }
    }
}

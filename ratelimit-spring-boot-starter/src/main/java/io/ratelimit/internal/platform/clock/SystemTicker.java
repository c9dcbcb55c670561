package io.ratelimit.internal.platform.clock;

import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.spi.Ticker;
import java.time.Clock;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/**
 * The system clock. It advances with {@link System#nanoTime}, and is resynchronized when it drifts more than one second
 * from the wall clock.
 */
public final class SystemTicker implements Ticker, AutoCloseable {

    private static final long SECOND_NANOS = 1_000_000_000;

    private final ScheduledExecutorService scheduler = Threads.createScheduler("timer");
    private final Clock wallClock;
    private volatile long offsetNanos;
    private volatile long lastDriftCheckNanos = System.nanoTime();

    public SystemTicker(Clock wallClock) {
        this.wallClock = wallClock;
        this.offsetNanos = computeWallClockOffset();
    }

    public SystemTicker() {
        this(Clock.systemUTC());
    }

    @Override
    public long now() {
        long monotonicNanos = System.nanoTime();
        if (monotonicNanos - lastDriftCheckNanos > SECOND_NANOS) {
            lastDriftCheckNanos = monotonicNanos;
            long currentOffsetNanos = computeWallClockOffset();
            if (Math.abs(currentOffsetNanos - offsetNanos) > SECOND_NANOS) {
                offsetNanos = currentOffsetNanos;
            }
        }
        return monotonicNanos + offsetNanos;
    }

    private long computeWallClockOffset() {
        long monotonicNanos = System.nanoTime();
        return Ticker.nanos(wallClock.instant()) - monotonicNanos;
    }

    @Override
    public CompletableFuture<Void> after(long delayNanos) {
        CompletableFuture<Void> timerFuture = new CompletableFuture<>();
        Future<?> task = scheduler.schedule(() -> timerFuture.complete(null), delayNanos, TimeUnit.NANOSECONDS);
        timerFuture.whenComplete((_, _) -> task.cancel(false));
        return timerFuture;
    }

    @Override
    public void close() {
        Threads.stopExecutor(scheduler);
    }
}

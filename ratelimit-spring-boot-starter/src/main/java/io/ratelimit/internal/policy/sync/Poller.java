package io.ratelimit.internal.policy.sync;

import io.ratelimit.internal.platform.thread.PeriodicTask;
import io.ratelimit.internal.platform.thread.Threads;
import java.time.Duration;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** Runs a poll task twice a second on a dedicated thread. If the task returns true, it runs again immediately. */
final class Poller implements AutoCloseable {
    private static final Duration POLL_INTERVAL = Duration.ofMillis(500);
    private static final long SHUTDOWN_TIMEOUT_SECONDS = 10;

    private final BooleanSupplier pollTask;
    private boolean started;
    private boolean paused;
    private boolean closed;
    private @Nullable ScheduledExecutorService scheduler;

    Poller(BooleanSupplier pollTask) {
        this.pollTask = pollTask;
    }

    synchronized void start() {
        started = true;
        startScheduler(POLL_INTERVAL);
    }

    synchronized void resume() {
        paused = false;
        startScheduler(Duration.ZERO);
    }

    /** Stops polling. Waits up to {@link #SHUTDOWN_TIMEOUT_SECONDS} for a running poll, and then interrupts it. */
    synchronized void pause() {
        paused = true;
        stopScheduler(SHUTDOWN_TIMEOUT_SECONDS);
    }

    @Override
    public synchronized void close() {
        closed = true;
        stopScheduler(0);
    }

    private void startScheduler(Duration initialDelay) {
        if (!started || paused || closed || scheduler != null) {
            return;
        }
        ScheduledExecutorService newScheduler = Threads.createScheduler("policies");
        scheduler = newScheduler;
        new PeriodicTask(
                        newScheduler,
                        "policy poll",
                        POLL_INTERVAL,
                        () -> pollTask.getAsBoolean() ? Duration.ZERO : POLL_INTERVAL)
                .scheduleAfter(initialDelay);
    }

    private void stopScheduler(long timeoutSeconds) {
        ScheduledExecutorService currentScheduler = scheduler;
        if (currentScheduler == null) {
            return;
        }
        scheduler = null;
        currentScheduler.shutdown();
        try {
            currentScheduler.awaitTermination(timeoutSeconds, TimeUnit.SECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        Threads.stopExecutor(currentScheduler);
    }
}

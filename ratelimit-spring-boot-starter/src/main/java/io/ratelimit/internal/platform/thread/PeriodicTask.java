package io.ratelimit.internal.platform.thread;

import io.ratelimit.internal.platform.log.LogThrottle;
import java.time.Duration;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Repeats a task until its scheduler stops. If a run throws, the exception is logged and the task is rescheduled. */
public final class PeriodicTask implements Runnable {
    private static final Logger log = LoggerFactory.getLogger(PeriodicTask.class);

    private final ScheduledExecutorService scheduler;
    private final String name;
    private final Duration defaultDelay;
    private final Supplier<Duration> task;
    private final LogThrottle logThrottle = new LogThrottle();

    /**
     * Creates a task that is not yet scheduled.
     *
     * @param scheduler a scheduler from {@link Threads#createScheduler}
     * @param defaultDelay the delay after a run that throws
     * @param task performs one run, and returns the delay before the next run
     */
    public PeriodicTask(
            ScheduledExecutorService scheduler, String name, Duration defaultDelay, Supplier<Duration> task) {
        this.scheduler = scheduler;
        this.name = name;
        this.defaultDelay = defaultDelay;
        this.task = task;
    }

    /** Schedules the first run after {@code delay}, which is also the delay after a run that throws. */
    public static void start(ScheduledExecutorService scheduler, String name, Duration delay, Supplier<Duration> task) {
        new PeriodicTask(scheduler, name, delay, task).scheduleAfter(delay);
    }

    public void scheduleAfter(Duration delay) {
        scheduler.schedule(this, delay.toNanos(), TimeUnit.NANOSECONDS);
    }

    @Override
    public void run() {
        Duration delay = defaultDelay;
        try {
            delay = task.get();
        } catch (RuntimeException | Error e) {
            if (!scheduler.isShutdown() && logThrottle.recordOccurrence() > 0) {
                log.error("A periodic task failed, and will run again: task=\"{}\" delay={}", name, delay, e);
            }
        }
        scheduleAfter(delay);
    }
}

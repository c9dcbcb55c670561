package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.spi.Ticker;
import java.util.Comparator;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;

/** The clock and the task queue that all simulated instances share. The clock advances to the time of the next task. */
final class SimulatedTime implements Ticker {

    static final long MILLISECOND_NANOS = 1_000_000;

    private record Task(long dueNanos, long sequenceNumber, FutureTask<Void> futureTask) {}

    private final Queue<Task> tasks =
            new PriorityQueue<>(Comparator.comparingLong(Task::dueNanos).thenComparingLong(Task::sequenceNumber));
    private long now = Ticker.nanos(StoreFixture.START);
    private long nextSequenceNumber;

    /** The event loop of one instance. It runs no tasks while the simulated process is paused. */
    final class SimulatedEventLoop implements StoreEventLoop {
        private long pausedUntilNanos;

        /** If true, tasks run immediately on the calling thread. Set before shutdown, which blocks on its tasks. */
        boolean runsInline;

        void pauseFor(long durationNanos) {
            pausedUntilNanos = Math.max(pausedUntilNanos, now + durationNanos);
        }

        @Override
        public long getNanoTime() {
            return now;
        }

        @Override
        public boolean isInEventLoop() {
            return true;
        }

        @Override
        public void execute(Runnable task) {
            if (runsInline) {
                task.run();
            } else {
                schedule(task, 0);
            }
        }

        @Override
        public Future<?> schedule(Runnable task, long delayNanos) {
            FutureTask<Void> futureTask = createFailFastTask(task);
            scheduleTask(delayNanos, () -> {
                if (now < pausedUntilNanos) {
                    schedule(futureTask, pausedUntilNanos - now);
                } else {
                    futureTask.run();
                }
            });
            return futureTask;
        }
    }

    void scheduleTask(long delayNanos, Runnable task) {
        tasks.add(new Task(now + delayNanos, nextSequenceNumber++, createFailFastTask(task)));
    }

    private static FutureTask<Void> createFailFastTask(Runnable task) {
        return new FutureTask<>(task, null) {
            @Override
            protected void setException(Throwable failure) {
                throw new AssertionError("A scheduled task threw an exception", failure);
            }
        };
    }

    void runFor(long durationNanos) {
        long endNanos = now + durationNanos;
        while (!tasks.isEmpty() && tasks.peek().dueNanos() <= endNanos) {
            now = tasks.peek().dueNanos();
            tasks.remove().futureTask().run();
        }
        now = endNanos;
    }

    @Override
    public long now() {
        return now;
    }

    @Override
    public CompletableFuture<Void> after(long delayNanos) {
        CompletableFuture<Void> timerFuture = new CompletableFuture<>();
        scheduleTask(delayNanos, () -> timerFuture.complete(null));
        return timerFuture;
    }
}

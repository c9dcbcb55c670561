package io.ratelimit.internal.store.driver;

import io.ratelimit.internal.platform.thread.Futures;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The single thread that processes a store's replies, and its monotonic clock. A simulation test can replace both. */
public interface StoreEventLoop extends Executor {

    /** Returns a monotonic time in nanoseconds, with the semantics of {@link System#nanoTime}. */
    long getNanoTime();

    /** Returns whether the current thread is the event loop thread. */
    boolean isInEventLoop();

    Future<?> schedule(Runnable task, long delayNanos);

    static StoreEventLoop fromExecutor(ScheduledExecutorService executor, BooleanSupplier inEventLoop) {
        return new StoreEventLoop() {
            @Override
            public long getNanoTime() {
                return System.nanoTime();
            }

            @Override
            public boolean isInEventLoop() {
                return inEventLoop.getAsBoolean();
            }

            @Override
            public void execute(Runnable task) {
                executor.execute(task);
            }

            @Override
            public Future<?> schedule(Runnable task, long delayNanos) {
                return executor.schedule(task, delayNanos, TimeUnit.NANOSECONDS);
            }
        };
    }

    /**
     * Starts {@code operation}, and returns a future that completes on the event loop with the result, or with a
     * {@link TimeoutException} after {@code timeoutNanos}. This method never throws.
     */
    default <T> CompletableFuture<T> runWithTimeout(long timeoutNanos, Supplier<CompletionStage<T>> operation) {
        return runWithTimeout(timeoutNanos, operation, (value, failure) -> {});
    }

    /**
     * Starts {@code operation} with a timeout, and also reports a result that arrives too late.
     *
     * @param lateResultHandler receives, on the event loop, a value or a failure that arrives after the timeout
     */
    default <T> CompletableFuture<T> runWithTimeout(
            long timeoutNanos,
            Supplier<CompletionStage<T>> operation,
            BiConsumer<@Nullable T, @Nullable Throwable> lateResultHandler) {
        CompletableFuture<T> resultFuture = new CompletableFuture<>();
        try {
            Future<?> timeoutTask = scheduleTimeout(resultFuture, timeoutNanos);
            operation
                    .get()
                    .whenComplete((value, failure) -> runInEventLoop(() -> {
                        timeoutTask.cancel(false);
                        if (!Futures.completeFuture(resultFuture, value, failure)) {
                            lateResultHandler.accept(value, failure);
                        }
                    }));
        } catch (RuntimeException | Error e) {
            resultFuture.completeExceptionally(e);
        }
        return resultFuture;
    }

    /**
     * Schedules the timeout in two stages, so that a pause of this JVM is not mistaken for a slow store. The first
     * stage lasts 80% of {@code timeoutNanos}. If it ends late, the second stage lasts a full timeout instead of the
     * remaining 20%.
     */
    private Future<?> scheduleTimeout(CompletableFuture<?> resultFuture, long timeoutNanos) {
        long graceNanos = timeoutNanos / 5;
        long firstStageDeadline = getNanoTime() + timeoutNanos - graceNanos;
        Runnable timeoutAction = () -> resultFuture.completeExceptionally(
                new TimeoutException("no reply within " + timeoutNanos / 1_000_000 + " ms"));
        return schedule(
                () -> schedule(
                        timeoutAction, getNanoTime() - firstStageDeadline > graceNanos ? timeoutNanos : graceNanos),
                timeoutNanos - graceNanos);
    }

    private void runInEventLoop(Runnable task) {
        if (isInEventLoop()) {
            task.run();
        } else {
            execute(task);
        }
    }
}

package io.ratelimit.internal.platform.thread;

import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import org.jspecify.annotations.Nullable;

/** Utility methods for {@link CompletableFuture}. */
public final class Futures {
    public static final CompletableFuture<Void> COMPLETED = completedFuture(null);

    private Futures() {}

    /** Returns a future of the results of all {@code futures}, in list order. */
    public static <T> CompletableFuture<List<T>> collectResults(List<CompletableFuture<T>> futures) {
        return CompletableFuture.allOf(futures.toArray(CompletableFuture<?>[]::new))
                .thenApply(ignoredResult ->
                        futures.stream().map(CompletableFuture::join).toList());
    }

    /**
     * Completes {@code future} with {@code failure}, or with {@code value} if {@code failure} is null. Returns false if
     * {@code future} was already complete.
     */
    public static <T> boolean completeFuture(
            CompletableFuture<T> future, @Nullable T value, @Nullable Throwable failure) {
        return failure == null ? future.complete(value) : future.completeExceptionally(failure);
    }

    /** Returns {@code failure} without the {@link CompletionException} wrapper that a dependent stage adds. */
    public static Throwable unwrapCause(Throwable failure) {
        return failure instanceof CompletionException ? requireNonNullElse(failure.getCause(), failure) : failure;
    }

    /**
     * Waits for the result of {@code future}. Throws {@link CompletionException} if the future fails or the thread is
     * interrupted.
     */
    public static <T> T joinInterruptibly(CompletableFuture<T> future) {
        try {
            return future.get();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new CompletionException(e);
        } catch (ExecutionException e) {
            throw new CompletionException(e.getCause());
        }
    }

    /** Waits for {@code future}, unless the current thread is an event loop, which must not block. */
    public static void joinUnlessOnEventLoop(CompletableFuture<?> future) {
        if (!future.isDone() && !Threads.isEventLoop()) {
            future.join();
        }
    }
}

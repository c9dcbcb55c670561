package io.ratelimit.internal.platform.thread;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RejectedExecutionException;

/** Runs callbacks outside a store's event loop and the timer thread, which application code must never block. */
public final class CallbackExecutor implements AutoCloseable {
    private final ClassLoader applicationClassLoader = Thread.currentThread().getContextClassLoader();
    private final ExecutorService nonBlockingExecutor = new ForkJoinPool(
            Math.max(2, Runtime.getRuntime().availableProcessors()), this::createWorkerThread, null, true);
    private final ExecutorService blockingExecutor =
            Threads.createElasticPool("blocking-callback", Integer.MAX_VALUE, Duration.ZERO);

    private ForkJoinWorkerThread createWorkerThread(ForkJoinPool pool) {
        ForkJoinWorkerThread thread = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(pool);
        thread.setName(Threads.NAME_PREFIX + "callback");
        thread.setContextClassLoader(applicationClassLoader);
        return thread;
    }

    /**
     * Returns a future that completes after {@code future}, on a thread that may run application code. That thread may
     * block if the calling thread may.
     */
    public <T> CompletableFuture<T> dispatchCompletion(CompletableFuture<T> future) {
        return future.isDone() ? future : dispatchCompletion(future, mayCurrentThreadBlock());
    }

    /** @param mayBlock whether to complete on the unbounded pool, which a caller must use if it joins the returned future */
    public <T> CompletableFuture<T> dispatchCompletion(CompletableFuture<T> future, boolean mayBlock) {
        return future.isDone() ? future : future.whenCompleteAsync((_, _) -> {}, task -> execute(task, mayBlock));
    }

    /** Returns false on an event loop, and on a thread of the non-blocking pool. */
    public boolean mayCurrentThreadBlock() {
        return !Threads.isEventLoop() && !nonBlockingExecutor.equals(ForkJoinTask.getPool());
    }

    /** @param mayBlock whether {@code task} may block its thread indefinitely */
    public void execute(Runnable task, boolean mayBlock) {
        try {
            (mayBlock ? blockingExecutor : nonBlockingExecutor).execute(task);
        } catch (RejectedExecutionException e) {
            ForkJoinPool.commonPool().execute(task);
        }
    }

    @Override
    public void close() {
        nonBlockingExecutor.shutdown();
        blockingExecutor.shutdown();
    }
}

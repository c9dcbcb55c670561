package io.ratelimit.internal.platform.thread;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.RejectedExecutionHandler;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.springframework.util.ClassUtils;

/**
 * Creates every thread and executor of the starter. All threads are daemon threads named {@code ratelimit-*}, and start
 * on first use. The class that creates an executor is responsible for stopping it.
 */
public final class Threads {
    static final String NAME_PREFIX = "ratelimit-";

    /** Detects event loop threads by class name, because Reactor and Netty are optional and Netty may be shaded. */
    private static final ClassValue<Boolean> IS_EVENT_LOOP_CLASS = new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            return Stream.concat(
                            Stream.<Class<?>>iterate(type, Objects::nonNull, Class::getSuperclass),
                            ClassUtils.getAllInterfacesForClassAsSet(type).stream())
                    .map(Class::getSimpleName)
                    .anyMatch(name -> name.equals("NonBlocking") || name.equals("FastThreadLocalThread"));
        }
    };

    private Threads() {}

    /** Returns true if the current thread is a Reactor or Netty thread that must never block. */
    public static boolean isEventLoop() {
        return IS_EVENT_LOOP_CLASS.get(Thread.currentThread().getClass());
    }

    static ThreadFactory createThreadFactory(String poolName) {
        return Thread.ofPlatform()
                .name(NAME_PREFIX + poolName + "-", 1)
                .daemon()
                .factory();
    }

    /**
     * Creates a single-thread scheduler that discards new tasks after shutdown. A cancelled task is removed from the
     * queue immediately.
     */
    public static ScheduledExecutorService createScheduler(String poolName) {
        ScheduledThreadPoolExecutor scheduler = new ScheduledThreadPoolExecutor(
                1, createThreadFactory(poolName), new ThreadPoolExecutor.DiscardPolicy());
        scheduler.setRemoveOnCancelPolicy(true);
        scheduler.setExecuteExistingDelayedTasksAfterShutdownPolicy(false);
        return scheduler;
    }

    /**
     * Creates a single-thread event loop for a store's replies and timeouts. After shutdown it rejects new tasks with
     * an exception, so that no caller waits for a task that will never run.
     */
    public static ScheduledExecutorService createEventLoop(String poolName) {
        ScheduledThreadPoolExecutor eventLoop = new ScheduledThreadPoolExecutor(1, createThreadFactory(poolName));
        eventLoop.setRemoveOnCancelPolicy(true);
        return eventLoop;
    }

    /**
     * Creates a pool without a queue. The pool rejects a task if all {@code maxThreads} threads stay busy for
     * {@code handoffTimeout}.
     */
    public static ExecutorService createElasticPool(String poolName, int maxThreads, Duration handoffTimeout) {
        return new ThreadPoolExecutor(
                0,
                maxThreads,
                1,
                TimeUnit.MINUTES,
                new SynchronousQueue<>(),
                createThreadFactory(poolName),
                (task, pool) -> {
                    if (pool.isShutdown() || !offerTask(pool.getQueue(), task, handoffTimeout)) {
                        throw new RejectedExecutionException("No thread is available: pool=" + poolName + " maxThreads="
                                + maxThreads + " shutdown=" + pool.isShutdown());
                    }
                });
    }

    private static boolean offerTask(BlockingQueue<Runnable> queue, Runnable task, Duration timeout) {
        try {
            return queue.offer(task, timeout.toNanos(), TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    /**
     * Creates a pool of {@code threadCount} threads, which rejects a task if {@code queueCapacity} tasks are already
     * queued.
     */
    public static ExecutorService createFixedPool(String poolName, int threadCount, int queueCapacity) {
        return createFixedPool(poolName, threadCount, queueCapacity, new ThreadPoolExecutor.AbortPolicy());
    }

    /** Creates a pool that passes a task to {@code rejectionHandler} if {@code queueCapacity} tasks are queued. */
    public static ExecutorService createFixedPool(
            String poolName, int threadCount, int queueCapacity, RejectedExecutionHandler rejectionHandler) {
        return new ThreadPoolExecutor(
                threadCount,
                threadCount,
                0,
                TimeUnit.SECONDS,
                new LinkedBlockingQueue<>(queueCapacity),
                createThreadFactory(poolName),
                rejectionHandler);
    }

    public static Thread startVirtualThread(String name, Runnable task) {
        return Thread.ofVirtual().name(NAME_PREFIX + name).start(task);
    }

    /** Interrupts the running tasks of {@code executor}, and waits up to 2 seconds for termination. */
    public static void stopExecutor(ExecutorService executor) {
        executor.shutdownNow();
        awaitTermination(executor, 2);
    }

    /** Waits up to 1 second for the queued tasks of {@code executor} to complete, and then stops the executor. */
    public static void drainExecutor(ExecutorService executor) {
        executor.shutdown();
        awaitTermination(executor, 1);
        stopExecutor(executor);
    }

    public static void awaitTermination(ExecutorService executor, long timeoutSeconds) {
        try {
            executor.awaitTermination(timeoutSeconds, TimeUnit.SECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}

package io.ratelimit.internal.store.remote.allowance;

import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.failover.FailoverEntry;
import io.ratelimit.internal.store.remote.failover.PendingWriteFlusher;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Flushes the pending writes of a tolerance shortly after they are recorded. The delay lets one write carry several
 * calls, and one batch carry many keys. {@link PendingWriteFlusher} repeats any flush that fails.
 */
final class FlushScheduler {
    /** The delay before a flush, which leaves 20 ms for the write to reach the store within 50 ms of a call. */
    private static final long FLUSH_DELAY_NANOS = 30_000_000;

    /** The wait for a flush after which the store, or this instance's CPU, counts as overloaded. */
    static final long MAX_LAG_NANOS = 100_000_000;

    /** The maximum number of flushes in the request queue, so that an exact check waits for at most four batches. */
    private static final int MAX_ACTIVE_FLUSHES = 256;

    /** The number of completed flushes after which more are queued, which is the size of a full batch. */
    private static final int BATCH_SIZE = 64;

    private final Queue<Allowance> scheduledAllowances = new ConcurrentLinkedQueue<>();
    private final AtomicInteger scheduledCount = new AtomicInteger();
    private final AtomicBoolean timerStarted = new AtomicBoolean();
    private final PendingWriteFlusher.RequestQueue requestQueue;
    private final StoreEventLoop eventLoop;
    private final StoreClock clock;

    // Only the event loop accesses the following fields.
    /** The number of allowances at the head of the queue whose delay has elapsed. */
    private int dueCount;

    private int activeFlushCount;

    FlushScheduler(PendingWriteFlusher.RequestQueue requestQueue, StoreEventLoop eventLoop, StoreClock clock) {
        this.requestQueue = requestQueue;
        this.eventLoop = eventLoop;
        this.clock = clock;
    }

    /** Returns whether a flush has been waiting for longer than {@link #MAX_LAG_NANOS}. This method is thread-safe. */
    boolean isLagging(long nanoTime) {
        Allowance oldestAllowance = scheduledAllowances.peek();
        return oldestAllowance != null && nanoTime - oldestAllowance.scheduledAt > MAX_LAG_NANOS;
    }

    /** Schedules a flush unless one is already scheduled. The caller must hold the entry's monitor. */
    void scheduleFlush(Allowance allowance) {
        if (allowance.isFlushScheduled()) {
            return;
        }
        allowance.setFlushScheduled(true);
        allowance.scheduledAt = eventLoop.getNanoTime();
        scheduledAllowances.add(allowance);
        scheduledCount.incrementAndGet();
        if (!timerStarted.get() && timerStarted.compareAndSet(false, true)) {
            eventLoop.schedule(this::onTimer, FLUSH_DELAY_NANOS);
        }
    }

    /** Starts a flush now, unless a request that carries the pending writes is active. The caller must hold the entry's monitor. */
    void startEarlyFlush(FailoverEntry entry) {
        if (!entry.hasActiveRequests() && enqueueFlush(entry) != null) {
            eventLoop.execute(requestQueue::scheduleDispatch);
        }
    }

    private void onTimer() {
        timerStarted.set(false);
        dueCount = scheduledCount.get();
        sendDueFlushes();
    }

    private void sendDueFlushes() {
        for (; dueCount > 0 && activeFlushCount < MAX_ACTIVE_FLUSHES; dueCount--) {
            Allowance allowance = scheduledAllowances.remove();
            scheduledCount.decrementAndGet();
            CompletableFuture<StoreResult> resultFuture;
            synchronized (allowance.entry) {
                allowance.setFlushScheduled(false);
                resultFuture = enqueueFlush(allowance.entry);
            }
            if (resultFuture != null && !resultFuture.isDone()) {
                activeFlushCount++;
                resultFuture.thenRun(this::onFlushCompleted);
            }
        }
        requestQueue.scheduleDispatch();
    }

    private @Nullable CompletableFuture<StoreResult> enqueueFlush(FailoverEntry entry) {
        BucketRequest flushRequest = entry.findFlushRequest(clock.getCurrentTime(entry.key));
        return flushRequest == null ? null : requestQueue.enqueueRequest(entry, flushRequest, eventLoop.getNanoTime());
    }

    private void onFlushCompleted() {
        activeFlushCount--;
        if (dueCount > 0 && activeFlushCount == MAX_ACTIVE_FLUSHES - BATCH_SIZE) {
            sendDueFlushes();
        }
    }
}

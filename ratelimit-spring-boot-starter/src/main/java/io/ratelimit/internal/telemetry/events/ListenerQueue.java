package io.ratelimit.internal.telemetry.events;

import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.platform.thread.Threads;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.ClassUtils;

/** The event queue and thread of one listener, so that a slow listener delays neither calls nor other listeners. */
final class ListenerQueue implements AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger("io.ratelimit.deadletter");
    private static final int CAPACITY = 10_000;

    /** The additional capacity for threshold events, which are never repeated, so that other events cannot displace them. */
    private static final int THRESHOLD_CAPACITY = 100_000;

    private static final long THRESHOLD_DRAIN_SECONDS = 9;
    private static final int MAX_RETRIES = 2;
    private static final long INITIAL_BACKOFF_MILLIS = 100;

    private final RateLimitListener listener;
    private final LongAdder deadLetterCount;
    private final boolean logsBucketIds;
    private final LongAdder droppedCount;
    private final LogThrottle overflowLogThrottle = new LogThrottle();
    private final ExecutorService executor =
            Threads.createFixedPool("listener", 1, CAPACITY + THRESHOLD_CAPACITY, (_, _) -> recordDroppedEvent());
    private final Semaphore repeatableEventSlots = new Semaphore(CAPACITY);
    private final Set<RateLimitEvent> undeliveredThresholds = ConcurrentHashMap.newKeySet();

    ListenerQueue(
            RateLimitListener listener, LongAdder droppedCount, LongAdder deadLetterCount, boolean logsBucketIds) {
        this.logsBucketIds = logsBucketIds;
        this.listener = listener;
        this.droppedCount = droppedCount;
        this.deadLetterCount = deadLetterCount;
    }

    void enqueueEvent(RateLimitEvent event) {
        if (event.type() == RateLimitEvent.Type.THRESHOLD) {
            enqueueThreshold(event);
        } else if (repeatableEventSlots.tryAcquire()) {
            executor.execute(() -> {
                repeatableEventSlots.release();
                deliverEvent(event);
            });
        } else {
            recordDroppedEvent();
        }
    }

    private void enqueueThreshold(RateLimitEvent event) {
        if (undeliveredThresholds.size() >= THRESHOLD_CAPACITY || executor.isShutdown()) {
            recordDeadLetter("A listener could not accept an event", event, "none");
            return;
        }
        undeliveredThresholds.add(event);
        executor.execute(() -> {
            if (undeliveredThresholds.remove(event)) {
                deliverEvent(event);
            }
        });
    }

    private void recordDroppedEvent() {
        droppedCount.increment();
        long droppedSinceLastLog = overflowLogThrottle.recordOccurrence();
        if (droppedSinceLastLog > 0) {
            log.warn(
                    "A listener's queue is full, so events are dropped: listener={} count={}",
                    getListenerName(),
                    droppedSinceLastLog);
        }
    }

    private void deliverEvent(RateLimitEvent event) {
        Throwable failure = tryInvokeListener(event);
        for (int retryIndex = 0;
                failure != null && retryIndex < MAX_RETRIES && sleepForBackoff(INITIAL_BACKOFF_MILLIS << retryIndex);
                retryIndex++) {
            failure = tryInvokeListener(event);
        }
        if (failure != null) {
            // Log only the exception's class, because its message may contain the raw key.
            recordDeadLetter(
                    "A listener failed three times", event, failure.getClass().getName());
        }
    }

    private void recordDeadLetter(String cause, RateLimitEvent event, String errorType) {
        deadLetterCount.increment();
        log.error(
                "{}: listener={} error={} {}{}",
                cause,
                getListenerName(),
                errorType,
                event,
                logsBucketIds ? " bucketId=" + event.bucketId() : "");
    }

    private @Nullable Throwable tryInvokeListener(RateLimitEvent event) {
        try {
            listener.onEvent(event);
            return null;
        } catch (Throwable e) {
            return e;
        }
    }

    /** Sleeps for {@code backoffMillis}. Returns false if the thread was interrupted. */
    private static boolean sleepForBackoff(long backoffMillis) {
        try {
            Thread.sleep(backoffMillis);
            return true;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    private String getListenerName() {
        return ClassUtils.getUserClass(listener).getName();
    }

    /** Gives the listener more time while threshold events are queued, because no instance would publish them again. */
    @Override
    public void close() {
        executor.shutdown();
        if (!undeliveredThresholds.isEmpty()) {
            Threads.awaitTermination(executor, THRESHOLD_DRAIN_SECONDS);
        }
        Threads.drainExecutor(executor);
        for (RateLimitEvent event : List.copyOf(undeliveredThresholds)) {
            if (undeliveredThresholds.remove(event)) {
                recordDeadLetter("The application stopped before a listener got an event", event, "none");
            }
        }
    }
}

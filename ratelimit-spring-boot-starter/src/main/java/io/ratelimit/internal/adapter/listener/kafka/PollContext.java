package io.ratelimit.internal.adapter.listener.kafka;

import io.ratelimit.internal.adapter.listener.Delivery;
import io.ratelimit.internal.adapter.listener.DeliveryDeferredException;
import io.ratelimit.internal.engine.plan.WaitDeadline;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.transaction.TransactionStatus;

/**
 * The state of a consumer thread while it processes the records of one poll. The thread must poll again within
 * {@code max.poll.interval.ms}.
 */
final class PollContext implements Delivery {
    private static final ThreadLocal<PollContext> LATEST = new ThreadLocal<>();

    private final MessageListenerContainer container;
    private final long maxPollIntervalNanos;

    /**
     * The maximum time that the thread may block in one poll. This time is much shorter than the poll interval, because
     * a blocked consumer delays offset commits and group rebalances.
     */
    private final long blockingNanos;

    private final AtomicLong delayNanos = new AtomicLong();

    /** The value of {@link System#nanoTime} when the first record was delivered, or 0 before that delivery. */
    private long startedAt;

    /** Whether the latest delivery was deferred. */
    boolean deferred;

    /** The container's latest transaction, or null if the container has no transaction manager. */
    @Nullable
    TransactionStatus transaction;

    private PollContext(MessageListenerContainer container, long maxPollIntervalNanos) {
        this.container = container;
        this.maxPollIntervalNanos = maxPollIntervalNanos;
        this.blockingNanos = Math.min(maxPollIntervalNanos / 4, MAX_WAIT_NANOS);
    }

    static void beginPoll(MessageListenerContainer container, long maxPollIntervalNanos) {
        LATEST.set(new PollContext(container, maxPollIntervalNanos));
    }

    /** Returns the context of the current thread's latest poll, or null if the thread has not polled. */
    static @Nullable PollContext findLatest() {
        return LATEST.get();
    }

    /**
     * Removes the context from the current thread if its container has stopped, because a thread pool may reuse the
     * thread.
     */
    static void clearIfStopped() {
        PollContext poll = LATEST.get();
        if (poll != null && poll.isContainerStopping()) {
            LATEST.remove();
        }
    }

    /** Calls the listener for one record or batch. */
    void invokeListener(Runnable listener) {
        deferred = false;
        if (startedAt == 0) {
            startedAt = System.nanoTime();
        }
        try {
            // If limits have delayed this poll beyond its blocking time, defers the record before the listener starts,
            // so that no work has to be repeated.
            if (delayNanos.get() > blockingNanos / 10 && getRemainingBlockingNanos() < 0) {
                throw new DeliveryDeferredException(0);
            }
            ScopedValue.where(CURRENT, this)
                    .where(WaitDeadline.REMAINING_NANOS, this::getNanosUntilDeadline)
                    .run(listener);
        } catch (RuntimeException failure) {
            deferred = DeferralPolicy.findPauseNanos(failure).isPresent();
            throw failure;
        }
    }

    /**
     * Restarts the blocking time and the poll deadline. Call this method when the consumer polls without a new
     * {@code PollContext}.
     */
    void resetDeadline() {
        startedAt = 0;
        delayNanos.set(0);
    }

    void recordDelay(long additionalNanos) {
        delayNanos.addAndGet(additionalNanos);
    }

    @Override
    public boolean isContainerStopping() {
        return !container.isRunning();
    }

    @Override
    public long getRemainingBlockingNanos() {
        return blockingNanos - (System.nanoTime() - startedAt);
    }

    /**
     * Returns how much longer a limit that the listener calls may wait. The deadline is three quarters of the poll
     * interval, because ending that wait early makes the listener process the record again.
     */
    private long getNanosUntilDeadline() {
        return maxPollIntervalNanos / 4 * 3 - (System.nanoTime() - startedAt);
    }
}

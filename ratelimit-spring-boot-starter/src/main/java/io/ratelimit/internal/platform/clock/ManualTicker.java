package io.ratelimit.internal.platform.clock;

import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;

/** A clock for tests, whose time changes only through {@link #advanceTime} and {@link #resetTime}. */
public final class ManualTicker implements Ticker {

    private record PendingTimer(long deadlineNanos, CompletableFuture<Void> future) {}

    private final Queue<PendingTimer> pendingTimers =
            new PriorityQueue<>(Comparator.comparingLong(PendingTimer::deadlineNanos));
    private final AtomicLong now;

    public ManualTicker(Instant startTime) {
        now = new AtomicLong(Ticker.nanos(startTime));
    }

    @Override
    public long now() {
        return now.get();
    }

    @Override
    public synchronized CompletableFuture<Void> after(long delayNanos) {
        PendingTimer timer = new PendingTimer(now() + delayNanos, new CompletableFuture<>());
        pendingTimers.add(timer);
        return timer.future();
    }

    /** Returns the number of timers that have not yet expired. */
    public synchronized int getPendingTimerCount() {
        return pendingTimers.size();
    }

    /** Advances the clock by {@code duration}, and completes the timers that have expired. */
    public void advanceTime(Duration duration) {
        Assert.isTrue(!duration.isNegative(), () -> "duration must not be negative: duration=" + duration);
        now.addAndGet(duration.toNanos());
        for (PendingTimer timer = pollExpiredTimer(); timer != null; timer = pollExpiredTimer()) {
            timer.future().complete(null);
        }
    }

    /** Sets the clock to {@code time}, which may be in the past. Each pending timer keeps its remaining delay. */
    public synchronized void resetTime(Instant time) {
        long shiftNanos = Ticker.nanos(time) - now.getAndSet(Ticker.nanos(time));
        List<PendingTimer> shiftedTimers = pendingTimers.stream()
                .map(timer -> new PendingTimer(timer.deadlineNanos() + shiftNanos, timer.future()))
                .toList();
        pendingTimers.clear();
        pendingTimers.addAll(shiftedTimers);
    }

    private synchronized @Nullable PendingTimer pollExpiredTimer() {
        return !pendingTimers.isEmpty() && pendingTimers.peek().deadlineNanos() <= now() ? pendingTimers.poll() : null;
    }
}

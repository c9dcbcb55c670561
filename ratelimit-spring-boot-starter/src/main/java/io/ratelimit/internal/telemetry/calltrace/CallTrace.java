package io.ratelimit.internal.telemetry.calltrace;

import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * Records this instance's recent calls to one limit, for replay. The trace contains every call that a sampled caller
 * made since {@code completeSince}.
 *
 * <p>Request threads only append events. When the memory budget is low, the maintenance thread first merges calls, then
 * shortens the trace to a minimum of two windows, and finally halves the sample of callers.
 */
public final class CallTrace {
    private static final int EVENTS_PER_RESERVATION = 16;
    private static final int MAX_LEVEL = 32;
    private static final long MIN_HORIZON_NANOS = TimeUnit.MINUTES.toNanos(10);
    private static final long MAX_HORIZON_NANOS = TimeUnit.DAYS.toNanos(1);

    private final MemoryBudget budget;
    private final int eventBytes;

    /** Guards the next four fields. The lock is held only for constant-time operations such as an append. */
    private final Object appendLock = new Object();

    private List<TraceEvent> appendedEvents = new ArrayList<>();
    private long reservedCount;
    private long storedCount;
    private boolean overflowed;

    /**
     * The sample level at which new calls are recorded. It is lower than {@code sampleLevel} while a larger sample is
     * being recorded but is not yet complete.
     */
    private volatile int recordingSampleLevel;

    // The remaining fields are guarded by this object's monitor.
    private List<TraceEvent> events = List.of();
    private int sampleLevel;
    private long levelChangedAt;
    private long completeSince = Long.MIN_VALUE;
    private long lastExpiryAt;

    public CallTrace(MemoryBudget budget, int eventBytes) {
        this.budget = budget;
        this.eventBytes = eventBytes;
    }

    /**
     * Returns how long calls are retained if the budget allows: 60 windows, clamped to between ten minutes and one day,
     * but at least two windows.
     */
    public static long computeHorizonNanos(Window window) {
        return Math.max(
                2 * window.nanos(),
                Math.clamp(60 * Math.min(window.nanos(), MAX_HORIZON_NANOS), MIN_HORIZON_NANOS, MAX_HORIZON_NANOS));
    }

    public synchronized int getSampleLevel() {
        return sampleLevel;
    }

    public boolean isSampled(int callerHash) {
        return TraceEvent.isSampled(callerHash, recordingSampleLevel);
    }

    public void appendEvent(TraceEvent event) {
        synchronized (appendLock) {
            if (storedCount == reservedCount && !overflowed) {
                overflowed =
                        !budget.tryReserveBytes((long) EVENTS_PER_RESERVATION * eventBytes, storedCount * eventBytes);
                reservedCount += overflowed ? 0 : EVENTS_PER_RESERVATION;
            }
            if (!overflowed) {
                appendedEvents.add(event);
                storedCount++;
            }
        }
    }

    public long getReservedBytes() {
        synchronized (appendLock) {
            return reservedCount * eventBytes;
        }
    }

    public int getEventCount() {
        synchronized (appendLock) {
            return (int) storedCount;
        }
    }

    public synchronized TraceSnapshot createSnapshot(long now) {
        drainAppendedEvents(now);
        replaceEvents(TraceCompactor.applySettlements(events));
        return new TraceSnapshot(
                completeSince,
                now,
                sampleLevel,
                events.stream()
                        .filter(event -> TraceEvent.isSampled(event.callerHash(), sampleLevel))
                        .toList());
    }

    /**
     * Discards the calls that are older than the retention horizon, and doubles a reduced sample if enough of the
     * budget is unused.
     */
    public synchronized void runMaintenance(Window window, long now) {
        long horizonNanos = computeHorizonNanos(window);
        if (now - lastExpiryAt > horizonNanos / 10 || hasOverflowed()) {
            lastExpiryAt = now;
            drainAppendedEvents(now);
            discardEventsBefore(now - horizonNanos);
        }
        if (sampleLevel == 0 || now - levelChangedAt < computeMinSpanNanos(window)) {
            return;
        }
        if (recordingSampleLevel < sampleLevel) {
            drainAppendedEvents(now);
            discardEventsBefore(levelChangedAt);
            sampleLevel = recordingSampleLevel;
            levelChangedAt = now;
        } else if (budget.getTraceUsage() < 0.15) {
            recordingSampleLevel = sampleLevel - 1;
            levelChangedAt = now;
        }
    }

    /**
     * Frees memory with the first of these steps that is effective, ordered by the information they lose: merging
     * calls, shortening the trace, and halving the sample.
     */
    public synchronized void shrinkTrace(Quota quota, long now) {
        drainAppendedEvents(now);
        int initialCount = events.size();
        replaceEvents(TraceCompactor.mergeCalls(TraceCompactor.applySettlements(events), quota));
        if (events.size() <= initialCount / 4 * 3) {
            return;
        }
        long spanNanos =
                now - events.stream().mapToLong(TraceEvent::timeNanos).min().orElse(now);
        long minSpanNanos = computeMinSpanNanos(quota.window());
        if (spanNanos / 5 * 4 > minSpanNanos) {
            discardEventsBefore(now - Math.max(minSpanNanos, spanNanos / 2));
        } else {
            halveSample(now);
        }
    }

    /** Discards all events and releases their memory to the budget. Called when the limit has been removed. */
    public synchronized void clearEvents(long now) {
        drainAppendedEvents(now);
        replaceEvents(List.of());
    }

    private static long computeMinSpanNanos(Window window) {
        return Math.max(2 * window.nanos(), TimeUnit.MINUTES.toNanos(1));
    }

    private boolean hasOverflowed() {
        synchronized (appendLock) {
            return overflowed;
        }
    }

    /**
     * Moves {@code appendedEvents} to {@code events}. After an overflow some calls are missing, so the trace restarts
     * at {@code now} with a smaller sample of callers.
     */
    private void drainAppendedEvents(long now) {
        List<TraceEvent> drainedEvents;
        boolean hasGap;
        synchronized (appendLock) {
            drainedEvents = appendedEvents;
            hasGap = overflowed;
            appendedEvents = new ArrayList<>();
            overflowed = false;
        }
        events = Stream.concat(events.stream(), drainedEvents.stream()).toList();
        if (hasGap) {
            replaceEvents(List.of());
            completeSince = now;
            halveSample(now);
        }
    }

    private void discardEventsBefore(long cutoffNanos) {
        List<TraceEvent> retainedEvents = events.stream()
                .filter(event -> event.timeNanos() >= cutoffNanos)
                .toList();
        completeSince = Math.max(completeSince, cutoffNanos);
        replaceEvents(retainedEvents);
    }

    private void halveSample(long now) {
        sampleLevel = Math.min(MAX_LEVEL, recordingSampleLevel < sampleLevel ? sampleLevel : sampleLevel + 1);
        recordingSampleLevel = sampleLevel;
        levelChangedAt = now;
        replaceEvents(events.stream()
                .filter(event -> TraceEvent.isSampled(event.callerHash(), sampleLevel))
                .toList());
    }

    private void replaceEvents(List<TraceEvent> retainedEvents) {
        events = List.copyOf(retainedEvents);
        synchronized (appendLock) {
            storedCount = (long) events.size() + appendedEvents.size();
            budget.releaseBytes((reservedCount - storedCount) * eventBytes);
            reservedCount = storedCount;
        }
    }
}

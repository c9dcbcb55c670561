package io.ratelimit.internal.telemetry.calltrace;

import io.ratelimit.internal.model.Anchor;
import java.util.Comparator;
import org.jspecify.annotations.Nullable;

/**
 * One call to a limit, several merged calls of one caller, or the settlement of an earlier call.
 *
 * @param callerHash a hash of the bucket key, which is the same on every instance
 * @param timeNanos the arrival time of the first call; for a settlement, the admission time of its call
 * @param durationNanos the time from the first call to the last call
 * @param cost the number of permits that each call requested
 * @param settledPermits the total settled cost of the calls. For rejected calls, whose actual cost is unknown, it is
 *     the total of the requested permits
 * @param settlementDelayNanos the time from a call's admission to its settlement
 * @param priorUsage the used permits of the real bucket before the first call
 */
public record TraceEvent(
        Kind kind,
        int callerHash,
        Profile profile,
        long timeNanos,
        long durationNanos,
        int callCount,
        long cost,
        long settledPermits,
        long settlementDelayNanos,
        long priorUsage) {

    /** The heap size of one event and its list slot, with compressed object pointers. */
    public static final int BYTES = 88;

    /** The heap size of an event that has its own profile and anchor, including its list slot. */
    public static final int ANCHORED_BYTES = 220;

    /** The tier name that marks a call whose caller has a bucket override. No declared tier can have this name. */
    public static final String OVERRIDDEN_TIER = "\u0001";

    static final Comparator<TraceEvent> BY_CALLER_AND_TIME =
            Comparator.comparingInt(TraceEvent::callerHash).thenComparingLong(TraceEvent::timeNanos);

    public enum Kind {
        ADMITTED,
        REJECTED,
        /** The call was charged to the bucket without an admission check. */
        CHARGED,
        /** The call was admitted, and its completion reset the bucket to full. */
        CLEARED,
        SETTLEMENT,
        CLEARING_SETTLEMENT
    }

    /** The attributes of a call, other than time and cost, that a replay needs. Most events share one instance. */
    public record Profile(String tier, @Nullable Anchor anchor, long windowNanos, long maxWaitNanos) {}

    /**
     * Returns whether the caller is in the sample at {@code sampleLevel}, which contains one in 2^sampleLevel callers.
     * A sample includes every caller of the samples at higher levels.
     */
    static boolean isSampled(int callerHash, int sampleLevel) {
        return Integer.numberOfLeadingZeros(callerHash) >= sampleLevel;
    }

    boolean isSettlement() {
        return kind == Kind.SETTLEMENT || kind == Kind.CLEARING_SETTLEMENT;
    }

    TraceEvent withSettlement(TraceEvent settlement) {
        return new TraceEvent(
                settlement.kind == Kind.CLEARING_SETTLEMENT && callCount == 1 ? Kind.CLEARED : kind,
                callerHash,
                profile,
                timeNanos,
                durationNanos,
                callCount,
                cost,
                Math.max(0, settledPermits - cost + settlement.settledPermits),
                settlement.settlementDelayNanos,
                priorUsage);
    }

    TraceEvent mergeWith(TraceEvent laterEvent) {
        return new TraceEvent(
                kind,
                callerHash,
                profile,
                timeNanos,
                Math.max(durationNanos, laterEvent.timeNanos + laterEvent.durationNanos - timeNanos),
                callCount + laterEvent.callCount,
                cost,
                settledPermits + laterEvent.settledPermits,
                Math.max(settlementDelayNanos, laterEvent.settlementDelayNanos),
                priorUsage);
    }
}

package io.ratelimit.internal.algorithm;

import io.ratelimit.internal.model.PeriodUsage;
import org.jspecify.annotations.Nullable;

/**
 * The latest period of a {@link CalendarBucket} that has ended. Late refunds and late flushes still change it.
 *
 * @param thresholdState the period's reported thresholds, or null if the limit has no thresholds
 */
record EndedPeriod(PeriodUsage usage, @Nullable ThresholdState thresholdState) {

    long getEnd() {
        return usage.period().end();
    }

    /** Returns whether there is nothing to store. The thresholds of a fully refunded period stay reported. */
    boolean isEmpty() {
        return usage.usedPermits() == 0 && thresholdState == null;
    }

    EndedPeriod withUsedPermits(long usedPermits) {
        return new EndedPeriod(usage.withUsedPermits(usedPermits), thresholdState);
    }

    /** Returns the later period. For two copies of one period, returns the higher usage and the thresholds of both. */
    EndedPeriod mergeWith(EndedPeriod other) {
        if (other.getEnd() != getEnd()) {
            return other.getEnd() > getEnd() ? other : this;
        }
        return new EndedPeriod(
                other.usage.usedPermits() > usage.usedPermits() ? other.usage : usage,
                thresholdState == null ? other.thresholdState : thresholdState.mergeWith(other.thresholdState));
    }
}

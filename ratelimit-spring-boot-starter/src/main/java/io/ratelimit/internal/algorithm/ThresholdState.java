package io.ratelimit.internal.algorithm;

import io.ratelimit.internal.model.Threshold;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Records which thresholds a bucket has reported in its current period.
 *
 * @param limit the limit that applied to the latest acquisition
 * @param peakUsage the highest usage since {@code limit} began to apply
 * @param highestReported the highest threshold that has been reported under any limit, in parts per million
 */
record ThresholdState(long limit, long peakUsage, long highestReported) {

    /**
     * Creates the state for a bucket that has none. The thresholds that {@code usage} has reached count as reported,
     * because a release without thresholds discards the state on each write.
     */
    static ThresholdState createInitial(List<Threshold> thresholds, long limit, long usage) {
        return new ThresholdState(limit, 0, 0).withUsage(thresholds, usage);
    }

    /** Returns the state for {@code newLimit}. A changed limit arms the thresholds that lie above {@code usage}. */
    ThresholdState withLimit(long newLimit, long usage) {
        return newLimit == limit ? this : new ThresholdState(newLimit, usage, highestReported);
    }

    /** Returns whether {@code usage} reaches {@code threshold}, and the threshold is armed or was never reported. */
    boolean isDue(Threshold threshold, long usage) {
        long thresholdPermits = threshold.computePermits(limit);
        return usage >= thresholdPermits
                && (thresholdPermits > peakUsage || threshold.getPartsPerMillion() > highestReported);
    }

    /** Returns the state after the thresholds that are due at {@code usage} have been reported. */
    ThresholdState withUsage(List<Threshold> thresholds, long usage) {
        long newHighest = highestReported;
        for (Threshold threshold : thresholds) {
            newHighest = isDue(threshold, usage) ? Math.max(newHighest, threshold.getPartsPerMillion()) : newHighest;
        }
        return new ThresholdState(limit, Math.max(peakUsage, usage), newHighest);
    }

    /** Returns the state that counts the reports of both this state and {@code other}, which is for the same period. */
    ThresholdState mergeWith(@Nullable ThresholdState other) {
        return other == null
                ? this
                : new ThresholdState(
                        limit, Math.max(peakUsage, other.peakUsage), Math.max(highestReported, other.highestReported));
    }
}

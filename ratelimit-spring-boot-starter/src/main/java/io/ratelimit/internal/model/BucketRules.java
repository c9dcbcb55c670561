package io.ratelimit.internal.model;

import java.time.Duration;
import java.util.List;

/**
 * The parts of a limit's declaration that affect its buckets, other than the quota.
 *
 * @param lockoutDurations the duration of each successive lockout; empty if the limit has no lockouts
 * @param metered whether usage above the limit must be recorded exactly
 * @param thresholds the thresholds, in ascending order
 */
public record BucketRules(List<Duration> lockoutDurations, boolean metered, List<Threshold> thresholds) {
    public boolean hasLockout() {
        return !lockoutDurations.isEmpty();
    }

    public boolean hasThresholds() {
        return !thresholds.isEmpty();
    }
}

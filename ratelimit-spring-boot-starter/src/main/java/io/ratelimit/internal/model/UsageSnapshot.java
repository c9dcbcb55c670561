package io.ratelimit.internal.model;

import org.jspecify.annotations.Nullable;

/**
 * The usage that a peek read. Times are nanoseconds since the epoch.
 *
 * @param lastLimit the limit under which the bucket's latest permit was acquired
 * @param previousUsage the usage of the calendar period before the current one, or null if it had none
 */
public record UsageSnapshot(
        long usedPermits,
        long windowStart,
        long resetTime,
        long lastLimit,
        BlockingSnapshot blocking,
        @Nullable PeriodUsage previousUsage) {

    /**
     * A bucket's lockout and pause state. {@code lockedUntil} is 0 if no lockout is active, and {@code pausedUntil} is
     * 0 if no pause is active.
     */
    public record BlockingSnapshot(long lockedUntil, long lockoutCount, long pausedUntil) {
        public static final BlockingSnapshot NONE = new BlockingSnapshot(0, 0, 0);
    }
}

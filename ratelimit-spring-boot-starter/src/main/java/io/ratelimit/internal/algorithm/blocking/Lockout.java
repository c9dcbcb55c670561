package io.ratelimit.internal.algorithm.blocking;

import java.time.Duration;
import java.util.List;

/**
 * The latest lockout of a key, and the number of lockouts that the key has had.
 *
 * @param historyExpiresAt when {@code lockoutCount} resets to 0: {@code lockedUntil} plus the last of the configured
 *     lockout durations
 * @param previousHistoryExpiresAt the {@code historyExpiresAt} of the previous lockout, which is restored if this
 *     lockout is reverted
 */
record Lockout(long lockedUntil, long lockoutCount, long historyExpiresAt, long previousHistoryExpiresAt) {
    static final Lockout NONE = new Lockout(0, 0, 0, 0);

    /**
     * Returns the next lockout, whose duration is the next element of {@code lockoutDurations}. The last element
     * repeats.
     */
    Lockout startNextLockout(List<Duration> lockoutDurations, long startTime) {
        int lastIndex = lockoutDurations.size() - 1;
        long endTime = startTime
                + lockoutDurations.get((int) Math.min(lockoutCount, lastIndex)).toNanos();
        return new Lockout(
                endTime,
                lockoutCount + 1,
                endTime + lockoutDurations.get(lastIndex).toNanos(),
                historyExpiresAt);
    }

    /** Returns the lockout history without the latest lockout. */
    Lockout revertLatestLockout() {
        return lockoutCount <= 1 ? NONE : new Lockout(0, lockoutCount - 1, previousHistoryExpiresAt, 0);
    }

    Lockout advanceTo(long now) {
        return now < historyExpiresAt ? this : NONE;
    }

    long getWaitNanos(long now) {
        return Math.max(0, lockedUntil - now);
    }

    Lockout applyClockRollback(long rollbackNanos) {
        return lockoutCount == 0
                ? this
                : new Lockout(
                        lockedUntil == 0 ? 0 : lockedUntil - rollbackNanos,
                        lockoutCount,
                        historyExpiresAt - rollbackNanos,
                        previousHistoryExpiresAt - rollbackNanos);
    }
}

package io.ratelimit.internal.algorithm.blocking;

import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;

/**
 * A pause, and the pacing period after the pause, in which calls are spaced evenly at the limit's rate.
 *
 * @param nextAllowedAt when the next call is allowed. It starts as the end of the pause, and each acquired permit
 *     advances it by one interval.
 * @param pacedUntil when the pacing period ends. A backlog of waiting calls extends the period.
 */
record PauseState(long nextAllowedAt, long pacedUntil) {
    static final PauseState NONE = new PauseState(0, 0);

    /**
     * The maximum initial pacing period. Without this cap, pacing a monthly quota would turn a pause of one second into
     * hours of rejections.
     */
    private static final long MAX_PACED_NANOS = 60_000_000_000L;

    /** Returns a pause that lasts at least until {@code endTime}. An existing pause is never shortened. */
    PauseState extendUntil(long endTime, Quota quota) {
        return new PauseState(
                Math.max(Math.min(nextAllowedAt, pacedUntil), endTime),
                Math.max(pacedUntil, endTime + getPacingDurationNanos(quota)));
    }

    /**
     * Returns the state after {@code acquisition} was granted, with {@code nextAllowedAt} advanced by the interval for
     * its permits.
     */
    PauseState recordAcquisition(Acquisition acquisition, Quota quota, long now) {
        if (!isActive() || quota.isConcurrency()) {
            return this;
        }
        long intervalNanos = Math.round(Math.min(
                (double) Window.MAX_NANOS,
                quota.window().nanos() * ((double) acquisition.permits() / Math.max(1, quota.limit()))));
        boolean hasBacklog = acquisition.maxWaitNanos() > 0 && now - nextAllowedAt < intervalNanos;
        // A call may be up to one interval late without delaying the next call. Longer idle time is not accumulated.
        return new PauseState(
                Math.max(nextAllowedAt, now - intervalNanos) + intervalNanos,
                hasBacklog ? Math.max(pacedUntil, now + getPacingDurationNanos(quota)) : pacedUntil);
    }

    private static long getPacingDurationNanos(Quota quota) {
        return quota.isConcurrency() ? 0 : Math.min(quota.window().nanos(), MAX_PACED_NANOS);
    }

    boolean isActive() {
        return pacedUntil != 0;
    }

    PauseState advanceTo(long now) {
        return now < pacedUntil ? this : NONE;
    }

    long getWaitNanos(long now) {
        return Math.max(0, Math.min(nextAllowedAt, pacedUntil) - now);
    }

    PauseState applyClockRollback(long rollbackNanos) {
        return isActive() ? new PauseState(nextAllowedAt - rollbackNanos, pacedUntil - rollbackNanos) : this;
    }
}

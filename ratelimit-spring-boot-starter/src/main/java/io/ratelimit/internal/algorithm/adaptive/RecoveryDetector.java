package io.ratelimit.internal.algorithm.adaptive;

/**
 * Decides when the demand has fallen below the current limit. Not thread-safe.
 *
 * <p>The detector accumulates the time for which permits stay unused, and subtracts the time for which the limit is nearly
 * full. It therefore needs no completed calls, which a small service with slow calls produces too rarely.
 */
final class RecoveryDetector {
    /** The fraction of the limit from which the usage counts as saturated. */
    static final double SATURATED_FRACTION = 0.8;

    static final long MIN_RECOVERY_NANOS = 2_000_000_000;

    /** The required {@link #idleNanos}, as a multiple of the latency. A saturated service rarely reaches it by chance. */
    private static final double MIN_IDLE_LATENCIES = 0.7;

    /** The idle time that is kept beyond the required time. A limit that is full for 100 ms consumes it. */
    private static final long MAX_SURPLUS_NANOS = 20_000_000;

    /** A fast service at a healthy load often has a long queue for a few milliseconds. */
    private static final long MIN_QUEUE_NANOS = 100_000_000;

    /** The integral of {@link #SATURATED_FRACTION} minus the utilization of the limit. It is never negative. */
    private double idleNanos;

    private long updatedAt;
    private long lastSaturatedAt;
    private long lastShortQueueAt;

    /** Records that the limit is saturated at {@code now}, which discards the earlier idle time. */
    void recordSaturation(long now) {
        idleNanos = 0;
        updatedAt = now;
        lastSaturatedAt = now;
    }

    /** Records whether many calls wait for a permit. A queue that stays long counts as saturation. */
    void recordQueue(boolean isLong, long now) {
        if (!isLong) {
            lastShortQueueAt = now;
        } else if (now - lastShortQueueAt >= MIN_QUEUE_NANOS) {
            recordSaturation(now);
        }
    }

    /** Records the fraction of the limit that has been in use since the previous call. */
    void recordUtilization(double utilization, double typicalNanos, long now) {
        idleNanos = Math.min(
                idleNanos + (SATURATED_FRACTION - utilization) * (now - updatedAt),
                MIN_IDLE_LATENCIES * typicalNanos + MAX_SURPLUS_NANOS);
        if (idleNanos <= 0 || now < updatedAt) {
            recordSaturation(now);
        }
        updatedAt = now;
    }

    boolean isDemandBelowLimit(double typicalNanos) {
        return updatedAt - lastSaturatedAt >= MIN_RECOVERY_NANOS && idleNanos >= MIN_IDLE_LATENCIES * typicalNanos;
    }
}

package io.ratelimit.internal.model;

/**
 * A bucket's state at the time of a decision. Times are nanoseconds since the epoch, by the store's clock.
 *
 * @param retryNanos the time until a request of the same cost would be granted, or {@link #NEVER}
 * @param fullAt the time at which all permits will be available again
 */
public record BucketLevel(long remaining, long retryNanos, long fullAt, long decidedAt) {
    /** The {@code retryNanos} value for a cost that exceeds the bucket's capacity. */
    public static final long NEVER = Long.MAX_VALUE;

    public static BucketLevel createFull(Quota quota, long now) {
        return new BucketLevel(quota.getCapacity(), 0, now, now);
    }

    /**
     * Returns a copy with a retry delay that the bucket did not compute, such as the time until an override expires.
     */
    public BucketLevel withRetryNanos(long newRetryNanos) {
        return new BucketLevel(remaining, newRetryNanos, Math.max(fullAt, decidedAt + newRetryNanos), decidedAt);
    }
}

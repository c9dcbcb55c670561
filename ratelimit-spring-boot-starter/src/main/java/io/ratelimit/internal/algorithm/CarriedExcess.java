package io.ratelimit.internal.algorithm;

/**
 * Moves the permits that a tolerance granted above the limit from a fixed or calendar window to the next window. Any
 * other overdraft expires with its window. This class serves the buckets that cannot hold the excess as a reservation.
 */
final class CarriedExcess {
    private CarriedExcess() {}

    /** Returns the permits that {@code bucket} would carry over. Refunds and a higher limit reduce them. */
    static long getPermits(Bucket bucket) {
        return bucket.toleratedExcess == 0
                ? 0
                : Math.clamp(bucket.getUsedPermits() - bucket.lastQuota.getCapacity(), 0, bucket.toleratedExcess);
    }

    /** Returns the additional time for which {@code bucket} must be retained. */
    static long getRetentionNanos(Bucket bucket) {
        return bucket.toleratedExcess == 0 ? 0 : bucket.lastQuota.window().nanos();
    }

    /** Ends the window of {@code bucket}, and charges its excess at the start of the next window. */
    static void startNextWindow(Bucket bucket) {
        long permits = getPermits(bucket);
        long windowStart = bucket.fullAt;
        bucket.toleratedExcess = 0;
        if (permits > 0) {
            bucket.removeNewestPermits(permits);
            bucket.advanceForExcess(windowStart);
            bucket.chargePermits(bucket.lastQuota, permits, windowStart, windowStart);
        }
    }
}

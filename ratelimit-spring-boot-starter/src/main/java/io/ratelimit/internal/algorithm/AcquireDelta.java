package io.ratelimit.internal.algorithm;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.model.Quota;
import org.jspecify.annotations.Nullable;

/**
 * An acquisition that the store appends to a stored bucket, instead of failing the CAS of an instance whose cached copy
 * is stale. A delta may use only permits that were still available after the latest full write, so it always fits when
 * a reader replays it.
 *
 * <p>If the bucket would have been full at time {@code t}, then with the delta it is full by
 * {@code max(t + delayNanos, isolatedFullAt)}.
 *
 * @param isolatedFullAt when a bucket that contained only this acquisition would be full
 * @param logEntryReplacement the result of {@link LoggedWrite#encodeEntryReplacement}, or empty if the write is not
 *     logged
 */
@SuppressWarnings("ArrayRecordComponent") // Deltas are never compared.
public record AcquireDelta(
        long acquiredAt, int cost, long delayNanos, long isolatedFullAt, byte[] logEntryReplacement) {

    /**
     * Creates a delta, or returns null for a concurrency limit and for a {@code cost} that exceeds the limit or the
     * {@code int} range.
     */
    public static @Nullable AcquireDelta of(Quota quota, long cost, long now, byte[] logEntryReplacement) {
        if (quota.isConcurrency() || cost > Math.min(quota.limit(), Integer.MAX_VALUE)) {
            return null;
        }
        Bucket isolatedBucket = Bucket.create(quota, now);
        isolatedBucket.refillPermits(now);
        isolatedBucket.chargePermits(quota, cost, now, now);
        // Only a token bucket refills permits sequentially, so only there does a delta delay the refill of other
        // permits.
        long delayNanos = quota.algorithm() == Algorithm.TOKEN_BUCKET ? isolatedBucket.fullAt - now : 0;
        return new AcquireDelta(now, (int) cost, delayNanos, isolatedBucket.fullAt, logEntryReplacement);
    }
}

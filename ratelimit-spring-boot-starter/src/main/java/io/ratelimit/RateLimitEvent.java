package io.ratelimit;

import java.time.Instant;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * Reports calls to one bucket that were rejected, left the bucket nearly empty, caused a lockout or reached a
 * threshold. One event can aggregate several calls. Events are delivered to {@link RateLimitListener} beans.
 *
 * @param id the identifier of the event, which is the same in every delivery attempt
 * @param type the type of the event
 * @param time the time of the last call
 * @param limitName the name of the limit
 * @param key the canonical text of the key, which may be a secret; null if the call had no key
 * @param bucketId an identifier of the bucket that does not contain the key
 * @param endpoint the method or the paths that the limit applies to; null for a call through {@link RateLimiter},
 *     and for a {@code THRESHOLD} event
 * @param limit the number of permits per window
 * @param remaining the number of permits that remained after the last call
 * @param count the number of calls that this event aggregates
 * @param shadow whether the limit is in shadow mode, in which case no call was actually rejected
 * @param threshold for a {@code THRESHOLD} event, the percentage that was reached, such as 80; otherwise 0
 * @param usage for a {@code THRESHOLD} event, the permits that were used in the period; otherwise 0
 */
public record RateLimitEvent(
        UUID id,
        Type type,
        Instant time,
        String limitName,
        @Nullable String key,
        String bucketId,
        @Nullable String endpoint,
        long limit,
        long remaining,
        long count,
        boolean shadow,
        double threshold,
        long usage) {
    /** The condition that an event reports. */
    public enum Type {
        /** A call exceeded the limit. */
        EXCEEDED,
        /** A call left less than 10% of the bucket's capacity. */
        NEAR_LIMIT,
        /** A call exhausted the bucket and was not refunded, so its key is locked out. */
        LOCKED_OUT,
        /** The usage reached one of the limit's {@code thresholds}. Only one instance reports it, in an event of its own. */
        THRESHOLD
    }

    /**
     * Returns a description that is safe to log. It omits {@code key}, and also {@code bucketId}, from which a
     * guessable key can be recovered.
     */
    @Override
    public String toString() {
        return "id=%s type=%s time=%s limit=%s remaining=%s count=%s"
                        .formatted(id, type, time, limitName, remaining, count)
                + (type == Type.THRESHOLD ? " threshold=" + threshold + " usage=" + usage : "");
    }
}

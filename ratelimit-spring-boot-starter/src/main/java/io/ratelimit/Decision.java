package io.ratelimit;

import java.io.Serializable;
import java.time.Duration;
import java.time.Instant;

/**
 * The result of checking one call against a limit.
 *
 * @param allowed whether the call may proceed
 * @param limit the number of permits per window that applied to the call
 * @param remaining the number of permits that remain in the bucket after the check
 * @param retryAfter how long the caller must wait until the same call would be allowed; zero if the call was allowed,
 *     and {@link #NEVER} if waiting cannot help
 * @param resetTime the time at which the bucket will be full again
 */
public record Decision(boolean allowed, long limit, long remaining, Duration retryAfter, Instant resetTime)
        implements Serializable {

    /** The value of {@link #retryAfter} for a call whose cost exceeds the capacity of the bucket. */
    public static final Duration NEVER = Duration.ofNanos(Long.MAX_VALUE);

    /**
     * Returns whether the call can succeed after a wait. The result is false if {@link #retryAfter} is {@link #NEVER},
     * which means that the limit is 0, that the cost exceeds the capacity of the bucket, or that the balance of a
     * lifetime window is spent.
     */
    public boolean retryable() {
        return !retryAfter.equals(NEVER);
    }
}

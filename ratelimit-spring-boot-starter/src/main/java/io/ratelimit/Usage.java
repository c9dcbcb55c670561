package io.ratelimit;

import java.io.Serializable;
import java.time.Instant;

/**
 * The usage of a limit by one caller.
 *
 * @param limit the number of permits per window that applies to the caller
 * @param used the number of permits in use, which can exceed {@code limit} after a cost is settled or charged
 * @param remaining the number of available permits, which is never negative
 * @param windowStart the start of the current window, for a fixed or calendar window; the current time, for a
 *     concurrency limit; and otherwise the current time minus one window
 * @param resetTime the end of the current window, for a fixed or calendar window; and otherwise the time at which the
 *     bucket will be full again
 */
public record Usage(long limit, long used, long remaining, Instant windowStart, Instant resetTime)
        implements Serializable {}

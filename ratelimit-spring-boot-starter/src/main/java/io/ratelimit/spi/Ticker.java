package io.ratelimit.spi;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.concurrent.CompletableFuture;

/**
 * The clock that determines when permits are replenished. A bean of this type replaces both the system clock and the
 * store's clock. The time of a ticker must never decrease.
 */
public interface Ticker {

    /** Returns the current time, in nanoseconds since the epoch. */
    long now();

    /** Returns a future that completes when this clock has advanced by {@code nanos} nanoseconds. */
    CompletableFuture<Void> after(long nanos);

    /** Converts {@code epochNanos}, a time as {@link #now} returns it, to an {@link Instant}. */
    static Instant instant(long epochNanos) {
        return Instant.ofEpochSecond(0, epochNanos);
    }

    /** Converts {@code instant} to nanoseconds since the epoch, the unit of {@link #now}. */
    static long nanos(Instant instant) {
        return ChronoUnit.NANOS.between(Instant.EPOCH, instant);
    }
}

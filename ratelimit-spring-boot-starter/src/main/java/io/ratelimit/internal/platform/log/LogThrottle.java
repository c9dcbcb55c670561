package io.ratelimit.internal.platform.log;

import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;

/** Limits a log message to once every ten seconds, and counts the suppressed occurrences. */
public final class LogThrottle {

    private static final long PERIOD_MILLIS = 10_000;

    private final AtomicLong lastLoggedAtMillis = new AtomicLong();
    private final LongAdder occurrenceCount = new LongAdder();

    /**
     * Records one occurrence. Returns the number of occurrences since the message was last logged, or 0 if the message
     * must be suppressed.
     */
    public long recordOccurrence() {
        occurrenceCount.increment();
        long now = System.currentTimeMillis();
        long previousMillis = lastLoggedAtMillis.get();
        return Math.abs(now - previousMillis) >= PERIOD_MILLIS && lastLoggedAtMillis.compareAndSet(previousMillis, now)
                ? occurrenceCount.sumThenReset()
                : 0;
    }
}

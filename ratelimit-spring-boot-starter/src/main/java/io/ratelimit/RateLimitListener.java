package io.ratelimit;

/**
 * Receives events about rejected calls, nearly empty buckets, lockouts and thresholds. To register a listener, declare a bean of
 * this type.
 *
 * <p>Each listener runs on its own thread, so it may block. If a listener throws an exception, delivery is retried.
 * After three failed attempts, the event is written to the dead-letter log.
 */
@FunctionalInterface
public interface RateLimitListener {
    /** Handles {@code event}. Each bucket produces at most one event of each type per second, except for {@code THRESHOLD}. */
    void onEvent(RateLimitEvent event);
}

package io.ratelimit.internal.adapter.listener.kafka;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.internal.adapter.listener.DeliveryDeferredException;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Determines which listener failures defer a record until a limit admits it, and how long the deferral lasts. */
final class DeferralPolicy {
    private static final Duration MIN_PAUSE = Duration.ofMillis(100);

    /** The maximum pause for a first deferral. The record is then retried, in case an operator has raised the limit. */
    private static final Duration MAX_PAUSE = Duration.ofMinutes(1);

    private static final Duration MAX_REPEATED_PAUSE = Duration.ofHours(1);

    private DeferralPolicy() {}

    /**
     * Returns how long to pause the record's partition. The result is empty if {@code failure} is not a deferral, in
     * which case the application must handle the failure.
     */
    static Optional<Long> findPauseNanos(Throwable failure) {
        return DeliveryDeferredException.findCause(failure, DeliveryDeferredException.class)
                .map(DeliveryDeferredException::getPauseNanos)
                .or(() -> DeliveryDeferredException.findCause(failure, RateLimitException.class)
                        .map(DeferralPolicy::findRetryAfter)
                        .map(retryAfter -> retryAfter.compareTo(MAX_PAUSE) < 0
                                ? Math.max(MIN_PAUSE.toNanos(), retryAfter.toNanos())
                                : MAX_PAUSE.toNanos()));
    }

    private static @Nullable Duration findRetryAfter(RateLimitException rejection) {
        return switch (rejection) {
            case RateLimitExceededException exceeded
            when exceeded.decision().retryable() || exceeded.decision().limit() == 0 ->
                exceeded.decision().retryAfter();
            case RateLimitUnavailableException unavailable -> unavailable.retryAfter();
            default -> null;
        };
    }

    /**
     * Returns the pause for a record that is deferred again. For a bucket that refills gradually, the pause lasts until
     * the bucket is full, because a listener may make several limited calls and {@code retryAfter} covers only the
     * rejected call.
     */
    static long computeRepeatedPauseNanos(Throwable failure, long now) {
        long pauseNanos = findPauseNanos(failure).orElseThrow();
        return DeliveryDeferredException.findCause(failure, RateLimitExceededException.class)
                .map(RateLimitExceededException::decision)
                .filter(Decision::retryable)
                .map(decision -> {
                    long nanosUntilFull = Ticker.nanos(decision.resetTime()) - now;
                    boolean refillsGradually = nanosUntilFull
                            > decision.retryAfter().plus(MIN_PAUSE).toNanos();
                    return refillsGradually
                            ? Math.clamp(nanosUntilFull, pauseNanos, MAX_REPEATED_PAUSE.toNanos())
                            : pauseNanos;
                })
                .orElse(pauseNanos);
    }
}

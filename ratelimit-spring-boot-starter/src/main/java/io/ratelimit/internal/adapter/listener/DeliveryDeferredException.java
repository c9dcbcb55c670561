package io.ratelimit.internal.adapter.listener;

import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Signals to a container adapter that the listener method was not invoked, and that the message must be redelivered.
 */
public final class DeliveryDeferredException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The maximum number of causes that {@link #findCause} inspects, so that it terminates on a cyclic cause chain. */
    private static final int MAX_CAUSE_DEPTH = 64;

    private final long pauseNanos;

    /** Creates a deferral after which the consumer waits for {@code pauseNanos} before it fetches the message again. */
    public DeliveryDeferredException(long pauseNanos) {
        super("The message was not processed because of a rate limit, and will be delivered again", null, false, false);
        this.pauseNanos = pauseNanos;
    }

    public long getPauseNanos() {
        return pauseNanos;
    }

    /** Returns the first exception of {@code type} among {@code failure} and its causes. */
    public static <T> Optional<T> findCause(Throwable failure, Class<T> type) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .limit(MAX_CAUSE_DEPTH)
                .filter(type::isInstance)
                .map(type::cast)
                .findFirst();
    }
}

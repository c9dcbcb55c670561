package io.ratelimit;

import java.time.Duration;

/**
 * Thrown when a limit cannot be checked, for example because the store is unavailable. This exception does not mean
 * that the caller has exceeded a quota. Over HTTP, the response status is 503.
 */
public final class RateLimitUnavailableException extends RateLimitException {

    private static final long serialVersionUID = 1;

    private final String reason;

    /**
     * Creates an exception for a check that produced no decision.
     *
     * @param limitName the name of the limit that could not be checked
     * @param reason a description of the failure, which becomes part of the message
     */
    public RateLimitUnavailableException(String limitName, String reason) {
        super(limitName, null);
        this.reason = reason;
    }

    /** Returns how long the caller should wait before a retry. */
    public Duration retryAfter() {
        return Duration.ofSeconds(1);
    }

    @Override
    public String getMessage() {
        return "Rate limit '" + limitName() + "' cannot be checked: " + reason;
    }
}

package io.ratelimit;

import org.jspecify.annotations.Nullable;

/**
 * The base class of the exceptions that are thrown when a limit prevents a call. These exceptions are expected during
 * normal operation, so they have no stack trace.
 */
public abstract sealed class RateLimitException extends RuntimeException
        permits RateLimitExceededException,
                RateLimitUnavailableException,
                InvalidRateLimitRequestException,
                CallerDeniedException {

    private static final long serialVersionUID = 1;

    private final String limitName;

    RateLimitException(String limitName, @Nullable Throwable cause) {
        super(null, cause, true, false);
        this.limitName = limitName;
    }

    /** Returns the name of the limit that prevented the call. */
    public String limitName() {
        return limitName;
    }

    @Override
    public abstract String getMessage();
}

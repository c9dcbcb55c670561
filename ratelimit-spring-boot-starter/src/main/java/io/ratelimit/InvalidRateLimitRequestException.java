package io.ratelimit;

import org.jspecify.annotations.Nullable;

/**
 * Thrown when the key, cost or condition of a call is invalid or cannot be evaluated. The call has acquired no permits.
 *
 * <p>Over HTTP, the response status is 400, or 500 if {@link #isApplicationError()} returns true.
 */
public final class InvalidRateLimitRequestException extends RateLimitException {

    private static final long serialVersionUID = 1;

    private final String reason;
    private final boolean applicationError;

    /**
     * Creates an exception for invalid input from the client.
     *
     * @param limitName the name of the limit that could not be checked
     * @param reason a description of the problem. The text is sent to the client, so it must not contain values from
     *     the call.
     * @param cause the underlying exception, or null if there is none
     */
    public InvalidRateLimitRequestException(String limitName, String reason, @Nullable Throwable cause) {
        this(limitName, reason, cause, false);
    }

    private InvalidRateLimitRequestException(
            String limitName, String reason, @Nullable Throwable cause, boolean applicationError) {
        super(limitName, cause);
        this.reason = reason;
        this.applicationError = applicationError;
    }

    /** Creates the exception for an error in the application's code or data, which the client cannot correct. */
    public static InvalidRateLimitRequestException ofApplicationError(
            String limitName, String reason, @Nullable Throwable cause) {
        return new InvalidRateLimitRequestException(limitName, reason, cause, true);
    }

    /** Returns true if the error is in the application's code or data, and false if it is in the client's input. */
    public boolean isApplicationError() {
        return applicationError;
    }

    @Override
    public String getMessage() {
        return "Rate limit '" + limitName() + "' cannot count this call: " + reason;
    }
}

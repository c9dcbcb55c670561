package io.ratelimit.internal.policy.model;

import static java.util.Objects.requireNonNull;

import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.ActuatorBody;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.config.InvalidLimitException;
import java.time.Duration;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpStatus;

/**
 * Signals that a management request was not executed. Invalid input causes an {@link InvalidLimitException} instead.
 */
public final class ManagementException extends RuntimeException {

    private static final long serialVersionUID = 1;

    /** The reason for the failure. The name of the constant is the error code in the response. */
    public enum Reason {
        UNAUTHORIZED(401),
        FORBIDDEN(403),
        NOT_FOUND(404),
        CONFLICT(409),
        CONTENT_TOO_LARGE(413),
        REPOSITORY_UNAVAILABLE(503);

        private final int httpStatus;

        Reason(int httpStatus) {
            this.httpStatus = httpStatus;
        }
    }

    private final Reason reason;
    private final @Nullable String field;

    public ManagementException(Reason reason, @Nullable String field, String message) {
        super(message, null, false, false);
        this.reason = reason;
        this.field = field;
    }

    public static ManagementException ofOversizedBody() {
        return new ManagementException(
                Reason.CONTENT_TOO_LARGE, "body", "The body is longer than " + ActuatorBody.MAX_BYTES + " bytes.");
    }

    public boolean isOutage() {
        return reason == Reason.REPOSITORY_UNAVAILABLE;
    }

    /**
     * Converts a rejected management request, invalid input or a rate limit exception to an HTTP error. Rethrows any
     * other {@code failure}.
     */
    public static HttpError toHttpError(RuntimeException failure) {
        if (failure instanceof InvalidLimitException invalidLimit) {
            return HttpError.ofInvalidRequest(
                    requireNonNull(invalidLimit.getMessage()), HttpError.Details.of(null, invalidLimit.getOrigin()));
        }
        if (failure instanceof ManagementException rejection) {
            return new HttpError(
                    HttpStatus.valueOf(rejection.reason.httpStatus),
                    rejection.reason.name(),
                    requireNonNull(rejection.getMessage()),
                    HttpError.Details.of(null, rejection.field),
                    rejection.reason == Reason.REPOSITORY_UNAVAILABLE ? Duration.ofSeconds(1) : null);
        }
        if (failure instanceof InvalidRateLimitRequestException invalidRequest) {
            // The operator can correct the request, for example by specifying a tier, so the status is never 500.
            return HttpError.ofInvalidRequest(
                    invalidRequest.getMessage(), HttpError.Details.of(invalidRequest.limitName(), null));
        }
        if (failure instanceof RateLimitException rateLimitException) {
            return HttpError.of(rateLimitException);
        }
        throw failure;
    }

    static String getErrorCode(RuntimeException failure) {
        if (failure instanceof ManagementException rejection) {
            return rejection.reason.name();
        }
        return failure instanceof InvalidLimitException ? HttpError.INVALID_REQUEST : "FAILED";
    }
}

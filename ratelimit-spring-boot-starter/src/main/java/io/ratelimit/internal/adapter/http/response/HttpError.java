package io.ratelimit.internal.adapter.http.response;

import io.ratelimit.CallerDeniedException;
import io.ratelimit.Decision;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.internal.platform.json.Json;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Date;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpStatus;

/**
 * A format-independent description of a rejection or another rate limiter error.
 *
 * @param retryAfter the delay before a retry, or null if waiting cannot make a retry succeed
 */
public record HttpError(
        HttpStatus status,
        String code,
        String message,
        Details details,
        @Nullable Duration retryAfter) {
    /** @param retryAfter the retry delay in seconds, which is set only for formats that have no headers */
    public record Details(
            @Nullable Long retryAfter,
            @Nullable String resource,
            @Nullable Long limit,
            @Nullable Long remaining,
            @Nullable Instant resetTime,
            @Nullable String bucketId,
            @Nullable String field)
            implements Json.Value {
        public static Details of(@Nullable String resource, @Nullable String field) {
            return new Details(null, resource, null, null, null, null, field);
        }
    }

    public static final String INVALID_REQUEST = "INVALID_REQUEST";

    public static HttpError ofInvalidRequest(String message, Details details) {
        return new HttpError(HttpStatus.BAD_REQUEST, INVALID_REQUEST, message, details, null);
    }

    public static HttpError of(RateLimitException exception) {
        Details details = Details.of(exception.limitName(), null);
        if (exception instanceof RateLimitExceededException exceededException) {
            Decision decision = exceededException.decision();
            Duration retryAfter = decision.retryable() ? decision.retryAfter() : null;
            if (exceededException.isOutbound() || exceededException.isOverloaded()) {
                return new HttpError(
                        HttpStatus.SERVICE_UNAVAILABLE,
                        exceededException.isOverloaded() ? "OVERLOADED" : "RATE_LIMIT_UNAVAILABLE",
                        exception.getMessage(),
                        details,
                        retryAfter);
            }
            long remaining = Math.min(decision.limit(), decision.remaining());
            details = new Details(
                    null,
                    exception.limitName(),
                    decision.limit(),
                    remaining,
                    exceededException.reason() == RateLimitExceededException.Reason.BALANCE
                            ? null
                            : roundUpToSecond(decision.resetTime()),
                    exceededException.bucketId(),
                    null);
            return new HttpError(
                    HttpStatus.TOO_MANY_REQUESTS, "RATE_LIMIT_EXCEEDED", exception.getMessage(), details, retryAfter);
        }
        if (exception instanceof CallerDeniedException) {
            return new HttpError(HttpStatus.FORBIDDEN, "DENIED", exception.getMessage(), details, null);
        }
        if (exception instanceof InvalidRateLimitRequestException invalidException
                && invalidException.isApplicationError()) {
            return new HttpError(
                    HttpStatus.INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", exception.getMessage(), details, null);
        }
        return exception instanceof RateLimitUnavailableException unavailableException
                ? new HttpError(
                        HttpStatus.SERVICE_UNAVAILABLE,
                        "RATE_LIMIT_UNAVAILABLE",
                        exception.getMessage(),
                        details,
                        unavailableException.retryAfter())
                : ofInvalidRequest(exception.getMessage(), details);
    }

    /** Returns {@code retryAfter} rounded up to whole seconds and at least 1, or null if {@code retryAfter} is null. */
    public @Nullable Long getRetryAfterSeconds() {
        return retryAfter == null ? null : QuotaHeaders.toSecondsRoundedUp(Math.max(1, retryAfter.toNanos()));
    }

    /** Returns a copy whose {@code details} include the retry delay, for formats that have no headers. */
    public HttpError withRetryAfterInDetails() {
        Details extendedDetails = new Details(
                getRetryAfterSeconds(),
                details.resource(),
                details.limit(),
                details.remaining(),
                details.resetTime(),
                details.bucketId(),
                details.field());
        return new HttpError(status, code, message, extendedDetails, retryAfter);
    }

    /** Returns the error code, the retry delay and the details as one flat map. */
    public Map<String, Object> toAttributeMap() {
        return Json.merge(Map.of("code", code), withRetryAfterInDetails().details);
    }

    /** Returns the model of the application's error page: Spring Boot's standard attributes, and this error's code and details. */
    public Map<String, Object> toErrorPageModel(String path, Instant time) {
        Map<String, Object> model = toAttributeMap();
        model.putAll(Map.of(
                "timestamp",
                Date.from(time),
                "status",
                status.value(),
                "error",
                status.getReasonPhrase(),
                "message",
                message,
                "path",
                path));
        return model;
    }

    /** Rounds {@code time} up to a whole second, to match the {@code X-RateLimit-Reset} header. */
    public static Instant roundUpToSecond(Instant time) {
        return time.plusNanos(999_999_999).truncatedTo(ChronoUnit.SECONDS);
    }
}

package io.ratelimit.internal.adapter.http.response;

import com.fasterxml.jackson.annotation.JsonUnwrapped;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.platform.json.Json;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpStatus;
import org.springframework.http.MediaType;

/** The format of an error response body. */
public enum ErrorFormat {
    /** An "error" object with a code, a message and details. */
    DEFAULT,
    /** RFC 9457 problem details. */
    PROBLEM;

    private static final Pattern REQUEST_ID_PATTERN = Pattern.compile("[\\w.:=+/-]{1,128}");

    private record ErrorBody(
            String code, String message, HttpError.Details details, Instant timestamp, String requestId)
            implements Json.Value {}

    private record ErrorEnvelope(ErrorBody error) implements Json.Value {}

    private record ProblemBody(
            String type,
            String title,
            int status,
            String detail,
            @Nullable String instance,
            String code,
            @JsonUnwrapped HttpError.Details details,
            Instant timestamp,
            String requestId)
            implements Json.Value {}

    public String getContentType() {
        return this == PROBLEM ? MediaType.APPLICATION_PROBLEM_JSON_VALUE : MediaType.APPLICATION_JSON_VALUE;
    }

    /** Builds the response body for {@code error}. Only {@link #PROBLEM} uses {@code uri}, as its instance field. */
    public Object buildBody(HttpError error, CallContext call, @Nullable String uri, Instant now) {
        String requestIdHeader = call.getHeader("X-Request-Id");
        String requestId = requestIdHeader != null
                        && REQUEST_ID_PATTERN.matcher(requestIdHeader).matches()
                ? requestIdHeader
                : new UUID(
                                ThreadLocalRandom.current().nextLong(),
                                ThreadLocalRandom.current().nextLong())
                        .toString();
        Instant timestamp = now.truncatedTo(ChronoUnit.SECONDS);
        HttpStatus status = error.status();
        return this == PROBLEM
                ? new ProblemBody(
                        "about:blank",
                        status.getReasonPhrase(),
                        status.value(),
                        error.message(),
                        uri,
                        error.code(),
                        error.details(),
                        timestamp,
                        requestId)
                : new ErrorEnvelope(
                        new ErrorBody(error.code(), error.message(), error.details(), timestamp, requestId));
    }
}

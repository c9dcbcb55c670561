package io.ratelimit.internal.adapter.grpc;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.Metadata;
import io.grpc.Status;
import io.ratelimit.CallerDeniedException;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.RateLimitUnavailableException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.springframework.util.ClassUtils;
import org.springframework.web.util.UriUtils;

/** Converts rejections to gRPC statuses. */
public final class GrpcStatuses {
    public static final String STATUS_HEADER = "grpc-status";

    private static final Metadata.Key<String> RETRY_PUSHBACK =
            Metadata.Key.of("grpc-retry-pushback-ms", Metadata.ASCII_STRING_MARSHALLER);

    /**
     * Whether the servlet container can end a stream with its headers, which is the response that a client may retry.
     * Tomcat appends an empty DATA frame, which a client reports as {@code INTERNAL}, so the status must be a trailer.
     */
    public static final boolean SERVLET_SENDS_TRAILERS_ONLY =
            !ClassUtils.isPresent("org.apache.catalina.connector.Request", GrpcStatuses.class.getClassLoader());

    private GrpcStatuses() {}

    /** Returns the status for {@code exception}, and adds the retry push-back to {@code trailers} if waiting can help. */
    static Status toStatus(RateLimitException exception, Metadata trailers) {
        Status status = switch (exception) {
            case RateLimitExceededException exceeded -> {
                if (exceeded.decision().retryable()) {
                    addPushback(exceeded.decision().retryAfter(), trailers);
                }
                yield exceeded.isOverloaded() || exceeded.isOutbound() ? Status.UNAVAILABLE : Status.RESOURCE_EXHAUSTED;
            }
            case RateLimitUnavailableException unavailable -> {
                addPushback(unavailable.retryAfter(), trailers);
                yield Status.UNAVAILABLE;
            }
            case InvalidRateLimitRequestException invalid ->
                invalid.isApplicationError() ? Status.INTERNAL : Status.INVALID_ARGUMENT;
            case CallerDeniedException _ -> Status.PERMISSION_DENIED;
        };
        return status.withDescription(exception.getMessage());
    }

    /** Returns the HTTP fields that end a call with the status for {@code exception}. */
    public static Map<String, String> toHttpFields(RateLimitException exception) {
        Metadata trailers = new Metadata();
        Status status = toStatus(exception, trailers);
        Map<String, String> fields = new HashMap<>();
        fields.put(STATUS_HEADER, Integer.toString(status.getCode().value()));
        fields.put("grpc-message", UriUtils.encode(String.valueOf(status.getDescription()), UTF_8));
        Optional.ofNullable(trailers.get(RETRY_PUSHBACK))
                .ifPresent(millis -> fields.put(RETRY_PUSHBACK.name(), millis));
        return fields;
    }

    /** Converts the value of the header {@value #STATUS_HEADER}, as {@link #toHttpStatus(Status)} does. */
    public static int toHttpStatus(String statusHeader) {
        return toHttpStatus(Status.fromCodeValue(Integer.parseInt(statusHeader)));
    }

    /** Rounds up, so that the client does not retry too early. Clients parse the value as a 32-bit integer. */
    private static void addPushback(Duration retryAfter, Metadata trailers) {
        long millis = Math.clamp(Math.ceilDiv(retryAfter.toNanos(), 1_000_000), 1, Integer.MAX_VALUE);
        trailers.put(RETRY_PUSHBACK, Long.toString(millis));
    }

    /** Returns 200 for success, 500 for a failure of the server, and 400 for any other status. */
    static int toHttpStatus(Status status) {
        return switch (status.getCode()) {
            case OK -> 200;
            case UNKNOWN, INTERNAL, UNAVAILABLE, DATA_LOSS, DEADLINE_EXCEEDED, UNIMPLEMENTED -> 500;
            default -> 400;
        };
    }
}

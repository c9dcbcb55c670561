package io.ratelimit.internal.adapter.http;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.platform.json.Json;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Limits the body size of a write request to the {@code ratelimits} actuator endpoint. Spring Boot parses the body
 * before it calls the operation, so an oversized body is replaced with a marker. The endpoint audits the marker and
 * responds with status 413.
 */
public final class ActuatorBody {
    public static final int MAX_BYTES = 16_384;
    public static final String OVERSIZED_FIELD = "_oversized";

    private ActuatorBody() {}

    /**
     * Returns true if {@code handler} is Spring Boot's handler for an operation of the {@code ratelimits} endpoint. The
     * operation ID in the handler's {@code toString()} includes the selector names.
     */
    public static boolean isRateLimitOperation(@Nullable Object handler) {
        return String.valueOf(handler).startsWith("Actuator web endpoint 'ratelimits-name");
    }

    /**
     * Returns the JSON marker {@link #OVERSIZED_FIELD} if the body exceeds {@link #MAX_BYTES}, and otherwise
     * {@code bodyPrefix}.
     *
     * @param bodyPrefix the first {@code MAX_BYTES + 1} bytes of the body, or the whole body if it is shorter
     */
    public static byte[] replaceIfOversized(byte[] bodyPrefix) {
        return bodyPrefix.length > MAX_BYTES
                ? Json.write(Map.of(OVERSIZED_FIELD, "true")).getBytes(UTF_8)
                : bodyPrefix;
    }
}

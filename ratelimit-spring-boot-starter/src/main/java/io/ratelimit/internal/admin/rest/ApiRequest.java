package io.ratelimit.internal.admin.rest;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.adapter.http.ActuatorBody;
import io.ratelimit.internal.adapter.http.WebCall;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.AuditLog;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import java.io.IOException;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;

/** One request to the management API, with the requester's identity, the role checks and the request body. */
final class ApiRequest {
    static final int MAX_BODY_BYTES = ActuatorBody.MAX_BYTES;
    private static final String IDEMPOTENCY_KEY_HEADER = "X-Idempotency-Key";

    /** Reads at most {@code MAX_BODY_BYTES + 1} bytes of the body, so that an oversized body can be detected. */
    interface BodyReader {
        byte[] read() throws IOException;
    }

    private final WebCall call;
    private final BodyReader bodyReader;
    private final Roles roles;
    private final Map<String, String> pathVariables;
    private @Nullable Map<?, ?> parsedBody;

    ApiRequest(WebCall call, Roles roles, Map<String, String> pathVariables, BodyReader bodyReader) {
        this.bodyReader = bodyReader;
        this.pathVariables = pathVariables;
        this.call = call;
        this.roles = roles;
    }

    CallContext getCallContext() {
        return call;
    }

    /** Returns the policy id or the change id in the request path. */
    String getPathId() {
        return requireNonNull(pathVariables.get("id"));
    }

    String requireUser() {
        String user = call.getIdentity().getName();
        if (user == null) {
            throw new ManagementException(ManagementException.Reason.UNAUTHORIZED, null, "Sign in first.");
        }
        return user;
    }

    boolean isAdmin() {
        return call.getIdentity().hasRole(roles.adminRole());
    }

    void requireAdminRole() {
        requireRole(isAdmin(), roles.adminRole());
    }

    void requireServiceRole() {
        requireRole(
                isAdmin() || call.getIdentity().hasRole(roles.serviceRole()),
                roles.adminRole() + " or " + roles.serviceRole());
    }

    private void requireRole(boolean hasRole, String role) {
        requireUser();
        if (!hasRole) {
            throw new ManagementException(
                    ManagementException.Reason.FORBIDDEN, null, "This operation requires the role " + role + ".");
        }
    }

    PolicyInput parseInput(List<String> allowedFields) {
        return PolicyInput.of(getParsedBody(), allowedFields);
    }

    /**
     * Parses the body on first use. Only a JSON content type is accepted, which prevents CSRF: an HTML form on another
     * site cannot send that content type with the administrator's cookies.
     */
    private Map<?, ?> getParsedBody() {
        if (parsedBody == null) {
            String contentType = requireNonNullElse(call.getHeader(HttpHeaders.CONTENT_TYPE), "");
            if (!contentType.matches("(?i)application/([\\w.-]+\\+)?json\\s*(;.*)?")) {
                throw new ConfigValue(contentType, HttpHeaders.CONTENT_TYPE)
                        .createInvalidException("which is not JSON", "Send application/json");
            }
            parsedBody = PolicyInput.parseJsonObject(new String(readBody(), UTF_8));
        }
        return parsedBody;
    }

    private byte[] readBody() {
        try {
            byte[] bytes = bodyReader.read();
            if (bytes.length > MAX_BODY_BYTES) {
                throw ManagementException.ofOversizedBody();
            }
            return bytes;
        } catch (IOException e) {
            throw new InvalidLimitException("body", "could not be read", "Send it again");
        }
    }

    /** Runs a write operation that requires the admin role. Rejected and malformed requests are audited too. */
    Policy runAuditedWrite(String action, Function<Actor, Policy> operation) {
        String user = call.getIdentity().getName();
        return new AuditLog(Actor.of(user, call, null))
                .runAudited(
                        action,
                        call.getPath().value(),
                        () -> {
                            requireAdminRole();
                            // Read the body before the write lock is acquired, so that a slow client cannot block other
                            // writers.
                            Map<?, ?> fields =
                                    "DELETE".equals(call.getHttpMethod()) ? Map.of() : new TreeMap<>(getParsedBody());
                            Object reason =
                                    fields.containsKey("reason") ? fields.get("reason") : call.getParameter("reason");
                            return operation.apply(Actor.of(user, call, buildIdempotencyKey(fields))
                                    .withReason(reason == null ? null : reason.toString()));
                        },
                        Policy::toView);
    }

    private Actor.@Nullable IdempotencyKey buildIdempotencyKey(Map<?, ?> fields) {
        String key = PolicyInput.validatePlainText(call.getHeader(IDEMPOTENCY_KEY_HEADER), IDEMPOTENCY_KEY_HEADER);
        return key == null
                ? null
                : new Actor.IdempotencyKey(
                        "request-" + computeHash(List.of(requireUser(), key)),
                        computeHash(List.of(
                                requireNonNull(call.getHttpMethod()),
                                call.getPath().value(),
                                fields)));
    }

    private static String computeHash(List<?> parts) {
        try {
            return HexFormat.of()
                    .formatHex(
                            MessageDigest.getInstance("SHA-256")
                                    .digest(Json.writeCanonical(parts).getBytes(UTF_8)),
                            0,
                            16);
        } catch (NoSuchAlgorithmException e) {
            throw new IllegalStateException(e);
        }
    }
}

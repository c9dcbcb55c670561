package io.ratelimit.internal.policy.model;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.platform.net.Addresses;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;

/**
 * The user who requests a change, with the request details for the audit log.
 *
 * @param clientAddress the client's IP address, masked to its network prefix
 * @param userAgent the value of the {@code User-Agent} header
 * @param idempotencyKey the request's idempotency key, or null if it has none
 * @param reason the reason that the user gave for the change, or null
 */
public record Actor(
        String user,
        String clientAddress,
        String userAgent,
        @Nullable IdempotencyKey idempotencyKey,
        @Nullable String reason) {
    static final int MAX_QUOTED_LENGTH = 200;

    /** The actor that is recorded when the application deletes an expired policy. */
    public static final Actor EXPIRY = new Actor("(expiry)", "local", "", null);

    /**
     * The hashes that identify a repeated request.
     *
     * @param id a hash of the user name and the idempotency key
     * @param requestHash a hash of the request
     */
    public record IdempotencyKey(String id, String requestHash) {}

    public Actor(String user, String clientAddress, String userAgent, @Nullable IdempotencyKey idempotencyKey) {
        this(user, clientAddress, userAgent, idempotencyKey, null);
    }

    /**
     * Returns a copy with {@code reasonText} as its reason, or with no reason if the text is blank. Throws if the text
     * is too long or contains control characters.
     */
    public Actor withReason(@Nullable String reasonText) {
        return new Actor(
                user,
                clientAddress,
                userAgent,
                idempotencyKey,
                StringUtils.hasText(reasonText) ? PolicyInput.validatePlainText(reasonText.strip(), "reason") : null);
    }

    public static Actor of(@Nullable String user, CallContext call, @Nullable IdempotencyKey idempotencyKey) {
        return new Actor(
                StringUtils.truncate(requireNonNullElse(user, "(anonymous)"), MAX_QUOTED_LENGTH),
                Addresses.maskAddress(call.getIp()),
                StringUtils.truncate(requireNonNullElse(call.getHeader("User-Agent"), ""), MAX_QUOTED_LENGTH),
                idempotencyKey);
    }
}

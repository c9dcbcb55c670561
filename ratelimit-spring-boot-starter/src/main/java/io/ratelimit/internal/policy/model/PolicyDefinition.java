package io.ratelimit.internal.policy.model;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.KeyKind;
import java.util.Locale;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The attributes with which a policy defines a new limit, when there is no declared limit to override.
 *
 * @param path the path pattern, or null for a limit that is checked only from code or through the management API
 * @param keyType {@code caller}, {@code ip} or {@code header:<name>}
 */
public record PolicyDefinition(@Nullable String path, Algorithm algorithm, String keyType) {
    public static final String CALLER = "caller";

    private static final String HEADER_PREFIX = "header:";

    /** The valid key types. The character set prevents injection into the expression of {@link #getKeyExpression}. */
    private static final Pattern KEY_TYPE_PATTERN = Pattern.compile("caller|ip|header:[a-z0-9_.-]{1,100}");

    public PolicyDefinition {
        if (!KEY_TYPE_PATTERN.matcher(keyType).matches()) {
            throw new ConfigValue(keyType, "keyType")
                    .createInvalidException("which is unknown", "Use caller, ip or header:<name>");
        }
    }

    /** Returns a copy with the algorithm and key type of {@code input}. An omitted field keeps its current value. */
    public PolicyDefinition withInput(PolicyInput input) {
        Algorithm requestedAlgorithm =
                ConfigValue.parseOptional(input.algorithm(), "algorithm", value -> value.parseEnum(Algorithm.class));
        String normalizedKeyType =
                requireNonNullElse(input.keyType(), keyType).strip().toLowerCase(Locale.ROOT);
        return new PolicyDefinition(
                path, requireNonNullElse(requestedAlgorithm, algorithm), normalizedKeyType.replaceFirst(":\\s+", ":"));
    }

    public static PolicyDefinition ofPath(@Nullable String path) {
        return new PolicyDefinition(path, Algorithm.TOKEN_BUCKET, CALLER);
    }

    public KeyKind getKeyKind() {
        return switch (keyType) {
            case CALLER -> KeyKind.CALLER;
            case "ip" -> KeyKind.IP;
            default -> KeyKind.OTHER;
        };
    }

    public String getKeyExpression() {
        return keyType.startsWith(HEADER_PREFIX)
                ? "header('" + keyType.substring(HEADER_PREFIX.length()) + "')"
                : keyType;
    }
}

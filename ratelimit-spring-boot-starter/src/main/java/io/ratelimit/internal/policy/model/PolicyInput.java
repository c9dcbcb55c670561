package io.ratelimit.internal.policy.model;

import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.DatabindException;

/** The fields of a request body or of a stored policy, as unvalidated text. */
public record PolicyInput(
        @Nullable String userId,
        @Nullable String resource,
        @Nullable String limit,
        @Nullable String window,
        @Nullable String windowSeconds,
        @Nullable String burst,
        @Nullable String mode,
        @Nullable List<@Nullable String> actions,
        @Nullable String action,
        @Nullable String consume,
        @Nullable String algorithm,
        @Nullable String keyType,
        @Nullable String bucketId,
        @Nullable String tier,
        @Nullable String allTiers,
        @Nullable String ttl,
        @Nullable String expiresAt)
        implements Json.Value {
    private static final Pattern PLAIN_TEXT_PATTERN = Pattern.compile("[^\\p{Cc}\\p{Cs}]{1," + Names.MAX_LENGTH + "}");

    public static Map<?, ?> parseJsonObject(String json) {
        try {
            if (Json.read(json, Object.class) instanceof Map<?, ?> fields) {
                return fields;
            }
        } catch (JacksonException e) {
            throw new InvalidLimitException(
                    "body",
                    "is not valid JSON (" + StringUtils.truncate(e.getOriginalMessage()) + ")",
                    "Send one JSON object");
        }
        throw new InvalidLimitException("body", "is not a JSON object", "Send one JSON object");
    }

    public static PolicyInput ofOverride(
            @Nullable String limit,
            @Nullable String window,
            @Nullable String burst,
            @Nullable String mode,
            @Nullable String allTiers,
            @Nullable String ttl) {
        Map<String, @Nullable String> fields = new HashMap<>();
        fields.put("limit", limit);
        fields.put("window", window);
        fields.put("burst", burst);
        fields.put("mode", mode);
        fields.put("allTiers", allTiers);
        fields.put("ttl", ttl);
        return of(fields);
    }

    public static PolicyInput of(Map<?, ?> fields) {
        return bindFields(fields, PolicyInput.class);
    }

    /**
     * Binds {@code fields}, and throws if a field is not in {@code allowedFields}. A misspelled field must not be
     * treated as omitted: a policy without its {@code userId} would apply to all callers.
     */
    public static PolicyInput of(Map<?, ?> fields, List<String> allowedFields) {
        for (Object fieldName : fields.keySet()) {
            if (!allowedFields.contains(fieldName.toString())) {
                throw new InvalidLimitException(
                        StringUtils.truncate(fieldName.toString()),
                        "is not a known field",
                        "Use one of " + allowedFields);
            }
        }
        return of(fields);
    }

    static <T> T bindFields(Map<?, ?> fields, Class<T> type) {
        try {
            return Json.convert(fields, type);
        } catch (DatabindException e) {
            throw new InvalidLimitException(
                    e.getPath().getFirst().getPropertyName(), "is not a single value", "Send a string or a number");
        }
    }

    /** Returns {@code text} unchanged. Throws if it is blank, is too long or contains control characters. */
    public static @Nullable String validatePlainText(@Nullable String text, String fieldName) {
        if (text != null && (text.isBlank() || !PLAIN_TEXT_PATTERN.matcher(text).matches())) {
            throw new InvalidLimitException(
                    fieldName,
                    "is blank, too long or has control characters",
                    "Use up to " + Names.MAX_LENGTH + " characters, or omit the field");
        }
        return text;
    }

    public QuotaOverride.QuotaPatch toQuotaPatch(@Nullable Window parsedWindow) {
        return new QuotaOverride.QuotaPatch(
                ConfigValue.parseOptional(limit, "limit", value -> value.parsePermits(0)),
                parsedWindow,
                ConfigValue.parseOptional(burst, "burst", value -> value.parsePermits(1)),
                ConfigValue.parseOptional(mode, "mode", value -> value.parseEnum(Mode.class)));
    }

    public @Nullable Boolean isForAllTiers() {
        return ConfigValue.parseOptional(allTiers, "allTiers", ConfigValue::parseBoolean);
    }

    public List<String> parseHttpMethods() {
        if (actions != null && actions.isEmpty()) {
            throw new InvalidLimitException("actions", "is empty", "List at least one HTTP method, or omit the field");
        }
        return actions == null
                ? List.of()
                : HttpMethods.parseMethods(actions.stream()
                        .map(methodName -> ConfigValue.ofRequired(methodName, "actions"))
                        .toList());
    }
}

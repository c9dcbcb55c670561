package io.ratelimit.internal.expression;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.platform.json.Json;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * Converts expression results to keys, costs, anchors and booleans. Each conversion throws
 * {@link Expression.EvaluationFailure} if the value is invalid.
 */
public final class ExpressionValues {

    private static final int MAX_DEPTH = 8;
    private static final Pattern NUMBER_PATTERN = Pattern.compile("[+-]?\\d{1,40}(\\.\\d{1,40})?(E[+-]?\\d{1,3})?");
    private static final BigDecimal MAX_COST = BigDecimal.valueOf(Long.MAX_VALUE);
    private static final List<Class<?>> SCALAR_TYPES =
            List.of(CharSequence.class, Number.class, UUID.class, Enum.class, Character.class);

    private static final ClassValue<List<Method>> RECORD_ACCESSORS = new ClassValue<>() {
        @Override
        protected List<Method> computeValue(Class<?> type) {
            List<Method> accessors = Arrays.stream(type.getRecordComponents())
                    .map(RecordComponent::getAccessor)
                    .toList();
            accessors.forEach(ReflectionUtils::makeAccessible);
            return accessors;
        }
    };

    private ExpressionValues() {}

    /** Returns the canonical key text of {@code value}, or null if {@code value} is null or blank. */
    public static @Nullable String toKeyText(@Nullable Object value) {
        Object normalizedValue = value instanceof String ? value : normalizeValue(value, 0);
        if (normalizedValue instanceof String text) {
            return text.isBlank() ? null : text;
        }
        return normalizedValue == null ? null : Json.write(normalizedValue);
    }

    /** Converts {@code value} to a string, to null, or to a nested list of strings and nulls. */
    private static @Nullable Object normalizeValue(@Nullable Object value, int depth) {
        if (value == null) {
            return null;
        }
        if (isScalar(value.getClass())) {
            return value.toString();
        }
        List<@Nullable Object> elements = new ArrayList<>();
        if (depth == MAX_DEPTH) {
            throw new Expression.EvaluationFailure("is nested more than " + MAX_DEPTH + " levels deep", null);
        } else if (value instanceof List<?> items) {
            items.forEach(item -> elements.add(normalizeValue(item, depth + 1)));
        } else if (value instanceof Record) {
            for (Method accessor : RECORD_ACCESSORS.get(value.getClass())) {
                elements.add(normalizeValue(ReflectionUtils.invokeMethod(accessor, value), depth + 1));
            }
        } else {
            throw new Expression.EvaluationFailure("is not text, a number, a UUID, an enum, a list or a record", null);
        }
        return elements;
    }

    private static boolean isScalar(Class<?> type) {
        for (Class<?> scalarType : SCALAR_TYPES) {
            if (scalarType.isAssignableFrom(type)) {
                return true;
            }
        }
        return false;
    }

    /** Returns whether a value of {@code declaredType} may be convertible to a key. */
    public static boolean isSupportedKeyType(Class<?> declaredType) {
        Class<?> type = ClassUtils.resolvePrimitiveIfNecessary(declaredType);
        if (type.isRecord() || isScalar(type) || List.class.isAssignableFrom(type)) {
            return true;
        }
        return Modifier.isAbstract(type.getModifiers())
                ? !type.isArray() && !Map.class.isAssignableFrom(type) && !Set.class.isAssignableFrom(type)
                : type == Object.class;
    }

    public static long toCost(@Nullable Object value) {
        if ((value instanceof Integer || value instanceof Long) && ((Number) value).longValue() >= 0) {
            return ((Number) value).longValue();
        }
        String text = value instanceof Number || value instanceof CharSequence
                ? value.toString().strip()
                : "";
        if (NUMBER_PATTERN.matcher(text).matches()) {
            BigDecimal number = new BigDecimal(text).stripTrailingZeros();
            if (number.signum() >= 0 && number.scale() <= 0) {
                return number.min(MAX_COST).longValue();
            }
        }
        throw new Expression.EvaluationFailure("is not a whole number of 0 or more", null);
    }

    /** Converts {@code value} to a priority. Returns 0 if {@code value} is null. */
    public static int toInteger(@Nullable Object value) {
        if (value == null || value instanceof Integer) {
            return value == null ? 0 : (Integer) value;
        }
        String text = value instanceof Number || value instanceof CharSequence
                ? value.toString().strip()
                : "";
        try {
            return new BigDecimal(NUMBER_PATTERN.matcher(text).matches() ? text : "").intValueExact();
        } catch (NumberFormatException | ArithmeticException e) {
            throw new Expression.EvaluationFailure("is not a 32-bit integer", null);
        }
    }

    /** Converts {@code value} to a per-caller limit or an actual cost. Returns null if {@code value} is null. */
    public static @Nullable Long toPermits(@Nullable Object value) {
        Long permits = value == null ? null : toCost(value);
        if (permits != null && permits > ConfigValue.MAX_PERMITS) {
            throw new Expression.EvaluationFailure("is more than " + ConfigValue.MAX_PERMITS, null);
        }
        return permits;
    }

    /**
     * Converts {@code value} to an anchor, with the zone and the window of {@code declaredQuota}. Returns null if
     * {@code value} is null.
     */
    public static @Nullable Anchor toAnchor(@Nullable Object value, Quota declaredQuota) {
        try {
            return value == null
                    ? null
                    : Anchor.of(value, declaredQuota.getAnchor().zone(), declaredQuota.window());
        } catch (IllegalArgumentException e) {
            throw new Expression.EvaluationFailure(String.valueOf(e.getMessage()), null);
        }
    }

    public static boolean toBoolean(@Nullable Object value) {
        if (value == null || value instanceof Boolean) {
            return Boolean.TRUE.equals(value);
        }
        if (value instanceof String text && (text.equalsIgnoreCase("true") || text.equalsIgnoreCase("false"))) {
            return Boolean.parseBoolean(text);
        }
        throw new Expression.EvaluationFailure("is neither true nor false", null);
    }
}

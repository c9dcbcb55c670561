package io.ratelimit.internal.adapter.aop;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.springframework.core.KotlinDetector;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.core.env.PropertyResolver;
import org.springframework.util.ClassUtils;

/**
 * One {@link RateLimited} annotation, together with the class and method that it applies to.
 *
 * @param method the limited method, or null for a class-level annotation
 * @param source the method or class that declares the annotation, which can belong to a supertype of {@code owner}
 * @param ordinal the 1-based position of the annotation among the unnamed annotations of {@code source}
 */
record AnnotationUsage(
        RateLimited annotation, Class<?> owner, @Nullable Method method, Object source, int ordinal) {

    /**
     * Formats a signature for messages and the actuator, such as {@code OrderController.orders(String)}. Returns only
     * the class name if {@code method} is null.
     */
    static String formatSignature(Class<?> owner, @Nullable Method method) {
        return ClassUtils.getShortName(owner)
                + (method == null ? "" : "." + getSourceName(method) + "(" + formatParameterTypes(method) + ")");
    }

    /**
     * Returns the name of {@code method} in source code. The Kotlin compiler adds a suffix to the name of a function
     * that is internal or has a value class in its signature.
     */
    static String getSourceName(Method method) {
        return KotlinDetector.isKotlinType(method.getDeclaringClass())
                ? method.getName().replaceFirst("(-[\\w-]{7})?(\\$\\w+)?$", "")
                : method.getName();
    }

    static String formatParameterTypes(Method method) {
        return Arrays.stream(method.getParameterTypes())
                .map(Class::getSimpleName)
                .collect(Collectors.joining(", "));
    }

    String describeOrigin() {
        return "@RateLimited on " + formatSignature(owner, method);
    }

    /** Returns the {@code name} attribute with its placeholders resolved, or null if the annotation has no name. */
    @Nullable
    String resolveExplicitName(PropertyResolver propertyResolver) {
        return annotation.name().isEmpty()
                ? null
                : Names.validateName(resolveAttribute("name", annotation.name(), propertyResolver));
    }

    Declaration toDeclaration(String limitName, PropertyResolver propertyResolver) {
        Map<String, @Nullable Object> annotationAttributes = AnnotationUtils.getAnnotationAttributes(annotation);
        Map<Attribute, ConfigValue> attributeValues = new EnumMap<>(Attribute.class);
        for (Attribute attribute : Attribute.values()) {
            Object value = annotationAttributes.get(attribute.toCamelCase());
            if (value != null
                    && !Objects.deepEquals(
                            value, AnnotationUtils.getDefaultValue(RateLimited.class, attribute.toCamelCase()))) {
                String text = value instanceof String[] items ? String.join(",", items) : value.toString();
                attributeValues.put(attribute, resolveAttribute(attribute.toCamelCase(), text, propertyResolver));
            }
        }
        return new Declaration(limitName, describeOrigin(), attributeValues);
    }

    private ConfigValue resolveAttribute(String attributeName, String text, PropertyResolver propertyResolver) {
        return new ConfigValue(text, attributeName + " in " + describeOrigin()).resolvePlaceholders(propertyResolver);
    }
}

package io.ratelimit.internal.properties;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.springframework.beans.PropertyMatches;
import org.springframework.core.env.Environment;

/** Validates the properties outside {@code ratelimit.limits}. */
final class GlobalPropertyValidator {
    private static final Set<String> LIST_PROPERTIES = Arrays.stream(RateLimitProperties.class.getRecordComponents())
            .filter(component -> component.getType() == List.class)
            .map(component -> Names.canonicalizeName(component.getName()))
            .collect(Collectors.toUnmodifiableSet());

    private GlobalPropertyValidator() {}

    /**
     * Returns whether {@code property} is probably intended for the starter, so that an unknown name is an error.
     *
     * <p>Other software also uses the prefix. Kubernetes sets variables such as {@code RATELIMIT_PORT} for a service
     * named {@code ratelimit}, and Maven passes build properties such as {@code ratelimit.version} to tests. An
     * environment variable therefore never qualifies, and a system property qualifies only if its name resembles one of
     * the starter's properties.
     */
    private static boolean isStarterProperty(RawProperty property) {
        String lastSegment = property.joinCanonicalSegments(
                property.segments().size() - 1, property.segments().size());
        if (property.isEnvironmentVariable() || lastSegment.equals("version")) {
            return false;
        }
        String firstSegment = property.joinCanonicalSegments(0, 1);
        return !property.isSystemProperty()
                || firstSegment.startsWith("limi")
                || RawProperty.listPropertyNames(LimitProperties.class).stream()
                        .map(Names::canonicalizeName)
                        .anyMatch(lastSegment::equals)
                || PropertyMatches.forField(firstSegment, RateLimitProperties.class, firstSegment.length() / 3)
                                .getPossibleMatches()
                                .length
                        > 0;
    }

    /**
     * Throws if a property outside {@code ratelimit.limits} is unknown, is empty, or has an unresolved placeholder.
     * Spring Boot's binding would ignore these errors.
     */
    static void validateGlobalProperties(Environment environment) {
        List<String> validNames = RawProperty.listPropertyNames(RateLimitProperties.class);
        Set<String> visitedNames = new HashSet<>();
        for (RawProperty property : RawProperty.readAll(environment)) {
            String name = property.joinCanonicalSegments(0, property.countSegmentsBeforeIndex());
            if (property.isLimit()
                    || !visitedNames.add(property.joinCanonicalSegments(
                            0, property.segments().size()))) {
                continue;
            }
            boolean isEmpty = property.value().text().isEmpty();
            if (validNames.stream().map(Names::canonicalizeName).anyMatch(name::equals)) {
                // A list property may be empty, either literally or after its placeholders are resolved.
                boolean isList = LIST_PROPERTIES.contains(name);
                if (!isList
                        || !environment
                                .resolvePlaceholders(property.value().text())
                                .isBlank()) {
                    property.value().resolvePlaceholders(environment);
                }
            } else if (isStarterProperty(property)
                    && !(isEmpty && validNames.stream().anyMatch(validName -> validName.startsWith(name + ".")))) {
                throw new InvalidLimitException(
                        property.value().origin(), "is not a property", "Use limits.<name>, or one of " + validNames);
            }
        }
    }
}

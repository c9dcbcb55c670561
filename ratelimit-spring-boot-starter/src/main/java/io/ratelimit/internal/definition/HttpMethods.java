package io.ratelimit.internal.definition;

import io.ratelimit.internal.config.ConfigValue;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Parses and formats lists of HTTP methods. */
public final class HttpMethods {
    private static final String ALL = "ALL";

    public static final List<String> SUPPORTED_METHODS =
            List.of("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY");

    private HttpMethods() {}

    /** Returns the methods in upper case and in alphabetical order. An empty list means all methods. */
    public static List<String> parseMethods(List<ConfigValue> methodValues) {
        Set<String> methods = new TreeSet<>();
        for (ConfigValue methodValue : methodValues) {
            String method = methodValue.text().toUpperCase(Locale.ROOT);
            if (!method.equals(ALL) && !SUPPORTED_METHODS.contains(method)) {
                throw methodValue.createInvalidException(
                        "which is not an HTTP method", "Use ALL, or one of " + SUPPORTED_METHODS);
            }
            methods.add(method);
        }
        return methods.contains(ALL) ? List.of() : List.copyOf(methods);
    }

    /**
     * Returns {@code parsedMethods} as they are written in configuration, where {@code ALL} represents an empty list.
     */
    public static List<String> formatMethods(List<String> parsedMethods) {
        return parsedMethods.isEmpty() ? List.of(ALL) : parsedMethods;
    }

    /** Returns {@code parsedMethods}, with HEAD added if GET is present. An empty set means all methods. */
    public static Set<String> expandMethods(List<String> parsedMethods) {
        return parsedMethods.isEmpty()
                ? Set.of()
                : parsedMethods.stream()
                        .flatMap(method -> method.equals("GET") ? Stream.of("GET", "HEAD") : Stream.of(method))
                        .collect(Collectors.toCollection(TreeSet::new));
    }
}

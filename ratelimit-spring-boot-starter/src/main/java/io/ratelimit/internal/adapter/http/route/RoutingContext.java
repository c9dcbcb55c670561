package io.ratelimit.internal.adapter.http.route;

import java.util.List;
import java.util.function.Supplier;
import org.springframework.web.util.pattern.PathPatternParser;

/**
 * The application's routing configuration, as path limits need it. The suppliers are called only after all beans have
 * been created.
 *
 * @param handlerPatterns the path patterns of the application's annotated handlers
 * @param basePath the prefix that is removed from a path before matching, such as the context path
 * @param securityEnabled whether Spring Security runs between the two stages
 * @param securityFilters the filters of all Spring Security filter chains
 */
public record RoutingContext(
        Supplier<PathPatternParser> parser,
        Supplier<List<String>> handlerPatterns,
        String basePath,
        boolean securityEnabled,
        Supplier<List<?>> securityFilters) {}

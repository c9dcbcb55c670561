package io.ratelimit.internal.adapter.http.route;

import java.util.List;
import java.util.function.Function;
import org.springframework.http.server.PathContainer;

/**
 * The path prefixes that path limits handle specially. Each prefix also covers its subpaths.
 *
 * @param healthPaths the paths of health probes
 * @param managementPaths the paths of the actuator and the management API
 * @param endpointPaths the management paths that an endpoint serves
 * @param limitAdminPaths the management paths that inspect and change limits
 */
public record ReservedPaths(
        List<String> healthPaths,
        List<String> managementPaths,
        List<String> endpointPaths,
        List<String> limitAdminPaths) {

    public static ReservedPaths union(List<ReservedPaths> parts) {
        Function<Function<ReservedPaths, List<String>>, List<String>> collectPaths =
                accessor -> parts.stream().map(accessor).flatMap(List::stream).toList();
        return new ReservedPaths(
                collectPaths.apply(ReservedPaths::healthPaths),
                collectPaths.apply(ReservedPaths::managementPaths),
                collectPaths.apply(ReservedPaths::endpointPaths),
                collectPaths.apply(ReservedPaths::limitAdminPaths));
    }

    /** Returns true if {@code path} belongs to the actuator or the management API. */
    public boolean isManagementPath(PathContainer path) {
        return matchesAnyPrefix(managementPaths, path.value());
    }

    /**
     * Returns true if {@code path} belongs to a management endpoint, and {@code route} also has a pattern that covers
     * application paths.
     */
    public boolean matchesManagementEndpoint(Route route, PathContainer path) {
        return matchesAnyPrefix(endpointPaths, path.value())
                && !route.paths().stream()
                        .allMatch(pattern -> matchesAnyPrefix(managementPaths, pattern.getPatternString()));
    }

    public boolean isHealthPath(PathContainer path) {
        return matchesAnyPrefix(healthPaths, path.value());
    }

    public boolean isLimitAdminPath(PathContainer path) {
        return matchesAnyPrefix(limitAdminPaths, path.value());
    }

    private static boolean matchesAnyPrefix(List<String> prefixes, String path) {
        for (String prefix : prefixes) {
            if (path.startsWith(prefix) && (path.length() == prefix.length() || path.charAt(prefix.length()) == '/')) {
                // A server may resolve dot segments to a path outside the prefix.
                return !path.contains("..") && !path.contains("%2e") && !path.contains("%2E");
            }
        }
        return false;
    }
}

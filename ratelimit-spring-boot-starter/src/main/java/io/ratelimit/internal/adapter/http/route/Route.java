package io.ratelimit.internal.adapter.http.route;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.engine.plan.LimitBinding;
import java.net.URI;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;
import org.springframework.util.StringUtils;
import org.springframework.web.util.pattern.PathPattern;
import org.springframework.web.util.pattern.PathPatternParser;

/**
 * A compiled path limit: the requests that the limit applies to, and the stage at which it is checked.
 *
 * @param methods the HTTP methods that the limit applies to, or an empty set for all methods
 * @param refundable whether the permit is refunded if a later limit rejects the request
 */
public record Route(
        LimitBinding binding,
        List<PathPattern> paths,
        List<PathPattern> excludedPaths,
        Set<String> methods,
        Stage stage,
        boolean refundable) {

    /**
     * Creates a route for outbound requests. A declaration without paths applies to all paths.
     *
     * @param bindingFactory creates the binding from the names of the path variables
     */
    public static Route ofOutbound(
            Declaration.Route routeDeclaration, Function<Set<String>, LimitBinding> bindingFactory) {
        RoutePatternParser patternParser = new RoutePatternParser(
                new RoutingContext(() -> PathPatternParser.defaultInstance, List::of, "", false, List::of));
        List<PathPattern> paths =
                routeDeclaration.paths().stream().map(patternParser::parse).toList();
        return new Route(
                bindingFactory.apply(RoutePatternParser.extractVariableNames(paths)),
                paths.isEmpty() && !routeDeclaration.excludePaths().isEmpty()
                        ? List.of(patternParser.parse("/**"))
                        : paths,
                routeDeclaration.excludePaths().stream()
                        .map(patternParser::parse)
                        .toList(),
                HttpMethods.expandMethods(HttpMethods.parseMethods(routeDeclaration.methods())),
                Stage.AFTER_AUTHENTICATION,
                false);
    }

    /**
     * Returns a function that looks up the path variables of an outbound request by name, or null if this route does
     * not match {@code url} and {@code httpMethod}.
     */
    public @Nullable UnaryOperator<@Nullable String> findPathVariables(URI url, String httpMethod) {
        if (!methods.isEmpty() && !methods.contains(httpMethod)) {
            return null;
        }
        if (paths.isEmpty()) {
            return name -> null;
        }
        Match match =
                matchPath(PathContainer.parsePath(StringUtils.hasLength(url.getRawPath()) ? url.getRawPath() : "/"));
        return match == null ? null : match::getVariable;
    }

    /** A pattern of {@code route}, and the raw or normalized request path that the pattern matched. */
    public record Match(Route route, PathPattern pattern, PathContainer path) {
        public @Nullable String getVariable(@Nullable String name) {
            return extractVariables().get(name);
        }

        Map<String, String> extractVariables() {
            return requireNonNull(pattern.matchAndExtract(path)).getUriVariables();
        }
    }

    public boolean matchesRequest(PathContainer path, String httpMethod) {
        return !findMatches(NormalizedPaths.of(path), httpMethod).isEmpty();
    }

    /**
     * Returns one match for each distinct set of path variables in {@code normalizedPaths}, because different variables
     * may identify different callers. Returns an empty list if this route does not match.
     */
    List<Match> findMatches(NormalizedPaths normalizedPaths, @Nullable String httpMethod) {
        if (!methods.isEmpty() && (httpMethod == null || !methods.contains(httpMethod))) {
            return List.of();
        }
        if (normalizedPaths.paths().size() == 1) {
            Match match = matchPath(normalizedPaths.paths().getFirst());
            return match == null ? List.of() : List.of(match);
        }
        Set<Map<String, String>> distinctVariables = new HashSet<>();
        return normalizedPaths.paths().stream()
                .map(this::matchPath)
                .filter(Objects::nonNull)
                .filter(match -> distinctVariables.add(match.extractVariables()))
                .toList();
    }

    private @Nullable Match matchPath(PathContainer path) {
        if (findFirstMatch(excludedPaths, path) != null) {
            return null;
        }
        PathPattern pattern = findFirstMatch(paths, path);
        if (pattern != null) {
            return new Match(this, pattern, path);
        }
        PathContainer trimmedPath = NormalizedPaths.stripTrailingSlash(path);
        pattern = trimmedPath == null || findFirstMatch(excludedPaths, trimmedPath) != null
                ? null
                : findFirstMatch(paths, trimmedPath);
        return pattern == null || trimmedPath == null ? null : new Match(this, pattern, trimmedPath);
    }

    private static @Nullable PathPattern findFirstMatch(List<PathPattern> patterns, PathContainer path) {
        for (PathPattern pattern : patterns) {
            if (pattern.matches(path)) {
                return pattern;
            }
        }
        return null;
    }
}

package io.ratelimit.internal.adapter.http.route;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.expression.ExpressionParser;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;
import org.springframework.web.util.pattern.PathPattern;

/** The effective path limits, indexed by {@link Stage} for matching against requests. */
public final class PathLimits {
    private final LimitRegistry limitRegistry;
    private final RouteFactory routeFactory;
    private final boolean securityEnabled;

    private List<Route> declaredRoutes = List.of();
    private List<Route> runtimeRoutes = List.of();
    private volatile RouteIndex preAuthenticationIndex = new RouteIndex();
    private volatile RouteIndex postAuthenticationIndex = new RouteIndex();

    private volatile List<Route> adaptiveRoutesAfterAuthentication = List.of();

    public PathLimits(LimitRegistry limitRegistry, ExpressionParser expressionParser, RoutingContext routing) {
        this.limitRegistry = limitRegistry;
        this.routeFactory = new RouteFactory(expressionParser, routing);
        this.securityEnabled = routing.securityEnabled();
    }

    /** Validates and activates the configured path limits. */
    public synchronized void loadRoutes() {
        declaredRoutes = compileRoutes(limitRegistry);
        rebuildIndexes();
    }

    /** Validates and compiles the path limits of {@code registry}, without activating them. */
    public List<Route> compileRoutes(LimitRegistry registry) {
        return registry.getPathDeclarations().stream()
                .flatMap(declaration ->
                        createRoutes(registry.getDeclaredLimit(declaration.name()), declaration).stream())
                .toList();
    }

    /** Replaces all routes that were created at run time. */
    public synchronized void setRuntimeRoutes(List<Route> routes) {
        runtimeRoutes = routes;
        rebuildIndexes();
    }

    private void rebuildIndexes() {
        preAuthenticationIndex =
                RouteIndex.of(streamRoutes().filter(route -> route.stage() == Stage.BEFORE_AUTHENTICATION));
        postAuthenticationIndex =
                RouteIndex.of(streamRoutes().filter(route -> route.stage() == Stage.AFTER_AUTHENTICATION));
        adaptiveRoutesAfterAuthentication = streamRoutes()
                .filter(route -> route.stage() == Stage.AFTER_AUTHENTICATION)
                .filter(route ->
                        route.binding().getLimit().getDefinition().quota().isAdaptive())
                .toList();
    }

    public List<Route> getAdaptiveRoutesAfterAuthentication() {
        return adaptiveRoutesAfterAuthentication;
    }

    /** Returns whether {@code limit} may be checked after authentication. An explicit stage prevents that. */
    public boolean isDeferrable(Limit limit) {
        Declaration declaration = limitRegistry.findConfiguredDeclaration(limit.getName());
        return declaration == null || declaration.getValue(Attribute.STAGE) == null;
    }

    /** Returns whether a Spring Security filter handles the request itself, as it does for a form login. */
    public boolean isSecurityEndpoint(PathContainer path, String httpMethod) {
        return routeFactory.isSecurityEndpoint(path, httpMethod);
    }

    /** Returns true if at least one route applies {@code limit}. */
    public synchronized boolean hasRoute(Limit limit) {
        return streamRoutes().anyMatch(route -> route.binding().getLimit().equals(limit));
    }

    private Stream<Route> streamRoutes() {
        return Stream.concat(declaredRoutes.stream(), runtimeRoutes.stream());
    }

    public PathPattern parsePattern(ConfigValue path) {
        return routeFactory.parsePattern(path);
    }

    /** Compiles the path patterns of {@code declaration} into routes for {@code limit}. */
    public List<Route> createRoutes(Limit limit, Declaration declaration) {
        return routeFactory.createRoutes(limit, declaration);
    }

    /** Returns the routes of both stages that match {@code path} and {@code httpMethod}. */
    public List<Route> findMatchingRoutes(PathContainer path, @Nullable String httpMethod) {
        NormalizedPaths normalizedPaths = NormalizedPaths.of(path);
        return Stream.of(preAuthenticationIndex, postAuthenticationIndex)
                .flatMap(index -> index.findCandidates(normalizedPaths).stream())
                .filter(route -> !route.findMatches(normalizedPaths, httpMethod).isEmpty())
                .distinct()
                .toList();
    }

    /** Returns true if Spring Security runs between the two stages. */
    public boolean isSecurityEnabled() {
        return securityEnabled;
    }

    public boolean hasRoutesAtStage(Stage stage) {
        return !getIndex(stage).isEmpty();
    }

    private RouteIndex getIndex(Stage stage) {
        return stage == Stage.BEFORE_AUTHENTICATION ? preAuthenticationIndex : postAuthenticationIndex;
    }

    /** Returns the matches of {@code path} and {@code httpMethod} against the routes of {@code stage}. */
    public List<Route.Match> findMatches(Stage stage, PathContainer path, @Nullable String httpMethod) {
        NormalizedPaths normalizedPaths = NormalizedPaths.of(path);
        List<Route.Match> matches = new ArrayList<>(0);
        for (Route route : getIndex(stage).findCandidates(normalizedPaths)) {
            matches.addAll(route.findMatches(normalizedPaths, httpMethod));
        }
        return matches;
    }

    public boolean exemptsManagementPaths(Route route) {
        return limitRegistry.exemptsManagementPaths(route.binding().getLimit());
    }
}

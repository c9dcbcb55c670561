package io.ratelimit.internal.adapter.http.route;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.expression.Expression.Input;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.platform.net.PathPatterns;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.http.server.PathContainer;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.web.util.pattern.PathPattern;

/** Compiles a path limit into routes, and selects whether the limit is checked before or after authentication. */
final class RouteFactory {
    private final ExpressionParser expressionParser;
    private final RoutePatternParser patternParser;
    private final boolean securityEnabled;
    private final Supplier<List<SecurityEndpoint>> securityEndpoints;

    RouteFactory(ExpressionParser expressionParser, RoutingContext routing) {
        this.expressionParser = expressionParser;
        this.patternParser = new RoutePatternParser(routing);
        this.securityEnabled = routing.securityEnabled();
        this.securityEndpoints = SingletonSupplier.of(() -> routing.securityFilters().get().stream()
                .flatMap(SecurityEndpoint::findEndpoints)
                .distinct()
                .toList());
    }

    boolean isSecurityEndpoint(PathContainer path, String httpMethod) {
        return securityEndpoints.get().stream()
                .filter(endpoint ->
                        endpoint.methods().isEmpty() || endpoint.methods().contains(httpMethod))
                .anyMatch(endpoint -> PathPatterns.matchesPath(endpoint.path(), path));
    }

    PathPattern parsePattern(ConfigValue path) {
        return patternParser.parse(path);
    }

    /**
     * Returns the route of {@code limit}. If that route runs after authentication, the result also has a
     * pre-authentication route for each path that a Spring Security filter handles itself.
     */
    List<Route> createRoutes(Limit limit, Declaration declaration) {
        List<PathPattern> paths =
                declaration.route().paths().stream().map(patternParser::parse).toList();
        List<PathPattern> excludedPaths = declaration.route().excludePaths().stream()
                .map(patternParser::parse)
                .toList();
        Set<String> httpMethods = HttpMethods.expandMethods(
                HttpMethods.parseMethods(declaration.route().methods()));
        String targetDescription = (httpMethods.isEmpty() ? "" : String.join(",", httpMethods) + " ")
                + paths.stream().map(PathPattern::getPatternString).collect(Collectors.joining(", "));
        LimitBinding binding = new LimitBinding(
                limit,
                declaration,
                targetDescription,
                "ip",
                true,
                expressionParser.createPathCompiler(RoutePatternParser.extractVariableNames(paths)));
        limit.addBinding(binding.toDescriptor());
        ConfigValue configuredStage = declaration.getValue(Attribute.STAGE);
        Stage stage = configuredStage == null ? inferStage(binding) : configuredStage.parseEnum(Stage.class);
        if (configuredStage != null
                && stage == Stage.BEFORE_AUTHENTICATION
                && securityEnabled
                && binding.readsInput(Input.USER)) {
            throw configuredStage.createInvalidException(
                    "but the limit's expressions read the user, which is not available before authentication",
                    "Remove the stage, or use only ip or request data in the expressions");
        }
        boolean refundable = stage == Stage.AFTER_AUTHENTICATION || (configuredStage == null && !securityEnabled);
        Route route = new Route(binding, paths, excludedPaths, httpMethods, stage, refundable);
        return stage == Stage.BEFORE_AUTHENTICATION
                ? List.of(route)
                : Stream.concat(
                                Stream.of(route),
                                securityEndpoints.get().stream()
                                        .flatMap(endpoint -> createPreAuthenticationRoutes(route, endpoint)))
                        .toList();
    }

    private Stage inferStage(LimitBinding binding) {
        if (binding.getLimit().getDefinition().quota().isAdaptive()) {
            // The earliest possible stage, so that a shed request costs no round trip for another limit.
            boolean needsUser = securityEnabled
                    ? binding.mayRequireUser()
                    : binding.readsInput(Input.USER) || binding.readsInput(Input.APPLICATION);
            return needsUser ? Stage.AFTER_AUTHENTICATION : Stage.BEFORE_AUTHENTICATION;
        }
        boolean beforeAuthentication = securityEnabled
                ? binding.requiresOnlyAddress() || countsFailedLogins(binding)
                : !binding.mayRequireUser();
        return beforeAuthentication ? Stage.BEFORE_AUTHENTICATION : Stage.AFTER_AUTHENTICATION;
    }

    /**
     * Returns true if {@code binding} counts a 401 response and no response to an authenticated user. Such a limit
     * would never count a request if it ran after Spring Security.
     */
    private static boolean countsFailedLogins(LimitBinding binding) {
        return !binding.readsInput(Input.USER)
                && binding.getSettlementEvaluator().wouldCountCall(new SyntheticCall(401, Identity.ANONYMOUS))
                && IntStream.of(200, 302, 400, 404, 500)
                        .noneMatch(status -> binding.getSettlementEvaluator()
                                .wouldCountCall(new SyntheticCall(status, new Identity.NamedIdentity("someone"))));
    }

    private record SyntheticCall(int status, Identity identity) implements CallContext {
        @Override
        public int getResponseStatus() {
            return status;
        }

        @Override
        public Identity getIdentity() {
            return identity;
        }
    }

    /**
     * Creates a pre-authentication route for each pattern of {@code route} that targets {@code endpoint}. A wildcard
     * pattern qualifies only if the limit reads the username parameter. Otherwise unauthenticated clients could exhaust
     * the limit's quotas through the endpoint.
     */
    private Stream<Route> createPreAuthenticationRoutes(Route route, SecurityEndpoint endpoint) {
        Set<String> httpMethods =
                new HashSet<>(route.methods().isEmpty() ? HttpMethods.SUPPORTED_METHODS : route.methods());
        if (!endpoint.methods().isEmpty()) {
            httpMethods.retainAll(endpoint.methods());
        }
        PathPattern endpointPattern = patternParser.parse(endpoint.path());
        return route.paths().stream()
                .filter(path -> !httpMethods.isEmpty())
                .filter(path -> path.hasPatternSyntax()
                        ? route.binding().readsParameter(endpoint.usernameParameter())
                                && path.matches(RoutePatternParser.toPathContainer(endpoint.path()))
                        : endpointPattern.matches(RoutePatternParser.toPathContainer(path.getPatternString())))
                .map(path -> new Route(
                        route.binding(),
                        List.of(path.hasPatternSyntax() ? endpointPattern : path),
                        route.excludedPaths(),
                        httpMethods,
                        Stage.BEFORE_AUTHENTICATION,
                        false));
    }
}

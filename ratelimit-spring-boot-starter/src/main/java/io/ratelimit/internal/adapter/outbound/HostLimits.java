package io.ratelimit.internal.adapter.outbound;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.http.route.Route;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.LimitBinder;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.expression.ExpressionParser;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Matches outgoing requests against the limits that have {@code hosts}, and creates their limit requests. */
public final class HostLimits implements LimitBinder {
    private record HostRoute(List<HostPattern> hostPatterns, Route route) {
        boolean matches(String host, URI url) {
            for (HostPattern pattern : hostPatterns) {
                if (pattern.matches(host, url)) {
                    return true;
                }
            }
            return false;
        }
    }

    /**
     * The routes, indexed by host name. A request is matched against the routes for its exact host, and against all of
     * {@code wildcardRoutes}.
     */
    private record HostIndex(Map<String, List<HostRoute>> routesByHost, List<HostRoute> wildcardRoutes) {}

    private final LimitRegistry limitRegistry;
    private final RateLimitEngine engine;
    private final ExpressionParser expressionParser;
    private final Supplier<CallContext> currentCallSupplier;
    private final boolean enabled;
    private volatile @Nullable HostIndex index;

    public HostLimits(
            LimitRegistry limitRegistry,
            RateLimitEngine engine,
            ExpressionParser expressionParser,
            Supplier<CallContext> currentCallSupplier) {
        this.limitRegistry = limitRegistry;
        this.engine = engine;
        this.expressionParser = expressionParser;
        this.currentCallSupplier = currentCallSupplier;
        this.enabled = !limitRegistry.getHostDeclarations().isEmpty();
    }

    /**
     * Returns whether any limit had {@code hosts} at startup. If not, the application's HTTP clients are not modified.
     */
    public boolean isEnabled() {
        return enabled;
    }

    @Override
    public void bindLimits(LimitRegistry registry) {
        HostIndex compiledIndex = new HostIndex(new HashMap<>(), new ArrayList<>());
        for (Declaration declaration : registry.getHostDeclarations()) {
            HostRoute route = compileRoute(registry.getDeclaredLimit(declaration.name()), declaration);
            if (route.hostPatterns().stream().anyMatch(HostPattern::wildcard)) {
                compiledIndex.wildcardRoutes().add(route);
            } else {
                route.hostPatterns().stream()
                        .map(HostPattern::name)
                        .distinct()
                        .forEach(host -> compiledIndex
                                .routesByHost()
                                .computeIfAbsent(host, missingHost -> new ArrayList<>())
                                .add(route));
            }
        }
        if (registry.equals(limitRegistry)) {
            index = compiledIndex;
        }
    }

    private HostRoute compileRoute(Limit limit, Declaration declaration) {
        Declaration.Route routeDeclaration = declaration.route();
        if (!enabled) {
            throw routeDeclaration
                    .hosts()
                    .getFirst()
                    .createInvalidException(
                            "but no limit had hosts at startup, when the HTTP clients were built",
                            "Restart the application");
        }
        for (Attribute attribute : Attribute.listAttributes(candidate -> !candidate.isValidOn(Attribute.Target.HOST))) {
            ConfigValue attributeValue = declaration.getValue(attribute);
            if (attributeValue != null) {
                throw attributeValue.createInvalidException(
                        "but that attribute has no effect on outgoing calls, which a limit with hosts applies to",
                        "Remove it");
            }
        }
        List<HostPattern> hostPatterns =
                routeDeclaration.hosts().stream().map(HostPattern::parse).toList();
        String targetDescription = Stream.of(
                        routeDeclaration.methods(), routeDeclaration.hosts(), routeDeclaration.paths())
                .filter(settings -> !settings.isEmpty())
                .map(values -> values.stream().map(ConfigValue::text).collect(Collectors.joining(", ")))
                .collect(Collectors.joining(" ", "to ", ""));
        Route route = Route.ofOutbound(
                routeDeclaration,
                variableNames -> new LimitBinding(
                        limit,
                        declaration,
                        targetDescription,
                        "#host",
                        false,
                        expressionParser.createHostCompiler(variableNames)));
        limit.addBinding(route.binding().toDescriptor());
        return new HostRoute(hostPatterns, route);
    }

    /**
     * Creates an exchange for the limits that match {@code request}, without acquiring permits. Returns null if no
     * limit applies.
     */
    public @Nullable OutboundExchange createExchange(
            OutboundRequest request, Supplier<CallContext> inboundCallSupplier) {
        HostIndex currentIndex = getIndex();
        String host = HostPattern.extractHost(request.url());
        OutboundCall call = null;
        for (List<HostRoute> routes :
                List.of(currentIndex.routesByHost().getOrDefault(host, List.of()), currentIndex.wildcardRoutes())) {
            for (HostRoute route : routes) {
                if (route.matches(host, request.url())) {
                    call = call != null ? call : new OutboundCall(engine, request, host, inboundCallSupplier.get());
                    call.addLimitRequest(route.route());
                }
            }
        }
        return call == null || call.getLimitRequests().isEmpty() ? null : new OutboundExchange(engine, call);
    }

    private HostIndex getIndex() {
        if (index == null) {
            // A bean is sending a request during context startup, before the limits have been bound.
            bindLimits(limitRegistry);
        }
        return requireNonNull(index);
    }

    /** Returns the inbound call that the current thread is serving. */
    public CallContext getInboundCall() {
        return currentCallSupplier.get();
    }
}

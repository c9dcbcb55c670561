package io.ratelimit.internal.adapter.grpc;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitBinder;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.ExpressionParser;
import io.ratelimit.internal.expression.Variables;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Applies the adaptive limit {@code overload} to unary calls. Its path patterns match {@code /package.Service/Method}. */
public final class GrpcOverloadLimit implements LimitBinder {
    private record BoundLimit(LimitBinding binding, Declaration.Route route) {}

    private final LimitRegistry limitRegistry;
    private final ExpressionParser expressionParser;
    private final RateLimitEngine engine;
    private final ServiceMethods methods;
    private volatile @Nullable BoundLimit boundLimit;

    public GrpcOverloadLimit(
            LimitRegistry limitRegistry,
            ExpressionParser expressionParser,
            RateLimitEngine engine,
            ServiceMethods methods) {
        this.methods = methods;
        this.limitRegistry = limitRegistry;
        this.expressionParser = expressionParser;
        this.engine = engine;
    }

    @Override
    public void bindLimits(LimitRegistry registry) {
        Declaration declaration = registry.findConfiguredDeclaration(LimitRegistry.OVERLOAD);
        Limit limit = registry.findLimit(LimitRegistry.OVERLOAD);
        BoundLimit newLimit = null;
        if (declaration != null
                && limit != null
                && limit.getDefinition().quota().isAdaptive()
                && !limit.getDefinition().outbound()) {
            LimitBinding binding = new LimitBinding(
                    limit,
                    declaration,
                    "unary gRPC calls",
                    BucketKey.ALL,
                    false,
                    expressionParser.createPathCompiler(Set.of()));
            limit.addBinding(binding.toDescriptor());
            newLimit = new BoundLimit(binding, declaration.route());
        }
        if (registry.equals(limitRegistry)) {
            boundLimit = newLimit;
        }
    }

    /** Blocks until {@code call} has a permit, and throws if the call is shed. */
    void admitCall(GrpcCall call) {
        BoundLimit limit = boundLimit;
        if (limit == null
                || isAdmittedByServletFilter(call)
                || call.isHealthCheck()
                || !matchesAnyPath(call, limit.route().paths())
                || matchesAnyPath(call, limit.route().excludePaths())) {
            return;
        }
        Variables variables =
                new Variables(call, new Object[0], _ -> null, null, Variables.EvaluationPhase.createPreCall());
        LimitRequest request = limit.binding().prepareRequest(variables, engine.getQuotaResolver(), null);
        if (request != null) {
            CallPermit permit = engine.admitCall(List.of(request), call);
            LimitResult rejection = permit.findRejection();
            if (rejection != null) {
                throw rejection.toException();
            }
            call.recordOverloadPermit(permit);
        }
    }

    /** The servlet filter applies the limit to the methods that it knows, before any path limit makes a round trip. */
    private boolean isAdmittedByServletFilter(GrpcCall call) {
        return call.servletRequest != null && methods.isUnaryMethod(call.getPath());
    }

    private static boolean matchesAnyPath(GrpcCall call, List<ConfigValue> patterns) {
        return patterns.stream().anyMatch(pattern -> call.matchesPath(pattern.text()));
    }
}

package io.ratelimit.internal.adapter.http;

import io.ratelimit.CallerDeniedException;
import io.ratelimit.internal.adapter.grpc.GrpcSupport;
import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.adapter.http.route.ReservedPaths;
import io.ratelimit.internal.adapter.http.route.Route;
import io.ratelimit.internal.adapter.http.route.Stage;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.spi.Ticker;
import java.util.List;
import org.springframework.http.HttpHeaders;

/** Selects the path limits that apply to one HTTP request, after the denylist, the allowlist and the reserved paths. */
public final class PathLimitSelector {
    private PathLimitSelector() {}

    /**
     * Evaluates the path limits of {@code stage}, and returns a {@link LimitRequest} for each limit that applies. Does
     * not acquire permits.
     *
     * @throws CallerDeniedException if the caller is on the denylist
     */
    public static List<LimitRequest> prepareRequests(WebCall call, Stage stage) {
        WebSupport webSupport = call.webSupport;
        AccessLists accessLists = webSupport.accessLists();
        Ticker ticker = webSupport.engine().getTicker();
        if (accessLists.isDenylisted(call, ticker) && !isReachableWhenDenied(call)) {
            throw accessLists.recordDenial();
        }
        if (stage == Stage.AFTER_AUTHENTICATION) {
            call.refundExemptLimits();
        }
        PathLimits pathLimits = webSupport.pathLimits();
        List<Route.Match> matches = pathLimits.hasRoutesAtStage(stage) && !isExemptRequest(call)
                ? pathLimits.findMatches(stage, call.getPath(), call.getHttpMethod())
                : List.of();
        List<LimitRequest> requests = matches.isEmpty() ? List.of() : evaluateRoutes(call, matches);
        return stage == Stage.BEFORE_AUTHENTICATION
                ? removeDeferredRequests(call, requests)
                : addDeferredRequests(call, requests);
    }

    private static List<LimitRequest> evaluateRoutes(WebCall call, List<Route.Match> matches) {
        List<LimitRequest> requests = List.of();
        Variables.EvaluationPhase phase = Variables.EvaluationPhase.createPreCall();
        for (Route.Match match : matches) {
            if (!isExemptFromRoute(call, match.route())) {
                requests = LimitRequest.addIfAbsent(requests, call.prepareRequest(match, phase));
            }
        }
        return requests;
    }

    private static List<LimitRequest> removeDeferredRequests(WebCall call, List<LimitRequest> requests) {
        List<LimitRequest> deferredRequests =
                requests.isEmpty() ? requests : call.webSupport.checkDeferrer().deferRequests(call, requests);
        if (deferredRequests.isEmpty()) {
            return requests;
        }
        call.setDeferredChecks(new DeferredChecks(call, deferredRequests));
        return requests.stream()
                .filter(request -> !deferredRequests.contains(request))
                .toList();
    }

    private static List<LimitRequest> addDeferredRequests(WebCall call, List<LimitRequest> requests) {
        DeferredChecks deferredChecks = call.findDeferredChecks();
        if (deferredChecks == null) {
            return requests;
        }
        List<LimitRequest> allRequests = requests;
        for (LimitRequest request : deferredChecks.endWithoutCounting()) {
            if (!request.getLimit()
                    .exemptsCaller(() -> call, call.webSupport.engine().getTicker())) {
                allRequests = LimitRequest.addIfAbsent(allRequests, request);
            }
        }
        return allRequests;
    }

    private static boolean isReachableWhenDenied(WebCall call) {
        ReservedPaths reservedPaths = call.webSupport.reservedPaths().get();
        try {
            return isHealthRequest(call) || reservedPaths.isLimitAdminPath(call.getPath());
        } catch (IllegalArgumentException invalidPath) {
            return false;
        }
    }

    /**
     * Returns true for a health probe or a CORS preflight request that has no credentials. A request with an
     * {@code Authorization} or {@code Cookie} header could be a password guess, so it is not exempt.
     */
    private static boolean isExemptRequest(WebCall call) {
        String httpMethod = call.getHttpMethod();
        boolean isProbeOrPreflight = "OPTIONS".equals(httpMethod)
                ? call.getHeader(HttpHeaders.ORIGIN) != null
                        && call.getHeader(HttpHeaders.ACCESS_CONTROL_REQUEST_METHOD) != null
                : ("GET".equals(httpMethod) || "HEAD".equals(httpMethod) || call.isGrpcRequest())
                        && isHealthRequest(call);
        return isProbeOrPreflight
                && call.getHeader(HttpHeaders.AUTHORIZATION) == null
                && call.getHeader(HttpHeaders.COOKIE) == null;
    }

    private static boolean isExemptFromRoute(WebCall call, Route route) {
        Limit limit = route.binding().getLimit();
        return (call.isManagementRequest() && call.webSupport.pathLimits().exemptsManagementPaths(route))
                || (limit.getDefinition().quota().isAdaptive() && isHealthRequest(call))
                || (limit.getName().equals(LimitRegistry.OVERLOAD)
                        && limit.getDefinition().quota().isAdaptive()
                        && call.isGrpcRequest()
                        && !call.isUnaryGrpcRequest())
                || limit.exemptsCaller(() -> call, call.webSupport.engine().getTicker());
    }

    private static boolean isHealthRequest(WebCall call) {
        return call.webSupport.reservedPaths().get().isHealthPath(call.getPath())
                || (call.isGrpcRequest() && call.matchesPath("/" + GrpcSupport.HEALTH_SERVICE + "/*"));
    }
}

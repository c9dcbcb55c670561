package io.ratelimit.internal.adapter.http.reactive;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.DeferredChecks;
import io.ratelimit.internal.adapter.http.PathLimitSelector;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.response.RateLimitExceptionFinder;
import io.ratelimit.internal.adapter.http.route.Stage;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.IdentityResolver;
import io.ratelimit.internal.caller.ReactiveIdentities;
import io.ratelimit.internal.engine.permit.ReactivePermits;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.platform.thread.SchedulerBacklog;
import java.security.Principal;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.springframework.core.Ordered;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.web.server.ServerWebExchange;
import org.springframework.web.server.WebFilter;
import org.springframework.web.server.WebFilterChain;
import org.springframework.web.util.DisconnectedClientHelper;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/**
 * Applies the path limits of one {@link Stage}. One instance runs before Spring Security and another runs after it. The
 * outer instance also writes the response for every rejection that propagates up the filter chain.
 */
public record RateLimitWebFilter(
        WebSupport webSupport, Stage stage, ReactiveRejectionHandler rejectionHandler, FormSupport formSupport)
        implements WebFilter, Ordered {
    private static final int SECURITY_ORDER = -100;

    /** @param requiredByMethodLimits returns true if an expression of an annotated limit reads a request parameter */
    public record FormSupport(Supplier<FormHttpMessageReader> reader, BooleanSupplier requiredByMethodLimits) {}

    @Override
    public int getOrder() {
        if (stage == Stage.BEFORE_AUTHENTICATION) {
            return SECURITY_ORDER - 1;
        }
        // Without Spring Security, any application filter may authenticate the user, so this filter runs last.
        return webSupport.pathLimits().isSecurityEnabled() ? SECURITY_ORDER + 1 : LOWEST_PRECEDENCE;
    }

    @Override
    public Mono<Void> filter(ServerWebExchange exchange, WebFilterChain chain) {
        return Mono.deferContextual(context -> {
            ReactiveCall call = ReactiveCall.of(webSupport, exchange, context);
            if (stage == Stage.AFTER_AUTHENTICATION) {
                return authenticateAndApplyPathLimits(call, context, chain);
            }
            Mono<Void> limitedChain = Mono.defer(() -> applyPathLimits(call, chain));
            return wrapRequestLifecycle(
                    call,
                    requiresFormData(call)
                            ? call.readForm(formSupport.reader().get()).then(limitedChain)
                            : limitedChain);
        });
    }

    /** Returns a constant, because WebFlux converts each filter to a string for every request. */
    @Override
    public String toString() {
        return "RateLimitWebFilter";
    }

    private boolean requiresFormData(ReactiveCall call) {
        return call.isFormPost()
                && (formSupport.requiredByMethodLimits().getAsBoolean()
                        || webSupport.pathLimits().findMatchingRoutes(call.getPath(), call.getHttpMethod()).stream()
                                .anyMatch(route -> route.binding().readsInput(Expression.Input.PARAMETERS)));
    }

    private Mono<Void> authenticateAndApplyPathLimits(ReactiveCall call, ContextView context, WebFilterChain chain) {
        IdentityResolver identityResolver = webSupport.identityResolver();
        Mono<Principal> exchangePrincipal = call.getExchange().getPrincipal();
        // Mono.empty() is a singleton, which an exchange without authentication returns.
        if (!context.hasKey(identityResolver.getContextKey()) && exchangePrincipal.equals(Mono.empty())) {
            return applyPathLimits(call, chain);
        }
        return ReactiveIdentities.resolveIdentity(context, identityResolver)
                .switchIfEmpty(exchangePrincipal
                        .map(principal -> identityResolver.fromPrincipal(principal, role -> false))
                        .onErrorComplete())
                .doOnNext(call::onAuthenticated)
                .then(Mono.defer(() -> applyPathLimits(call, chain)));
    }

    private Mono<Void> wrapRequestLifecycle(ReactiveCall call, Mono<Void> limitedChain) {
        return limitedChain
                .onErrorResume(failure -> {
                    boolean committed = call.getExchange().getResponse().isCommitted();
                    if (committed && DisconnectedClientHelper.isClientDisconnectedException(failure)) {
                        call.onClientDisconnect();
                    }
                    RateLimitException exception = RateLimitExceptionFinder.findRateLimitException(failure);
                    return exception == null || committed
                            ? Mono.error(failure)
                            : rejectionHandler.handleRejection(call, exception);
                })
                .doOnTerminate(call::detectDisconnect)
                .doFinally(call::onFilterChainTerminated)
                .contextWrite(context -> context.put(CallContext.class, call));
    }

    private Mono<Void> applyPathLimits(ReactiveCall call, WebFilterChain chain) {
        List<LimitRequest> requests;
        try {
            requests = PathLimitSelector.prepareRequests(call, stage);
        } catch (RateLimitException exception) {
            return rejectRequest(call, exception);
        }
        call.endDeferralIfTerminated();
        if (requests.isEmpty()) {
            return continueChain(call, chain);
        }
        return ReactivePermits.toMono(
                        webSupport.engine().admitCallAsync(requests, call, false, CompletableFuture::completedFuture))
                .flatMap(permit -> {
                    call.recordPathPermit(permit);
                    LimitResult rejection = permit.findRejection();
                    if (rejection != null) {
                        return rejectRequest(call, rejection.toException());
                    }
                    SchedulerBacklog backlog = webSupport.engine().getSchedulerBacklog();
                    return permit.holdsAdaptivePermits() && backlog.shouldYield()
                            ? NettyConnections.yieldEventLoop(
                                            OriginCapture.getNativeRequest(call.getRequest()), backlog)
                                    .then(Mono.defer(() -> continueChain(call, chain)))
                            : continueChain(call, chain);
                });
    }

    private Mono<Void> continueChain(ReactiveCall call, WebFilterChain chain) {
        DeferredChecks deferredChecks = call.findDeferredChecks();
        return stage == Stage.BEFORE_AUTHENTICATION
                        && (call.requiresCompletion()
                                || (deferredChecks != null && deferredChecks.hasPostCallExpressions()))
                ? call.captureSecurityContext().then(Mono.defer(() -> chain.filter(call.getExchange())))
                : chain.filter(call.getExchange());
    }

    private Mono<Void> rejectRequest(ReactiveCall call, RateLimitException exception) {
        return Mono.fromFuture(
                        webSupport.engine().getCallbackExecutor().dispatchCompletion(call.refundPathLimits()), true)
                .then(Mono.defer(() -> rejectionHandler.handleRejection(call, exception)));
    }
}

package io.ratelimit.internal.adapter.login;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.permit.ReactivePermits;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.springframework.security.authentication.ReactiveAuthenticationManager;
import org.springframework.security.core.Authentication;
import reactor.core.publisher.Mono;
import reactor.util.context.ContextView;

/** Applies the {@link LoginGuard} to a reactive authentication manager. A cancelled check remains counted. */
record ReactiveLoginGuard(Supplier<LoginGuard> guardSupplier, ReactiveAuthenticationManager manager)
        implements ReactiveAuthenticationManager {
    @Override
    public Mono<Authentication> authenticate(Authentication token) {
        return Mono.deferContextual(context -> {
            if (!LoginGuard.isGuarded(token) || context.hasKey(ReactiveLoginGuard.class)) {
                return manager.authenticate(token);
            }
            LoginGuard guard = guardSupplier.get();
            CallContext inboundCall =
                    context.<CallContext>getOrEmpty(CallContext.class).orElseGet(guard::getCurrentCall);
            CompletableFuture<Boolean> successFuture = new CompletableFuture<>();
            return Mono.fromFuture(guard.checkCoalescer.awaitIdenticalCheck(manager, token, inboundCall, successFuture))
                    .flatMap(identicalCheckSucceeded -> identicalCheckSucceeded
                            ? callManager(guard, token)
                            : authenticateWithPermit(guard, token, inboundCall, context))
                    .doOnNext(result -> successFuture.complete(LoginGuard.isSuccess(result)))
                    .doFinally(_ -> successFuture.complete(false));
        });
    }

    private Mono<Authentication> authenticateWithPermit(
            LoginGuard guard, Authentication token, CallContext inboundCall, ContextView context) {
        LoginAttempt attempt = guard.createAttempt(token, inboundCall);
        return ReactivePermits.toMono(attempt.acquirePermitAsync()).flatMap(permit -> {
            LimitResult rejection = permit.findRejection();
            RuntimeException rejectionException =
                    rejection == null ? null : LoginRejections.toException(rejection, inboundCall);
            return ReactiveLoginPageFilter.storeRejectionInSession(context, inboundCall, rejectionException)
                    .then(
                            rejectionException == null
                                    ? authenticateAndRecordResult(guard, attempt, permit, token)
                                    : Mono.error(rejectionException))
                    .doOnCancel(permit::completeCancelledCall);
        });
    }

    private Mono<Authentication> authenticateAndRecordResult(
            LoginGuard guard, LoginAttempt attempt, CallPermit permit, Authentication token) {
        return callManager(guard, token)
                .singleOptional()
                .onErrorResume(failure -> Mono.fromFuture(
                                guard.completeOnCallbackExecutor(attempt.recordFailure(permit, failure)), true)
                        .flatMap(rejection -> Mono.error(
                                rejection.<Throwable>map(attempt::toException).orElse(failure))))
                .flatMap(result -> Mono.fromFuture(
                                guard.completeOnCallbackExecutor(
                                        LoginGuard.completeAttempt(attempt, permit, result.orElse(null))),
                                true)
                        .then(Mono.justOrEmpty(result)));
    }

    private Mono<Authentication> callManager(LoginGuard guard, Authentication token) {
        return Mono.using(
                        () -> guard.tokensInReactiveCheck.add(token),
                        _ -> manager.authenticate(token),
                        _ -> guard.tokensInReactiveCheck.remove(token))
                .contextWrite(context -> context.put(ReactiveLoginGuard.class, true));
    }
}

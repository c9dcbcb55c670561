package io.ratelimit.internal.adapter.login;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.BadCredentialsException;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.authentication.ott.OneTimeTokenAuthenticationToken;
import org.springframework.security.core.Authentication;
import org.springframework.util.StringUtils;

/** Applies the login limits to a password check: acquires permits before the check, and records its result. */
public final class LoginGuard {
    /** Set during a password check. Managers often delegate to other managers, and only the outermost call counts. */
    private static final ThreadLocal<Boolean> CHECK_IN_PROGRESS = new ThreadLocal<>();

    private static final Logger log = LoggerFactory.getLogger(LoginGuard.class);

    /**
     * The tokens of the reactive password checks in progress. An adapter may pass such a token to a blocking manager on
     * another thread, where the check must not be counted again.
     */
    final Set<Authentication> tokensInReactiveCheck =
            Collections.synchronizedSet(Collections.newSetFromMap(new IdentityHashMap<>()));

    final PasswordCheckCoalescer checkCoalescer = new PasswordCheckCoalescer();

    private final AtomicBoolean missingAddressWarningLogged = new AtomicBoolean();
    private final RateLimitEngine engine;
    private final LoginLimits limits;
    private final Supplier<CallContext> currentCallSupplier;

    public LoginGuard(RateLimitEngine engine, LoginLimits limits, Supplier<CallContext> currentCallSupplier) {
        this.engine = engine;
        this.limits = limits;
        this.currentCallSupplier = currentCallSupplier;
    }

    /**
     * Returns true if the login limits apply to {@code token}. A username and password token without a name is
     * excluded, because it contains a bearer token that a filter has wrapped, and not a password.
     */
    static boolean isGuarded(Authentication token) {
        return token instanceof OneTimeTokenAuthenticationToken
                || (token instanceof UsernamePasswordAuthenticationToken && StringUtils.hasText(token.getName()));
    }

    Authentication authenticate(AuthenticationManager manager, Authentication token) {
        if (!isGuarded(token) || CHECK_IN_PROGRESS.get() != null || tokensInReactiveCheck.contains(token)) {
            return manager.authenticate(token);
        }
        CallContext inboundCall = currentCallSupplier.get();
        CompletableFuture<Boolean> successFuture = new CompletableFuture<>();
        CHECK_IN_PROGRESS.set(true);
        try {
            Authentication result = checkCoalescer
                            .awaitIdenticalCheck(manager, token, inboundCall, successFuture)
                            .join()
                    ? manager.authenticate(token)
                    : authenticateWithPermit(manager, token, inboundCall);
            successFuture.complete(isSuccess(result));
            return result;
        } finally {
            successFuture.complete(false);
            CHECK_IN_PROGRESS.remove();
        }
    }

    private Authentication authenticateWithPermit(
            AuthenticationManager manager, Authentication token, CallContext inboundCall) {
        LoginAttempt attempt = createAttempt(token, inboundCall);
        CallPermit permit = attempt.acquirePermit();
        LimitResult rejection = permit.findRejection();
        if (rejection != null) {
            throw attempt.toException(rejection);
        }
        Authentication result;
        try {
            result = manager.authenticate(token);
        } catch (RuntimeException | Error e) {
            Optional<LimitResult> lookupErrorRejection =
                    attempt.recordFailure(permit, e).join();
            if (lookupErrorRejection.isPresent()) {
                throw attempt.toException(lookupErrorRejection.get());
            }
            throw e;
        }
        completeAttempt(attempt, permit, result).join();
        return result;
    }

    static boolean isSuccess(@Nullable Authentication result) {
        return result != null && result.isAuthenticated();
    }

    LoginAttempt createAttempt(Authentication token, CallContext inboundCall) {
        if (inboundCall.getIp() == null && !missingAddressWarningLogged.getAndSet(true)) {
            log.warn("A password was checked outside an HTTP request, so the attempt has no client address and is"
                    + " counted only by account. On WebFlux, call a ReactiveAuthenticationManager");
        }
        return new LoginAttempt(
                engine,
                limits.getEffectiveLimits(),
                token instanceof OneTimeTokenAuthenticationToken ? null : token.getName(),
                inboundCall);
    }

    /**
     * Records the success or failure of {@code attempt}. A custom manager may report a wrong password by returning null
     * or the unauthenticated token, so both count as failures.
     */
    static CompletableFuture<?> completeAttempt(
            LoginAttempt attempt, CallPermit permit, @Nullable Authentication result) {
        return isSuccess(result)
                ? attempt.recordSuccess(permit, requireNonNull(result))
                : attempt.recordFailure(permit, new BadCredentialsException("Not authenticated"));
    }

    CallContext getCurrentCall() {
        return currentCallSupplier.get();
    }

    <T> CompletableFuture<T> completeOnCallbackExecutor(CompletableFuture<T> future) {
        return engine.getCallbackExecutor().dispatchCompletion(future);
    }
}

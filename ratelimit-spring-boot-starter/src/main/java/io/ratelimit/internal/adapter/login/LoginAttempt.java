package io.ratelimit.internal.adapter.login;

import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.model.BucketCommand.AttemptLogin;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Reset;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One password attempt for one account. The attempt acquires a permit from each login limit before the password check,
 * and a successful login refunds the permits.
 */
final class LoginAttempt implements CallContext {
    /**
     * The key prefix of the lookup error buckets. A normalized name has no control characters, so keys cannot collide.
     */
    private static final String LOOKUP_ERROR_PREFIX = "\u0001";

    private final RateLimitEngine engine;
    private final LoginLimits.BoundLimits limits;
    private final CallContext inboundCall;
    private final @Nullable String ip;

    /** The account name, or null for a one-time token, which does not identify an account. */
    private final @Nullable String accountName;

    /** The result of {@link AccountNameNormalizer#getNormalForms}, whose first element is the main normal form. */
    private final List<String> normalForms;

    private final long accountNameHash;

    /**
     * A request that reads the marker of an earlier successful login to this account from this address, or null if
     * {@code ip} or {@code accountName} is null.
     */
    private final @Nullable LimitRequest knownAddressQuery;

    private final List<LimitRequest> unlockQueries;

    LoginAttempt(
            RateLimitEngine engine,
            LoginLimits.BoundLimits limits,
            @Nullable String accountName,
            CallContext inboundCall) {
        this.engine = engine;
        this.limits = limits;
        this.inboundCall = inboundCall;
        this.ip = inboundCall.getIp();
        this.accountName = accountName;
        this.normalForms = AccountNameNormalizer.getNormalForms(requireNonNullElse(accountName, ""));
        this.accountNameHash = limits.markerLimit()
                .computeBucketId(requireNonNullElse(accountName, ""), false)
                .highBits();
        this.knownAddressQuery = ip == null || accountName == null
                ? null
                : LoginLimits.createMarkerQuery(limits.markerLimit(), ip + " " + accountNameHash);
        this.unlockQueries = accountName == null
                ? List.of()
                : new AccountUnlock(limits.markerLimit(), normalForms.getFirst())
                        .createUnlockQueries(String.valueOf(ip));
    }

    private List<LimitRequest> createRequests(String namePrefix) {
        List<LimitRequest> requests = List.of();
        for (String normalForm : normalForms) {
            for (LimitRequest request : prepareRequests(namePrefix + normalForm)) {
                requests = LimitRequest.addIfAbsent(requests, request);
            }
        }
        String foldedName = AccountNameNormalizer.foldCase(requireNonNullElse(accountName, ""));
        if (namePrefix.isEmpty() && !foldedName.equals(normalForms.getFirst())) {
            // Also enforce a lockout that version 0.2.0 stored under the account name with its accents.
            for (LimitRequest request : prepareRequests(foldedName)) {
                requests = LimitRequest.addIfAbsent(
                        requests, request.withMaxWait(0).toCheck(Peek::new));
            }
        }
        return LimitRequest.addIfAbsent(requests, knownAddressQuery);
    }

    private List<LimitRequest> prepareRequests(String accountKey) {
        Variables variables = Variables.of(this, accountKey);
        // Skip address-only limits if ip is null, and the other limits if accountName is null. Otherwise all such
        // attempts would share one bucket.
        return limits.bindings().stream()
                .filter(binding -> binding.requiresOnlyAddress() ? ip != null : accountName != null)
                .map(binding -> binding.prepareRequest(variables, engine.getQuotaResolver(), null))
                .filter(Objects::nonNull)
                .map(request -> request.withCommand(
                        new AttemptLogin(request.getPermits(), request.getMaxWaitNanos(), accountNameHash)))
                .toList();
    }

    /** Acquires the permits for this attempt, blocking if necessary. The returned permit may contain a rejection. */
    CallPermit acquirePermit() {
        List<LimitRequest> requests = createRequests("");
        CallPermit permit = engine.admitCall(withUnlockQueries(requests), inboundCall);
        if (AccountUnlock.isUnlockPending(unlockQueries, permit)) {
            applyUnlock(permit).join();
            permit = engine.admitCall(requests, inboundCall);
        }
        return isExemptFromRejection(permit) ? engine.admitCall(withoutAccountLimit(requests), inboundCall) : permit;
    }

    /** Acquires the permits for this attempt asynchronously. Cancelling the returned future cancels any wait. */
    CompletableFuture<CallPermit> acquirePermitAsync() {
        List<LimitRequest> requests = createRequests("");
        Function<CallPermit, CompletableFuture<CallPermit>> applyExemption = createExemptionStep(requests);
        return engine.admitCallAsync(
                withUnlockQueries(requests),
                inboundCall,
                false,
                permit -> AccountUnlock.isUnlockPending(unlockQueries, permit)
                        ? applyUnlock(permit)
                                .thenCompose(_ -> engine.admitCallAsync(requests, inboundCall, false, applyExemption))
                        : applyExemption.apply(permit));
    }

    private Function<CallPermit, CompletableFuture<CallPermit>> createExemptionStep(List<LimitRequest> requests) {
        return permit -> isExemptFromRejection(permit)
                ? engine.admitCallAsync(
                        withoutAccountLimit(requests), inboundCall, false, CompletableFuture::completedFuture)
                : completedFuture(permit);
    }

    private List<LimitRequest> withUnlockQueries(List<LimitRequest> requests) {
        return Stream.concat(requests.stream(), unlockQueries.stream()).toList();
    }

    /**
     * Refunds {@code permit}, resets the account's {@code login-attempt} buckets for this address, and writes the
     * address marker.
     */
    private CompletableFuture<Void> applyUnlock(CallPermit permit) {
        Stream<LimitRequest> resetRequests = permit.getResults().stream()
                .map(LimitResult::request)
                .filter(request -> request.getLimit().getName().equals(LoginLimits.ATTEMPT_LIMIT_NAME))
                .map(request -> request.withCommand(new Reset()));
        List<LimitRequest> writeRequests = Stream.concat(
                        resetRequests, Stream.of(unlockQueries.getLast().toPauseRequest(LoginLimits.MARKER_TTL)))
                .toList();
        return dispatchCompletion(permit.refundPermits(_ -> true))
                .thenCompose(_ -> dispatchCompletion(permit.completeCall(null, null, writeRequests)));
    }

    /**
     * Moves the completion of {@code future} to the callback executor. The next stage evaluates expressions or notifies
     * observers, so it must not run on a store's event loop.
     */
    private CompletableFuture<Void> dispatchCompletion(CompletableFuture<Void> future) {
        return engine.getCallbackExecutor().dispatchCompletion(future, true);
    }

    private boolean isExemptFromRejection(CallPermit permit) {
        return isKnownAddress(permit)
                && permit.getResults().stream()
                        .anyMatch(result -> isAccountLimitRequest(result.request()) && !result.isAllowed());
    }

    private boolean isKnownAddress(CallPermit permit) {
        return LoginLimits.getMarkerExpiry(knownAddressQuery, permit) > 0;
    }

    private static boolean isAccountLimitRequest(LimitRequest request) {
        return request.getLimit().getName().equals(LoginLimits.ACCOUNT_LIMIT_NAME);
    }

    private static List<LimitRequest> withoutAccountLimit(List<LimitRequest> requests) {
        return requests.stream()
                .filter(request -> !isAccountLimitRequest(request))
                .toList();
    }

    CompletableFuture<Void> recordSuccess(CallPermit permit, Object authentication) {
        return permit.completeCall(
                authentication,
                null,
                knownAddressQuery == null
                        ? List.of()
                        : List.of(knownAddressQuery.toPauseRequest(LoginLimits.MARKER_TTL)));
    }

    /**
     * Completes an attempt whose password check threw {@code failure}. Returns the rejection to report instead of
     * {@code failure}, if there is one.
     *
     * <p>User lookup errors are counted in separate buckets, which reject only further lookup errors. As a result, a
     * user store outage cannot lock out a correct password, and a user service that throws for unknown names does not
     * reveal which accounts exist.
     */
    CompletableFuture<Optional<LimitResult>> recordFailure(CallPermit permit, Throwable failure) {
        LoginFailureKind failureKind = LoginFailureKind.of(failure);
        boolean isWrongPassword = failureKind == LoginFailureKind.WRONG_PASSWORD;
        CompletableFuture<Void> completion = completeFailedAttempt(
                permit, failure, !isWrongPassword, isWrongPassword ? createLockoutMarkers(permit) : List.of());
        if (failureKind != LoginFailureKind.LOOKUP_ERROR) {
            return completion.thenApply(_ -> Optional.empty());
        }
        List<LimitRequest> requests = createRequests(LOOKUP_ERROR_PREFIX);
        return dispatchCompletion(completion)
                .thenCompose(_ -> engine.admitCallAsync(requests, inboundCall, false, createExemptionStep(requests)))
                .thenCompose(lookupErrorPermit -> completeFailedAttempt(lookupErrorPermit, failure, false, List.of())
                        .thenApply(_ -> Optional.ofNullable(lookupErrorPermit.findRejection())));
    }

    private CompletableFuture<Void> completeFailedAttempt(
            CallPermit permit, Throwable failure, boolean refundsAll, List<LimitRequest> markerRequests) {
        boolean isKnownAddress = isKnownAddress(permit);
        return CompletableFuture.allOf(
                permit.refundPermits(
                        result -> refundsAll || (isKnownAddress && isAccountLimitRequest(result.request()))),
                permit.completeCall(null, failure, markerRequests));
    }

    /**
     * Creates a marker request for each lockout that this attempt started. A store cannot list an account's buckets, so
     * operators find a lockout through the marker under the account name.
     */
    private List<LimitRequest> createLockoutMarkers(CallPermit permit) {
        return permit.getResults().stream()
                .filter(result -> accountName != null
                        && result.hasStartedLockout()
                        && result.request().isEnforced())
                .map(result -> new AccountUnlock(limits.markerLimit(), normalForms.getFirst())
                        .createLockoutQuery()
                        .toPauseRequest(Duration.ofNanos(result.getRetryNanos())))
                .toList();
    }

    RuntimeException toException(LimitResult rejection) {
        return LoginRejections.toException(rejection, inboundCall);
    }

    @Override
    public @Nullable String getIp() {
        return ip;
    }

    @Override
    public @Nullable String getAddress() {
        return inboundCall.getAddress();
    }

    @Override
    public @Nullable String getHeader(String name) {
        return inboundCall.getHeader(name);
    }

    @Override
    public @Nullable String getParameter(String name) {
        return inboundCall.getParameter(name);
    }

    @Override
    public @Nullable Object getRequest() {
        return inboundCall.getRequest();
    }
}

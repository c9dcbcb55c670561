package io.ratelimit.internal.adapter.http;

import io.ratelimit.Permit;
import io.ratelimit.internal.adapter.http.response.QuotaHeaderWriter;
import io.ratelimit.internal.adapter.http.response.QuotaHeaders;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * The permits that one HTTP request holds, and the writer of their quota headers. An instance is created when the first
 * limit applies to the request, and is guarded by the monitor of the owning {@link WebCall}.
 */
final class RequestPermits {
    private final List<CallPermit> pathPermits = new ArrayList<>(2);

    /** The permits of the path limits and the handler's limits. Each of these limits is charged once per request. */
    private final List<CallPermit> requestScopedPermits = new ArrayList<>(2);

    /** The buckets that are refunded if a later limit rejects the request. */
    private final List<BucketKey> refundableKeys = new ArrayList<>(2);

    /** The separate buckets of the management paths, which are refunded if the request is authorized. */
    private final List<BucketKey> managementKeys = new ArrayList<>(0);

    private final QuotaHeaderWriter headerWriter;
    private boolean completionRequired;
    private boolean shed;

    RequestPermits(QuotaHeaders headerFormat) {
        this.headerWriter = new QuotaHeaderWriter(headerFormat);
    }

    QuotaHeaderWriter getHeaderWriter() {
        return headerWriter;
    }

    void addRefundableKey(BucketKey key) {
        refundableKeys.add(key);
    }

    void addManagementKey(BucketKey key) {
        managementKeys.add(key);
    }

    void addPathPermit(CallPermit permit) {
        pathPermits.add(permit);
        completionRequired |= !managementKeys.isEmpty() || permit.requiresRateCompletion();
    }

    void addRequestScopedPermit(CallPermit permit) {
        requestScopedPermits.add(permit);
    }

    boolean requiresCompletion() {
        return completionRequired;
    }

    boolean hasChargedBucket(BucketKey key) {
        return !requestScopedPermits.isEmpty()
                && streamResults()
                        .anyMatch(
                                result -> result.isAllowed() && result.getKey().isSameBucket(key));
    }

    Optional<Permit> findPermit(Limit limit) {
        return requestScopedPermits.stream()
                .map(permit -> permit.findPermit(limit))
                .filter(Objects::nonNull)
                .findFirst();
    }

    /**
     * Returns the longest retry delay, in nanoseconds, of the enforced limits that remain charged for this request, or
     * 0 if there are none.
     */
    long getMaxRetryNanos() {
        return streamResults()
                .filter(result -> result.holdsPermit() && result.request().isEnforced())
                .mapToLong(LimitResult::getRetryNanos)
                .filter(retryNanos -> retryNanos != BucketLevel.NEVER)
                .max()
                .orElse(0);
    }

    private Stream<LimitResult> streamResults() {
        return requestScopedPermits.stream().flatMap(permit -> permit.getResults().stream());
    }

    boolean holdsConcurrencyPermits() {
        for (CallPermit permit : requestScopedPermits) {
            if (permit.holdsConcurrencyPermits()) {
                return true;
            }
        }
        return false;
    }

    CompletableFuture<Void> refundPathLimits() {
        return refundPathLimits(
                result -> shed || result.getQuota().isAdaptive() || refundableKeys.contains(result.getKey()));
    }

    CompletableFuture<Void> refundPathLimits(Predicate<LimitResult> resultFilter) {
        return applyToEach(pathPermits, permit -> permit.refundPermits(resultFilter));
    }

    /** Records that an adaptive limit has rejected the request, which then costs no quota under any path limit. */
    void markShed() {
        shed = true;
    }

    void markFailed() {
        requestScopedPermits.forEach(CallPermit::markFailed);
    }

    /**
     * Completes the permits of the path limits, without releasing their concurrency permits.
     *
     * @param isAuthorized returns true if the request was authorized, in which case {@code managementKeys} are refunded
     */
    CompletableFuture<Void> completePathLimits(BooleanSupplier isAuthorized) {
        return applyToEach(
                pathPermits,
                permit -> CompletableFuture.allOf(
                        permit.refundPermits(
                                result -> managementKeys.contains(result.getKey()) && isAuthorized.getAsBoolean()),
                        permit.completeWithoutRelease(null, null)));
    }

    CompletableFuture<Void> releaseConcurrencyPermits() {
        return holdsConcurrencyPermits()
                ? applyToEach(requestScopedPermits, CallPermit::releaseConcurrencyPermits)
                : Futures.COMPLETED;
    }

    void markAbandoned() {
        managementKeys.clear();
        requestScopedPermits.forEach(CallPermit::markAbandoned);
    }

    private static CompletableFuture<Void> applyToEach(
            List<CallPermit> permits, Function<CallPermit, CompletableFuture<Void>> action) {
        return permits.isEmpty()
                ? Futures.COMPLETED
                : CompletableFuture.allOf(permits.stream().map(action).toArray(CompletableFuture<?>[]::new));
    }
}

package io.ratelimit.internal.engine.decision;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.AcquireShare;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.DryRun;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.BucketOutcome.ResetApplied;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.platform.thread.CallbackExecutor;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.LocalBucketStore;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Applies a call's requests to the store. The requests succeed or fail together: if one request is rejected, the others
 * are refunded before the results are returned. The returned futures may complete on a store's event loop.
 *
 * <p>The loops use indexes, because iterators would account for a fifth of the allocation of an admitted call.
 */
public record RequestDecider(
        BucketStore bucketStore,
        QuotaResolver quotaResolver,
        CallbackExecutor callbackExecutor,
        PermitObserver permitObserver) {

    /**
     * Acquires all permits or none, synchronously on the current thread. Returns null without changing any bucket
     * unless every bucket is in a local store.
     */
    public @Nullable List<LimitResult> tryAcquireLocally(List<LimitRequest> requests) {
        if (requests.size() == 1) {
            LimitResult result = tryApplyLocally(requests.getFirst());
            return result == null ? null : refundIfRejectedLocally(List.of(result));
        }
        for (int i = 0; i < requests.size(); i++) {
            if (bucketStore.findLocalStore(requests.get(i)) == null) {
                return null;
            }
        }
        if (hasAdaptiveLimit(requests) || needsDryRun(requests)) {
            return acquireAll(requests).join();
        }
        List<LimitResult> results = new ArrayList<>(requests.size());
        for (int i = 0; i < requests.size(); i++) {
            results.add(requireNonNull(tryApplyLocally(requests.get(i))));
        }
        return refundIfRejectedLocally(results);
    }

    /** Applies {@code request} on the current thread. Returns null, and does nothing, unless its store is local. */
    public @Nullable LimitResult tryApplyLocally(LimitRequest request) {
        LocalBucketStore localStore = bucketStore.findLocalStore(request);
        if (localStore == null) {
            return null;
        }
        BucketOutcome outcome = localStore.applyRequest(request);
        if (outcome instanceof Rejected
                && request.command() instanceof AcquireShare acquisition
                && acquisition.maxWaitNanos() == 0
                && request.quota().isAdaptive()
                && permitObserver.outranksRecentCalls(request)) {
            outcome = localStore.applyRequest(request.withCommand(acquisition.withOverdraft()));
        }
        return trackPermits(new LimitResult(request, outcome, null));
    }

    private List<LimitResult> refundIfRejectedLocally(List<LimitResult> results) {
        return areResultsFinal(results) ? results : refundIfRejected(results).join();
    }

    /** Acquires the permits of all {@code requests}, or acquires no permits if any request is rejected. */
    public CompletableFuture<List<LimitResult>> acquireAll(List<LimitRequest> requests) {
        return hasAdaptiveLimit(requests) ? acquireAdaptiveFirst(requests) : acquireTogether(requests);
    }

    private CompletableFuture<List<LimitResult>> acquireTogether(List<LimitRequest> requests) {
        return needsDryRun(requests)
                ? acquireAfterDryRun(requests)
                : finishAcquisition(requests, applyRequests(requests));
    }

    private static boolean hasAdaptiveLimit(List<LimitRequest> requests) {
        for (int i = 0; i < requests.size(); i++) {
            if (requests.get(i).quota().isAdaptive()) {
                return true;
            }
        }
        return false;
    }

    /** Decides the adaptive limits before all others, so that a call that they reject costs no quota and no round trip. */
    private CompletableFuture<List<LimitResult>> acquireAdaptiveFirst(List<LimitRequest> requests) {
        List<LimitResult> results = new ArrayList<>(requests.size());
        List<LimitRequest> otherRequests = new ArrayList<>(requests.size());
        for (LimitRequest request : requests) {
            if (request.quota().isAdaptive()) {
                results.add(requireNonNull(tryApplyLocally(request)));
            } else {
                results.add(LimitResult.createUncounted(
                        request, quotaResolver.ticker().now()));
                otherRequests.add(request);
            }
        }
        if (otherRequests.isEmpty() || LimitResult.findRejection(results) != null) {
            return refundIfRejected(results);
        }
        return acquireTogether(otherRequests).thenCompose(otherResults -> {
            boolean isRejected = LimitResult.findRejection(otherResults) != null;
            return refundPermits(
                    mergeResults(results, otherResults),
                    result -> isRejected && result.getQuota().isAdaptive());
        });
    }

    /**
     * Refunds the other requests after a rejection. Computing the wait under an override reads the HTTP request, which
     * may be an application's wrapper, so that case continues on the callback executor.
     */
    private CompletableFuture<List<LimitResult>> finishAcquisition(
            List<LimitRequest> requests, CompletableFuture<List<LimitResult>> resultsFuture) {
        for (int i = 0; i < requests.size(); i++) {
            LimitRequest request = requests.get(i);
            if (request.quota().getCapacity() < Math.max(1, request.getPermits())
                    && !request.getLimit().getOverrides().isEmpty()) {
                return callbackExecutor.dispatchCompletion(resultsFuture).thenCompose(this::refundIfRejected);
            }
        }
        // A single request has no other request to refund.
        return requests.size() == 1
                        && requests.getFirst().getLimit().getOverrides().isEmpty()
                ? resultsFuture
                : resultsFuture.thenCompose(this::refundIfRejected);
    }

    /**
     * Returns whether there are several requests and the store predicts a rejection. A dry run then prevents the
     * rejected call from briefly holding permits of its other limits, which other calls could use.
     */
    private boolean needsDryRun(List<LimitRequest> requests) {
        for (int i = 0; requests.size() > 1 && i < requests.size(); i++) {
            LimitRequest request = requests.get(i);
            if (request.isEnforced()
                    && !(request.command() instanceof Charge)
                    && bucketStore.predictsRejection(request)) {
                return true;
            }
        }
        return false;
    }

    private CompletableFuture<List<LimitResult>> acquireAfterDryRun(List<LimitRequest> requests) {
        CompletableFuture<List<LimitResult>> resultsFuture = applyRequests(requests.stream()
                        .map(request -> request.toCheck(DryRun::new))
                        .toList())
                .thenCompose(dryRunResults -> LimitResult.findRejection(dryRunResults) == null
                        ? applyRequests(requests)
                        : completedFuture(dryRunResults));
        return finishAcquisition(requests, resultsFuture);
    }

    /** Applies each request independently of the others. */
    public CompletableFuture<List<LimitResult>> applyRequests(List<LimitRequest> requests) {
        if (requests.size() == 1) {
            LimitRequest request = requests.getFirst();
            return bucketStore
                    .applySingleRequest(request)
                    .thenApply(storeResult -> List.of(trackPermits(LimitResult.of(request, storeResult))));
        }
        return bucketStore.applyRequests(requests).thenApply(storeResults -> {
            List<LimitResult> results = new ArrayList<>(requests.size());
            for (int i = 0; i < requests.size(); i++) {
                results.add(trackPermits(LimitResult.of(requests.get(i), storeResults.get(i))));
            }
            return results;
        });
    }

    /** Counts the concurrency permits in use, and signals the calls that wait for another call to complete. */
    private LimitResult trackPermits(LimitResult result) {
        LimitRequest request = result.request();
        boolean isCompletion = request.command() instanceof Completion;
        if (request.quota().isConcurrency() && (isCompletion || result.holdsPermit())) {
            request.getLimit()
                    .getStatistics()
                    .activePermits
                    .add(isCompletion ? -request.getPermits() : request.getPermits());
        }
        if (isCompletion && (request.quota().isConcurrency() || request.isLoginAttempt())) {
            permitObserver.onPermitReleased(request);
        } else if (request.command() instanceof AcquireShare && result.outcome() instanceof Granted granted) {
            permitObserver.onPermitAcquired(request, granted.receipt().grant());
        }
        return result;
    }

    /** Returns whether {@code results} need neither a refund nor a retry delay from {@link #withOverrideExpiry}. */
    private static boolean areResultsFinal(List<LimitResult> results) {
        return results.size() == 1
                ? results.getFirst().getRetryNanos() != BucketLevel.NEVER
                : LimitResult.findRejection(results) == null;
    }

    private CompletableFuture<List<LimitResult>> refundIfRejected(List<LimitResult> results) {
        if (areResultsFinal(results) || LimitResult.findRejection(results) == null) {
            return completedFuture(results);
        }
        return refundPermits(results.stream().map(this::withOverrideExpiry).toList(), _ -> true);
    }

    /**
     * Returns {@code result} with the time until a temporary override expires as its retry delay, if only that override
     * makes the cost exceed the capacity. Otherwise, returns {@code result} unchanged.
     */
    LimitResult withOverrideExpiry(LimitResult result) {
        LimitRequest request = result.request();
        if (result.getRetryNanos() != BucketLevel.NEVER
                || request.quota().getCapacity() >= Math.max(1, request.getPermits())) {
            return result;
        }
        long waitNanos = quotaResolver.computeOverrideWaitNanos(
                request.key(), request.quota(), Math.max(1, request.getPermits()), request.getCall());
        if (waitNanos == BucketLevel.NEVER) {
            return result;
        }
        BucketLevel level = result.outcome().level().withRetryNanos(waitNanos);
        return result.withOutcome(
                switch (result.outcome()) {
                    case Snapshot snapshot ->
                        new Snapshot(new Rejected(level), snapshot.usage(), snapshot.storedTier());
                    case ResetApplied reset -> new ResetApplied(level, reset.hadState());
                    default -> new Rejected(level);
                });
    }

    /**
     * Refunds the acquisitions that match {@code resultFilter}, and returns {@code results} with each of them replaced
     * by its refund result. A declined refund is not retried.
     */
    public CompletableFuture<List<LimitResult>> refundPermits(
            List<LimitResult> results, Predicate<LimitResult> resultFilter) {
        List<LimitRequest> refundRequests = new ArrayList<>(0);
        for (LimitResult result : results) {
            if (result.outcome() instanceof Granted
                    && result.request().command() instanceof Acquisition
                    && resultFilter.test(result)) {
                refundRequests.add(result.toRefundRequest());
            }
        }
        return refundRequests.isEmpty()
                ? completedFuture(results)
                : applyRequests(refundRequests).thenApply(refundResults -> mergeResults(results, refundResults));
    }

    /**
     * Returns {@code results} with each element replaced by the element of {@code newResults} that has the same key, if
     * such an element exists.
     */
    public static List<LimitResult> mergeResults(List<LimitResult> results, List<LimitResult> newResults) {
        if (newResults.isEmpty() || newResults.size() == results.size()) {
            return newResults.isEmpty() ? results : newResults;
        }
        List<LimitResult> mergedResults = new ArrayList<>(results);
        newResults.forEach(newResult -> mergedResults.replaceAll(
                oldResult -> oldResult.getKey().equals(newResult.getKey()) ? newResult : oldResult));
        return List.copyOf(mergedResults);
    }
}

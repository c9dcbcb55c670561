package io.ratelimit.internal.engine.permit;

import static java.util.Objects.requireNonNull;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.engine.plan.Settlement;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.model.BucketCommand.Commit;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The results of all limits of one call. Every adapter completes its calls through this class, which delegates each
 * completion to one {@link LimitPermit} per limit. The returned futures may complete on a store's event loop.
 */
public final class CallPermit implements Permit {
    private final CompletionSender sender;
    private final List<LimitResult> admissionResults;
    /**
     * The results after settlements and refunds. It is created before the first of those is sent. A store's event loop updates it
     * without a lock, because application code can hold this object's monitor.
     */
    private volatile @Nullable AtomicReference<List<LimitResult>> latestResults;

    // This object's monitor guards limitPermits and abandoned. limitPermits is created lazily, because most calls need
    // no completion.
    private @Nullable List<LimitPermit> limitPermits;
    private boolean abandoned;

    private volatile boolean failed;

    public CallPermit(CompletionSender sender, List<LimitResult> results) {
        this.sender = sender;
        this.admissionResults = results;
    }

    /**
     * Returns one result for each limit, always in the same order. A settlement or a refund replaces its limit's
     * result.
     */
    public List<LimitResult> getResults() {
        AtomicReference<List<LimitResult>> reference = latestResults;
        return reference == null ? admissionResults : requireNonNull(reference.get());
    }

    /** Returns the result that rejected the call, or null if the call may proceed. */
    public @Nullable LimitResult findRejection() {
        return LimitResult.findRejection(admissionResults);
    }

    /** Returns the permit for {@code limit}, or null if the call has no request for it. */
    public @Nullable Permit findPermit(Limit limit) {
        for (int i = 0; i < admissionResults.size(); i++) {
            if (admissionResults.get(i).request().getLimit().equals(limit)) {
                return getLimitPermits().get(i);
            }
        }
        return null;
    }

    /**
     * Returns whether {@link #completeCall} has any effect. If not, an adapter need not observe how the call completes.
     */
    public boolean requiresCompletion() {
        return holdsConcurrencyPermits() || requiresRateCompletion();
    }

    /** Returns whether {@link #completeWithoutRelease} has any effect. */
    public boolean requiresRateCompletion() {
        for (int i = 0; i < admissionResults.size(); i++) {
            if (RatePermit.requiresCompletion(this, admissionResults.get(i))) {
                return true;
            }
        }
        return false;
    }

    public boolean holdsAdaptivePermits() {
        for (int i = 0; i < admissionResults.size(); i++) {
            if (admissionResults.get(i).getQuota().isAdaptive() && ConcurrencyPermit.isHeld(admissionResults.get(i))) {
                return true;
            }
        }
        return false;
    }

    /** Records that the call failed or was cancelled, so that an adaptive limit does not learn a latency from it. */
    public void markFailed() {
        failed = true;
    }

    boolean hasFailed() {
        return failed;
    }

    public boolean holdsConcurrencyPermits() {
        for (int i = 0; i < admissionResults.size(); i++) {
            if (ConcurrencyPermit.isHeld(admissionResults.get(i))) {
                return true;
            }
        }
        return false;
    }

    /**
     * Completes a call that returned {@code result} or threw {@code exception}, and evaluates each limit's post-call
     * expressions.
     */
    public CompletableFuture<Void> completeCall(@Nullable Object result, @Nullable Throwable exception) {
        return completeCall(result, exception, List.of());
    }

    /** Completes the call, and sends {@code additionalRequests} in the same round trip. */
    public CompletableFuture<Void> completeCall(
            @Nullable Object result, @Nullable Throwable exception, List<LimitRequest> additionalRequests) {
        List<LimitRequest> requests = buildCompletion(_ -> true, createSettlementFunction(result, exception));
        requests.addAll(additionalRequests);
        return sendRequests(requests);
    }

    /**
     * Completes the call's rate limits. The call keeps its concurrency permits until
     * {@link #releaseConcurrencyPermits}.
     */
    public CompletableFuture<Void> completeWithoutRelease(@Nullable Object result, @Nullable Throwable exception) {
        return sendRequests(buildCompletion(RatePermit.class::isInstance, createSettlementFunction(result, exception)));
    }

    /**
     * Completes a cancelled call: releases its concurrency permits, keeps its rate permits, and evaluates no
     * expression.
     */
    public CompletableFuture<Void> completeCancelledCall() {
        markFailed();
        return completeWithoutExpressions();
    }

    private CompletableFuture<Void> completeWithoutExpressions() {
        return sendRequests(buildCompletion(_ -> true, _ -> Settlement.KEEP_RESERVATION));
    }

    public CompletableFuture<Void> releaseConcurrencyPermits() {
        return holdsConcurrencyPermits()
                ? sendRequests(buildCompletion(ConcurrencyPermit.class::isInstance, _ -> Settlement.KEEP_RESERVATION))
                : Futures.COMPLETED;
    }

    /**
     * Refunds the limits whose admission result matches {@code resultFilter}. The call stays active under the other
     * limits.
     */
    public CompletableFuture<Void> refundPermits(Predicate<LimitResult> resultFilter) {
        List<LimitRequest> requests = new ArrayList<>(1);
        for (LimitPermit permit : getLimitPermits()) {
            if (resultFilter.test(permit.admission)) {
                permit.addRefund(requests);
            }
        }
        return sendRequests(requests);
    }

    /**
     * Records that the client has disconnected. The call stays counted regardless of its result, and keeps its
     * concurrency permits.
     */
    public void markAbandoned() {
        markFailed();
        synchronized (this) {
            abandoned = true;
        }
        List<LimitRequest> requests = new ArrayList<>(0);
        getLimitPermits().forEach(permit -> permit.addCommit(requests));
        sendRequests(requests);
    }

    /** Returns the decision of the first limit. A programmatic call has exactly one limit. */
    @Override
    public Decision decision() {
        return admissionResults.getFirst().toDecision();
    }

    @Override
    public void settle(long actualCost) {
        getLimitPermits().getFirst().settle(actualCost);
    }

    @Override
    public void cancel() {
        Futures.joinUnlessOnEventLoop(sendRequests(buildCompletion(_ -> true, _ -> Settlement.REFUND)));
    }

    @Override
    public void close() {
        Futures.joinUnlessOnEventLoop(completeWithoutExpressions());
    }

    private Function<LimitResult, Settlement> createSettlementFunction(
            @Nullable Object result, @Nullable Throwable exception) {
        if (exception != null) {
            markFailed();
        }
        synchronized (this) {
            if (abandoned) {
                return _ -> Settlement.KEEP_RESERVATION;
            }
        }
        Variables.EvaluationPhase postCallPhase = Variables.EvaluationPhase.createPostCall(result, exception);
        return admission -> {
            LimitRequest request = admission.request();
            LimitBinding binding = request.binding();
            return binding == null
                    ? Settlement.KEEP_RESERVATION
                    : binding.getSettlementEvaluator()
                            .evaluateSettlement(request.variables().withPhase(postCallPhase));
        };
    }

    private List<LimitRequest> buildCompletion(
            Predicate<LimitPermit> permitFilter, Function<LimitResult, Settlement> settlementFunction) {
        List<LimitRequest> requests = new ArrayList<>(1);
        for (LimitPermit permit : getLimitPermits()) {
            if (permitFilter.test(permit)) {
                permit.addCompletion(settlementFunction, requests);
            }
        }
        return requests;
    }

    private synchronized List<LimitPermit> getLimitPermits() {
        if (limitPermits == null) {
            limitPermits = new ArrayList<>(admissionResults.size());
            for (LimitResult admission : admissionResults) {
                limitPermits.add(LimitPermit.of(this, admission));
            }
        }
        return limitPermits;
    }

    void notifySettled(LimitResult admission, long finalCost, boolean clearsBucket) {
        sender.observers().notifySettled(admission, finalCost, clearsBucket);
    }

    CompletableFuture<Void> sendRequests(List<LimitRequest> requests) {
        if (requests.isEmpty() || sender.tryReleaseLocally(requests)) {
            return Futures.COMPLETED;
        }
        AtomicReference<List<LimitResult>> reference = getOrCreateLatestResults();
        return sender.sendRequests(requests)
                .thenAccept(newResults -> reference.updateAndGet(results -> replaceResults(results, newResults)));
    }

    private synchronized AtomicReference<List<LimitResult>> getOrCreateLatestResults() {
        AtomicReference<List<LimitResult>> reference =
                latestResults == null ? new AtomicReference<>(admissionResults) : latestResults;
        latestResults = reference;
        return reference;
    }

    /**
     * Replaces the results of the rate limits with {@code newResults}. A concurrency limit keeps its admission result,
     * so that the response shows the permits that were available while the call ran.
     */
    private static List<LimitResult> replaceResults(List<LimitResult> results, List<LimitResult> newResults) {
        List<LimitResult> updatedResults = new ArrayList<>(results);
        for (LimitResult result : newResults) {
            if (!result.getQuota().isConcurrency() && !(result.request().command() instanceof Commit)) {
                updatedResults.replaceAll(oldResult -> oldResult.getKey().equals(result.getKey()) ? result : oldResult);
            }
        }
        return updatedResults;
    }
}

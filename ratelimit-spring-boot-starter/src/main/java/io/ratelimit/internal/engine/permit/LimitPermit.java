package io.ratelimit.internal.engine.permit;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.engine.plan.Settlement;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * One limit's part of a {@link CallPermit}, and the {@link Permit} that application code receives for that limit. The
 * {@code add} methods append store requests to a list, so that all limits of a call share one round trip. Each step is
 * performed at most once.
 */
abstract sealed class LimitPermit implements Permit permits RatePermit, ConcurrencyPermit {
    final CallPermit callPermit;
    final LimitResult admission;

    LimitPermit(CallPermit callPermit, LimitResult admission) {
        this.callPermit = callPermit;
        this.admission = admission;
    }

    static LimitPermit of(CallPermit callPermit, LimitResult admission) {
        return admission.getQuota().isConcurrency()
                ? new ConcurrencyPermit(callPermit, admission)
                : new RatePermit(callPermit, admission);
    }

    /**
     * Adds the requests that complete the call. {@code settlementFunction} is called only if the charge can still
     * change.
     */
    abstract void addCompletion(Function<LimitResult, Settlement> settlementFunction, List<LimitRequest> requests);

    /** Adds the request that refunds the permits, without completing the call. */
    abstract void addRefund(List<LimitRequest> requests);

    /**
     * Adds the request that commits the acquisition, if the acquisition has a lockout or a login attempt that a refund
     * could still revert.
     */
    abstract void addCommit(List<LimitRequest> requests);

    @Override
    public final Decision decision() {
        return admission.toDecision();
    }

    @Override
    public final void cancel() {
        completeAndWait(Settlement.REFUND);
    }

    @Override
    public final void close() {
        completeAndWait(Settlement.KEEP_RESERVATION);
    }

    private void completeAndWait(Settlement settlement) {
        List<LimitRequest> requests = new ArrayList<>(1);
        addCompletion(_ -> settlement, requests);
        Futures.joinUnlessOnEventLoop(callPermit.sendRequests(requests));
    }
}

package io.ratelimit.internal.engine.permit;

import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.engine.plan.Settlement;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.CallSample;
import io.ratelimit.internal.model.SampledReceipt;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;

/** A call's permits under a concurrency limit. Every type of completion releases the permits. */
final class ConcurrencyPermit extends LimitPermit {
    private final AtomicBoolean released = new AtomicBoolean();

    ConcurrencyPermit(CallPermit callPermit, LimitResult admission) {
        super(callPermit, admission);
    }

    /** Returns whether {@code admission} acquired concurrency permits. */
    static boolean isHeld(LimitResult admission) {
        return admission.getQuota().isConcurrency() && admission.outcome() instanceof Granted;
    }

    @Override
    void addCompletion(Function<LimitResult, Settlement> settlementFunction, List<LimitRequest> requests) {
        if (!admission.getQuota().isAdaptive() || Settlement.REFUND.equals(settlementFunction.apply(admission))) {
            addRefund(requests);
        } else if (isHeld(admission) && !released.getAndSet(true)) {
            CallSample sample = AdaptiveSampler.createSample(admission.request(), callPermit.hasFailed());
            requests.add(admission
                    .request()
                    .withCommand(
                            Refund.of(new SampledReceipt(admission.getReceipt().grant(), sample))));
        }
    }

    @Override
    void addRefund(List<LimitRequest> requests) {
        if (isHeld(admission) && !released.getAndSet(true)) {
            requests.add(admission.toRefundRequest());
        }
    }

    @Override
    void addCommit(List<LimitRequest> requests) {}

    @Override
    public void settle(long actualCost) {
        throw InvalidRateLimitRequestException.ofApplicationError(
                admission.request().getLimit().getName(),
                "settle() is not supported for algorithm=concurrency. Call close() to release the permit",
                null);
    }
}

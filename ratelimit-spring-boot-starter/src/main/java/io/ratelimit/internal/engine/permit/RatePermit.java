package io.ratelimit.internal.engine.permit;

import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.engine.plan.Settlement;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Commit;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A call's permits under a rate limit. Their charge is settled at most once: by a refund, an actual cost or a reset.
 */
final class RatePermit extends LimitPermit {
    private enum Step {
        COMPLETE,
        SETTLE,
        COMMIT
    }

    private final Set<Step> performedSteps = EnumSet.noneOf(Step.class);

    RatePermit(CallPermit callPermit, LimitResult admission) {
        super(callPermit, admission);
    }

    /** Returns whether completing the call can change the charge of {@code admission}, or must commit it. */
    static boolean requiresCompletion(CallPermit callPermit, LimitResult admission) {
        LimitBinding binding = admission.request().binding();
        return (requiresCommit(admission) || (binding != null && binding.hasPostCallExpressions()))
                && isSettleable(callPermit, admission);
    }

    /**
     * Returns whether {@code admission} started a lockout or is a login attempt. The lockout is reported, and the
     * attempt counts as failed, only after a commit confirms that the call stays counted.
     */
    private static boolean requiresCommit(LimitResult admission) {
        return admission.outcome() instanceof Granted
                && (admission.hasStartedLockout() || admission.request().isLoginAttempt());
    }

    /**
     * Returns whether {@code admission} is a granted acquisition, or an acquisition of 0 permits whose call was
     * admitted.
     */
    private static boolean isSettleable(CallPermit callPermit, LimitResult admission) {
        return admission.request().command() instanceof Acquisition
                && (admission.outcome() instanceof Granted
                        || (admission.outcome() instanceof Available && callPermit.findRejection() == null));
    }

    @Override
    void addCompletion(Function<LimitResult, Settlement> settlementFunction, List<LimitRequest> requests) {
        LimitRequest adjustment = tryBeginStep(Step.COMPLETE) && isSettleable(callPermit, admission)
                ? buildAdjustment(settlementFunction.apply(admission), hasActualCost())
                : null;
        addCommit(requests);
        if (adjustment != null) {
            requests.add(adjustment);
        }
    }

    @Override
    void addRefund(List<LimitRequest> requests) {
        LimitRequest refund = buildAdjustment(Settlement.REFUND, hasActualCost());
        if (refund != null) {
            requests.add(refund);
        }
    }

    @Override
    void addCommit(List<LimitRequest> requests) {
        if (requiresCommit(admission) && isSettleable(callPermit, admission) && tryBeginStep(Step.COMMIT)) {
            requests.add(admission.request().withCommand(new Commit(admission.getReceipt())));
        }
    }

    @Override
    public void settle(long actualCost) {
        try {
            ExpressionValues.toPermits(actualCost);
        } catch (Expression.EvaluationFailure failure) {
            throw LimitBinding.createInvalidRequestException(
                    admission.request().getLimit(), Attribute.ACTUAL_COST, failure);
        }
        LimitRequest adjustment = buildAdjustment(new Settlement.FinalCost(actualCost), true);
        if (adjustment != null) {
            Futures.joinUnlessOnEventLoop(callPermit.sendRequests(List.of(adjustment)));
        }
    }

    private boolean hasActualCost() {
        LimitBinding binding = admission.request().binding();
        return binding != null && binding.hasActualCost();
    }

    /**
     * Returns the request that applies {@code settlement}, or null if the charge does not change or was settled before.
     *
     * @param isActualCost whether the cost comes from {@code actualCost} or {@link #settle}
     */
    private @Nullable LimitRequest buildAdjustment(Settlement settlement, boolean isActualCost) {
        if (settlement instanceof Settlement.KeepReservation
                || !isSettleable(callPermit, admission)
                || !tryBeginStep(Step.SETTLE)) {
            return null;
        }
        LimitRequest request = admission.request();
        if (!(settlement instanceof Settlement.FinalCost(long finalCost))) {
            callPermit.notifySettled(admission, 0, true);
            tryBeginStep(Step.COMMIT);
            return request.withCommand(new Clear(getReceipt()));
        }
        long costDelta = finalCost - request.getPermits();
        if (costDelta == 0) {
            return null;
        }
        callPermit.notifySettled(admission, finalCost, false);
        if (isActualCost) {
            request.getLimit().recordSettlement(costDelta);
        }
        if (costDelta > 0) {
            return request.withCommand(new Charge(costDelta));
        }
        // A refund reverts the lockout and completes the login attempt, so no commit is needed.
        tryBeginStep(Step.COMMIT);
        return request.withCommand(new Refund(getReceipt(), -costDelta, isActualCost));
    }

    private Receipt getReceipt() {
        return admission.outcome() instanceof Granted granted
                ? granted.receipt()
                : Grant.createEmpty(admission.outcome().level());
    }

    /** Marks {@code step} as performed. Returns false if the step was already performed. */
    private synchronized boolean tryBeginStep(Step step) {
        return performedSteps.add(step);
    }
}

package io.ratelimit.internal.algorithm;

import io.ratelimit.internal.algorithm.blocking.BlockingState;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.AttemptLogin;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Commit;
import io.ratelimit.internal.model.BucketCommand.Confirm;
import io.ratelimit.internal.model.BucketCommand.DryRun;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.AttemptsPending;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.BucketOutcome.Committed;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.Paced;
import io.ratelimit.internal.model.BucketOutcome.RefundDeclined;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.BucketOutcome.ResetApplied;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.UsageSnapshot;
import io.ratelimit.internal.model.UsageSnapshot.BlockingSnapshot;

/**
 * Applies one command to a bucket at the time {@code now}. It combines the algorithm's arithmetic with the bucket's
 * lockouts, pause and login attempts, which work the same way for every algorithm.
 *
 * @param quota the quota that the bucket enforces. During an outage it may be this instance's share of
 *     {@code totalQuota}.
 */
record CommandEvaluator(Bucket bucket, Quota quota, Quota totalQuota, BucketRules rules, long now) {

    BucketOutcome evaluateCommand(BucketCommand command) {
        boolean hadState = bucket.advanceTo(now) || bucket.blockingState != null;
        return switch (command) {
            case Acquisition acquisition -> acquirePermits(acquisition);
            case Charge charge -> chargePermits(charge);
            case DryRun dryRun -> checkPermits(dryRun.acquisition());
            case Peek peek ->
                new Snapshot(
                        checkPermits(peek.acquisition()),
                        createUsageSnapshot(),
                        hadState ? bucket.lastQuota.getTier() : null);
            case Confirm confirm -> confirmReservation(confirm.acquisition());
            case Reset _ -> {
                bucket.resetAll(now);
                yield new ResetApplied(getLevel(bucket.computeWaitNanos(quota, 1, now)), hadState);
            }
            case Pause pause -> {
                bucket.getOrCreateBlockingState().pauseUntil(now + pause.durationNanos(), quota);
                yield new Available(getLevel(0));
            }
            case Commit commit -> commitPermits(commit);
            case Clear clear -> clearBucket(clear);
            case Refund refund -> refundPermits(refund);
        };
    }

    private UsageSnapshot createUsageSnapshot() {
        Anchor.Period window = bucket.getWindowPeriod(quota, now);
        return new UsageSnapshot(
                bucket.getUsedPermits(quota, now),
                window.start(),
                window.end(),
                bucket.lastQuota.limit(),
                bucket.blockingState == null ? BlockingSnapshot.NONE : bucket.blockingState.createSnapshot(now),
                bucket instanceof CalendarBucket calendarBucket && calendarBucket.getPeriodPermits(window.start()) > 0
                        ? calendarBucket.findPeriodUsage(window.start())
                        : null);
    }

    private BucketOutcome acquirePermits(Acquisition acquisition) {
        long permits = acquisition.permits();
        long waitNanos = bucket.computeWaitNanos(quota, permits, now);
        long delayNanos = computeDelayNanos(acquisition, waitNanos);
        if (delayNanos > acquisition.maxWaitNanos()) {
            return createRejection(acquisition, waitNanos);
        }
        if (permits == 0) {
            return new Available(getLevel(0));
        }
        long usableAt = now + delayNanos;
        bucket.chargePermits(quota, permits, usableAt, now);
        if (bucket.blockingState != null || acquisition instanceof AttemptLogin) {
            bucket.getOrCreateBlockingState().recordAcquisition(acquisition, totalQuota, now);
        }
        boolean startedLockout = startLockoutIfExhausted(usableAt);
        BucketLevel level = getLevel(bucket.computeWaitNanos(quota, permits, now));
        return new Granted(new Grant(acquisition, level, usableAt, bucket.generation, startedLockout));
    }

    private BucketOutcome checkPermits(Acquisition acquisition) {
        long waitNanos = bucket.computeWaitNanos(quota, acquisition.permits(), now);
        return computeDelayNanos(acquisition, waitNanos) > acquisition.maxWaitNanos()
                ? createRejection(acquisition, waitNanos)
                : new Available(getLevel(0));
    }

    private BucketOutcome chargePermits(Charge charge) {
        if (charge.permits() == 0) {
            return new Available(getLevel(0));
        }
        bucket.overdrawPermits(quota, charge.permits(), now);
        boolean startedLockout = startLockoutIfExhausted(now);
        return new Granted(new Grant(charge, getLevel(0), now, bucket.generation, startedLockout));
    }

    /**
     * Returns the time until a reservation would be usable, or {@code NEVER} if the call cannot reserve and must retry.
     */
    private long computeDelayNanos(Acquisition acquisition, long waitNanos) {
        if (waitNanos == 0) {
            return 0;
        }
        boolean canReserve = waitNanos <= acquisition.maxWaitNanos()
                && acquisition instanceof Acquire
                && (bucket.blockingState == null || !bucket.blockingState.isReservationBlocked(now))
                && bucket.supportsReservation(rules.metered(), now);
        return canReserve
                ? bucket.computeReservationDelayNanos(quota, acquisition.permits(), waitNanos, now)
                : BucketLevel.NEVER;
    }

    private BucketOutcome createRejection(Acquisition acquisition, long waitNanos) {
        return acquisition instanceof AttemptLogin attempt && isBlockedByPendingAttempts(attempt)
                ? new AttemptsPending(getLevel(0))
                : new Rejected(getLevel(waitNanos));
    }

    /** Returns whether {@code attempt} would be granted if every pending attempt succeeded and was refunded. */
    private boolean isBlockedByPendingAttempts(AttemptLogin attempt) {
        long pendingPermits = bucket.blockingState == null ? 0 : bucket.blockingState.getPendingAttemptPermits(now);
        return pendingPermits > 0
                && Math.max(0, bucket.getUsedPermits(quota, now) - pendingPermits) + attempt.permits()
                        <= quota.getCapacity();
    }

    /**
     * Starts a lockout if the bucket is exhausted, unless {@code quota} is only this instance's share of
     * {@code totalQuota}. Returns whether a lockout started.
     */
    private boolean startLockoutIfExhausted(long startTime) {
        return rules.hasLockout()
                && quota.equals(totalQuota)
                && bucket.startLockoutIfExhausted(rules, quota, startTime, now);
    }

    private BucketOutcome confirmReservation(Acquisition acquisition) {
        BlockingState blockingState = bucket.blockingState;
        if (blockingState != null && blockingState.isPaused(now)) {
            return new Rejected(getLevel(0));
        }
        return blockingState != null && blockingState.paceCall(acquisition, totalQuota, now)
                ? new Paced(getLevel(0))
                : new Available(getLevel(0));
    }

    private BucketOutcome commitPermits(Commit commit) {
        boolean startedLockout = isLockedBy(commit.getGrant());
        if (bucket.blockingState != null && bucket.isSameGeneration(commit.getGrant())) {
            bucket.blockingState.completeAttempt(commit);
        }
        return new Committed(getLevel(0), startedLockout);
    }

    private BucketOutcome clearBucket(Clear clear) {
        if (!bucket.isClearableBy(clear)) {
            return refundPermits(clear.toRefund());
        }
        bucket.clearUsageAndLockout(now);
        return new Available(getLevel(0));
    }

    /**
     * Applies {@code refund}, and reverts the lockout that its acquisition started, even if the permits have already
     * been refilled.
     */
    private BucketOutcome refundPermits(Refund refund) {
        boolean startedLockout = isLockedBy(refund.getGrant());
        boolean isSettlement =
                refund.isSettlement() || rules.metered() || refund.getGrant().command() instanceof Charge;
        boolean isAccepted = bucket.refundPermits(new Refund(refund.getGrant(), refund.permits(), isSettlement), now);
        if (!isAccepted && !startedLockout) {
            return new RefundDeclined(refund.getGrant().level());
        }
        BlockingState blockingState = bucket.blockingState;
        if (blockingState != null && isAccepted) {
            blockingState.completeAttempt(refund);
        }
        if (blockingState != null && (startedLockout || blockingState.isLocked(now))) {
            blockingState.revertLockout();
        }
        return new Available(getLevel(0));
    }

    private boolean isLockedBy(Grant grant) {
        return bucket.blockingState != null && bucket.blockingState.wasLockedBy(grant);
    }

    private BucketLevel getLevel(long retryNanos) {
        long blockedNanos = bucket.blockingState == null ? 0 : bucket.blockingState.getWaitNanos(now);
        return new BucketLevel(
                blockedNanos > 0 ? 0 : bucket.getRemainingPermits(quota, now),
                retryNanos,
                Math.max(now + blockedNanos, bucket.fullAt),
                now);
    }
}

package io.ratelimit.internal.algorithm;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.algorithm.blocking.BlockingState;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * The usage of one limit by one key. Every store uses this class for its rate limit arithmetic: the in-memory store
 * modifies a bucket directly, and a remote store modifies a copy and writes the copy back in the {@link BucketFormat}.
 * A bucket is not thread-safe.
 *
 * <p>A bucket has no timer and never reads a clock. Callers pass the current time as {@code now}, in nanoseconds since
 * the epoch, and {@link #advanceTo} refills the permits that have become available since the previous call. A bucket is
 * <em>full</em> when none of its permits are in use. Usage can also exceed the capacity, either because waiting calls
 * have <em>reserved</em> permits for a later time, or because a charge has <em>overdrawn</em> the bucket.
 *
 * <p>The quota is a parameter too, because an override or a tier can change the quota between two calls. The bucket
 * keeps its usage across such a change, and compares that usage with the quota of the current request.
 *
 * <p>Each algorithm is a subclass that counts usage and encodes its own state. A new subclass must be added to
 * {@link #create} and to {@link BucketFormat}. This class holds the state that all algorithms share: the
 * {@link BlockingState} for lockouts, pauses and login attempts, the {@link WriteLog} of a stored bucket, and the
 * {@link #generation}, which prevents the refund of permits that have already been refilled. {@link #applyCommand} is
 * the main entry point, and delegates to {@link CommandEvaluator}.
 */
public abstract sealed class Bucket permits RefillingBucket, SlidingLog, CalendarBucket, LeaseTable {

    /**
     * If two generations differ by {@code 2^GENERATION_BITS} or more, the bucket was full at some time between them.
     */
    private static final int GENERATION_BITS = 40;

    /**
     * The upper bound for the clock skew between instances. If {@link #advancedTo} is further ahead of {@code now}, the
     * clock has been set back.
     */
    private static final long MAX_CLOCK_SKEW_NANOS = 1_000_000_000;

    private static final int BLOCKING_STATE_BYTES = 150;
    private static final int PER_BUCKET_QUOTA_BYTES = 190;

    /**
     * A random number that is regenerated whenever the bucket is full, so that permits that were granted before that
     * time cannot be refunded. While a token bucket is not full, each refund adds its permits to this number.
     */
    long generation = ThreadLocalRandom.current().nextLong();

    /** The quota, including the tier, under which the latest permit was acquired. */
    Quota lastQuota;

    long fullAt;

    /** The permits that a tolerance has granted above the limit of this window. See {@link CarriedExcess}. */
    long toleratedExcess;

    /** The latest {@code now} that was passed to {@link #advanceTo}. */
    long advancedTo;

    /** The lockout, pause and login attempts of this bucket, or null if there are none. */
    @Nullable
    BlockingState blockingState;

    /** The log of recent writes. It is null in the in-memory store, and in a remote store until a write is logged. */
    @Nullable
    WriteLog writeLog;

    /** The time at which this state was written to the store. */
    long changedAt;

    Bucket(Quota quota) {
        lastQuota = quota;
    }

    public static Bucket create(Quota quota, long now) {
        return switch (quota.algorithm()) {
            case SLIDING_WINDOW -> new SlidingLog(quota);
            case CONCURRENCY, ADAPTIVE -> new LeaseTable(quota);
            default -> quota.window().isCalendar() ? new CalendarBucket(quota) : new RefillingBucket(quota, now);
        };
    }

    /** Returns the time at which all permits are available again. */
    public final long getFullRefillTime() {
        return fullAt;
    }

    /** Returns the time from which this bucket is equivalent to a new bucket, and can be deleted. */
    public final long getExpiresAt() {
        long usageExpiresAt = getUsageExpiresAt() + CarriedExcess.getRetentionNanos(this);
        long expiresAt =
                blockingState == null ? usageExpiresAt : Math.max(usageExpiresAt, blockingState.getExpiresAt());
        return writeLog == null ? expiresAt : Math.max(expiresAt, writeLog.retainUntilNanos());
    }

    /** Returns the time until which deleting this bucket would allow calls that the bucket would reject. */
    public final long getRetentionDeadline() {
        return blockingState == null ? fullAt : Math.max(fullAt, blockingState.getExpiresAt());
    }

    public final boolean isLocked(long now) {
        return blockingState != null && blockingState.isLocked(now);
    }

    /** Returns whether a lockout, a pause or a login attempt affects this bucket. */
    public final boolean hasBlockingState() {
        return blockingState != null;
    }

    /** Discards the write log if this bucket has expired, because the store has then deleted the bucket and its log. */
    public final void discardExpiredWriteLog(long now) {
        if (writeLog != null && now >= getExpiresAt()) {
            writeLog = null;
        }
    }

    /** Returns the quota that the last permit was acquired under. */
    public final Quota getLastQuota() {
        return lastQuota;
    }

    /** Returns the permits in use, which may exceed the capacity. */
    public final long getUsage(long now) {
        advanceTo(now);
        return getUsedPermits();
    }

    final void removePermits(long permits, long now) {
        removeNewestPermits(permits);
        fullAt = computeFullRefillTime(now);
    }

    /** Estimates the heap size of this bucket in bytes, assuming compressed references. */
    public final int estimateHeapBytes() {
        // A quota that comes from limitFrom or anchor is not shared with other buckets.
        CallerQuotaParameters parameters = lastQuota.parameters();
        return estimateUsageBytes()
                + (parameters.limit() == null && parameters.anchor() == null ? 0 : PER_BUCKET_QUOTA_BYTES)
                + (blockingState == null ? 0 : BLOCKING_STATE_BYTES)
                + (writeLog == null ? 0 : writeLog.estimateHeapBytes());
    }

    /** Replaces this bucket's blocking state with a copy of the blocking state of {@code source}. */
    public final void copyBlockingStateFrom(Bucket source) {
        blockingState = source.blockingState == null ? null : source.blockingState.copy();
    }

    /**
     * Copies the lockout of {@code source} if it ends later than this bucket's lockout. Returns whether it was copied.
     */
    public final boolean mergeLockoutFrom(Bucket source) {
        return source.blockingState != null && getOrCreateBlockingState().mergeLockoutFrom(source.blockingState);
    }

    /** Returns true if {@code clear} would refill the bucket, and false if it would only refund its own permits. */
    public final boolean isClearableBy(Clear clear) {
        return blockingState == null || blockingState.isClearableBy(clear);
    }

    final BlockingState getOrCreateBlockingState() {
        blockingState = blockingState == null ? new BlockingState() : blockingState;
        return blockingState;
    }

    /**
     * Returns whether running calls hold concurrency permits in this bucket. Such permits are not refilled over time.
     */
    public boolean hasActiveLease() {
        return false;
    }

    public final Bucket copy() {
        Bucket copy = copyUsage();
        copy.generation = generation;
        copy.fullAt = fullAt;
        copy.toleratedExcess = toleratedExcess;
        copy.advancedTo = advancedTo;
        copy.writeLog = writeLog;
        copy.changedAt = changedAt;
        copy.copyBlockingStateFrom(this);
        return copy;
    }

    public final BucketOutcome applyCommand(BucketCommand command, Quota quota, BucketRules rules, long now) {
        return new CommandEvaluator(this, quota, quota, rules, now).evaluateCommand(command);
    }

    /** Applies {@code command} to a bucket that counts only this instance's {@code share} of {@code totalQuota}. */
    public final BucketOutcome applyToShare(
            BucketCommand command, Quota share, Quota totalQuota, BucketRules rules, long now) {
        return new CommandEvaluator(this, share, totalQuota, rules, now).evaluateCommand(command);
    }

    /** Resets this bucket to the state of a new bucket, but keeps its write log. */
    final void resetAll(long now) {
        resetState();
        blockingState = null;
        markFull(now);
    }

    /** Refills the bucket, and clears its lockouts and login attempts. An active pause remains in effect. */
    final void clearUsageAndLockout(long now) {
        getOrCreateBlockingState().clearLockoutAndAttempts();
        markFull(now);
    }

    private void markFull(long now) {
        writeLog = writeLog == null ? null : writeLog.withReset(now);
        fullAt = now;
        toleratedExcess = 0;
        advanceTo(now);
    }

    /**
     * Starts a lockout at {@code startTime} if {@code rules} define lockouts and no permits remain. Returns whether a
     * lockout started.
     */
    public final boolean startLockoutIfExhausted(BucketRules rules, Quota quota, long startTime, long now) {
        return rules.hasLockout()
                && getRemainingPermits(quota, now) == 0
                && getOrCreateBlockingState().startLockout(rules.lockoutDurations(), startTime);
    }

    /** Returns whether {@code command} would be rejected, without acquiring any permits. */
    public final boolean wouldReject(BucketCommand command, Quota quota, long now) {
        advanceTo(now);
        long waitNanos = computeWaitNanos(quota, command.permits(), now);
        return waitNanos > command.maxWaitNanos() || (waitNanos > 0 && command.findLoginAttempt() != null);
    }

    public final long getAvailablePermits(Quota quota, long now) {
        advanceTo(now);
        return getRemainingPermits(quota, now);
    }

    /** Consumes permits until at most {@code maxRemaining} permits remain. */
    public final void drainTo(long maxRemaining, Quota quota, long now) {
        long excessPermits = getAvailablePermits(quota, now) - maxRemaining;
        if (excessPermits > 0) {
            chargePermits(quota, excessPermits, now, now);
        }
    }

    /**
     * Records the permits of {@code grant}, which another bucket issued, even if they exceed this bucket's capacity.
     * Returns the grant with which to refund them in this bucket.
     */
    public final Grant recordGrant(Grant grant, Quota quota, long now) {
        advanceTo(now);
        if (grant.command() instanceof Charge charge) {
            overdrawPermits(quota, charge.permits(), now);
        } else {
            chargePermits(quota, grant.command().permits(), grant.usableAt(), now);
        }
        return Grant.createRefundable(grant.command(), fullAt, grant.usableAt(), generation);
    }

    /**
     * Returns a copy of {@code grant} that is refundable in this bucket. This bucket must already count the permits,
     * although {@code grant} was computed from an older state.
     */
    public final Grant rebaseGrant(Grant grant) {
        return Grant.createRefundable(
                grant.command(), Math.max(grant.getFullRefillTime(), fullAt), grant.usableAt(), generation);
    }

    /**
     * Consumes {@code cost} permits without checking that they are available. The bucket must already be advanced to
     * {@code now}.
     */
    final void chargePermits(Quota quota, long cost, long usableAt, long now) {
        consumePermits(quota, cost, usableAt, now);
        lastQuota = quota;
        fullAt = computeFullRefillTime(now);
    }

    /**
     * Consumes {@code cost} permits immediately, even if that overdraws the bucket. Usage is capped at twice
     * {@link Quota#MAX_PERMITS}, so that no sum can overflow.
     */
    void overdrawPermits(Quota quota, long cost, long now) {
        long permits = Math.min(cost, 2 * Quota.MAX_PERMITS - getUsedPermits());
        if (permits > 0) {
            chargePermits(quota, permits, now, now);
        }
    }

    /**
     * Refills the permits that are due at {@code now}, removes expired blocking state, and compensates for a clock
     * rollback. Returns true if the bucket is not yet full.
     */
    final boolean advanceTo(long now) {
        if (toleratedExcess > 0 && now >= fullAt) {
            CarriedExcess.startNextWindow(this);
        }
        if (now < advancedTo - MAX_CLOCK_SKEW_NANOS) {
            applyClockRollback(advancedTo - now, now);
            if (blockingState != null) {
                blockingState.applyClockRollback(advancedTo - now);
            }
            advancedTo = now;
            fullAt = Math.min(fullAt, computeFullRefillTime(now));
        }
        advancedTo = Math.max(advancedTo, now);
        refillPermits(now);
        long abandonedPermits = blockingState == null ? 0 : blockingState.removeAbandonedAttempts(now);
        if (abandonedPermits > 0 && now < fullAt) {
            removePermits(Math.min(abandonedPermits, getUsedPermits()), now);
        }
        if (blockingState != null && !blockingState.advanceTo(now >= fullAt, now)) {
            blockingState = null;
        }
        if (now < fullAt) {
            return true;
        }
        clearUsage();
        generation = createGeneration();
        return false;
    }

    long createGeneration() {
        return ThreadLocalRandom.current().nextLong();
    }

    /** Returns false if the bucket has been full since it issued {@code grant}. */
    final boolean isSameGeneration(Grant grant) {
        return (generation - grant.generation()) >>> GENERATION_BITS == 0;
    }

    /** Returns whether the refund was accepted. Permits are refundable only until their grant's {@code fullAt}. */
    final boolean refundPermits(Refund refund, long now) {
        Grant grant = refund.getGrant();
        if (!isSameGeneration(grant)
                || hasRefilled(grant, now)
                || !restorePermits(refund, generation - grant.generation(), now)) {
            return false;
        }
        generation += lastQuota.algorithm() == Algorithm.TOKEN_BUCKET ? refund.permits() : 0;
        fullAt = computeFullRefillTime(now);
        return true;
    }

    long computeWaitNanos(Quota quota, long cost, long now) {
        if (cost > quota.getCapacity() || quota.limit() == 0) {
            return BucketLevel.NEVER;
        }
        // A call with cost 0 may be charged its actual cost later, so it also waits while the bucket is overdrawn.
        boolean hasCapacity = cost == 0
                ? !isOverdrawn(now) || getUsedPermits(quota, now) <= quota.getCapacity()
                : cost <= getRemainingPermits(quota, now);
        long waitNanos = hasCapacity ? 0 : computeRefillWaitNanos(quota, cost, now);
        return blockingState == null ? waitNanos : Math.max(waitNanos, blockingState.getWaitNanos(now));
    }

    /** Returns {@code now}, or a later time if this bucket has already ended the period that contains {@code now}. */
    long clampToEndedPeriod(long now) {
        return now;
    }

    /** Returns the time at which the usage expires, ignoring the blocking state and the write log. */
    long getUsageExpiresAt() {
        return fullAt;
    }

    /**
     * Returns whether charges have raised the usage above the capacity. An algorithm that supports reservations
     * overrides this method, because reserved permits are not an overdraft.
     */
    boolean isOverdrawn(long now) {
        return getUsedPermits() > lastQuota.getCapacity();
    }

    /**
     * Returns whether the permits of {@code grant} have been refilled by {@code now}, so that there is nothing to
     * refund.
     */
    boolean hasRefilled(Grant grant, long now) {
        return now >= grant.getFullRefillTime();
    }

    /** Returns the used permits that count against {@code quota}, which may differ from {@link #lastQuota}. */
    long getUsedPermits(Quota quota, long now) {
        return getUsedPermits();
    }

    /**
     * Returns the period that {@link #getUsedPermits} covers. By default the period starts one window before
     * {@code now}. An algorithm with fixed window boundaries overrides this method.
     */
    Anchor.Period getWindowPeriod(Quota quota, long now) {
        return new Anchor.Period(now - quota.window().nanos(), Math.max(now, fullAt));
    }

    /** Resets all algorithm-specific state, which may include more than the usage. */
    void resetState() {
        clearUsage();
    }

    /**
     * Returns how many permits {@link AcquireDelta}s may consume in total, or 0 if the algorithm cannot replay deltas.
     */
    long getDeltaCapacity(long now) {
        return getRemainingPermits(lastQuota, now);
    }

    /** Returns a new bucket with a copy of the algorithm-specific state. */
    abstract Bucket copyUsage();

    /** Refills the permits that are due at {@code now}. */
    abstract void refillPermits(long now);

    /** Shifts the usage back by {@code rollbackNanos}, so that a clock rollback does not delay the refill. */
    abstract void applyClockRollback(long rollbackNanos, long now);

    /** Returns the permits in use, which may exceed the capacity. */
    abstract long getUsedPermits();

    /** Adds {@code permits} permits that were recorded in {@code source} to this bucket's usage. */
    void mergePermitsFrom(Bucket source, long permits, Quota quota, long now) {
        overdrawPermits(quota, permits, now);
    }

    /**
     * Removes the newest {@code permits} permits from the usage. {@code permits} must not exceed
     * {@link #getUsedPermits()}.
     */
    abstract void removeNewestPermits(long permits);

    abstract int estimateUsageBytes();

    abstract void clearUsage();

    /**
     * Returns the permits that are available at {@code now} under {@code quota}, which may differ from
     * {@link #lastQuota}.
     */
    abstract long getRemainingPermits(Quota quota, long now);

    /**
     * Returns the time until {@code cost} permits are available. {@code cost} must exceed the remaining permits, but
     * not the capacity.
     */
    abstract long computeRefillWaitNanos(Quota quota, long cost, long now);

    /**
     * Returns whether a waiting call can reserve permits for a later time. If not, the call is rejected and must retry.
     */
    boolean supportsReservation(boolean metered, long now) {
        return true;
    }

    /**
     * Returns how long a call must wait if it reserves {@code cost} permits at {@code now}.
     *
     * @param waitNanos how long the call would wait without a reservation
     */
    long computeReservationDelayNanos(Quota quota, long cost, long waitNanos, long now) {
        return waitNanos;
    }

    /** Consumes {@code cost} permits for use at {@code usableAt}, which is later than {@code now} for a reservation. */
    abstract void consumePermits(Quota quota, long cost, long usableAt, long now);

    /**
     * Restores the permits of {@code refund}, unless that could allow more calls than if the permits had never been
     * acquired. Returns whether the refund was accepted.
     *
     * @param permitsRefundedSince the permits that have been refunded since the grant of {@code refund} was issued
     */
    abstract boolean restorePermits(Refund refund, long permitsRefundedSince, long now);

    /** Returns the time at which the bucket will be full if no more permits are acquired. */
    abstract long computeFullRefillTime(long now);

    abstract byte[] encodeUsage();

    /** Advances to the window that starts at {@code windowStart}, before {@link CarriedExcess} charges it. */
    void advanceForExcess(long windowStart) {
        advanceTo(windowStart);
    }
}

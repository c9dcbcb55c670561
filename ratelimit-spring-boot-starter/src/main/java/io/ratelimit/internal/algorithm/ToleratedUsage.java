package io.ratelimit.internal.algorithm;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.PeriodUsage;
import io.ratelimit.internal.model.Quota;

/**
 * The permits that this instance has granted under a limit's tolerance. The stored bucket may be exhausted although
 * this instance assumed that it was full, so these permits are not refilled locally, and a flush charges all of them.
 */
public final class ToleratedUsage extends UnsyncedUsage {
    /**
     * The minimum time for which permits stay pending, unless their calendar period ends. Any permit that expires
     * unwritten raises the overshoot, so this time is much longer than a flush takes.
     */
    private static final long MIN_TTL_NANOS = 10_000_000_000L;

    private final boolean metered;
    private Quota quota;
    private long permits;

    /** The part of {@code permits} that an exact limit could have rejected. The rest was charged for completed work. */
    private long acquiredPermits;

    private long expiresAt = Long.MAX_VALUE;

    public ToleratedUsage(Quota quota, BucketRules rules) {
        this.quota = quota;
        this.metered = rules.metered();
    }

    /** Returns the quota of the latest grant. */
    public Quota getQuota() {
        return quota;
    }

    /** Returns whether grants at {@code now} can be added. The permits of two calendar periods are counted separately. */
    public boolean acceptsGrants(long now) {
        return !isInFlight() && now < expiresAt;
    }

    /** Adds the permits of {@code grant}, which a local copy of the bucket issued under {@code grantQuota}. */
    public void recordGrant(Grant grant, Quota grantQuota) {
        quota = grantQuota;
        permits += grant.command().permits();
        acquiredPermits +=
                grant.command() instanceof Charge ? 0 : grant.command().permits();
        expiresAt = quota.window().isCalendar()
                ? grant.getFullRefillTime()
                : Math.max(grant.getFullRefillTime(), grant.usableAt() + Math.max(getRefillNanos(), MIN_TTL_NANOS));
    }

    /** Returns the time that a token bucket may need to refill these permits, which the local copy cannot know. */
    private long getRefillNanos() {
        return quota.algorithm() == Algorithm.TOKEN_BUCKET ? quota.window().nanos() : 0;
    }

    /**
     * Returns the form of {@code grant} that {@link #refundPermits} requires. In a token bucket, the refill time in {@code grant} may be
     * too early, because the local copy lacks the latest usage of other instances.
     */
    public Grant toRefundableGrant(Grant grant) {
        long refundDeadline = quota.algorithm() == Algorithm.TOKEN_BUCKET ? expiresAt : grant.getFullRefillTime();
        return Grant.createRefundable(grant.command(), refundDeadline, grant.usableAt(), grant.generation());
    }

    @Override
    public long getUnsyncedPermits(long now) {
        return now < expiresAt ? permits : 0;
    }

    @Override
    public long getExpiresAt() {
        return expiresAt;
    }

    @Override
    public FlushResult applyTo(Bucket bucket, long now) {
        bucket.advanceTo(now);
        if (now >= expiresAt && bucket instanceof CalendarBucket calendarBucket) {
            return applyToEndedPeriod(calendarBucket, now);
        }
        long unsyncedPermits = getUnsyncedPermits(now);
        long excessPermits = computeExcess(unsyncedPermits - bucket.getRemainingPermits(quota, now));
        // An overdraft expires with its window, whereas a reservation is deducted from the next window.
        long reservedPermits = bucket.supportsReservation(metered, now) ? excessPermits : 0;
        bucket.overdrawPermits(quota, unsyncedPermits - reservedPermits, now);
        bucket.toleratedExcess += excessPermits - reservedPermits;
        if (reservedPermits > 0) {
            long waitNanos = bucket.computeRefillWaitNanos(quota, reservedPermits, now);
            long delayNanos = bucket.computeReservationDelayNanos(quota, reservedPermits, waitNanos, now);
            bucket.chargePermits(quota, reservedPermits, now + delayNanos, now);
        }
        return new FlushResult(unsyncedPermits, 0, bucket.generation, bucket.fullAt);
    }

    private FlushResult applyToEndedPeriod(CalendarBucket bucket, long now) {
        long excessPermits = computeExcess(bucket.getPeriodPermits(expiresAt) + permits - quota.limit());
        bucket.overdrawPermits(quota, excessPermits, now);
        long periodStart =
                quota.getAnchor().getPeriodAt(expiresAt - 1, quota.window()).start();
        return flushEndedUsage(
                new PeriodUsage(new Anchor.Period(periodStart, expiresAt), permits - excessPermits, quota.limit()),
                bucket,
                new FlushResult(excessPermits, 0, bucket.generation, bucket.fullAt));
    }

    /**
     * Returns the part of {@code permitsAboveLimit} that belongs to the next window. A token bucket deducts an overdraft
     * from its refill, and a soft limit has no excess.
     */
    private long computeExcess(long permitsAboveLimit) {
        return quota.algorithm() == Algorithm.TOKEN_BUCKET || quota.isSoft()
                ? 0
                : Math.clamp(permitsAboveLimit, 0, Math.min(acquiredPermits, quota.getCapacity()));
    }

    @Override
    void applyRefund(Refund refund, long now) {
        permits -= refund.permits();
        acquiredPermits = Math.clamp(acquiredPermits, 0, Math.max(0, permits));
    }
}

package io.ratelimit.internal.algorithm;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.PeriodUsage;
import io.ratelimit.internal.model.Quota;
import org.jspecify.annotations.Nullable;

/**
 * The permits that this instance has granted during an outage. The permits are refilled as they would have been in the
 * store, and refilled permits are not flushed, except those of the previous calendar period.
 */
public final class OutageUsage extends UnsyncedUsage {
    /**
     * The bucket state without the unsynced permits. The unsynced usage is the usage of {@code updatedBucket} minus the
     * usage of this bucket.
     */
    private final Bucket baselineBucket;

    private final Bucket updatedBucket;
    private final BucketRules rules;

    /**
     * The permits from {@code charge()} and from settlements. They account for completed work, so a flush never
     * discards them.
     */
    private long nonDiscardablePermits;

    /**
     * Creates an empty usage.
     *
     * @param expectedBucket the state that the store is assumed to have without this usage. This object takes ownership
     *     of the bucket.
     */
    public OutageUsage(Bucket expectedBucket, Quota quota, BucketRules rules, long now) {
        this.rules = rules;
        // Existing usage matters in only two cases: a token bucket refills older permits first, and a calendar bucket
        // may have a period that differs from a new bucket's period.
        baselineBucket =
                quota.algorithm() == Algorithm.TOKEN_BUCKET || quota.window().isCalendar()
                        ? expectedBucket
                        : Bucket.create(quota, now);
        updatedBucket = baselineBucket.copy();
    }

    /** Adds the permits of {@code grant} to this usage, and returns the grant that {@link #refundPermits} requires. */
    public Grant recordGrant(Grant grant, Quota quota, long now) {
        if (grant.command() instanceof Charge charge) {
            nonDiscardablePermits += charge.permits();
        }
        return updatedBucket.recordGrant(grant, quota, now);
    }

    @Override
    public long getUnsyncedPermits(long now) {
        baselineBucket.advanceTo(now);
        updatedBucket.advanceTo(now);
        return Math.max(0, updatedBucket.getUsedPermits() - baselineBucket.getUsedPermits());
    }

    @Override
    public long getExpiresAt() {
        return updatedBucket.getFullRefillTime();
    }

    /** Discards the discardable permits that exceed the available permits, unless the limit is metered. */
    @Override
    public FlushResult applyTo(Bucket bucket, long now) {
        long unsyncedPermits = getUnsyncedPermits(now);
        long availablePermits = bucket.getAvailablePermits(updatedBucket.lastQuota, now);
        long permitsToCharge =
                rules.metered() ? unsyncedPermits : Math.min(unsyncedPermits, availablePermits + nonDiscardablePermits);
        if (permitsToCharge > 0) {
            bucket.mergePermitsFrom(updatedBucket, permitsToCharge, updatedBucket.lastQuota, now);
        }
        FlushResult result =
                new FlushResult(permitsToCharge, unsyncedPermits - permitsToCharge, bucket.generation, bucket.fullAt);
        PeriodUsage endedUsage = findUnsyncedEndedUsage();
        return endedUsage == null ? result : flushEndedUsage(endedUsage, (CalendarBucket) bucket, result);
    }

    private @Nullable PeriodUsage findUnsyncedEndedUsage() {
        if (!(updatedBucket instanceof CalendarBucket calendarBucket) || calendarBucket.endedPeriod == null) {
            return null;
        }
        PeriodUsage endedUsage = calendarBucket.endedPeriod.usage();
        long unsyncedPermits = endedUsage.usedPermits()
                - ((CalendarBucket) baselineBucket)
                        .getPeriodPermits(endedUsage.period().end());
        return unsyncedPermits > 0 ? endedUsage.withUsedPermits(unsyncedPermits) : null;
    }

    @Override
    void applyRefund(Refund refund, long now) {
        updatedBucket.applyCommand(refund, updatedBucket.lastQuota, rules, now);
    }
}

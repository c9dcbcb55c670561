package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.OutageUsage;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreFailure;
import org.jspecify.annotations.Nullable;

/**
 * The local replacement for one stored bucket while the store is unreachable. The entry's monitor guards all fields.
 */
public final class FallbackBucket {

    /**
     * Identifies permits in each of the three buckets that record them.
     *
     * @param grant the permits in {@code grantingBucket}
     * @param allowanceGrant the permits in the allowance bucket
     * @param unsyncedGrant the permits in {@code unsyncedUsage}, if that is not null
     */
    record FallbackReceipt(
            Grant grant,
            Bucket grantingBucket,
            Grant allowanceGrant,
            @Nullable OutageUsage unsyncedUsage,
            Grant unsyncedGrant)
            implements LocalReceipt {
        @Override
        public Receipt withGrant(Grant newGrant) {
            return new FallbackReceipt(newGrant, grantingBucket, allowanceGrant, unsyncedUsage, unsyncedGrant);
        }

        @Override
        public StoreFailure failure() {
            return StoreFailure.OUTAGE;
        }
    }

    /**
     * All permits that this instance has granted locally, in this outage or an earlier outage. This bucket is retained
     * until it is full, so that repeated outages do not each allow a new share of the quota.
     */
    private final Bucket allowanceBucket;

    /** The bucket that decides requests. It is rebuilt whenever the known state of the stored bucket changes. */
    private Bucket bucket;

    private Quota instanceQuota;
    private boolean stale = true;
    private @Nullable Long exhaustedAt;

    FallbackBucket(Quota instanceQuota, long now) {
        this.instanceQuota = instanceQuota;
        allowanceBucket = Bucket.create(instanceQuota, now);
        bucket = allowanceBucket;
    }

    boolean isCurrent(Quota expectedQuota) {
        return !stale && instanceQuota.equals(expectedQuota);
    }

    void invalidate() {
        stale = true;
    }

    /**
     * Replaces the deciding bucket with {@code initialBucket}, after reducing its available permits to at most the
     * available permits of {@code allowanceBucket}.
     */
    void initializeFrom(Bucket initialBucket, Quota quota, long now) {
        initialBucket.drainTo(allowanceBucket.getAvailablePermits(quota, now), quota, now);
        bucket = initialBucket;
        instanceQuota = quota;
        stale = false;
    }

    BucketOutcome applyRequest(BucketRequest request, long now) {
        return bucket.applyToShare(
                request.command(),
                instanceQuota,
                request.quota(),
                request.getLimit().getBucketRules(),
                now);
    }

    void markExhausted(long nanoTime) {
        exhaustedAt = nanoTime;
    }

    /**
     * Records {@code grant} in {@code allowanceBucket} and, if it is not null, in {@code unsyncedUsage}. Returns the
     * receipt for a refund.
     */
    Receipt recordGrant(Grant grant, @Nullable OutageUsage unsyncedUsage, Quota totalQuota, long now) {
        return new FallbackReceipt(
                grant,
                bucket,
                allowanceBucket.recordGrant(grant, instanceQuota, now),
                unsyncedUsage,
                unsyncedUsage == null ? grant : unsyncedUsage.recordGrant(grant, totalQuota, now));
    }

    BucketOutcome refundPermits(BucketRequest request, Refund refund, FallbackReceipt receipt, long now) {
        boolean sameBucket = receipt.grantingBucket() == bucket;
        BucketOutcome outcome = sameBucket
                ? applyRequest(request.withCommand(refund), now)
                : new Available(receipt.grant().level());
        if (outcome instanceof Available) {
            allowanceBucket.applyCommand(
                    refund.withReceipt(receipt.allowanceGrant()),
                    instanceQuota,
                    request.getLimit().getBucketRules(),
                    now);
            stale |= !sameBucket;
            exhaustedAt = null;
        }
        return outcome;
    }

    Bucket getBucket() {
        return bucket;
    }

    public boolean wouldReject(BucketCommand command, long now) {
        return !stale
                && !instanceQuota.isSoft()
                && bucket.getAvailablePermits(instanceQuota, now) < command.permits()
                && command.maxWaitNanos() == 0;
    }

    /**
     * Returns whether this bucket was exhausted at or after {@code nanoTime}, a value of
     * {@code StoreEventLoop.getNanoTime()}.
     */
    public boolean wasExhaustedSince(long nanoTime) {
        return exhaustedAt != null && exhaustedAt - nanoTime >= 0;
    }

    long getFullRefillTime() {
        return allowanceBucket.getFullRefillTime();
    }
}

package io.ratelimit.internal.store.remote.allowance;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.ToleratedUsage;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.remote.failover.FailoverEntry;
import io.ratelimit.internal.store.remote.failover.PendingWrites;
import org.jspecify.annotations.Nullable;

/**
 * The state of one bucket whose limit has a tolerance. The unwritten permits themselves are in the entry's
 * {@link PendingWrites}. The entry's monitor guards all fields.
 */
public final class Allowance {
    /** Identifies permits that {@code usage} counts until they are flushed. */
    record ToleratedReceipt(Grant grant, ToleratedUsage usage) implements Receipt {
        @Override
        public Receipt withGrant(Grant newGrant) {
            return new ToleratedReceipt(newGrant, usage);
        }
    }

    final FailoverEntry entry;

    private final ExhaustedKeyFilter exhaustedKeys;
    private final OverdrawnKeyExchange overdrawnKeys;
    private boolean flushScheduled;

    /** The calls with a cost of 0 that this instance has admitted since it last read the bucket. */
    private long zeroCostCallCount;

    /** The imported keys at the time at which this instance last read the bucket. The cached bucket is more recent. */
    private @Nullable ExhaustedKeyFilter supersededImport;

    /** The {@code StoreEventLoop.getNanoTime()} value at which the latest flush was scheduled. Any thread may read it. */
    volatile long scheduledAt;

    Allowance(FailoverEntry entry, ExhaustedKeyFilter exhaustedKeys, OverdrawnKeyExchange overdrawnKeys) {
        this.entry = entry;
        this.overdrawnKeys = overdrawnKeys;
        this.exhaustedKeys = exhaustedKeys;
    }

    /**
     * Grants {@code request} and records it as a pending write. Returns null if the request needs an exact check.
     *
     * @param maxUnwrittenPermits this instance's allowance
     * @param minRemainingPermits the permits that must remain after the grant, according to this instance's state
     */
    @Nullable
    BucketOutcome tryGrant(BucketRequest request, long maxUnwrittenPermits, long minRemainingPermits, long now) {
        Quota quota = request.quota();
        long unwrittenPermits = getUnwrittenPermits(now);
        long requiredPermits = unwrittenPermits + request.command().permits();
        if (getUsedAllowance(now) + Math.max(1, request.command().permits()) > maxUnwrittenPermits
                || getKnownRemainingPermits(quota, now) - requiredPermits < minRemainingPermits) {
            return null;
        }
        Bucket cachedBucket = entry.getCachedBucket();
        Bucket expectedBucket = cachedBucket == null ? Bucket.create(quota, now) : cachedBucket.copy();
        if (unwrittenPermits > 0) {
            request.withCommand(new Charge(unwrittenPermits)).applyTo(expectedBucket, now);
        }
        BucketOutcome outcome = request.applyTo(expectedBucket, now);
        if (outcome instanceof Available) {
            // The flush has nothing to write, but it reads the bucket, which another instance may have exhausted.
            zeroCostCallCount++;
            entry.getOrCreatePendingWrites(request).extendRetention(now + FlushScheduler.MAX_LAG_NANOS);
            return outcome;
        }
        if (!(outcome instanceof Granted(Grant grant))) {
            return null;
        }
        ToleratedUsage usage = entry.getOrCreatePendingWrites(request).recordToleratedGrant(grant, quota, now);
        return entry.recordUsage(new Granted(new ToleratedReceipt(grant, usage)), quota);
    }

    /** Returns the part of the allowance that is in use. A call with a cost of 0 counts as one permit. */
    long getUsedAllowance(long now) {
        return getUnwrittenPermits(now) + zeroCostCallCount;
    }

    private long getUnwrittenPermits(long now) {
        PendingWrites pendingWrites = entry.getPendingWrites();
        return pendingWrites == null ? 0 : pendingWrites.getUnsyncedPermits(now);
    }

    /** Returns the remaining permits in the latest state that this instance read, or 0 if that state is not usable. */
    private long getKnownRemainingPermits(Quota quota, long now) {
        Bucket cachedBucket = entry.getCachedBucket();
        ExhaustedKeyFilter importedKeys = overdrawnKeys.getImportedKeys();
        if (!entry.isLocalStateReliable()
                || (importedKeys != supersededImport && importedKeys.mayContainKey(entry.key, now))) {
            return 0;
        }
        if (cachedBucket == null) {
            return exhaustedKeys.mayContainKey(entry.key, now) ? 0 : quota.getCapacity();
        }
        long remainingPermits = cachedBucket.getAvailablePermits(quota, now);
        return cachedBucket.hasBlockingState() ? 0 : remainingPermits;
    }

    /** Subtracts the permits of {@code refund} from the unwritten usage, or queues a refund if they have been flushed. */
    BucketOutcome refundPermits(BucketRequest request, Refund refund, ToleratedReceipt receipt, long now) {
        ToleratedUsage usage = receipt.usage();
        usage.refundPermits(
                refund.withReceipt(usage.toRefundableGrant(receipt.grant())),
                now,
                storeRefund -> entry.enqueueRefund(request, storeRefund));
        BucketLevel level = receipt.grant().level();
        return new Available(new BucketLevel(level.remaining() + refund.permits(), 0, level.fullAt(), now));
    }

    /** Returns whether the entry has changes that an eviction would lose, even if an outage delays their flush. */
    public boolean hasUnwrittenChanges() {
        PendingWrites pendingWrites = entry.getPendingWrites();
        return flushScheduled || (pendingWrites != null && pendingWrites.hasNonEvictableWrites());
    }

    boolean isFlushScheduled() {
        return flushScheduled;
    }

    void setFlushScheduled(boolean flushScheduled) {
        this.flushScheduled = flushScheduled;
    }

    /** Shares the entry's key with the other instances if {@code storedBucket} is overdrawn. */
    public void onBucketRead(@Nullable Bucket storedBucket) {
        supersededImport = overdrawnKeys.getImportedKeys();
        zeroCostCallCount = 0;
        if (storedBucket != null) {
            overdrawnKeys.addKeyIfOverdrawn(entry.key, storedBucket);
        }
    }

    /** Records an exhausted or paused bucket in the filter, because a new entry would assume that the bucket is full. */
    public void onEntryRemoved(long now) {
        Bucket cachedBucket = entry.getCachedBucket();
        if (cachedBucket != null
                && (cachedBucket.getAvailablePermits(cachedBucket.getLastQuota(), now) == 0
                        || cachedBucket.hasBlockingState())) {
            exhaustedKeys.addKey(entry.key, cachedBucket.getRetentionDeadline());
        }
    }
}

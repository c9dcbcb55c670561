package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.LeaseTable;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreFailure;
import org.jspecify.annotations.Nullable;

/**
 * The permits that this instance's running calls hold in one bucket of a concurrency limit. Every CAS writes the
 * absolute permit count instead of an increment, so the next CAS corrects any error from a lost reply, an outage or
 * data loss. The entry's monitor guards all fields.
 */
public final class Lease {
    /** Identifies permits that {@code lease} holds. */
    record LeaseReceipt(Grant grant, Lease lease, @Nullable StoreFailure failure) implements LocalReceipt {
        @Override
        public Receipt withGrant(Grant newGrant) {
            return new LeaseReceipt(newGrant, lease, failure);
        }
    }

    /** A {@code Peek} request, which is queued to write the lease when the key has no traffic. */
    final BucketRequest flushRequest;

    private final PendingWriteRegistry registry;
    private final long holderId;
    private long activePermits;

    /** The permit count that the store last confirmed for this instance. */
    private long storedPermits;

    private boolean unconfirmed;

    Lease(BucketRequest request, PendingWriteRegistry registry) {
        this.flushRequest = PendingWrites.createFlushRequest(request);
        this.registry = registry;
        this.holderId = registry.leaseHolderId;
    }

    long getActivePermits() {
        return activePermits;
    }

    /**
     * Writes {@code activePermits} to this instance's lease in {@code bucket}, and returns whether {@code bucket}
     * changed.
     */
    public boolean writeTo(Bucket bucket, long now) {
        return ((LeaseTable) bucket).updateLease(holderId, activePermits, now);
    }

    /**
     * Adds the granted permits to this lease, and returns an outcome whose receipt refers to the lease. An outcome
     * other than {@code Granted} is returned unchanged.
     */
    public BucketOutcome recordOutcome(BucketOutcome outcome, @Nullable StoreFailure failure) {
        if (!(outcome instanceof Granted granted)) {
            return outcome;
        }
        Grant grant = granted.receipt().grant();
        activePermits += grant.command().permits();
        return new Granted(new LeaseReceipt(grant, this, failure));
    }

    void releasePermits(long permits) {
        activePermits -= permits;
    }

    /**
     * Records the permits that the store has for this instance, and reports a lease that the store has lost.
     *
     * @param storedBucket the bucket in the store, or null if the store has no bucket
     */
    public void confirmStoredState(@Nullable Bucket storedBucket, boolean writeApplied) {
        long confirmedPermits = storedBucket == null ? 0 : ((LeaseTable) storedBucket).getLeasedPermits(holderId);
        if (!writeApplied && confirmedPermits == 0 && storedPermits > 0 && activePermits > 0) {
            registry.recordLostLease(flushRequest.getLimit(), activePermits);
        }
        storedPermits = confirmedPermits;
        unconfirmed = false;
    }

    public void markUnconfirmed() {
        unconfirmed = true;
    }

    /**
     * Returns whether the store may have a lease for this instance, in which case a CAS must not assume that the stored
     * bucket has expired.
     */
    public boolean isStored() {
        return storedPermits > 0 || unconfirmed;
    }

    /** Returns whether the stored lease is unconfirmed, differs from {@code activePermits}, or is due for renewal. */
    boolean isFlushDue(@Nullable Bucket cachedBucket, long now) {
        return unconfirmed
                || storedPermits != activePermits
                || (activePermits > 0
                        && cachedBucket != null
                        && ((LeaseTable) cachedBucket).isRenewalDue(holderId, now));
    }

    boolean isIdle() {
        return activePermits == 0 && !isStored();
    }
}

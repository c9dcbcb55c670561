package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.OutageUsage;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.cache.BucketEntry;
import org.jspecify.annotations.Nullable;

/**
 * This instance's local state for one stored bucket: the latest state read from the store, and the changes that the
 * store does not have yet. The entry's monitor guards all fields.
 */
public abstract class FailoverEntry extends BucketEntry {
    /** The bucket's key in the store. */
    public final String key;

    private final PendingWriteRegistry registry;

    /**
     * The latest state read from the store, or null if there is none. A change replaces this object. The object is
     * modified in place only to advance it to the current time.
     */
    private @Nullable Bucket cachedBucket;

    private @Nullable FallbackBucket fallbackBucket;
    private @Nullable PendingWrites pendingWrites;
    private @Nullable Lease lease;

    /**
     * Whether the store may have lost the bucket. The pending writes then stay registered, so that a failed read is
     * retried.
     */
    private boolean needsVerification;

    /** Whether a later release has written the key, so that this instance must not write to it. */
    private boolean hasNewerFormat;

    protected FailoverEntry(String key, PendingWriteRegistry registry) {
        this.key = key;
        this.registry = registry;
    }

    /** Returns whether a request for this bucket is queued or in flight. */
    public abstract boolean hasActiveRequests();

    /**
     * Returns whether the cached state and the pending writes together describe every change that this instance knows
     * of, and whether those writes can be flushed.
     */
    public boolean isLocalStateReliable() {
        return !hasNewerFormat
                && !needsVerification
                && (pendingWrites == null || pendingWrites.getUnconfirmedWrite() == null);
    }

    public final @Nullable Bucket getCachedBucket() {
        return cachedBucket;
    }

    /** Replaces the cached state with a state that the store has not confirmed. */
    public final void setCachedBucket(@Nullable Bucket bucket) {
        cachedBucket = bucket;
    }

    /** Replaces the cached state with a state that was read from the store. */
    protected final void recordStoredBucket(@Nullable Bucket bucket) {
        cachedBucket = bucket;
        hasNewerFormat = false;
        invalidateFallbackBucket();
    }

    public final void markNewerFormat(long now) {
        hasNewerFormat = true;
        discardPendingWrites("newer-format", now);
    }

    public final @Nullable FallbackBucket getFallbackBucket() {
        return fallbackBucket;
    }

    final FallbackBucket getOrCreateFallbackBucket(Quota instanceQuota, long now) {
        fallbackBucket = fallbackBucket == null ? new FallbackBucket(instanceQuota, now) : fallbackBucket;
        return fallbackBucket;
    }

    public final void discardFallbackBucket() {
        fallbackBucket = null;
    }

    private void invalidateFallbackBucket() {
        if (fallbackBucket != null) {
            fallbackBucket.invalidate();
        }
    }

    /**
     * Queues a {@code Clear} that did not reach the store. Returns false, and queues nothing, if the bucket would treat
     * {@code clear} as only a refund.
     */
    final boolean tryEnqueueClear(BucketRequest request, Clear clear, long now) {
        Bucket expectedBucket = computeExpectedBucket(request.quota(), true, now);
        if (!expectedBucket.isClearableBy(clear)
                || (fallbackBucket != null && !fallbackBucket.getBucket().isClearableBy(clear))) {
            return false;
        }
        fallbackBucket = null;
        getOrCreatePendingWrites(request).enqueueClear(clear, expectedBucket.getRetentionDeadline());
        return true;
    }

    /**
     * Applies a {@code Pause} or a {@code Confirm} to the cached state. The change reaches the store only if this
     * instance is the next writer of the bucket.
     */
    final BucketOutcome applyToCachedBucket(BucketRequest request, long now) {
        cachedBucket = cachedBucket == null ? Bucket.create(request.quota(), now) : cachedBucket.copy();
        if (request.command() instanceof Pause) {
            invalidateFallbackBucket();
        }
        return request.applyTo(cachedBucket, now);
    }

    /**
     * Discards the cached state, the fallback bucket, the lease and the unsynced usage, for a {@code Reset} that did
     * not reach the store.
     */
    protected void discardLocalState() {
        cachedBucket = null;
        fallbackBucket = null;
        resetLease();
        if (pendingWrites != null) {
            pendingWrites.discardUnsyncedUsage();
        }
    }

    /**
     * Returns the state that the store would have after a flush, assuming that no other instance has written to the
     * bucket.
     */
    final Bucket computeExpectedBucket(Quota quota, boolean includeUnsyncedUsage, long now) {
        Bucket bucket = cachedBucket == null ? Bucket.create(quota, now) : cachedBucket.copy();
        if (pendingWrites != null) {
            pendingWrites.previewWrites(bucket, includeUnsyncedUsage, now);
        }
        if (lease != null) {
            lease.writeTo(bucket, now);
        }
        return bucket;
    }

    public final Lease getOrCreateLease(BucketRequest request) {
        if (lease == null) {
            lease = new Lease(request, registry);
            registry.registerLease(this);
        }
        return lease;
    }

    /**
     * Starts a new lease after a reset. Calls that are still running release their permits to the old lease, with no
     * effect.
     */
    public final void resetLease() {
        if (lease != null) {
            lease = new Lease(lease.flushRequest, registry);
            lease.markUnconfirmed();
        }
    }

    private void closeLease() {
        if (lease != null) {
            lease = null;
            registry.unregisterLease(this);
        }
    }

    /**
     * Returns a request that flushes the pending writes or the lease, or null if no flush is due. Also closes an idle
     * lease.
     */
    public final @Nullable BucketRequest findFlushRequest(long now) {
        if (lease != null && lease.isIdle() && !hasActiveRequests()) {
            closeLease();
        }
        if (lease != null) {
            return lease.isFlushDue(cachedBucket, now) ? lease.flushRequest : null;
        }
        return pendingWrites == null ? null : pendingWrites.flushRequest;
    }

    public final @Nullable PendingWrites getPendingWrites() {
        return pendingWrites;
    }

    public final PendingWrites getOrCreatePendingWrites(BucketRequest request) {
        if (pendingWrites == null) {
            pendingWrites = new PendingWrites(request);
            registry.registerPendingWrites(this);
        }
        return pendingWrites;
    }

    /**
     * Returns the unsynced usage in which to record a local grant. Returns null if the usage could never be flushed,
     * because a later release has written the key.
     */
    final @Nullable OutageUsage getOrCreateOutageUsage(BucketRequest request, long now) {
        return hasNewerFormat
                ? null
                : getOrCreatePendingWrites(request)
                        .getOrCreateOutageUsage(
                                () -> computeExpectedBucket(request.quota(), true, now), request.quota(), now);
    }

    public final void enqueueRefund(BucketRequest request, Completion completion) {
        getOrCreatePendingWrites(request).enqueueRefund(completion);
        invalidateFallbackBucket();
    }

    /** Makes the flusher read the bucket until a read succeeds or {@code deadline} passes. */
    public final void requestVerification(BucketRequest request, long deadline) {
        needsVerification = true;
        getOrCreatePendingWrites(request).extendRetention(deadline);
    }

    public final void markVerified() {
        needsVerification = false;
    }

    public final void closePendingWritesIfEmpty() {
        if (!needsVerification && pendingWrites != null && pendingWrites.isEmpty()) {
            closePendingWrites();
        }
    }

    /** Discards the pending writes, and logs the loss with {@code reason} unless the writes have all expired. */
    public final void discardPendingWrites(String reason, long now) {
        if (pendingWrites != null && !pendingWrites.isExpired(now)) {
            registry.recordDiscardedWrites(pendingWrites, reason, now);
        }
        closePendingWrites();
    }

    private void closePendingWrites() {
        if (pendingWrites != null) {
            pendingWrites = null;
            registry.unregisterPendingWrites(this);
        }
    }

    @Override
    public int estimateHeapBytes() {
        int cachedBytes = cachedBucket == null ? 0 : cachedBucket.estimateHeapBytes();
        // An outage adds four buckets: two in the fallback bucket, and two in the unsynced usage.
        int outageBytes = fallbackBucket == null
                ? 0
                : 400 + 4 * fallbackBucket.getBucket().estimateHeapBytes();
        return key.length() + cachedBytes + outageBytes;
    }

    @Override
    public void markRemoved(long now) {
        super.markRemoved(now);
        closeLease();
        discardPendingWrites("max-keys-reached", now);
    }

    @Override
    public boolean isExpired(long now) {
        return (cachedBucket == null || now >= cachedBucket.getExpiresAt()) && !hasLocalOnlyUsage(now);
    }

    @Override
    public final boolean hasLocalOnlyUsage(long now) {
        return (fallbackBucket != null && now < fallbackBucket.getFullRefillTime())
                || (pendingWrites != null && !pendingWrites.isExpired(now));
    }

    @Override
    public boolean isBusy() {
        return hasActiveRequests() || (lease != null && lease.getActivePermits() > 0);
    }
}

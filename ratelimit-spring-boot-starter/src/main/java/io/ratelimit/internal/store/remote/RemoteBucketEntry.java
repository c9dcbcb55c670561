package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.BucketWriter;
import io.ratelimit.internal.algorithm.UsageImport;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.remote.allowance.Allowance;
import io.ratelimit.internal.store.remote.allowance.PrefetchBuffer;
import io.ratelimit.internal.store.remote.allowance.ToleranceDecider;
import io.ratelimit.internal.store.remote.failover.FailoverEntry;
import io.ratelimit.internal.store.remote.failover.PendingWriteRegistry;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Adds the state of the compare-and-swap protocol to a {@link FailoverEntry}: the expected version, and the queued
 * requests.
 */
final class RemoteBucketEntry extends FailoverEntry {
    /** A request that is queued or in flight. {@code enqueuedAt} is a value of {@code StoreEventLoop.getNanoTime()}. */
    static final class PendingRequest extends CompletableFuture<StoreResult> {
        final BucketRequest request;
        final long enqueuedAt;
        int roundTripCount;
        int transientFailureCount;

        PendingRequest(BucketRequest request, long enqueuedAt) {
            this.request = request;
            this.enqueuedAt = enqueuedAt;
        }
    }

    /**
     * The maximum age of a cached bucket that may reject a call without a round trip. This is safe because, apart from
     * resets and refunds, other instances can only consume permits.
     */
    private static final long MAX_STALENESS_NANOS = 100_000_000;

    /** The version that the next CAS expects the key to have, or null if the key is expected to be absent. */
    byte @Nullable [] version;

    /**
     * Whether the store has lost changes, so that the next CAS must write the cached bucket even if no request changes
     * it.
     */
    boolean needsRestore;

    /** Usage under previous key secrets, which the next CAS must add. */
    List<UsageImport> imports = List.of();

    /** The requests for the next CAS. It is null unless the entry is queued or in flight. */
    @Nullable
    List<PendingRequest> queuedRequests;

    /** The number of this instance's refunds that are in flight, and that the cached bucket does not include yet. */
    int inFlightRefundCount;

    /** The number of consecutive failed CAS operations. Only the event loop accesses it. */
    int casFailureCount;

    /**
     * The arrival time of the oldest request of the first failed CAS, in microseconds on the store's clock. This time
     * identifies this instance's priority claim.
     */
    long contentionStartMicros;

    private long confirmedAt;
    private long receivedAt;
    private PreviousKeyReader.@Nullable ReadState previousKeyState;
    private @Nullable BucketWriter writer;
    private volatile @Nullable PrefetchBuffer prefetchBuffer;
    private @Nullable Allowance allowance;

    RemoteBucketEntry(String key, PendingWriteRegistry pendingWriteRegistry) {
        super(key, pendingWriteRegistry);
    }

    /** Records the state that the store had at some time between {@code sentAt} and {@code replyReceivedAt}. */
    void updateCachedState(@Nullable Bucket bucket, byte @Nullable [] newVersion, long sentAt, long replyReceivedAt) {
        recordStoredBucket(bucket);
        version = newVersion;
        confirmedAt = sentAt;
        receivedAt = replyReceivedAt;
        needsRestore = false;
        if (allowance != null) {
            allowance.onBucketRead(bucket);
        }
    }

    /** Returns whether the cached bucket is recent, and has every change that this instance knows of. */
    boolean isCacheCurrent(long nanoTime) {
        return getPendingWrites() == null
                && !needsRestore
                && imports.isEmpty()
                && inFlightRefundCount == 0
                && nanoTime - confirmedAt < MAX_STALENESS_NANOS;
    }

    /** Returns the {@code StoreEventLoop.getNanoTime()} value at which the cached bucket was received. */
    long getReceivedAt() {
        return receivedAt;
    }

    synchronized PrefetchBuffer getOrCreatePrefetchBuffer() {
        PrefetchBuffer buffer = prefetchBuffer == null ? new PrefetchBuffer() : prefetchBuffer;
        prefetchBuffer = buffer;
        return buffer;
    }

    Allowance getOrCreateAllowance(ToleranceDecider decider) {
        allowance = allowance == null ? decider.createAllowance(this) : allowance;
        return allowance;
    }

    BucketWriter getWriter() {
        writer = writer == null ? new BucketWriter() : writer;
        return writer;
    }

    PreviousKeyReader.ReadState getPreviousKeyState() {
        previousKeyState = previousKeyState == null ? new PreviousKeyReader.ReadState() : previousKeyState;
        return previousKeyState;
    }

    @Override
    public boolean hasActiveRequests() {
        return queuedRequests != null;
    }

    @Override
    public boolean isLocalStateReliable() {
        return !needsRestore && imports.isEmpty() && super.isLocalStateReliable();
    }

    @Override
    public void markRemoved(long now) {
        if (allowance != null) {
            allowance.onEntryRemoved(now);
        }
        super.markRemoved(now);
    }

    @Override
    protected void discardLocalState() {
        super.discardLocalState();
        version = null;
    }

    @Override
    public int estimateHeapBytes() {
        return 290
                + (version == null ? 0 : 16 + version.length)
                + (allowance == null ? 0 : 40)
                + super.estimateHeapBytes();
    }

    @Override
    public boolean isExpired(long now) {
        return imports.isEmpty() && super.isExpired(now);
    }

    @Override
    public boolean isBusy() {
        PrefetchBuffer buffer = prefetchBuffer;
        return super.isBusy()
                || (buffer != null && !buffer.isEmpty())
                || (allowance != null && allowance.hasUnwrittenChanges());
    }
}

package io.ratelimit.internal.store.memory;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.ThresholdCheck;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.model.BucketCommand.Consumption;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.LocalBucketStore;
import io.ratelimit.internal.store.cache.BucketCache;
import io.ratelimit.internal.store.cache.BucketEntry;
import io.ratelimit.internal.store.cache.CacheBudget;
import io.ratelimit.spi.Ticker;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.health.contributor.Status;

/** Keeps buckets on the heap, and applies every request synchronously. */
public final class InMemoryBucketStore implements LocalBucketStore {
    private static final class MemoryEntry extends BucketEntry {
        final Bucket bucket;

        private final int keyBytes;

        MemoryEntry(Bucket bucket, Object lookupKey) {
            this.bucket = bucket;
            this.keyBytes = lookupKey instanceof String keyText ? 48 + 2 * keyText.length() : 32;
        }

        @Override
        public int estimateHeapBytes() {
            return 100 + keyBytes + bucket.estimateHeapBytes();
        }

        @Override
        public boolean isExpired(long now) {
            return now >= bucket.getExpiresAt();
        }

        @Override
        public boolean hasLocalOnlyUsage(long now) {
            return now < bucket.getRetentionDeadline();
        }

        @Override
        public boolean isLocked(long now) {
            return bucket.isLocked(now);
        }

        @Override
        public boolean isBusy() {
            return bucket.hasActiveLease();
        }
    }

    private final Ticker ticker;
    private final BucketCache<MemoryEntry> entries;

    public InMemoryBucketStore(CacheBudget budget, Ticker ticker) {
        this.ticker = ticker;
        this.entries = new BucketCache<>(budget, ticker::now);
    }

    @Override
    public BucketOutcome applyRequest(BucketRequest request) {
        entries.enforceByteBudget();
        while (true) {
            MemoryEntry entry = findEntry(request);
            if (entry == null) {
                MemoryEntry newEntry = new MemoryEntry(
                        Bucket.create(request.quota(), ticker.now()),
                        request.key().getLookupKey());
                boolean createsBucket = request.command() instanceof Consumption || request.command() instanceof Pause;
                entry = createsBucket ? entries.addEntry(request, request.key().getLookupKey(), newEntry) : newEntry;
            }
            synchronized (entry) {
                if (!entry.isRemoved()) {
                    // Read the clock while holding the monitor. Otherwise a thread that waited for the monitor could
                    // apply an earlier time than the previous request did.
                    return entry.recordUsage(applyToBucket(request, entry.bucket, ticker.now()), request.quota());
                }
            }
        }
    }

    private static BucketOutcome applyToBucket(BucketRequest request, Bucket bucket, long now) {
        BucketRules rules = request.getLimit().getBucketRules();
        if (!rules.hasThresholds()) {
            return request.applyTo(bucket, now);
        }
        ThresholdCheck thresholdCheck = ThresholdCheck.of(bucket, rules, now);
        BucketOutcome outcome = request.applyTo(bucket, now);
        request.getLimit().reportCrossings(request.key(), thresholdCheck.claimCrossings());
        return outcome;
    }

    @Override
    public boolean predictsRejection(BucketRequest request) {
        MemoryEntry entry = findEntry(request);
        if (entry == null) {
            return request.command().permits() > request.quota().getCapacity();
        }
        // In most buckets, twice the cost remained after the latest request. A wrong prediction costs only a refund, so
        // this test takes no lock.
        boolean hasSparePermits = 2 * request.command().permits()
                <= (1 - entry.getUsedFraction()) * request.quota().getCapacity();
        if (hasSparePermits && !entry.bucket.hasBlockingState()) {
            return false;
        }
        synchronized (entry) {
            return request.wouldBeRejectedBy(entry.bucket, ticker.now());
        }
    }

    private @Nullable MemoryEntry findEntry(BucketRequest request) {
        BucketKey key = request.key();
        MemoryEntry entry = entries.findEntry(request, key.getLookupKey());
        if (entry != null || !key.isIdOnly()) {
            return entry;
        }
        return entries.findMatchingEntry(
                request,
                lookupKey -> lookupKey instanceof String keyText
                        && key.getLimit().computeBucketId(keyText, false).equals(key.getId()));
    }

    /** Removes the expired buckets immediately, without waiting for the periodic sweep. */
    void removeExpiredEntries() {
        entries.removeExpiredEntries();
    }

    @Override
    public Status getStatus() {
        return new Status("memory", false, entries.getEntryCount(), entries.getEvictionCount(), 1, 1, null);
    }

    @Override
    public void close() {
        entries.close();
    }
}

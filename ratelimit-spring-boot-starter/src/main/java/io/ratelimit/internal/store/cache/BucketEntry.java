package io.ratelimit.internal.store.cache;

import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.Quota;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** The state that a bucket store keeps in memory for one bucket. The entry's own monitor guards all of its fields. */
public abstract class BucketEntry {

    private static final int USAGE_LEVEL_COUNT = 32;

    /**
     * The number of retention priorities, which is one more than the highest result of
     * {@link #computeRetentionPriority}.
     */
    static final int PRIORITY_COUNT = 2 * USAGE_LEVEL_COUNT + 5;

    private @Nullable LongConsumer sizeDeltaListener;
    private int accountedBytes;
    private boolean removed;
    private float usedFraction;
    private long rejectedUntil;

    /**
     * Returns whether this entry has been removed from its cache, in which case the caller must look up the bucket
     * again.
     */
    public final boolean isRemoved() {
        return removed;
    }

    /** Reports this entry's size, and each later change in size, to {@code listener} until the entry is removed. */
    final void startAccounting(LongConsumer listener) {
        sizeDeltaListener = listener;
        updateAccountedBytes(estimateHeapBytes());
    }

    private void updateAccountedBytes(int bytes) {
        if (sizeDeltaListener != null && bytes != accountedBytes) {
            sizeDeltaListener.accept(bytes - accountedBytes);
            accountedBytes = bytes;
        }
    }

    /** Estimates the heap that this entry occupies, with its key and its node in the table. */
    public abstract int estimateHeapBytes();

    /** Updates this entry's size and eviction statistics from {@code outcome}, and returns {@code outcome}. */
    public final BucketOutcome recordUsage(BucketOutcome outcome, Quota quota) {
        updateAccountedBytes(estimateHeapBytes());
        BucketLevel level = outcome.level();
        usedFraction = 1 - (float) level.remaining() / Math.max(1, quota.getCapacity());
        if (outcome instanceof Rejected) {
            rejectedUntil = level.fullAt();
        }
        return outcome;
    }

    /**
     * Returns the fraction of the capacity that was in use after the latest request. It may be read without the
     * monitor, as an estimate.
     */
    public final float getUsedFraction() {
        return usedFraction;
    }

    /**
     * Returns the retention priority. Entries with a lower priority are evicted first, and an expired entry has
     * priority 0. A cached copy of stored state ranks below an entry with local-only usage. Within each of these two
     * groups, the priority increases with the used fraction of the bucket, is higher after a rejection, and is highest
     * during a lockout.
     */
    final synchronized int computeRetentionPriority(long now) {
        if (isExpired(now)) {
            return 0;
        }
        // The square root gives a finer resolution for small fractions of a large limit.
        int usageLevel = now < rejectedUntil
                ? USAGE_LEVEL_COUNT + 1
                : (int) Math.ceil(USAGE_LEVEL_COUNT * Math.sqrt(Math.max(0, usedFraction)));
        if (isLocked(now)) {
            usageLevel = now < rejectedUntil ? USAGE_LEVEL_COUNT + 3 : USAGE_LEVEL_COUNT + 2;
        }
        return hasLocalOnlyUsage(now) ? USAGE_LEVEL_COUNT + 1 + usageLevel : usageLevel;
    }

    /** Returns whether this entry is the only record of an active lockout. */
    public boolean isLocked(long now) {
        return false;
    }

    public void markRemoved(long now) {
        removed = true;
        updateAccountedBytes(0);
        sizeDeltaListener = null;
    }

    /** Returns whether this entry can be removed without losing any state. */
    public abstract boolean isExpired(long now);

    /** Returns whether this entry is the only record of permits that are still in use. */
    public boolean hasLocalOnlyUsage(long now) {
        return !isExpired(now);
    }

    /** Returns whether operations on this entry are in progress, so that it must not be removed. */
    public boolean isBusy() {
        return false;
    }
}

package io.ratelimit.internal.store.remote.allowance;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreResult;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The permits that this instance has prefetched for one bucket, in up to two blocks: the block in use, and the next
 * block. Times are measured by the store's clock.
 */
public final class PrefetchBuffer {
    /** The TTL of a block. It is short enough that unused permits are refunded to the store within one second. */
    static final long BLOCK_TTL_NANOS = 800_000_000;

    private static final long NANOS_PER_SECOND = 1_000_000_000;
    /**
     * The ratio of the bucket's capacity to the maximum block size, so that two blocks hold at most 1% of the capacity.
     */
    private static final int BLOCKS_PER_BUCKET = 200;
    /**
     * The minimum number of calls that a block must be expected to serve. A block costs two round trips, so it saves
     * time only if it serves well over two calls.
     */
    private static final int MIN_CALLS_PER_BLOCK = 8;

    /** The permits of one prefetch request. */
    static final class Block {
        private final BucketRequest request;
        private final Receipt receipt;
        private final BucketLevel level;
        private long remainingPermits;

        Block(BucketRequest request, Receipt receipt) {
            this.request = request;
            this.receipt = receipt;
            this.level = receipt.grant().level();
            this.remainingPermits = request.command().permits();
        }

        /**
         * Returns the permits that this block can still grant at {@code now}. A permit is usable only while the stored
         * bucket still counts it, because otherwise it would be granted in addition to a full bucket. A fixed window
         * stops counting permits when the window ends, and a token bucket stops counting them as it refills.
         */
        private long getUsablePermits(long now) {
            long ageNanos = Math.max(0, now - level.decidedAt());
            if (ageNanos >= BLOCK_TTL_NANOS || now >= level.fullAt()) {
                return 0;
            }
            return remainingPermits - (long) Math.ceil(computeRefilledPermits(ageNanos, request.quota()));
        }

        private BucketOutcome grantPermits(Acquisition acquisition, long visiblePermits, long now) {
            BucketLevel newLevel = new BucketLevel(visiblePermits, 0, level.fullAt(), now);
            return new Granted(receipt.withGrant(receipt.grant().transferTo(acquisition, newLevel)));
        }

        /**
         * Creates the refund of the unused permits. Its {@code fullAt} is computed as if only the unused permits had
         * been acquired, because the other permits were used after the prefetch.
         */
        private BucketRequest createRemainderRefund() {
            double usedNanos =
                    (request.command().permits() - remainingPermits) / computeRefilledPermits(1, request.quota());
            long fullAt =
                    level.fullAt() - (request.quota().algorithm() == Algorithm.TOKEN_BUCKET ? (long) usedNanos : 0);
            Grant remainder =
                    receipt.grant().withLevel(new BucketLevel(level.remaining(), 0, fullAt, level.decidedAt()));
            return request.withCommand(new Refund(receipt.withGrant(remainder), remainingPermits, false));
        }

        private boolean needsReplacement(long now) {
            return getUsablePermits(now) <= request.command().permits() / 2
                    || now - level.decidedAt() >= BLOCK_TTL_NANOS * 3 / 4;
        }
    }

    /**
     * Estimates a key's calls and permits per second, as the larger of the counts for the current second and the
     * previous second.
     */
    private static final class RequestRateEstimator {
        private long intervalStart;
        private long callCount;
        private long permitCount;
        private long previousCallCount;
        private long previousPermitCount;

        void recordRequest(long cost, long now) {
            long ageNanos = now - intervalStart;
            if (Math.abs(ageNanos) >= NANOS_PER_SECOND) {
                previousCallCount = ageNanos < 2 * NANOS_PER_SECOND ? callCount : 0;
                previousPermitCount = ageNanos < 2 * NANOS_PER_SECOND ? permitCount : 0;
                callCount = 0;
                permitCount = 0;
                intervalStart = now;
            }
            callCount++;
            permitCount = Math.min(ConfigValue.MAX_PERMITS, permitCount + cost);
        }

        long getCallsPerSecond() {
            return Math.max(callCount, previousCallCount);
        }

        long getPermitsPerSecond() {
            return Math.max(permitCount, previousPermitCount);
        }
    }

    private final RequestRateEstimator rateEstimator = new RequestRateEstimator();
    private final Deque<Block> blocks = new ArrayDeque<>(2);
    private boolean prefetchInFlight;
    /** The remaining permits that the store last reported. */
    private long storeRemainingPermits;

    private static double computeRefilledPermits(long elapsedNanos, Quota quota) {
        return quota.algorithm() == Algorithm.TOKEN_BUCKET
                ? (double) elapsedNanos * quota.limit() / quota.window().nanos()
                : 0;
    }

    /**
     * Grants {@code acquisition} from a block, or returns null if no block can serve it. Releases the blocks that
     * cannot serve it, and adds their refunds to {@code refundRequests}.
     */
    synchronized @Nullable BucketOutcome tryAcquire(
            Acquisition acquisition, Quota quota, long now, List<BucketRequest> refundRequests) {
        long permits = acquisition.permits();
        rateEstimator.recordRequest(permits, now);
        for (Block block = blocks.peek(); block != null; block = blocks.peek()) {
            if (block.getUsablePermits(now) >= permits && block.request.quota().equals(quota)) {
                block.remainingPermits -= permits;
                return block.grantPermits(
                        acquisition,
                        Math.min(quota.getCapacity() - permits, storeRemainingPermits + getBufferedPermits()),
                        now);
            }
            releaseBlock(block, refundRequests);
        }
        return null;
    }

    /**
     * Returns the number of permits to prefetch now, or 0 if no prefetch is due. After a positive result, this method
     * returns 0 until {@link #completePrefetch} is called.
     */
    synchronized long beginPrefetch(BucketRequest request, long now) {
        if (prefetchInFlight
                || blocks.size() == 2
                || (!blocks.isEmpty() && !blocks.getFirst().needsReplacement(now))) {
            return 0;
        }
        Quota quota = request.quota();
        double refillPerSecond = computeRefilledPermits(NANOS_PER_SECOND, quota);
        long blockSize = Math.min(
                quota.getCapacity() / BLOCKS_PER_BUCKET,
                2 * rateEstimator.getPermitsPerSecond() + (long) refillPerSecond);
        double blockTtlSeconds = refillPerSecond > blockSize ? blockSize / refillPerSecond : 1;
        double expectedCallCount = Math.min(
                (double) blockSize / request.command().permits(), rateEstimator.getCallsPerSecond() * blockTtlSeconds);
        prefetchInFlight =
                expectedCallCount >= MIN_CALLS_PER_BLOCK && storeRemainingPermits - blockSize > quota.getCapacity() / 2;
        return prefetchInFlight ? blockSize : 0;
    }

    /** Records the {@code result} of a prefetch, and returns the new block, or null if the permits were not granted. */
    synchronized @Nullable Block completePrefetch(
            BucketRequest request, StoreResult result, List<BucketRequest> refundRequests) {
        prefetchInFlight = false;
        Block block = result.outcome() instanceof Granted granted ? new Block(request, granted.receipt()) : null;
        if (block != null) {
            blocks.add(block);
        }
        updateRemaining(result, request.quota(), refundRequests);
        return block;
    }

    /**
     * Updates the remaining permits from {@code result}, and releases all blocks if at most half of the capacity
     * remains. A result from the failure policy counts as 0 remaining permits, which disables prefetching during an
     * outage.
     */
    synchronized void updateRemaining(StoreResult result, Quota quota, List<BucketRequest> refundRequests) {
        storeRemainingPermits =
                result.failure() == null ? result.outcome().level().remaining() : 0;
        if (storeRemainingPermits <= quota.getCapacity() / 2) {
            releaseAllBlocks(refundRequests);
        }
    }

    synchronized void releaseBlock(Block block, List<BucketRequest> refundRequests) {
        if (blocks.remove(block) && block.remainingPermits > 0) {
            refundRequests.add(block.createRemainderRefund());
        }
    }

    synchronized void releaseAllBlocks(List<BucketRequest> refundRequests) {
        while (!blocks.isEmpty()) {
            releaseBlock(blocks.getFirst(), refundRequests);
        }
    }

    private long getBufferedPermits() {
        return blocks.getFirst().remainingPermits + (blocks.size() == 2 ? blocks.getLast().remainingPermits : 0);
    }

    public synchronized boolean isEmpty() {
        return blocks.isEmpty() && !prefetchInFlight;
    }
}

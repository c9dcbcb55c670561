package io.ratelimit.internal.store.remote;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.cache.BucketCache;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Restores the buckets that the store has evicted or lost, from this instance's cache. Runs on the event loop. */
final class LossRecovery {
    private static final Logger log = LoggerFactory.getLogger(LossRecovery.class);

    private final StoreDriver driver;
    private final BucketReader reader;
    private final long timeoutNanos;
    private final LongAdder restoredCount = new LongAdder();
    private final LogThrottle logThrottle = new LogThrottle();
    private volatile BucketStore.@Nullable DataLoss dataLoss;
    private long handledLossCount;

    LossRecovery(BucketReader reader, Duration timeout) {
        this.driver = reader.store();
        this.reader = reader;
        this.timeoutNanos = timeout.toNanos();
    }

    /**
     * Examines the reply to a CAS that was not applied. If the store has lost a change that the cached bucket contains,
     * merges both states into the entry, so that the next CAS writes the merged state.
     *
     * @return a future that is true if the CAS must be retried, because the bucket was merged or the cause of the loss
     *     is not known yet
     */
    CompletableFuture<Boolean> restoreIfLost(CasAttempt attempt, StoreDriver.CasResult reply) {
        RemoteBucketEntry entry = attempt.entry;
        Instant observedAt;
        synchronized (entry) {
            if (!attempt.detectMissingChanges(reply, reader)) {
                return completedFuture(false);
            }
            observedAt = Ticker.instant(reader.clock().toStoreTime(entry.key, entry.getReceivedAt()));
        }
        BucketRequest request = attempt.pendingRequests.getFirst().request;
        return driver.getEventLoop()
                .runWithTimeout(
                        timeoutNanos,
                        () -> driver.findLossCause(
                                entry.key, observedAt, request.quota().window().isLongTerm()))
                .thenApply(cause -> cause != StoreDriver.LossCause.NONE && restoreBucket(attempt, reply, cause))
                .exceptionally(LossRecovery::isRetryable);
    }

    /**
     * Returns whether the CAS should be retried after {@code failure}, which preserves the cached state until the cause
     * of the loss is known.
     */
    private static boolean isRetryable(Throwable failure) {
        Throwable cause = Futures.unwrapCause(failure);
        return cause instanceof TimeoutException
                || cause instanceof StoreDriver.TransientStoreException
                || cause instanceof StoreDriver.NotAppliedException;
    }

    private boolean restoreBucket(CasAttempt attempt, StoreDriver.CasResult reply, StoreDriver.LossCause cause) {
        synchronized (attempt.entry) {
            attempt.restoreLostState(reply, reader);
        }
        restoredCount.increment();
        if (cause == StoreDriver.LossCause.DATA_LOSS) {
            BucketStore.DataLoss previousLoss = dataLoss;
            BucketStore.DataLoss currentLoss = new BucketStore.DataLoss(
                    Ticker.instant(reader.clock().getCurrentTime()).truncatedTo(ChronoUnit.SECONDS),
                    previousLoss == null ? 1 : previousLoss.restoredBuckets() + 1);
            dataLoss = currentLoss;
            if (logThrottle.recordOccurrence() > 0) {
                log.warn(
                        "The store has lost data in a restart, a failover or a flush. This instance restores its cached"
                                + " buckets, and any other lost usage is reset: address={} restoredBuckets={}",
                        driver.getAddress(),
                        currentLoss.restoredBuckets());
            }
        }
        return true;
    }

    /**
     * Queues a read of every cached bucket after a possible data loss, so that buckets without traffic are also
     * restored.
     */
    void queueVerification(BucketCache<RemoteBucketEntry> entries, Collection<Limit> limits) {
        long lossCount = driver.getPossibleDataLossCount();
        if (lossCount == handledLossCount) {
            return;
        }
        handledLossCount = lossCount;
        for (Limit limit : limits) {
            entries.forEachEntry(limit.getName(), (bucketId, entry) -> {
                synchronized (entry) {
                    Bucket cachedBucket = entry.getCachedBucket();
                    if (cachedBucket != null
                            && !entry.isRemoved()
                            && !cachedBucket.getLastQuota().isConcurrency()) {
                        entry.requestVerification(
                                BucketRequest.of(
                                        BucketKey.of(limit, (BucketId) bucketId),
                                        cachedBucket.getLastQuota(),
                                        Peek.of(1)),
                                cachedBucket.getExpiresAt());
                    }
                }
            });
        }
    }

    long getRestoredCount() {
        return restoredCount.sum();
    }

    BucketStore.@Nullable DataLoss getDataLoss() {
        return dataLoss;
    }
}

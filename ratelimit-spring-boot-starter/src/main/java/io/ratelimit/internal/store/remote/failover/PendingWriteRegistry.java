package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.spi.Ticker;
import java.time.temporal.ChronoUnit;
import java.util.Iterator;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * An index of the entries that have {@link PendingWrites} or a {@link Lease}. All indexed entries are in the bucket
 * cache, so the cache budget also bounds this index.
 */
public final class PendingWriteRegistry {

    private static final Logger log = LoggerFactory.getLogger(PendingWriteRegistry.class);

    private final Map<String, FailoverEntry> entriesWithPendingWrites = new ConcurrentHashMap<>();
    private final Map<String, FailoverEntry> entriesWithLeases = new ConcurrentHashMap<>();

    /** The id of this instance in a stored lease. */
    final long leaseHolderId = UUID.randomUUID().getLeastSignificantBits();

    private final LongAdder discardedCount = new LongAdder();
    private final LogThrottle logThrottle = new LogThrottle();
    private final LogThrottle lostLeaseLogThrottle = new LogThrottle();

    void registerPendingWrites(FailoverEntry entry) {
        entriesWithPendingWrites.put(entry.key, entry);
    }

    void unregisterPendingWrites(FailoverEntry entry) {
        entriesWithPendingWrites.remove(entry.key, entry);
    }

    void registerLease(FailoverEntry entry) {
        entriesWithLeases.put(entry.key, entry);
    }

    void unregisterLease(FailoverEntry entry) {
        entriesWithLeases.remove(entry.key, entry);
    }

    public boolean isEmpty() {
        return entriesWithPendingWrites.isEmpty() && entriesWithLeases.isEmpty();
    }

    void recordLostLease(Limit limit, long activePermits) {
        limit.getStatistics().lostLeaseCount.increment();
        if (lostLeaseLogThrottle.recordOccurrence() > 0) {
            log.warn(
                    "A lease was lost while its calls are still running, so the limit may have been exceeded: limit={} permits={}",
                    limit.getName(),
                    activePermits);
        }
    }

    void recordDiscardedWrites(PendingWrites pendingWrites, String reason, long now) {
        discardedCount.increment();
        logUnwrittenUsage(pendingWrites, now);
        if (logThrottle.recordOccurrence() > 0) {
            log.warn(
                    "Discarded pending bucket writes: limit={} reason={} discardedCount={}",
                    pendingWrites.flushRequest.getLimit().getName(),
                    reason,
                    discardedCount.sum());
        }
    }

    /**
     * Logs the unwritten usage of a long-term window, in enough detail for billing. The permits of an unconfirmed write
     * are logged separately, because the store may have applied that write.
     */
    private static void logUnwrittenUsage(PendingWrites pendingWrites, long now) {
        BucketRequest request = pendingWrites.flushRequest;
        UnconfirmedWrite unconfirmedWrite = pendingWrites.getUnconfirmedWrite();
        long permits = pendingWrites.getNetPermits(now);
        long unconfirmedPermits = unconfirmedWrite == null ? 0 : unconfirmedWrite.getUsageChange();
        if (request.quota().window().isLongTerm() && (permits != 0 || unconfirmedPermits != 0)) {
            log.warn(
                    "Usage was not written to the store: limit={} bucketId={} permits={} possiblyStoredPermits={} window={} at={}",
                    request.getLimit().getName(),
                    request.key().getId(),
                    permits,
                    unconfirmedPermits,
                    request.quota().window(),
                    Ticker.instant(now).truncatedTo(ChronoUnit.SECONDS));
        }
    }

    public void logUnflushedWrites(long now) {
        for (FailoverEntry entry : entriesWithPendingWrites.values()) {
            synchronized (entry) {
                PendingWrites pendingWrites = entry.getPendingWrites();
                if (pendingWrites != null) {
                    logUnwrittenUsage(pendingWrites, now);
                }
            }
        }
        if (!entriesWithPendingWrites.isEmpty()) {
            log.warn("Discarded pending bucket writes: reason=shutdown buckets={}", entriesWithPendingWrites.size());
        }
    }

    Iterator<FailoverEntry> iterator() {
        return Stream.concat(entriesWithLeases.values().stream(), entriesWithPendingWrites.values().stream())
                .iterator();
    }

    /** Returns the number of buckets that have pending writes. */
    public int getPendingBucketCount() {
        return entriesWithPendingWrites.size();
    }

    public long getDiscardedCount() {
        return discardedCount.sum();
    }
}

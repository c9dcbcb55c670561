package io.ratelimit.internal.policy.sync;

import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.StoredPolicy;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.internal.policy.replication.Replica;
import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.internal.policy.repository.Repository;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;

/** Deletes expired policies from the repository, and removes expired tombstones and receipts. Not thread-safe. */
final class ExpiredPolicyCleaner {
    private static final long EVICTION_INTERVAL_MILLIS = 60_000;

    private static final long PURGE_INTERVAL_MILLIS = Duration.ofHours(1).toMillis();
    private static final long HISTORY_RETENTION_MILLIS = Duration.ofDays(180).toMillis();

    private final Repository repository;
    private final Replica replica;
    private final PolicyRegistry registry;
    private final LongSupplier clock;
    private long lastEvictionMillis;
    private long lastPurgeMillis;

    ExpiredPolicyCleaner(Repository repository, Replica replica, PolicyRegistry registry, LongSupplier clock) {
        this.repository = repository;
        this.replica = replica;
        this.registry = registry;
        this.clock = clock;
    }

    /**
     * Processes one page of each cleanup task. The replica must be synchronized with the repository. Returns whether
     * more work is pending, so that the cleanup should run again immediately.
     */
    boolean runCleanup() {
        if (!deleteExpiredPolicies() || !replica.removeExpiredTombstones()) {
            return false;
        }
        boolean hasMoreExpired = false;
        if (clock.getAsLong() - lastEvictionMillis >= EVICTION_INTERVAL_MILLIS) {
            hasMoreExpired = replica.evictExpiredEntries();
            lastEvictionMillis = hasMoreExpired ? lastEvictionMillis : clock.getAsLong();
        }
        return hasMoreExpired || purgeHistory() || registry.hasExpiredEntries() || replica.hasPendingCleanup();
    }

    /**
     * Purges one page of history if a purge is due, and returns whether more pages remain. A failed purge is retried
     * only after {@link #PURGE_INTERVAL_MILLIS}.
     */
    private boolean purgeHistory() {
        long nowMillis = clock.getAsLong();
        if (nowMillis - lastPurgeMillis < PURGE_INTERVAL_MILLIS) {
            return false;
        }
        lastPurgeMillis = nowMillis;
        boolean hasMore = repository.purgeHistory(nowMillis - HISTORY_RETENTION_MILLIS);
        lastPurgeMillis = hasMore ? 0 : nowMillis;
        return hasMore;
    }

    private boolean deleteExpiredPolicies() {
        List<Entry> expiredEntries = new ArrayList<>(registry.getExpiredEntries(Repository.PAGE_SIZE));
        expiredEntries.addAll(replica.scanExpiredPolicies());
        Map<Entry, Entry> tombstonesByEntry = new LinkedHashMap<>();
        for (Entry policyEntry : expiredEntries) {
            Map<?, ?> fields = PolicyInput.parseJsonObject(policyEntry.body());
            if (fields.get("keyType") != null
                    && registry.isInScope(fields.get("keyPrefix"))
                    && fields.get("limitName") instanceof String limitName) {
                registry.markDefinitionExpired(limitName);
            }
            tombstonesByEntry.put(
                    policyEntry,
                    new Entry(
                            policyEntry.id(),
                            Entry.Kind.DELETED,
                            Math.max(clock.getAsLong(), policyEntry.version() + 1),
                            StoredPolicy.serializeTombstone(fields, Actor.EXPIRY.user())));
        }
        boolean succeeded = replica.retryWrite(() -> writeTombstones(tombstonesByEntry));
        if (succeeded) {
            registry.clearOrphanTracking();
        }
        return succeeded;
    }

    private boolean writeTombstones(Map<Entry, Entry> tombstonesByEntry) {
        // Skip the policies that another instance has deleted, or an operator has renewed, since they were read.
        tombstonesByEntry.keySet().removeIf(policyEntry -> !replica.isCurrentVersion(policyEntry));
        List<Entry> tombstones = new ArrayList<>(tombstonesByEntry.values());
        registry.streamOrphanedOverrides()
                .map(orphan -> replica.createNextVersion(
                        orphan.getId(),
                        Entry.Kind.DELETED,
                        StoredPolicy.serializePolicy(orphan, Actor.EXPIRY.user(), null)))
                .forEach(tombstones::add);
        return tombstones.isEmpty() || replica.writeEntries(tombstones, List.copyOf(tombstonesByEntry.keySet()));
    }
}

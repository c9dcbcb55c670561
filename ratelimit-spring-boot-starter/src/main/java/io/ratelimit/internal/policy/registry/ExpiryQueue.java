package io.ratelimit.internal.policy.registry;

import io.ratelimit.internal.policy.replication.EntryIndex;
import io.ratelimit.internal.policy.replication.PackedEntry;
import io.ratelimit.internal.policy.repository.Retention;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Queue;

/**
 * A priority queue of temporary policies, ordered by expiry time. Replaced entries are removed in batches. Not
 * thread-safe.
 */
final class ExpiryQueue {
    private static final int MIN_COMPACTION_THRESHOLD = 64;

    private final EntryIndex entries;
    private final Queue<PackedEntry> queue =
            new PriorityQueue<>(Comparator.comparingLong(PackedEntry::getExpiresAtMillis));
    private int staleEntryCount;

    ExpiryQueue(EntryIndex entries) {
        this.entries = entries;
    }

    void add(PackedEntry policyEntry) {
        if (policyEntry.getExpiresAtMillis() != Retention.NEVER) {
            queue.add(policyEntry);
        }
    }

    void markReplaced(PackedEntry policyEntry) {
        if (policyEntry.getExpiresAtMillis() != Retention.NEVER
                && ++staleEntryCount > MIN_COMPACTION_THRESHOLD + queue.size() / 16) {
            queue.removeIf(entry -> !entries.containsEntry(entry));
            staleEntryCount = 0;
        }
    }

    /** Removes and returns the entries that have expired by {@code nowMillis}. Replaced entries are discarded. */
    List<PackedEntry> pollExpiredEntries(long nowMillis) {
        List<PackedEntry> expiredEntries = new ArrayList<>();
        while (!queue.isEmpty() && queue.element().getExpiresAtMillis() <= nowMillis) {
            PackedEntry entry = queue.remove();
            if (entries.containsEntry(entry)) {
                expiredEntries.add(entry);
            }
        }
        return expiredEntries;
    }
}

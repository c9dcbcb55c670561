package io.ratelimit.internal.policy.replication;

import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.internal.policy.repository.Repository;
import io.ratelimit.internal.policy.repository.Retention;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.Predicate;

/**
 * Tracks the entries that are still in the repository but are not cached by this instance, because they had expired
 * when they were read. Scans the log to find these entries again for deletion.
 */
final class ExpiredEntryScanner {
    private static final long NO_CURSOR = Long.MAX_VALUE;

    /**
     * The time for which the tombstone scan pauses after an already expired tombstone is read. Such a tombstone may
     * come from a repair by an instance of an earlier release, which writes back every tombstone. Removing tombstones
     * during that repair would make it restart indefinitely.
     */
    private static final long SCAN_DELAY_MILLIS = 60_000;

    private final Repository repository;
    private final Function<Entry, Retention> retentionResolver;
    private final ExpiredDigestTable expiredPolicies = new ExpiredDigestTable();

    // Each cursor is the revision after which its scan resumes, or NO_CURSOR.
    private long policyCursor = NO_CURSOR;
    private long tombstoneCursor = NO_CURSOR;

    /** The time by which all tombstones have expired in the page at which the scan has stopped. */
    private long tombstonesExpireAtMillis;

    private long scanPausedUntilMillis;

    ExpiredEntryScanner(Repository repository, Function<Entry, Retention> retentionResolver) {
        this.repository = repository;
        this.retentionResolver = retentionResolver;
    }

    /** Returns the contribution of the tracked expired policies to the head's digest. */
    long getDigest() {
        return expiredPolicies.getDigestSum();
    }

    boolean containsPolicy(Entry entry) {
        return expiredPolicies.containsEntry(entry);
    }

    /** Tracks an uncached {@code entry} whose revision is greater than {@code afterRevision}. */
    void trackEntry(Entry entry, Retention retention, long afterRevision, long nowMillis) {
        if (entry.kind() == Entry.Kind.POLICY) {
            policyCursor = expiredPolicies.isEmpty() ? afterRevision : Math.min(policyCursor, afterRevision);
            expiredPolicies.add(entry);
        } else {
            tombstoneCursor = Math.min(tombstoneCursor, afterRevision);
            if (nowMillis >= retention.expiresAtMillis()) {
                scanPausedUntilMillis = nowMillis + SCAN_DELAY_MILLIS;
            }
        }
    }

    void untrackPolicy(String id) {
        expiredPolicies.remove(id);
    }

    /** Clears the tracked policies. Called before the whole log is read again. */
    void clearPolicies() {
        expiredPolicies.clear();
    }

    /** Returns whether the policy scan or the tombstone scan has another page to read at {@code nowMillis}. */
    boolean hasPendingWork(long nowMillis) {
        return (!expiredPolicies.isEmpty() && policyCursor != NO_CURSOR) || isTombstoneScanDue(nowMillis);
    }

    private boolean isTombstoneScanDue(long nowMillis) {
        return tombstoneCursor != NO_CURSOR && nowMillis >= Math.max(tombstonesExpireAtMillis, scanPausedUntilMillis);
    }

    /** Returns the expired policies in the next page. After the last page, the scan restarts if any policies remain. */
    List<Entry> scanExpiredPolicies() {
        if (expiredPolicies.isEmpty()) {
            return List.of();
        }
        Repository.Page page = repository.readPageAfter(policyCursor == NO_CURSOR ? 0 : policyCursor);
        policyCursor = page.isLast() ? NO_CURSOR : page.endRevision();
        return page.entries().stream().filter(expiredPolicies::containsEntry).toList();
    }

    /**
     * Passes the expired tombstones in the next page to {@code removeEntries}. The cursor advances only if the removal
     * succeeds and the page has no uncached tombstones that expire later. Returns false if the removal fails.
     */
    boolean removeExpiredTombstones(long nowMillis, Predicate<List<Entry>> removeEntries) {
        if (!isTombstoneScanDue(nowMillis)) {
            return true;
        }
        Repository.Page page = repository.readPageAfter(tombstoneCursor);
        List<Entry> expiredTombstones = new ArrayList<>();
        long latestExpiryMillis = 0;
        for (Entry entry : page.entries()) {
            Retention retention = entry.kind() == Entry.Kind.DELETED ? retentionResolver.apply(entry) : null;
            if (retention == null || nowMillis < retention.cachedUntilMillis()) {
                continue;
            }
            if (nowMillis >= retention.expiresAtMillis()) {
                expiredTombstones.add(entry);
            } else {
                latestExpiryMillis = Math.max(latestExpiryMillis, retention.expiresAtMillis());
            }
        }
        // Advance the cursor before the removal: a retry synchronizes the replica, which may track more tombstones and
        // move the cursor back.
        long previousCursor = tombstoneCursor;
        tombstoneCursor = page.isLast() ? NO_CURSOR : page.endRevision();
        boolean removed = false;
        try {
            removed = expiredTombstones.isEmpty() || removeEntries.test(expiredTombstones);
        } finally {
            if (!removed || latestExpiryMillis > 0) {
                tombstoneCursor = Math.min(tombstoneCursor, previousCursor);
            }
        }
        tombstonesExpireAtMillis = removed ? latestExpiryMillis : 0;
        return removed;
    }
}

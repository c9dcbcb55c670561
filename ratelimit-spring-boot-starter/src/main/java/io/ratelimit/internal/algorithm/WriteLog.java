package io.ratelimit.internal.algorithm;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An immutable record of the latest write by each recent writer of a stored bucket. Times are milliseconds since the
 * epoch, except for {@code retainUntilNanos}.
 *
 * <p>The log serves two purposes. First, a writer that received no reply looks up its entry to find out whether its
 * write was applied, even after other writers have changed the bucket. Second, two copies of a bucket that have
 * diverged, because the store lost data, can be merged: the difference between two entries of one writer is the usage
 * that one copy lacks.
 *
 * <p>The stored format has space for a limited number of entries. The oldest entries are removed, which
 * {@code truncation} records.
 *
 * @param startedAt when the log was created
 * @param resetAt when the bucket was last reset; 0 if it was never reset
 * @param retainUntilNanos the time until which the bucket is retained, even if it is full
 */
record WriteLog(long startedAt, Truncation truncation, long resetAt, List<Entry> entries, long retainUntilNanos) {

    /** The lowest id of a {@link UsageImport}. Lower ids belong to a {@link BucketWriter}. */
    static final int FIRST_IMPORT_ID = 1 << 27;

    /** An entry stores this many bits of its {@code permits}, as a signed number. Sums wrap around. */
    static final int PERMIT_BITS = 49;

    /**
     * The latest write of one writer.
     *
     * @param permits the total permits that this writer has added to the bucket's usage, minus the permits that it has
     *     refunded
     */
    record Entry(int writerId, long writtenAt, long permits) {
        Entry {
            permits = wrapPermits(permits);
        }

        boolean isImport() {
            return writerId >= FIRST_IMPORT_ID;
        }
    }

    static long wrapPermits(long permits) {
        return permits << (Long.SIZE - PERMIT_BITS) >> (Long.SIZE - PERMIT_BITS);
    }

    static long toMillis(long nanos) {
        return nanos / 1_000_000;
    }

    /** Returns the time at or before which the log may lack writes, or 0 if the log is complete. */
    long getTruncatedAt() {
        return truncation.truncatedAt();
    }

    WriteLog withTruncation(Truncation newTruncation) {
        return new WriteLog(startedAt, newTruncation, resetAt, entries, retainUntilNanos);
    }

    @Nullable
    Entry findEntry(int writerId) {
        for (Entry entry : entries) {
            if (entry.writerId() == writerId) {
                return entry;
            }
        }
        return null;
    }

    /** Returns a log in which {@code entry} replaces its writer's earlier entry. */
    WriteLog withEntry(Entry entry) {
        List<Entry> updatedEntries = new ArrayList<>(entries);
        updatedEntries.removeIf(existingEntry -> existingEntry.writerId() == entry.writerId());
        updatedEntries.add(entry);
        return new WriteLog(startedAt, truncation, resetAt, updatedEntries, retainUntilNanos);
    }

    WriteLog withReset(long now) {
        long latestWriteTime =
                entries.stream().mapToLong(Entry::writtenAt).reduce(Math.max(resetAt, getTruncatedAt()), Math::max);
        return new WriteLog(
                startedAt, truncation, Math.max(toMillis(now), latestWriteTime + 1), entries, retainUntilNanos);
    }

    WriteLog withRetentionUntil(long deadlineNanos) {
        return new WriteLog(startedAt, truncation, resetAt, entries, Math.max(retainUntilNanos, deadlineNanos));
    }

    /**
     * Returns the timestamp for a new entry, which is later than {@code previousWriteTime}, every dropped entry and
     * {@code resetAt}.
     */
    long chooseWriteTime(long previousWriteTime, long now) {
        return Math.max(toMillis(now), Math.max(previousWriteTime, Math.max(getTruncatedAt(), resetAt)) + 1);
    }

    /** Returns the time of the latest entry in {@code slot}, or the slot's mark if the log has no such entry. */
    long getLatestSlotTime(int slot) {
        long latestTime = truncation.marks().getMark(slot);
        for (Entry entry : entries) {
            if (!entry.isImport() && BucketWriter.getSlot(entry.writerId()) == slot) {
                latestTime = Math.max(latestTime, entry.writtenAt());
            }
        }
        return latestTime;
    }

    int estimateHeapBytes() {
        int slotCount = truncation.marks().getSlotCount();
        return 140 + 36 * entries.size() + (slotCount == 0 ? 0 : 40 + Integer.BYTES * slotCount);
    }

    /** Returns the entries of this log that {@code otherLog} has never contained. */
    List<Entry> findEntriesMissingFrom(WriteLog otherLog) {
        return entries.stream()
                .filter(entry -> {
                    Entry otherEntry = otherLog.findEntry(entry.writerId());
                    return entry.writtenAt()
                            > (otherEntry == null ? otherLog.getTruncatedAt() : otherEntry.writtenAt());
                })
                .toList();
    }

    /** Returns a log without its oldest entry. Import entries written after {@code keepImportsAfter} are dropped last. */
    WriteLog dropOldestEntry(long keepImportsAfter) {
        Entry oldestEntry = Collections.min(
                entries,
                Comparator.comparing((Entry entry) -> entry.isImport() && entry.writtenAt() > keepImportsAfter)
                        .thenComparingLong(Entry::writtenAt));
        List<Entry> keptEntries = new ArrayList<>(entries);
        keptEntries.remove(oldestEntry);
        return new WriteLog(
                startedAt, truncation.withDroppedEntry(oldestEntry), resetAt, keptEntries, retainUntilNanos);
    }
}

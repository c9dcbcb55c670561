package io.ratelimit.internal.policy.repository;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A log of entries, each with a unique revision. The methods that read or write the log block, and throw on failure.
 */
public interface Repository extends AutoCloseable {
    /** The maximum number of entries in a page. */
    int PAGE_SIZE = 500;

    /**
     * The state of the whole log.
     *
     * @param digest the sum of the digests of the current policies, as computed by the last writer. A mismatch with an
     *     instance's own digest shows that writes were lost.
     */
    record Head(long revision, long digest) {
        public static final Head EMPTY = new Head(0, 0);
    }

    /** A page of entries and the head, read atomically. The next page starts after {@code endRevision}. */
    record Page(Head head, List<Entry> entries, long endRevision) {
        /**
         * Creates a page from the result of a read.
         *
         * @param readCount the number of entries that were read, including entries that could not be parsed
         * @param lastRevision the revision of the last entry that was read
         */
        static Page of(Head head, List<Entry> entries, int readCount, long lastRevision) {
            return new Page(head, entries, readCount < PAGE_SIZE ? head.revision() : lastRevision);
        }

        public boolean isLast() {
            return endRevision >= head.revision();
        }
    }

    /** Returns {@code memory}, {@code redis} or {@code jdbc}. */
    String getType();

    /** Returns whether other instances, or this application after a restart, can read the repository. */
    default boolean isShared() {
        return true;
    }

    /** Returns this application's key prefix if other applications write to the same log, and otherwise null. */
    default @Nullable String getApplicationScope() {
        return null;
    }

    /** Returns a warning that explains why written entries may be lost, or null if the repository is durable. */
    default @Nullable String getDurabilityWarning() {
        return null;
    }

    /** Returns the first page of the entries whose revision is greater than {@code revision}. */
    Page readPageAfter(long revision);

    /**
     * Atomically adds {@code addedEntries}, removes {@code removedEntries} and sets the head to {@code newHead}. The
     * added entries get consecutive revisions, the last of which is the revision of {@code newHead}.
     *
     * @return false, without changing anything, if the current head is not {@code expectedHead}
     */
    boolean appendEntries(Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries);

    /**
     * Deletes one page of history that is older than {@code beforeMillis}, if this repository retains removed entries
     * as history. A policy's history is deleted only if the policy has no current or later version. Returns whether
     * more pages may remain.
     */
    default boolean purgeHistory(long beforeMillis) {
        return false;
    }

    @Override
    default void close() {}
}

package io.ratelimit.internal.policy.replication;

import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.internal.policy.repository.Repository;
import io.ratelimit.internal.policy.repository.Retention;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * This instance's copy of a repository. Not thread-safe.
 *
 * <p>The replica reads the log incrementally, from the last revision that it has read. Each write is a compare-and-swap
 * on the head, so a writer has always read all earlier writes. If the head's digest differs from the replica's digest,
 * one side has lost writes, for example because Redis restarted empty or failed over to a lagging node. The replica
 * then reads the whole log, and writes back the entries that the repository lacks. Every instance repairs the
 * repository in this way, so the latest version of each entry prevails, whether it is a policy or a tombstone.
 *
 * <p>An entry whose {@link Retention#cachedUntilMillis} has passed still supersedes earlier versions, but is neither
 * cached nor written back.
 */
public final class Replica {
    private static final Logger log = LoggerFactory.getLogger(Replica.class);
    private static final int MAX_WRITE_ATTEMPTS = 10;

    /**
     * A change to the cached entry for one id. {@code before} is null for an addition, and {@code after} is null for a
     * removal. {@code body} is the body of {@code after}, or empty.
     */
    public record EntryChange(
            @Nullable PackedEntry before, @Nullable PackedEntry after, String body) {}

    private final Repository repository;
    private final EntryIndex localIndex;
    private final Function<Entry, Retention> retentionResolver;
    private final LongSupplier clock;
    private final Consumer<List<EntryChange>> listener;
    private final ExpiredEntryScanner expiredEntryScanner;
    private final BodyCompressor compressor = new BodyCompressor();
    private volatile Repository.Head head = Repository.Head.EMPTY;

    /**
     * Creates a replica that caches its entries in {@code localIndex}.
     *
     * @param clock supplies the current time in milliseconds since the epoch
     * @param listener receives the changes to {@code localIndex}, regardless of which instance wrote them
     */
    public Replica(
            Repository repository,
            EntryIndex localIndex,
            Function<Entry, Retention> retentionResolver,
            LongSupplier clock,
            Consumer<List<EntryChange>> listener) {
        this.repository = repository;
        this.localIndex = localIndex;
        this.retentionResolver = retentionResolver;
        this.clock = clock;
        this.listener = listener;
        this.expiredEntryScanner = new ExpiredEntryScanner(repository, retentionResolver);
    }

    /** Returns the revision of the latest known head. This method is thread-safe. */
    public long getRevision() {
        return head.revision();
    }

    public @Nullable Entry findEntry(String id) {
        PackedEntry packedEntry = localIndex.findEntry(id);
        return packedEntry == null ? null : packedEntry.toEntry();
    }

    /** Creates an entry whose version is greater than that of the cached entry for {@code id}. Does not write it. */
    public Entry createNextVersion(String id, Entry.Kind kind, String body) {
        PackedEntry previousEntry = localIndex.findEntry(id);
        return new Entry(
                id,
                kind,
                Math.max(clock.getAsLong(), previousEntry == null ? 0 : previousEntry.getVersion() + 1),
                body);
    }

    /** Returns whether {@code policyEntry} was still the latest version at the last {@link #syncWithRepository}. */
    public boolean isCurrentVersion(Entry policyEntry) {
        return localIndex.findEntry(policyEntry.id()) == null
                ? expiredEntryScanner.containsPolicy(policyEntry)
                : policyEntry.equals(findEntry(policyEntry.id()));
    }

    /**
     * Reads new entries, and repairs the repository if it has lost writes. Returns false if a concurrent write
     * conflicted with the repair, in which case the caller must retry.
     */
    public boolean syncWithRepository() {
        Repository.Head latestHead = readPages(head.revision(), repository.readPageAfter(head.revision()), page -> {});
        if (latestHead.revision() < head.revision() || latestHead.digest() != computeHeadDigest(localIndex)) {
            return repairRepository();
        }
        head = latestHead;
        return true;
    }

    /**
     * Writes {@code entries}. Returns false, without writing, if another write has committed since the last
     * {@link #syncWithRepository}.
     */
    public boolean writeEntries(List<Entry> entries) {
        return writeEntries(entries, List.of());
    }

    /**
     * Writes {@code entries} and removes {@code removedEntries}. Returns false, without writing, if another write has
     * committed since the last {@link #syncWithRepository}.
     *
     * @param removedEntries must include every entry that {@code entries} replace and that may not be cached. Cached
     *     entries that are replaced are removed automatically.
     */
    public boolean writeEntries(List<Entry> entries, List<Entry> removedEntries) {
        Repository.Head expectedHead = head;
        Repository.Head newHead = appendEntries(expectedHead, localIndex, entries, removedEntries);
        if (newHead != null) {
            head = newHead;
            applyEntries(entries, expectedHead.revision());
        }
        return newHead != null;
    }

    /**
     * Runs {@code writeAttempt} up to {@link #MAX_WRITE_ATTEMPTS} times, and synchronizes between attempts, so that
     * concurrent writers do not starve the write. Returns whether an attempt succeeded.
     */
    public boolean retryWrite(BooleanSupplier writeAttempt) {
        for (int attemptCount = 1; !writeAttempt.getAsBoolean(); attemptCount++) {
            if (attemptCount == MAX_WRITE_ATTEMPTS || !syncWithRepository()) {
                return false;
            }
        }
        return true;
    }

    /** Returns the next page of the policies that are not cached because they had expired when they were read. */
    public List<Entry> scanExpiredPolicies() {
        return expiredEntryScanner.scanExpiredPolicies();
    }

    /** Removes one page of expired, uncached tombstones. Returns false if concurrent writes prevented the removal. */
    public boolean removeExpiredTombstones() {
        return expiredEntryScanner.removeExpiredTombstones(clock.getAsLong(), this::removeEntries);
    }

    /** Returns whether {@link #scanExpiredPolicies} or {@link #removeExpiredTombstones} has pending work. */
    public boolean hasPendingCleanup() {
        return expiredEntryScanner.hasPendingWork(clock.getAsLong());
    }

    /**
     * Removes one page of expired receipts and tombstones from the repository and from the cache. Returns whether more
     * pages may remain.
     */
    public boolean evictExpiredEntries() {
        long nowMillis = clock.getAsLong();
        List<PackedEntry> expiredEntries = localIndex
                .streamEntries()
                .filter(entry -> entry.getKind() != Entry.Kind.POLICY && nowMillis >= entry.getExpiresAtMillis())
                .limit(Repository.PAGE_SIZE)
                .toList();
        if (expiredEntries.isEmpty()
                || !removeEntries(
                        expiredEntries.stream().map(PackedEntry::toEntry).toList())) {
            return false;
        }
        expiredEntries.stream().filter(localIndex::containsEntry).forEach(entry -> localIndex.remove(entry.getId()));
        return expiredEntries.size() == Repository.PAGE_SIZE;
    }

    private boolean removeEntries(List<Entry> expiredEntries) {
        return retryWrite(() -> writeEntries(List.of(), expiredEntries));
    }

    /**
     * Applies {@code firstPage}, which starts after {@code revision}, and all later pages. Passes each page to
     * {@code pageConsumer} after applying it, and returns the head of the last page.
     */
    private Repository.Head readPages(long revision, Repository.Page firstPage, Consumer<List<Entry>> pageConsumer) {
        long afterRevision = revision;
        for (Repository.Page page = firstPage; ; page = repository.readPageAfter(afterRevision)) {
            applyEntries(page.entries(), afterRevision);
            pageConsumer.accept(page.entries());
            if (page.isLast()) {
                return page.head();
            }
            afterRevision = page.endRevision();
        }
    }

    private void applyEntries(List<Entry> entries, long afterRevision) {
        List<EntryChange> changes = new ArrayList<>();
        for (Entry entry : entries) {
            if (!localIndex.needsUpdate(entry)) {
                continue;
            }
            expiredEntryScanner.untrackPolicy(entry.id());
            Retention retention = retentionResolver.apply(entry);
            if (clock.getAsLong() < retention.cachedUntilMillis()) {
                PackedEntry packedEntry = new PackedEntry(entry, retention.expiresAtMillis(), compressor);
                changes.add(new EntryChange(localIndex.put(entry, packedEntry), packedEntry, entry.body()));
            } else {
                expiredEntryScanner.trackEntry(entry, retention, afterRevision, clock.getAsLong());
                changes.add(new EntryChange(localIndex.remove(entry.id()), null, ""));
            }
        }
        if (!changes.isEmpty()) {
            listener.accept(changes);
        }
    }

    private boolean repairRepository() {
        EntryIndex remoteIndex = new EntryIndex();
        Repository.Page firstPage = repository.readPageAfter(0);
        expiredEntryScanner.clearPolicies();
        Repository.Head remoteHead =
                readPages(0, firstPage, page -> page.forEach(entry -> recordRemoteEntry(remoteIndex, entry)));
        if (!remoteHead.equals(firstPage.head()) && remoteHead.digest() != computeHeadDigest(remoteIndex)) {
            // The repository changed during the read, and may have lost the entries of the earlier pages.
            return false;
        }
        evictObsoleteEntries(remoteIndex);
        List<PackedEntry> missingEntries = localIndex
                .streamEntries()
                .filter(entry -> !remoteIndex.containsEntry(entry))
                .toList();
        for (int offset = 0;
                offset < missingEntries.size() || remoteHead.digest() != computeHeadDigest(remoteIndex);
                offset += Repository.PAGE_SIZE) {
            List<Entry> page =
                    missingEntries
                            .subList(offset, Math.min(offset + Repository.PAGE_SIZE, missingEntries.size()))
                            .stream()
                            .map(PackedEntry::toEntry)
                            .toList();
            remoteHead = appendEntries(remoteHead, remoteIndex, page, List.of());
            if (remoteHead == null) {
                return false;
            }
            page.forEach(entry -> recordRemoteEntry(remoteIndex, entry));
        }
        if (!missingEntries.isEmpty()) {
            log.warn(
                    "Restored policies that the repository had lost: repository={} entries={} revision={}",
                    repository.getType(),
                    missingEntries.size(),
                    remoteHead.revision());
        }
        head = remoteHead;
        return true;
    }

    /**
     * Records the repository's {@code entry} in {@code remoteIndex} if its id is cached locally. If the entry equals
     * the local entry, both indexes share one {@link PackedEntry}.
     */
    private void recordRemoteEntry(EntryIndex remoteIndex, Entry entry) {
        PackedEntry localEntry = localIndex.findEntry(entry.id());
        if (localEntry == null) {
            remoteIndex.remove(entry.id());
        } else if (remoteIndex.needsUpdate(entry)) {
            remoteIndex.put(
                    entry,
                    entry.equals(localEntry.toEntry())
                            ? localEntry
                            : new PackedEntry(entry, Retention.NEVER, compressor));
        }
    }

    private void evictObsoleteEntries(EntryIndex remoteIndex) {
        long nowMillis = clock.getAsLong();
        List<EntryChange> changes = localIndex
                .streamEntries()
                .filter(entry -> remoteIndex.findEntry(entry.getId()) == null
                        && nowMillis >= retentionResolver.apply(entry.toEntry()).cachedUntilMillis())
                .map(entry -> new EntryChange(localIndex.remove(entry.getId()), null, ""))
                .toList();
        if (!changes.isEmpty()) {
            listener.accept(changes);
        }
    }

    /**
     * Appends {@code addedEntries}, and removes {@code explicitRemovals} and the entries that are replaced.
     *
     * @param index the entries that the repository contains at {@code expectedHead}
     * @return the new head, or null if the repository's head is no longer {@code expectedHead}
     */
    private Repository.@Nullable Head appendEntries(
            Repository.Head expectedHead, EntryIndex index, List<Entry> addedEntries, List<Entry> explicitRemovals) {
        Set<String> explicitRemovalIds =
                explicitRemovals.stream().map(Entry::id).collect(Collectors.toSet());
        List<Entry> removedEntries = new ArrayList<>(explicitRemovals);
        addedEntries.stream()
                .filter(entry -> !explicitRemovalIds.contains(entry.id()))
                .map(entry -> index.findEntry(entry.id()))
                .filter(Objects::nonNull)
                .map(PackedEntry::toEntry)
                .forEach(removedEntries::add);
        Repository.Head newHead = new Repository.Head(
                Math.max(expectedHead.revision(), head.revision()) + Math.max(1, addedEntries.size()),
                computeHeadDigest(index) + sumDigests(addedEntries) - sumDigests(removedEntries));
        return repository.appendEntries(expectedHead, newHead, addedEntries, removedEntries) ? newHead : null;
    }

    private long computeHeadDigest(EntryIndex index) {
        return index.getDigest() + expiredEntryScanner.getDigest();
    }

    private static long sumDigests(List<Entry> entries) {
        return entries.stream().mapToLong(Entry::computeDigest).sum();
    }
}

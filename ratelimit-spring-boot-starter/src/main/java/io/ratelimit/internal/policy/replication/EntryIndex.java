package io.ratelimit.internal.policy.replication;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.policy.repository.Entry;
import java.util.Arrays;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The latest entry for each id, and the digest of those entries. Any thread may look up entries, but only a
 * {@link Replica} modifies the index.
 */
public final class EntryIndex {
    private final NavigableMap<byte[], PackedEntry> entries = new ConcurrentSkipListMap<>(Arrays::compareUnsigned);
    private long digest;

    public @Nullable PackedEntry findEntry(String id) {
        return entries.get(id.getBytes(UTF_8));
    }

    /** Returns the entries with an id greater than {@code afterId}, in id order. */
    public Stream<PackedEntry> streamEntriesAfter(String afterId) {
        return entries.tailMap(afterId.getBytes(UTF_8), false).values().stream();
    }

    public boolean containsEntry(PackedEntry entry) {
        return entry.equals(entries.get(entry.getIdBytes()));
    }

    long getDigest() {
        return digest;
    }

    Stream<PackedEntry> streamEntries() {
        return entries.values().stream();
    }

    boolean needsUpdate(Entry entry) {
        PackedEntry currentEntry = findEntry(entry.id());
        return currentEntry == null
                || entry.version() > currentEntry.getVersion()
                || (entry.version() == currentEntry.getVersion() && entry.supersedes(currentEntry.toEntry()));
    }

    /** Stores {@code packedEntry}, the compressed form of {@code entry}. Returns the replaced entry, or null. */
    @Nullable
    PackedEntry put(Entry entry, PackedEntry packedEntry) {
        digest += entry.computeDigest();
        return subtractFromDigest(entries.put(packedEntry.getIdBytes(), packedEntry));
    }

    @Nullable
    PackedEntry remove(String id) {
        return subtractFromDigest(entries.remove(id.getBytes(UTF_8)));
    }

    private @Nullable PackedEntry subtractFromDigest(@Nullable PackedEntry removedEntry) {
        if (removedEntry != null && removedEntry.getKind() == Entry.Kind.POLICY) {
            digest -= removedEntry.toEntry().computeDigest();
        }
        return removedEntry;
    }
}

package io.ratelimit.internal.policy.repository;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;
import org.springframework.data.domain.Page;

/** A repository that keeps the complete log in memory, so that several replicas can share the log. */
final class InMemoryLogRepository implements Repository {
    private final NavigableMap<Long, Entry> log = new TreeMap<>();
    private final Map<Entry, Long> revisions = new HashMap<>();
    private Head head = Head.EMPTY;

    @Override
    public String getType() {
        return "memory";
    }

    @Override
    public synchronized Page readPageAfter(long revision) {
        List<Entry> entries = new ArrayList<>();
        long lastRevision = revision;
        for (Map.Entry<Long, Entry> nextEntry = log.higherEntry(lastRevision);
                nextEntry != null && entries.size() < PAGE_SIZE;
                nextEntry = log.higherEntry(lastRevision)) {
            entries.add(nextEntry.getValue());
            lastRevision = nextEntry.getKey();
        }
        return Page.of(head, entries, entries.size(), lastRevision);
    }

    @Override
    public synchronized boolean appendEntries(
            Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
        if (!head.equals(expectedHead)) {
            return false;
        }
        removedEntries.stream().map(revisions::remove).filter(Objects::nonNull).forEach(log::remove);
        long revision = newHead.revision() - addedEntries.size();
        for (Entry entry : addedEntries) {
            log.put(++revision, entry);
            revisions.put(entry, revision);
        }
        head = newHead;
        return true;
    }
}

package io.ratelimit.internal.policy.repository;

import io.ratelimit.internal.policy.replication.Replica;
import java.util.List;
import org.springframework.data.domain.Page;

/**
 * A repository for a single instance. It stores only the head, because the instance's {@link Replica} has written every
 * entry and keeps all of them in memory.
 */
public final class MemoryRepository implements Repository {
    private Head head = Head.EMPTY;

    @Override
    public String getType() {
        return "memory";
    }

    @Override
    public String getDurabilityWarning() {
        return "Stored only in this instance's memory, until it restarts";
    }

    @Override
    public boolean isShared() {
        return false;
    }

    @Override
    public synchronized Page readPageAfter(long revision) {
        return new Page(head, List.of(), head.revision());
    }

    @Override
    public synchronized boolean appendEntries(
            Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
        if (!head.equals(expectedHead)) {
            return false;
        }
        head = newHead;
        return true;
    }
}

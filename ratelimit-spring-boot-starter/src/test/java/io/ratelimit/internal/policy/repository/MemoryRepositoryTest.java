package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.internal.policy.replication.Replica;
import java.util.List;
import java.util.function.LongConsumer;
import org.junit.jupiter.api.Test;
import org.springframework.data.domain.Page;

class MemoryRepositoryTest extends RepositorySuite<RepositoryBackend> {
    private Repository delegate = new InMemoryLogRepository();
    private LongConsumer beforeRead = revision -> {};

    @Override
    RepositoryBackend createBackend() {
        return new RepositoryBackend() {
            @Override
            List<String> getProperties() {
                return List.of();
            }

            @Override
            Repository openRepository() {
                return new DelegatingRepository();
            }

            @Override
            void deleteAllData() {
                delegate = new InMemoryLogRepository();
            }
        };
    }

    @Override
    int getSeedCount() {
        return 2000;
    }

    @Test
    void dataLossBetweenRepairPagesIsRepaired() {
        Repository repository = backend.openRepository();
        Replica replica = createReplica(repository);
        List<Entry> entries = createPolicyEntries(Repository.PAGE_SIZE + 2);
        writeEntries(replica, entries);
        backend.deleteAllData();
        writeEntries(createReplica(repository), entries.subList(0, Repository.PAGE_SIZE + 1));
        beforeRead = revision -> {
            if (revision == Repository.PAGE_SIZE) {
                backend.deleteAllData();
            }
        };

        replica.syncWithRepository();
        replica.syncWithRepository();

        assertThat(readAllEntries(delegate)).hasSameSizeAs(entries);
    }

    @Test
    void startupFailsWhenConfiguredRepositoryIsUnavailable() {
        assertThatThrownBy(() -> backend.startInstance("ratelimit.repository=redis"))
                .hasMessageContaining("ratelimit.repository is 'redis', but there is no Redis connection factory");
        assertThatThrownBy(() -> backend.startInstance("ratelimit.repository=jdbc"))
                .hasMessageContaining("no single DataSource");
        assertThatThrownBy(() -> backend.startInstance("ratelimit.jdbc.refusal-history=true"))
                .hasMessageContaining("ratelimit.repository=jdbc");
    }

    private final class DelegatingRepository implements Repository {
        @Override
        public String getType() {
            return delegate.getType();
        }

        @Override
        public Page readPageAfter(long revision) {
            beforeRead.accept(revision);
            return delegate.readPageAfter(revision);
        }

        @Override
        public boolean appendEntries(
                Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
            return delegate.appendEntries(expectedHead, newHead, addedEntries, removedEntries);
        }
    }
}

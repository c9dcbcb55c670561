package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.replication.EntryIndex;
import io.ratelimit.internal.policy.replication.Replica;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** The tests that every policy repository must pass. */
@Timeout(120)
@ExtendWith(OutputCaptureExtension.class)
abstract class RepositorySuite<B extends RepositoryBackend> {
    @AutoClose
    B backend;

    abstract B createBackend();

    /** Creates the backend in a lifecycle method, so that each test is skipped if the server is not installed. */
    @BeforeEach
    void initializeBackend() {
        backend = createBackend();
    }

    static Replica createReplica(Repository repository) {
        return new Replica(repository, new EntryIndex(), Retention::getDefaultRetention, () -> 0, changes -> {});
    }

    static void writeEntries(Replica replica, List<Entry> entries) {
        assertThat(replica.syncWithRepository()).isTrue();
        assertThat(replica.writeEntries(entries)).isTrue();
    }

    static List<Entry> createPolicyEntries(int entryCount) {
        return IntStream.range(0, entryCount)
                .mapToObj(i -> new Entry("p" + i, Entry.Kind.POLICY, 1, "{\"é\": " + i + "}"))
                .toList();
    }

    /** Returns all entries of {@code repository}, as a newly started instance would read them. */
    static List<Entry> readAllEntries(Repository repository) {
        List<Entry> entries = new ArrayList<>();
        Repository.Page page = null;
        while (page == null || page.endRevision() < page.head().revision()) {
            page = repository.readPageAfter(page == null ? 0 : page.endRevision());
            entries.addAll(page.entries());
        }
        return entries;
    }

    @Test
    void policyAppliesUntilDeleted() {
        PolicyTestInstance app = backend.startInstance();
        Policy policy = app.createPolicy("api", 7, "userId", "alice");
        assertThat(app.getEffectiveLimit("api", "user:alice")).isEqualTo(7);
        assertThat(app.getEffectiveLimit("api", "user:bob")).isEqualTo(2);

        app.getPolicyService().deletePolicy(PolicyTestInstance.ADMIN, policy.getId());
        assertThat(app.refreshAndListPolicies()).isEmpty();
        assertThat(app.getEffectiveLimit("api", "user:alice")).isEqualTo(2);
    }

    @Test
    void overridesAreDeletedWhenLastUserScopedDefinitionExpires() {
        PolicyTestInstance app = backend.startInstance();
        app.createPolicy("exports", 3, "userId", "alice", "ttl", "1h");
        app.createPolicy("exports", 4, "userId", "bob", "ttl", "2h");
        app.overrideField("exports", "burst", 9);

        backend.clock.advanceTime(Duration.ofHours(1));
        assertThat(app.refreshAndListPolicies()).hasSize(2);
        assertThat(app.getEffectiveLimit("exports", "user:bob")).isEqualTo(4);

        backend.clock.advanceTime(Duration.ofHours(1));
        assertThat(app.refreshAndListPolicies()).isEmpty();
    }

    @Test
    void writeFromStaleReplicaIsRejected() {
        Repository repository = backend.openRepository();
        Replica staleReplica = createReplica(repository);
        writeEntries(createReplica(repository), createPolicyEntries(1));

        assertThat(staleReplica.writeEntries(List.of(new Entry("other", Entry.Kind.POLICY, 1, "{}"))))
                .isFalse();
        assertThat(readAllEntries(repository)).isEqualTo(createPolicyEntries(1));
    }

    @Test
    void multiPageRestorePreservesEarlierWriteOfNewInstance() {
        Repository repository = backend.openRepository();
        List<Entry> entries = createPolicyEntries(2 * Repository.PAGE_SIZE + 1);
        Entry newEntry = new Entry("new", Entry.Kind.POLICY, 2, "{}");
        Replica existingReplica = createReplica(repository);
        Replica newReplica = createReplica(repository);
        writeEntries(existingReplica, entries);

        backend.deleteAllData();
        writeEntries(newReplica, List.of(newEntry));

        assertThat(existingReplica.syncWithRepository() && newReplica.syncWithRepository())
                .isTrue();
        assertThat(readAllEntries(repository))
                .hasSize(entries.size() + 1)
                .containsAll(entries)
                .contains(newEntry);
        assertThat(entries).allMatch(entry -> entry.equals(newReplica.findEntry(entry.id())));
        assertThat(existingReplica.findEntry("new")).isEqualTo(newEntry);
        assertThat(existingReplica.getRevision())
                .isEqualTo(newReplica.getRevision())
                .isGreaterThan(entries.size());
    }

    @Test
    void staleReplicaRestoresNeitherOldVersionNorDeletedPolicy() {
        Repository repository = backend.openRepository();
        Replica staleReplica = createReplica(repository);
        Replica currentReplica = createReplica(repository);
        List<Entry> newerEntries =
                List.of(new Entry("p0", Entry.Kind.POLICY, 2, "{}"), new Entry("p1", Entry.Kind.DELETED, 2, "{}"));
        writeEntries(staleReplica, createPolicyEntries(2));
        writeEntries(currentReplica, newerEntries);

        backend.deleteAllData();

        assertThat(staleReplica.syncWithRepository()
                        && currentReplica.syncWithRepository()
                        && staleReplica.syncWithRepository())
                .isTrue();
        assertThat(readAllEntries(repository)).containsExactlyInAnyOrderElementsOf(newerEntries);
        assertThat(Stream.of("p0", "p1").map(staleReplica::findEntry)).isEqualTo(newerEntries);
    }

    /** Uses a narrow range of versions, so that unsynchronized replicas often write the same version. */
    @Test
    void replicasConvergeOnLatestWritesAfterRandomDataLoss() {
        Repository repository = backend.openRepository();
        for (int seed = 0; seed < getSeedCount(); seed++) {
            backend.deleteAllData();
            Random random = new Random(seed);
            List<Replica> replicas =
                    Stream.generate(() -> createReplica(repository)).limit(3).toList();
            Map<String, Entry> latestEntriesById = new HashMap<>();
            Repository.Page backup = repository.readPageAfter(0);
            for (int step = 0; step < 25; step++) {
                Replica replica = replicas.get(random.nextInt(replicas.size()));
                switch (random.nextInt(8)) {
                    case 0 -> backend.deleteAllData();
                    case 1 -> backup = repository.readPageAfter(0);
                    case 2 -> restoreBackup(repository, backup);
                    case 3 -> replica.syncWithRepository();
                    default -> {
                        Entry entry = writeRandomEntry(replica, random);
                        latestEntriesById.merge(
                                entry.id(),
                                entry,
                                (existingEntry, candidateEntry) ->
                                        existingEntry.supersedes(candidateEntry) ? existingEntry : candidateEntry);
                    }
                }
            }
            // The first round restores lost policies, the second round writes the resulting deletions, and in the third
            // round every replica reads those deletions.
            for (int round = 0; round < 3; round++) {
                replicas.forEach(Replica::syncWithRepository);
            }

            List<Entry> expectedPolicies = latestEntriesById.values().stream()
                    .filter(entry -> entry.kind() == Entry.Kind.POLICY)
                    .toList();
            Stream.concat(
                            Stream.of(readAllEntries(repository)),
                            replicas.stream()
                                    .map(replica -> latestEntriesById.keySet().stream()
                                            .map(replica::findEntry)
                                            .toList()))
                    .forEach(actualEntries -> assertThat(actualEntries)
                            .filteredOn(entry -> entry != null && entry.kind() == Entry.Kind.POLICY)
                            .containsExactlyInAnyOrderElementsOf(expectedPolicies));
        }
    }

    int getSeedCount() {
        return 15;
    }

    private void restoreBackup(Repository repository, Repository.Page backup) {
        backend.deleteAllData();
        if (backup.head().revision() > 0) {
            repository.appendEntries(Repository.Head.EMPTY, backup.head(), backup.entries(), List.of());
        }
    }

    private static Entry writeRandomEntry(Replica replica, Random random) {
        replica.syncWithRepository();
        String id = "p" + random.nextInt(3);
        Entry previousEntry = replica.findEntry(id);
        Entry entry = new Entry(
                id,
                random.nextInt(3) == 0 ? Entry.Kind.DELETED : Entry.Kind.POLICY,
                previousEntry == null ? 1 : previousEntry.version() + 1,
                "" + random.nextInt());
        writeEntries(replica, List.of(entry));
        return entry;
    }
}

package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.internal.definition.LimitRegistry;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Measures the heap usage of overrides. Set {@code -Doverrides.live=100000 -Doverrides.expired=500000} to run the test
 * at full scale.
 */
@Timeout(600)
@Tag("server")
class ManyOverridesTest {
    private static final int ACTIVE_COUNT = Integer.getInteger("overrides.live", 5_000);
    private static final int EXPIRED_COUNT = Integer.getInteger("overrides.expired", 10_000);

    /** The heap allowance for the instance, its connections, and the classes that the JVM loads during the test. */
    private static final long HEAP_TOLERANCE_BYTES = 3_000_000;

    private static final Duration TIMEOUT = Duration.ofMillis(20_000L + EXPIRED_COUNT);

    @AutoClose
    private RepositoryBackend backend;

    private PolicyTestInstance startAndWarmUpInstance(String repositoryType) {
        backend = switch (repositoryType) {
            case "redis" -> new RedisBackend();
            case "jdbc" -> new PostgresRepositoryTest().createBackend();
            default -> new MemoryRepositoryTest().createBackend();
        };
        PolicyTestInstance app = backend.startInstance();
        app.getPolicyService()
                .deletePolicy(
                        PolicyTestInstance.ADMIN,
                        app.createPolicy("api", 1, "userId", "first").getId());
        return app;
    }

    @ParameterizedTest
    @CsvSource({
        "memory, api, bucketId, 7d",
        "memory, api, userId,",
        "memory, exports, userId, 7d",
        "redis, api, userId, 7d",
        "jdbc, api, bucketId,"
    })
    void activeOverrideUsesUnder500BytesOfHeap(String repositoryType, String resource, String scopeField, String ttl) {
        PolicyTestInstance app = startAndWarmUpInstance(repositoryType);
        long heapBytesBefore = measureUsedHeap();

        int overrideCount =
                repositoryType.equals("memory") ? ACTIVE_COUNT : Integer.getInteger("overrides.live", 2_000);
        for (int i = 0; i < overrideCount; i++) {
            String user = "customer-" + i + "@example.com";
            String scopeValue = scopeField.equals("userId")
                    ? user
                    : app.getBean(LimitRegistry.class)
                            .computeBucketId(resource, "user:" + user)
                            .toString();
            backend.clock.advanceTime(Duration.ofMillis(7));
            app.createPolicy(resource, 1000 + i % 50, scopeField, scopeValue, "ttl", ttl);
        }

        assertThat(measureHeapGrowth(heapBytesBefore, repositoryType, resource, scopeField, ttl, overrideCount))
                .isLessThan(500L * overrideCount + HEAP_TOLERANCE_BYTES / 3);
        assertThat(app.getEffectiveLimit(resource, "user:customer-7@example.com"))
                .isEqualTo(1007);
    }

    @Test
    void overridesThatExpireAtRuntimeRetainNoHeap() {
        PolicyTestInstance app = startAndWarmUpInstance("memory");
        long heapBytesBefore = measureUsedHeap();

        for (int i = 0; i < EXPIRED_COUNT; i++) {
            app.createPolicy("api", 7, "userId", "customer-" + i, "ttl", "5s");
            backend.clock.advanceTime(Duration.ofMillis(1));
        }
        backend.clock.advanceTime(Duration.ofSeconds(5));

        await().atMost(TIMEOUT).until(() -> app.getPolicyService().getStatus().revision() >= 3L * EXPIRED_COUNT + 4);
        assertThat(measureHeapGrowth(heapBytesBefore, "expired", EXPIRED_COUNT)).isLessThan(HEAP_TOLERANCE_BYTES);
    }

    @ParameterizedTest
    @CsvSource({"redis, POLICY", "redis, DELETED", "jdbc, POLICY"})
    void overridesExpiredAtStartupAreNotCachedAndAreDeleted(String repositoryType, Entry.Kind kind) {
        startAndWarmUpInstance(repositoryType);
        backend.stopInstances();
        Repository repository = backend.openRepository();
        appendExpiredEntries(repository, kind);
        long populatedRevision = repository.readPageAfter(0).head().revision();
        long heapBytesBefore = measureUsedHeap();

        PolicyTestInstance appWithoutCleanup = backend.startInstance("ratelimit.policies.enabled=false");
        assertThat(measureHeapGrowth(heapBytesBefore, repositoryType, kind, "at start", EXPIRED_COUNT))
                .isLessThan(HEAP_TOLERANCE_BYTES + 64L * EXPIRED_COUNT);
        appWithoutCleanup.close();

        PolicyTestInstance app = backend.startInstance();
        await().atMost(TIMEOUT)
                .until(() -> repository.readPageAfter(populatedRevision).head().digest() == 0);
        backend.clock.advanceTime(Duration.ofMinutes(2));
        // Three entries remain: the warm-up policy's deletion entry and its two history entries.
        await().atMost(TIMEOUT)
                .until(() -> RepositorySuite.readAllEntries(repository).size() == 3);
        assertThat(measureHeapGrowth(heapBytesBefore, repositoryType, kind, "tidied", EXPIRED_COUNT))
                .isLessThan(2 * HEAP_TOLERANCE_BYTES);
        assertThat(app.refreshAndListPolicies()).isEmpty();
        if (backend instanceof JdbcBackend jdbcBackend) {
            assertThat(jdbcBackend
                            .jdbcClient
                            .sql("SELECT COUNT(*) FROM ratelimit_policy")
                            .query(Long.class)
                            .single())
                    .isEqualTo(4L + 2L * EXPIRED_COUNT);
        }
    }

    private static void appendExpiredEntries(Repository repository, Entry.Kind kind) {
        Repository.Head head = repository.readPageAfter(0).head();
        for (int startIndex = 0; startIndex < EXPIRED_COUNT; startIndex += Repository.PAGE_SIZE) {
            List<Entry> page = IntStream.range(startIndex, startIndex + Repository.PAGE_SIZE)
                    .mapToObj(i -> createExpiredEntry(kind, i))
                    .toList();
            Repository.Head newHead = new Repository.Head(
                    head.revision() + page.size(),
                    head.digest()
                            + page.stream().mapToLong(Entry::computeDigest).sum());
            assertThat(repository.appendEntries(head, newHead, page, List.of())).isTrue();
            head = newHead;
        }
    }

    private static Entry createExpiredEntry(Entry.Kind kind, int index) {
        Instant createdAt = Contexts.START_TIME.minus(Duration.ofDays(1)).plusMillis(index);
        Instant expiresAt = createdAt.plusSeconds(60);
        String id = UUID.randomUUID().toString();
        boolean isDeleted = kind == Entry.Kind.DELETED;
        return new Entry(id, kind, (isDeleted ? expiresAt : createdAt).toEpochMilli(), """
                {"id":"%s","bucketId":"%032x","resource":"api","limit":9,"actions":["ALL"],"expiresAt":"%s",\
                "createdAt":"%s","updatedAt":"%s","updatedBy":"admin","limitName":"api"%s}""".formatted(
                        id, index, expiresAt, createdAt, createdAt, isDeleted ? ",\"deletedBy\":\"(expiry)\"" : ""));
    }

    private static long measureHeapGrowth(long heapBytesBefore, Object... labels) {
        long growthBytes = measureUsedHeap() - heapBytesBefore;
        System.out.printf("Heap: %s %.1f MB%n", Arrays.toString(labels), growthBytes / 1e6);
        return growthBytes;
    }

    /**
     * Returns the heap usage in bytes at the end of a garbage collection. The current usage is not suitable, because it
     * increases by a whole heap region when another thread allocates.
     */
    private static long measureUsedHeap() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getType() == MemoryType.HEAP)
                .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                .sum();
    }
}

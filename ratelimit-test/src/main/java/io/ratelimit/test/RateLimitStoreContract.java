package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.RateLimitStore.Batch;
import io.ratelimit.spi.RateLimitStore.CompareAndSet;
import io.ratelimit.spi.RateLimitStore.Delete;
import io.ratelimit.spi.RateLimitStore.Operation;
import io.ratelimit.spi.RateLimitStore.Read;
import io.ratelimit.spi.RateLimitStore.Reply;
import io.ratelimit.spi.RateLimitStore.Result;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.util.function.SingletonSupplier;

/**
 * JUnit tests for the requirements that every {@link RateLimitStore} must meet. To test a store, extend this class and
 * implement {@link #createStore}. Each test uses unique keys that expire, so the store need not be empty.
 */
@Timeout(120)
public abstract class RateLimitStoreContract {
    private static final Duration LONG_TTL = Duration.ofMinutes(5);
    private static final Duration SHORT_TTL = Duration.ofSeconds(1);
    private static final int THREAD_COUNT = 8;
    private static final byte[] FIRST_VALUE = {1};
    private static final byte[] SECOND_VALUE = {2};

    private final String key = "ratelimit-contract:" + UUID.randomUUID() + ":{key}";
    private final Supplier<RateLimitStore> storeSupplier = SingletonSupplier.of(this::createStore);

    /** Creates a test instance. JUnit calls this constructor through the subclass. */
    protected RateLimitStoreContract() {}

    /** Returns the store under test. This method is called once for each test, and the tests do not close the store. */
    protected abstract RateLimitStore createStore();

    /**
     * Blocks until the store's clock has advanced by {@code duration}. If you can advance that clock directly, override
     * this method to avoid the wait.
     */
    protected void letTimePass(Duration duration) {
        Instant targetTime = readStoreTime().plus(duration);
        await("the store's clock to advance")
                .pollInSameThread()
                .atMost(duration.plusSeconds(30))
                .until(() -> readStoreTime().isAfter(targetTime));
    }

    @Test
    void setsAbsentKeyAndReadsItBack() {
        assertResult(executeOperation(new Read(key)), false, null);
        assertResult(compareAndSet(null, FIRST_VALUE, LONG_TTL), true, FIRST_VALUE);
        assertResult(executeOperation(new Read(key)), false, FIRST_VALUE);
        assertResult(compareAndSet(FIRST_VALUE, SECOND_VALUE, LONG_TTL), true, SECOND_VALUE);
        assertResult(executeOperation(new Read(key)), false, SECOND_VALUE);
    }

    @Test
    void failedCompareAndSetChangesNothingAndReturnsCurrentValue() {
        assertResult(compareAndSet(FIRST_VALUE, SECOND_VALUE, LONG_TTL), false, null);
        assertResult(executeOperation(new Delete(key, FIRST_VALUE)), false, null);
        compareAndSet(null, FIRST_VALUE, LONG_TTL);
        assertResult(compareAndSet(null, SECOND_VALUE, LONG_TTL), false, FIRST_VALUE);
        assertResult(compareAndSet(SECOND_VALUE, SECOND_VALUE, LONG_TTL), false, FIRST_VALUE);
        assertResult(compareAndSet(SECOND_VALUE, FIRST_VALUE, LONG_TTL), false, FIRST_VALUE);
        assertResult(executeOperation(new Delete(key, SECOND_VALUE)), false, FIRST_VALUE);
        assertResult(executeOperation(new Read(key)), false, FIRST_VALUE);
    }

    @Test
    void deletedKeyIsAbsent() {
        compareAndSet(null, FIRST_VALUE, LONG_TTL);
        assertResult(executeOperation(new Delete(key, FIRST_VALUE)), true, null);
        assertResult(executeOperation(new Read(key)), false, null);
        assertResult(compareAndSet(null, SECOND_VALUE, LONG_TTL), true, SECOND_VALUE);
    }

    @Test
    void storesAndComparesEveryByte() {
        byte[] value = new byte[16_384];
        new Random(1).nextBytes(value);
        byte[] lastByteChanged = value.clone();
        lastByteChanged[lastByteChanged.length - 1]++;
        compareAndSet(null, value, LONG_TTL);
        assertResult(compareAndSet(lastByteChanged, FIRST_VALUE, LONG_TTL), false, value);
        assertResult(compareAndSet(Arrays.copyOf(value, 100), FIRST_VALUE, LONG_TTL), false, value);
        assertResult(compareAndSet(value.clone(), FIRST_VALUE, LONG_TTL), true, FIRST_VALUE);
    }

    @Test
    void comparesKeysAsExactText() {
        String longPrefix = "x".repeat(299);
        for (String suffix :
                List.of("a", "A", "a ", "é", "e", "限", "%", "_", "*", "'\"\\", longPrefix + "1", longPrefix + "2")) {
            assertResult(
                    executeOperation(new CompareAndSet(key + suffix, null, FIRST_VALUE, LONG_TTL)), true, FIRST_VALUE);
        }
    }

    @Test
    void returnsBatchResultsInOperationOrder() {
        List<Operation> operations = new ArrayList<>();
        for (int i = 0; i < 64; i++) {
            // Permutes the keys, so that the order of the operations differs from the sort order of the keys.
            String operationKey = key + (i * 37 % 64);
            byte[] value = {(byte) i, 0};
            executeOperation(new CompareAndSet(operationKey, null, value, LONG_TTL));
            operations.add(List.of(
                            new Read(operationKey),
                            new Delete(operationKey, value),
                            new CompareAndSet(operationKey, value, FIRST_VALUE, LONG_TTL),
                            new CompareAndSet(operationKey, SECOND_VALUE, FIRST_VALUE, LONG_TTL))
                    .get(i % 4));
        }
        List<Result> results =
                executeBatch(readStoreTime().plus(LONG_TTL), operations).results();
        assertThat(results).hasSize(64);
        for (int i = 0; i < 64; i++) {
            byte[] expectedValue = i % 4 == 1 ? null : i % 4 == 2 ? FIRST_VALUE : new byte[] {(byte) i, 0};
            assertResult(results.get(i), i % 4 == 1 || i % 4 == 2, expectedValue);
        }
    }

    @Test
    void appliesNoOperationAfterDeadline() {
        compareAndSet(null, FIRST_VALUE, LONG_TTL);
        Instant deadline = readStoreTime().minusMillis(5);
        Reply lateReply = executeBatch(
                deadline,
                List.of(new Delete(key, FIRST_VALUE), new CompareAndSet(key + "2", null, SECOND_VALUE, LONG_TTL)));
        assertThat(lateReply.results())
                .as("the results of a batch whose deadline has passed")
                .isEmpty();
        assertThat(lateReply.time()).isAfter(deadline);
        assertResult(executeOperation(new Read(key)), false, FIRST_VALUE);
        assertResult(executeOperation(new Read(key + "2")), false, null);
    }

    @Test
    void storeTimeHasSubSecondPrecision() {
        Set<Long> millisFractions = new HashSet<>();
        for (int i = 0; i < 3; i++) {
            letTimePass(Duration.ofMillis(7));
            millisFractions.add(readStoreTime().toEpochMilli() % 1000);
        }
        assertThat(millisFractions)
                .as("distinct millisecond fractions of Reply.time()")
                .hasSizeGreaterThan(1);
    }

    @Test
    void keyIsAbsentAfterTtlExpires() {
        Stream.of("read", "set", "replaced", "deleted")
                .forEach(keySuffix ->
                        executeOperation(new CompareAndSet(key + keySuffix, null, FIRST_VALUE, SHORT_TTL)));
        // A failed compare-and-swap must not extend the TTL of the key.
        executeOperation(new CompareAndSet(key + "read", SECOND_VALUE, SECOND_VALUE, LONG_TTL));
        letTimePass(SHORT_TTL.plusMillis(100));
        assertResult(executeOperation(new Read(key + "read")), false, null);
        assertResult(
                executeOperation(new CompareAndSet(key + "set", null, SECOND_VALUE, LONG_TTL)), true, SECOND_VALUE);
        assertResult(
                executeOperation(new CompareAndSet(key + "replaced", FIRST_VALUE, SECOND_VALUE, LONG_TTL)),
                false,
                null);
        assertResult(executeOperation(new Delete(key + "deleted", FIRST_VALUE)), false, null);
    }

    @Test
    void eachWriteReplacesTtl() {
        executeOperation(new CompareAndSet(key + "shortened", null, FIRST_VALUE, LONG_TTL));
        executeOperation(new CompareAndSet(key + "shortened", FIRST_VALUE, SECOND_VALUE, SHORT_TTL));
        compareAndSet(null, FIRST_VALUE, SHORT_TTL.multipliedBy(2));
        assertResult(compareAndSet(FIRST_VALUE, SECOND_VALUE, Duration.ofDays(36_500)), true, SECOND_VALUE);
        letTimePass(SHORT_TTL.multipliedBy(2).plusMillis(100));
        assertResult(executeOperation(new Read(key + "shortened")), false, null);
        assertResult(executeOperation(new Delete(key, SECOND_VALUE)), true, null);
    }

    /**
     * Increments one counter from several threads. If two writes with the same expected value were both applied, the
     * limiter would fail to count a permit.
     */
    @Test
    void appliesOnlyOneConcurrentWriteWithSameExpectedValue() throws Exception {
        Instant deadline = readStoreTime().plus(LONG_TTL);
        Set<Long> appliedValues = ConcurrentHashMap.newKeySet();
        AtomicInteger duplicateCount = new AtomicInteger();
        long stopNanos = System.nanoTime() + TimeUnit.SECONDS.toNanos(2);
        runInParallel(() -> {
            byte[] currentValue = null;
            for (int i = 0; i < 50_000 && (i < 20 || System.nanoTime() < stopNanos); i++) {
                long nextCount =
                        currentValue == null ? 1 : ByteBuffer.wrap(currentValue).getLong() + 1;
                Operation write = new CompareAndSet(
                        key,
                        currentValue,
                        ByteBuffer.allocate(8).putLong(nextCount).array(),
                        LONG_TTL);
                Result result = executeBatch(deadline, List.of(write)).results().getFirst();
                duplicateCount.addAndGet(result.applied() && !appliedValues.add(nextCount) ? 1 : 0);
                currentValue = result.current();
            }
        });
        assertThat(duplicateCount)
                .as("applied writes whose expected value another write had replaced")
                .hasValue(0);
        assertResult(
                executeOperation(new Read(key)),
                false,
                ByteBuffer.allocate(8).putLong(appliedValues.size()).array());
    }

    /**
     * Sends concurrent batches that contain the same keys in different orders, so a store that locks keys in batch
     * order would deadlock.
     */
    @Test
    void appliesOnlyOneConcurrentCreationOfSameKey() throws Exception {
        Instant deadline = readStoreTime().plus(LONG_TTL);
        int roundCount = 100;
        AtomicInteger createdCount = new AtomicInteger();
        AtomicInteger rotation = new AtomicInteger();
        CyclicBarrier barrier = new CyclicBarrier(THREAD_COUNT);
        runInParallel(() -> {
            for (int round = 0; round < roundCount; round++) {
                List<Operation> writes = new ArrayList<>();
                for (int i = 0; i < 4; i++) {
                    writes.add(new CompareAndSet(key + round + "-" + i, null, FIRST_VALUE, LONG_TTL));
                }
                Collections.rotate(writes, rotation.incrementAndGet());
                barrier.await(30, TimeUnit.SECONDS);
                executeBatch(deadline, writes)
                        .results()
                        .forEach(result -> createdCount.addAndGet(result.applied() ? 1 : 0));
            }
        });
        assertThat(createdCount).as("applied writes with expected=null").hasValue(4 * roundCount);
    }

    private interface ThrowingTask {
        void run() throws Exception;
    }

    private static void runInParallel(ThrowingTask task) throws Exception {
        ExecutorService executor = Executors.newFixedThreadPool(THREAD_COUNT);
        try {
            Callable<ThrowingTask> callable = () -> {
                task.run();
                return task;
            };
            for (Future<ThrowingTask> future : executor.invokeAll(Collections.nCopies(THREAD_COUNT, callable))) {
                future.get();
            }
        } finally {
            executor.shutdownNow();
        }
    }

    private Result compareAndSet(byte @Nullable [] expected, byte[] value, Duration ttl) {
        return executeOperation(new CompareAndSet(key, expected, value, ttl));
    }

    private Result executeOperation(Operation operation) {
        List<Result> results =
                executeBatch(readStoreTime().plus(LONG_TTL), List.of(operation)).results();
        assertThat(results).as("the results of a batch with one operation").hasSize(1);
        return results.getFirst();
    }

    private Instant readStoreTime() {
        return executeBatch(Instant.now().plus(LONG_TTL), List.of(new Read(key)))
                .time();
    }

    private Reply executeBatch(Instant deadline, List<Operation> operations) {
        return storeSupplier
                .get()
                .execute(new Batch(deadline, operations))
                .toCompletableFuture()
                .join();
    }

    private static void assertResult(Result result, boolean expectedApplied, byte @Nullable [] expectedValue) {
        assertThat(result.applied()).as("Result.applied()").isEqualTo(expectedApplied);
        assertThat(result.current()).as("Result.current()").isEqualTo(expectedValue);
    }
}

package io.ratelimit.spi;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletionStage;
import org.jspecify.annotations.Nullable;

/**
 * A key-value store for the buckets that application instances share. A store keeps bytes by key, and contains no rate
 * limiting algorithm. To use a custom store, declare a bean of this type. To test an implementation, extend
 * {@code RateLimitStoreContract} from the {@code ratelimit-test} module.
 *
 * <p>A key consists of the key prefix and up to 300 more characters. Keys must be compared exactly, including case. A
 * value has up to 16 KB. Neither the limiter nor the store may modify a byte array after passing or receiving it.
 */
@FunctionalInterface
@SuppressWarnings("ArrayRecordComponent") // These records are never compared.
public interface RateLimitStore {
    /**
     * Executes the operations of {@code batch}. Each operation must be atomic across all instances. The batch as a
     * whole need not be atomic.
     *
     * <p>The limiter calls this method concurrently on its own threads, and the method may block. A store outage begins
     * if the method throws an exception, if the returned stage fails, or if the reply does not arrive within
     * {@code ratelimit.custom.timeout}. During an outage, each limit applies its failure policy.
     */
    CompletionStage<Reply> execute(Batch batch);

    /**
     * The operations for one call to {@link RateLimitStore#execute}.
     *
     * @param deadline a time on the store's clock. The store must not apply any operation after this time, because the
     *     limiter has then already decided the calls without the store.
     * @param operations the operations, each for a different key
     */
    record Batch(Instant deadline, List<Operation> operations) {}

    /** An operation on one key. A key whose TTL has expired must be treated as absent. */
    sealed interface Operation {
        /** Returns the key that this operation reads or writes. */
        String key();
    }

    /** Reads the value of {@code key} without modifying it. */
    record Read(String key) implements Operation {}

    /** Deletes {@code key} if its current value equals {@code expected}, byte for byte. */
    record Delete(String key, byte[] expected) implements Operation {}

    /**
     * Stores {@code value} under {@code key} if the current value equals {@code expected}, byte for byte.
     *
     * @param key the key to write
     * @param expected the expected current value, or null if the key must be absent
     * @param value the new value
     * @param lifetime the TTL of the key, which starts now and replaces any earlier TTL. The TTL is at least one
     *     millisecond, and can be decades.
     */
    record CompareAndSet(String key, byte @Nullable [] expected, byte[] value, Duration lifetime)
            implements Operation {}

    /**
     * The store's reply to a {@link Batch}.
     *
     * @param time the time at which the batch was executed, on a clock that all instances share, with a resolution of
     *     one millisecond or better
     * @param results one result for each operation, in the order of the operations; empty if the deadline had passed
     */
    record Reply(Instant time, List<Result> results) {}

    /**
     * The result of one {@link Operation}.
     *
     * @param applied whether the operation modified the key; always false for a {@link Read}
     * @param current the value of the key after the operation, or null if the key is absent
     */
    record Result(boolean applied, byte @Nullable [] current) {}
}

package io.ratelimit.internal.store.remote.keyvalue;

import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Stores shared values through a {@link StoreDriver}. No request waits for these operations, and this
 * class does not report their failures to the circuit breaker.
 */
public final class DriverKeyValueStore implements SharedKeyValueStore {

    @SuppressWarnings("ArrayRecordComponent") // Never compared.
    public record ExpiringValue(byte[] bytes, Duration ttl) {}

    static final int MAX_CAS_RETRIES = 32;
    private static final int BATCH_SIZE = 32;

    private final StoreDriver driver;
    private final StoreClock clock;
    private final MemberListStore memberLists;

    private final String keyPrefix;
    private final long blockingTimeoutNanos;

    public DriverKeyValueStore(StoreDriver driver, StoreClock clock, RemoteStoreOptions options) {
        this.keyPrefix = options.keyPrefix();
        this.blockingTimeoutNanos = Math.max(options.timeout().toNanos(), 1_500_000_000);
        this.driver = driver;
        this.clock = clock;
        this.memberLists = new MemberListStore(this, driver, clock);
    }

    public MemberListStore getMemberLists() {
        return memberLists;
    }

    @Override
    public Set<String> registerMember(String listName, String memberId, Duration ttl) {
        return Futures.joinInterruptibly(getMemberLists()
                        .registerMemberAsync(keyPrefix + listName, memberId, "", ttl.toMillis(), blockingTimeoutNanos))
                .payloadsById()
                .keySet();
    }

    @Override
    public void putValue(String name, byte[] value, Duration ttl) {
        String key = keyPrefix + name;
        Futures.joinInterruptibly(executeOperation(new RateLimitStore.Read(key), blockingTimeoutNanos)
                .thenCompose(previousResult -> executeOperation(
                        new RateLimitStore.CompareAndSet(key, previousResult.currentValue(), value, ttl),
                        blockingTimeoutNanos)));
    }

    @Override
    public List<byte[]> getValues(List<String> names) {
        List<byte[]> values = new ArrayList<>();
        int batchSize = driver.isSharded() ? 1 : BATCH_SIZE;
        for (int fromIndex = 0; fromIndex < names.size(); fromIndex += batchSize) {
            List<RateLimitStore.Read> reads =
                    names.subList(fromIndex, Math.min(names.size(), fromIndex + batchSize)).stream()
                            .map(name -> new RateLimitStore.Read(keyPrefix + name))
                            .toList();
            Futures.joinInterruptibly(executeOperations(reads, blockingTimeoutNanos)).stream()
                    .map(StoreDriver.CasResult::currentValue)
                    .filter(Objects::nonNull)
                    .forEach(values::add);
        }
        return values;
    }

    /** Reads the value at {@code key}. The result is empty if the key does not exist. */
    public CompletableFuture<byte[]> readValueAsync(String key, long timeoutNanos) {
        return executeOperation(new RateLimitStore.Read(key), timeoutNanos)
                .thenApply(readResult -> requireNonNullElse(readResult.currentValue(), new byte[0]));
    }

    /** Replaces the value at {@code key} by CAS. The argument of {@code update} is empty if the key does not exist. */
    public CompletableFuture<Void> updateValueAsync(
            String key, Function<byte[], ExpiringValue> update, long timeoutNanos) {
        return executeOperation(new RateLimitStore.Read(key), timeoutNanos)
                .thenCompose(readResult ->
                        writeUpdate(key, readResult.currentValue(), update, timeoutNanos, MAX_CAS_RETRIES));
    }

    private CompletableFuture<Void> writeUpdate(
            String key,
            byte @Nullable [] storedValue,
            Function<byte[], ExpiringValue> update,
            long timeoutNanos,
            int remainingRetries) {
        if (remainingRetries < 0) {
            return failedFuture(new IllegalStateException("Every CAS of the key '" + key + "' failed"));
        }
        ExpiringValue value = update.apply(requireNonNullElse(storedValue, new byte[0]));
        return executeOperation(
                        new RateLimitStore.CompareAndSet(key, storedValue, value.bytes(), value.ttl()), timeoutNanos)
                .thenCompose(result -> result.isApplied()
                        ? Futures.COMPLETED
                        : writeUpdate(key, result.currentValue(), update, timeoutNanos, remainingRetries - 1));
    }

    CompletableFuture<StoreDriver.CasResult> executeOperation(RateLimitStore.Operation operation, long timeoutNanos) {
        return executeOperations(List.of(operation), timeoutNanos).thenApply(results -> results.getFirst());
    }

    private CompletableFuture<List<StoreDriver.CasResult>> executeOperations(
            List<? extends RateLimitStore.Operation> operations, long timeoutNanos) {
        return clock.executeCas(
                        operations.stream()
                                .map(StoreDriver.CasRequest::createWithoutHints)
                                .toList(),
                        timeoutNanos,
                        (reply, failure) -> {})
                .thenApply(results -> {
                    if (results.isEmpty()) {
                        throw new StoreDriver.TransientStoreException(
                                new TimeoutException("The store received a key-value operation after its deadline"));
                    }
                    return results;
                });
    }
}

package io.ratelimit.internal.store.remote;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreDriver.MembershipSnapshot;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;

/** A store in simulated time that can delay replies, stall, lose messages, evict keys and restart. */
final class SimulatedStore {

    /** Receives the key of each write that an instance sends, and whether the reply will reach the instance. */
    interface StoreWriteObserver extends BiConsumer<String, Boolean> {}

    /** Cuts one instance off from the store, from its next write to a bucket until {@code endsAt}. */
    private record Partition(StoreEventLoop eventLoop, boolean writeArrives, long endsAt, boolean hasStarted) {}

    final Map<String, byte[]> values = new TreeMap<>();
    final Set<String> evictedKeys = new HashSet<>();
    long stalledUntilNanos;
    long downUntilNanos;
    double lossRate;
    long maxDelayNanos = SimulatedTime.MILLISECOND_NANOS;

    /**
     * If true, a write whose reply is lost is reported as not applied. The simulations must detect this injected bug.
     */
    boolean misreportsLostWrites;

    /** If true, each heartbeat reports a single instance. The tolerance simulation must detect this injected bug. */
    boolean hidesOtherInstances;

    /** The number of batches that have contained a bucket of the limit {@code api}. */
    int bucketBatchCount;

    private long restartCount;
    private Partition partition;

    private final SimulatedTime time;
    private final Random random;

    SimulatedStore(SimulatedTime time, Random random) {
        this.time = time;
        this.random = random;
    }

    /** Deletes all keys and reports a restart, as Redis does through a changed {@code run_id}. */
    void restartEmpty(long downtimeNanos) {
        values.clear();
        restartCount++;
        downUntilNanos = Math.max(downUntilNanos, time.now() + downtimeNanos);
    }

    void partitionAtNextWrite(StoreEventLoop eventLoop, boolean writeArrives, long endsAt) {
        partition = new Partition(eventLoop, writeArrives, endsAt, false);
    }

    /** Returns the usage of the stored bucket of {@code check}, without a round trip. */
    long readUsage(LimitCheck check) {
        byte[] value = values.get(check.getQuota().series() + ":{" + check.getBucketId() + "}");
        try {
            return value == null
                    ? 0
                    : BucketFormat.decode(value, check.getQuota()).getUsage(time.now());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    StoreDriver createDriver(SimulatedTime.SimulatedEventLoop eventLoop, StoreWriteObserver writeObserver) {
        return new StoreDriver() {
            /**
             * The arrival times of the last request (index 0) and the last reply (index 1), which keep the messages of
             * a connection in order.
             */
            private final long[] lastArrivalNanos = new long[2];

            @Override
            public String getType() {
                return "simulated";
            }

            @Override
            public StoreEventLoop getEventLoop() {
                return eventLoop;
            }

            @Override
            public CompletableFuture<Reply> executeCas(
                    List<CasRequest> casOperations, Instant sentAt, Instant deadline) {
                return eventLoop.runsInline
                        ? completedFuture(applyBatch(casOperations, deadline))
                        : sendBatch(casOperations, deadline, eventLoop, lastArrivalNanos, writeObserver);
            }

            @Override
            public CompletableFuture<LossCause> findLossCause(String key, Instant observedAt, boolean longWindow) {
                return time.after(SimulatedTime.MILLISECOND_NANOS)
                        .thenApply(_ -> evictedKeys.contains(key)
                                ? LossCause.EVICTION
                                : restartCount > 0 ? LossCause.DATA_LOSS : LossCause.NONE);
            }

            @Override
            public CompletableFuture<MembershipSnapshot> sendHeartbeat(String key, String instanceId, long ttlMillis) {
                return hidesOtherInstances ? completedFuture(new MembershipSnapshot(0, 1, false)) : null;
            }

            @Override
            public long getPossibleDataLossCount() {
                return restartCount;
            }

            @Override
            public void close() {}
        };
    }

    private CompletableFuture<StoreDriver.Reply> sendBatch(
            List<StoreDriver.CasRequest> casOperations,
            Instant deadline,
            StoreEventLoop eventLoop,
            long[] lastArrivalNanos,
            StoreWriteObserver writeObserver) {
        if (time.now() < downUntilNanos) {
            return failedFuture(new StoreDriver.NotAppliedException(new IOException("refused")));
        }
        CompletableFuture<StoreDriver.Reply> replyFuture = new CompletableFuture<>();
        if (partition != null && partition.eventLoop() == eventLoop && time.now() < partition.endsAt()) {
            if (partition.hasStarted()) {
                return replyFuture;
            }
            if (casOperations.getFirst().operation().key().startsWith("api:")) {
                partition = new Partition(eventLoop, partition.writeArrives(), partition.endsAt(), true);
                if (partition.writeArrives()) {
                    applyBatch(casOperations, deadline);
                }
                return replyFuture;
            }
        }
        boolean replyIsLost = random.nextDouble() < lossRate;
        boolean requestArrives = !replyIsLost || random.nextBoolean();
        long requestDelayNanos = computeDelayNanos(lastArrivalNanos, 0);
        casOperations.stream()
                .map(StoreDriver.CasRequest::operation)
                .filter(operation -> !(operation instanceof RateLimitStore.Read))
                .forEach(write -> writeObserver.accept(write.key(), !replyIsLost));
        if (replyIsLost && (misreportsLostWrites || random.nextBoolean())) {
            IOException connectionReset = new IOException("reset");
            eventLoop.schedule(
                    () -> replyFuture.completeExceptionally(
                            misreportsLostWrites
                                    ? new StoreDriver.NotAppliedException(connectionReset)
                                    : new StoreDriver.TransientStoreException(connectionReset)),
                    2 * requestDelayNanos);
        }
        if (requestArrives) {
            scheduleAfterStall(requestDelayNanos, () -> {
                StoreDriver.Reply reply = applyBatch(casOperations, deadline);
                eventLoop.schedule(
                        () -> {
                            if (!replyIsLost) {
                                replyFuture.complete(reply);
                            }
                        },
                        computeDelayNanos(lastArrivalNanos, 1));
            });
        }
        return replyFuture;
    }

    private long computeDelayNanos(long[] lastArrivalNanos, int directionIndex) {
        lastArrivalNanos[directionIndex] =
                Math.max(lastArrivalNanos[directionIndex], time.now() + random.nextLong(maxDelayNanos));
        return lastArrivalNanos[directionIndex] - time.now();
    }

    private void scheduleAfterStall(long delayNanos, Runnable task) {
        time.scheduleTask(delayNanos, () -> {
            if (time.now() < stalledUntilNanos) {
                scheduleAfterStall(stalledUntilNanos - time.now(), task);
            } else {
                task.run();
            }
        });
    }

    private StoreDriver.Reply applyBatch(List<StoreDriver.CasRequest> casOperations, Instant deadline) {
        Instant now = Ticker.instant(time.now());
        bucketBatchCount += casOperations.getFirst().operation().key().startsWith("api:") ? 1 : 0;
        return new StoreDriver.Reply(
                now,
                now.isAfter(deadline)
                        ? List.of()
                        : casOperations.stream().map(this::applyOperation).toList());
    }

    private StoreDriver.CasResult applyOperation(StoreDriver.CasRequest casOperation) {
        String key = casOperation.operation().key();
        byte[] storedValue = values.get(key);
        if (casOperation.operation() instanceof RateLimitStore.CompareAndSet compareAndSet
                && Arrays.equals(storedValue, compareAndSet.expected())) {
            values.put(key, compareAndSet.value());
        } else if (casOperation.operation() instanceof RateLimitStore.Delete delete
                && Arrays.equals(storedValue, delete.expected())) {
            values.remove(key);
        } else {
            return new StoreDriver.CasResult(StoreDriver.CasStatus.NOT_APPLIED, storedValue);
        }
        evictedKeys.remove(key);
        return new StoreDriver.CasResult(StoreDriver.CasStatus.APPLIED, null);
    }
}

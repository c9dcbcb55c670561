package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.algorithm.UsageImport;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.driver.CasMatch;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.remote.health.CircuitBreaker;
import io.ratelimit.spi.RateLimitStore;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;

/** Reads the calendar buckets that a key has under previous key secrets, so that their usage carries over. */
final class PreviousKeyReader {
    /**
     * The interval at which a previous bucket with usage is read again, because instances that still use the previous
     * secret may continue to write to it.
     */
    private static final long REREAD_INTERVAL_NANOS = 10_000_000_000L;

    private static final int MAX_CONCURRENT_READS = 32;

    /** The number of queued reads from which a call with a tolerance also waits for its read, as backpressure. */
    private static final int MAX_BACKGROUND_READS = 256;

    /** The state of one entry's reads of its previous buckets. The entry's monitor guards all fields. */
    static final class ReadState {
        private CompletableFuture<Void> readFuture = Futures.COMPLETED;
        private boolean hasRead;
        private boolean foundUsage;
        private long readAt;
    }

    private final List<CompletableFuture<?>> queueTails =
            new ArrayList<>(Collections.nCopies(MAX_CONCURRENT_READS, Futures.COMPLETED));
    private final AtomicInteger queuedReadCount = new AtomicInteger();
    private final BucketReader reader;
    private final CircuitBreaker breaker;
    private final RemoteStoreOptions options;

    PreviousKeyReader(BucketReader reader, CircuitBreaker breaker, RemoteStoreOptions options) {
        this.reader = reader;
        this.breaker = breaker;
        this.options = options;
    }

    static boolean appliesTo(BucketRequest request) {
        return request.quota().window().isCalendar()
                && request.getLimit().getIdGenerator().hasPreviousSecrets()
                && !(request.command() instanceof Completion)
                && !request.key().isIdOnly();
    }

    boolean hasBacklog() {
        return queuedReadCount.get() >= MAX_BACKGROUND_READS;
    }

    /**
     * Reads the previous buckets if a read is due. The returned future completes when {@code entry} has the imports for
     * its next CAS, and never completes exceptionally.
     */
    CompletableFuture<Void> readIfDue(RemoteBucketEntry entry, BucketRequest request) {
        long nanoTime = reader.store().getEventLoop().getNanoTime();
        synchronized (entry) {
            ReadState state = entry.getPreviousKeyState();
            boolean isUsageQuery = request.command() instanceof Peek
                    && request.getLimit().getIdGenerator().isRotating();
            boolean readDue = !state.hasRead
                    || isUsageQuery
                    || (state.foundUsage && nanoTime - state.readAt > REREAD_INTERVAL_NANOS);
            if (readDue && state.readFuture.isDone() && !breaker.isDown(entry.key)) {
                state.readAt = nanoTime;
                List<BucketId> bucketIds = request.key().getAllIds();
                state.readFuture = Futures.collectResults(bucketIds.subList(0, bucketIds.size() - 1).stream()
                                .map(id -> readImport(id, bucketIds, request))
                                .toList())
                        .thenAccept(imports -> recordImports(
                                entry,
                                imports.stream().flatMap(Optional::stream).toList()))
                        .exceptionally(_ -> null);
            }
            return state.readFuture;
        }
    }

    private CompletableFuture<Optional<UsageImport>> readImport(
            BucketId id, List<BucketId> allIds, BucketRequest request) {
        String key = options.toStoreKey(request.quota(), id);
        return enqueueRead(key)
                .thenApply(replies -> Optional.ofNullable(
                                reader.readBucket(replies.getFirst().currentValue(), request))
                        .map(source -> UsageImport.of(
                                id, source, allIds, reader.clock().getCurrentTime(key))));
    }

    /**
     * Queues a read of {@code key}. Each queue has at most one read in flight, so that a burst of new keys cannot
     * exhaust the store's threads.
     */
    private synchronized CompletableFuture<List<StoreDriver.CasResult>> enqueueRead(String key) {
        int queueIndex = Math.floorMod(key.hashCode(), queueTails.size());
        CompletableFuture<List<StoreDriver.CasResult>> readFuture = queueTails
                .get(queueIndex)
                .thenComposeAsync(
                        _ -> breaker.isDown(key)
                                ? CompletableFuture.failedFuture(new IllegalStateException(
                                        "Skipped the read of a previous bucket: the circuit breaker is open"))
                                : reader.clock()
                                        .executeCas(
                                                StoreDriver.CasRequest.of(
                                                        new RateLimitStore.Read(key), null, CasMatch.SAME_VERSION),
                                                options.timeout().toNanos()),
                        reader.store().getEventLoop());
        queuedReadCount.incrementAndGet();
        queueTails.set(queueIndex, readFuture.handle((_, _) -> queuedReadCount.decrementAndGet()));
        return readFuture;
    }

    private static void recordImports(RemoteBucketEntry entry, List<UsageImport> imports) {
        synchronized (entry) {
            ReadState state = entry.getPreviousKeyState();
            state.hasRead = true;
            state.foundUsage = imports.stream().anyMatch(usageImport -> usageImport.permits() > 0);
            entry.imports = imports;
        }
    }
}

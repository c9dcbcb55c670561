package io.ratelimit.internal.store.redis;

import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Detects whether one script call may access several keys. Hosted services expose several shards through a single
 * address, and their proxy routes a script to the shard of its first key. The server is therefore treated as a single
 * node only if it reports standalone mode and also passes {@link #verifySingleNode}.
 */
final class TopologyProbe implements AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(TopologyProbe.class);

    /** The number of probe reads. A server with two shards passes all of them with probability 2^-PROBE_COUNT. */
    private static final int PROBE_COUNT = 20;

    private static final long INITIAL_BACKOFF_NANOS = 400_000_000;
    private static final long MAX_BACKOFF_NANOS = 3_600_000_000_000L;

    private final ScriptClient client;
    private final RateLimitStore store;
    private final String keyPrefix;
    private final ExecutorService executor = Threads.createScheduler("redis-topology-probe");

    private volatile boolean singleNode;
    private CompletableFuture<Void> pendingProbe = Futures.COMPLETED;
    private @Nullable Object probedConnection;
    private long nextRetryNanos;
    private long backoffNanos;

    TopologyProbe(ScriptClient client, RateLimitStore store, String keyPrefix) {
        this.client = client;
        this.store = store;
        this.keyPrefix = keyPrefix;
    }

    boolean isSingleNode() {
        return singleNode;
    }

    /** Marks the server as sharded, after it has rejected a script with a {@code CROSSSLOT} error. */
    void markSharded() {
        singleNode = false;
    }

    /**
     * Probes the topology once for each new connection. A negative result may be caused by a temporary stall, so the
     * probe is repeated with exponential backoff while {@link #singleNode} is false.
     */
    synchronized CompletableFuture<Void> refreshTopology() {
        Object connection = client.getConnectionToken();
        boolean retryDue = !singleNode && System.nanoTime() - nextRetryNanos >= 0;
        if (pendingProbe.isDone()
                && connection != null
                && !client.isCluster()
                && (!connection.equals(probedConnection) || retryDue)) {
            backoffNanos = connection.equals(probedConnection)
                    ? Math.min(MAX_BACKOFF_NANOS, 2 * backoffNanos)
                    : INITIAL_BACKOFF_NANOS;
            nextRetryNanos = System.nanoTime() + backoffNanos;
            probedConnection = connection;
            pendingProbe = CompletableFuture.supplyAsync(
                            () -> client.reportsStandaloneMode() && verifySingleNode(), executor)
                    .exceptionally(failure -> {
                        log.debug(
                                "The Redis topology probe failed, so each key is sent in a separate script call",
                                failure);
                        return false;
                    })
                    .thenAccept(verified -> singleNode = verified);
        }
        return pendingProbe;
    }

    /** Writes a marker key, and returns whether it is visible to scripts with different random first keys. */
    private boolean verifySingleNode() {
        String markerKey = generateProbeKey();
        executeBatch(new RateLimitStore.CompareAndSet(
                        markerKey, null, BucketFormat.createProbeValue(), Duration.ofSeconds(1)))
                .join();
        return Futures.collectResults(IntStream.range(0, PROBE_COUNT)
                        .mapToObj(i -> executeBatch(
                                new RateLimitStore.Read(generateProbeKey()), new RateLimitStore.Read(markerKey)))
                        .toList())
                .join()
                .stream()
                .allMatch(reply -> reply.results().get(1).current() != null);
    }

    private String generateProbeKey() {
        return keyPrefix + "probe:{"
                + Long.toHexString(ThreadLocalRandom.current().nextLong()) + "}";
    }

    private CompletableFuture<RateLimitStore.Reply> executeBatch(RateLimitStore.Operation... operations) {
        return store.execute(new RateLimitStore.Batch(Ticker.instant(Long.MAX_VALUE), List.of(operations)))
                .toCompletableFuture();
    }

    @Override
    public void close() {
        Threads.stopExecutor(executor);
    }
}

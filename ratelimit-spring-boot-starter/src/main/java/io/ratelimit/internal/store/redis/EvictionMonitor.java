package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Distinguishes a bucket that Redis has evicted or lost from a bucket that was deleted. Evictions, restarts and flushes
 * are detected through {@code INFO}, and a {@link DeletionList} records the keys that were deleted deliberately.
 */
final class EvictionMonitor {

    private static final Logger log = LoggerFactory.getLogger(EvictionMonitor.class);
    private static final Script EVICTIONS_SCRIPT = new Script(EvictionMonitor.class, "evictions.lua");

    private static final String NO_EVICTION = "noeviction";

    /** The time for which {@link #isEvicting} stays true after the latest eviction was detected. */
    private static final long EVICTING_STATE_TTL_NANOS = 60_000_000_000L;

    /** The time for which cached server statistics are reused if Redis is not configured to evict keys. */
    private static final long STATS_CACHE_TTL_NANOS = 50_000_000;

    private record ServerCounts(long evictedKeyCount, long flushCount) {}

    private final ScriptClient client;
    private final String keyPrefix;
    private final DeletionList deletions;
    private final Map<String, ServerCounts> countsByRunId = new HashMap<>();
    private CompletableFuture<?> pendingPoll = Futures.COMPLETED;

    private volatile String evictionPolicy = "";
    private volatile boolean evicting;
    private volatile long lastQueryNanos = System.nanoTime() - STATS_CACHE_TTL_NANOS;
    private long evictionDetectedNanos;

    /** The time at which the latest eviction was detected, in microseconds on the Redis clock. */
    private volatile long lastEvictionMicros;

    /** The time at which the latest restart or failover was detected, in microseconds on the Redis clock. */
    private volatile long lastRestartMicros;

    /** The time at which the latest flush was detected, in microseconds on the Redis clock. */
    private volatile long lastFlushMicros;

    private final AtomicLong possibleLossCount = new AtomicLong();

    /** Whether any poll has received a reply. After that, an unknown run id indicates a new server process. */
    private volatile boolean serversDiscovered;

    EvictionMonitor(ScriptClient client, String keyPrefix) {
        this.client = client;
        this.keyPrefix = keyPrefix;
        this.deletions = new DeletionList(client, keyPrefix);
    }

    /** Queries the statistics of every primary. The queries also keep cluster connections from becoming idle. */
    synchronized CompletableFuture<?> pollServers() {
        if (pendingPoll.isDone()) {
            // The probe keys are random for each poll, so that successive polls reach every server behind a proxy.
            int firstProbeIndex = ThreadLocalRandom.current().nextInt(1000);
            Map<String, String> probeKeysByShard = new HashMap<>();
            IntStream.range(firstProbeIndex, firstProbeIndex + (client.isCluster() ? 200 : 1))
                    .mapToObj(i -> keyPrefix + "probe:{" + i + "}")
                    .forEach(key -> probeKeysByShard.putIfAbsent(client.getShardAddress(key), key));
            pendingPoll = client.runWithTimeout(() -> Futures.collectResults(probeKeysByShard.values().stream()
                            .filter(client::isOpen)
                            .map(key -> queryServerStats(key, false))
                            .toList()))
                    .thenAccept(replies -> {
                        if (!replies.isEmpty()) {
                            serversDiscovered = true;
                        }
                    });
            deletions.pollDeletions();
        }
        return pendingPoll;
    }

    private CompletableFuture<Void> queryServerStats(String key, boolean keyIsMissing) {
        return client.runScript(EVICTIONS_SCRIPT, key, List.of())
                .thenAccept(reply -> applyServerStats(reply, keyIsMissing));
    }

    private synchronized void applyServerStats(List<Object> reply, boolean keyIsMissing) {
        lastQueryNanos = System.nanoTime();
        evictionPolicy = reply.isEmpty() ? "" : new String((byte[]) reply.get(3), UTF_8);
        if (!reply.isEmpty()) {
            recordCounts(
                    (Long) reply.get(0),
                    new String((byte[]) reply.get(1), UTF_8),
                    new ServerCounts((Long) reply.get(2), (Long) reply.get(4)),
                    keyIsMissing);
        }
        boolean currentlyEvicting =
                lastEvictionMicros != 0 && lastQueryNanos - evictionDetectedNanos < EVICTING_STATE_TTL_NANOS;
        if (currentlyEvicting && !evicting) {
            log.warn(
                    "Redis is evicting keys. An evicted bucket loses its usage unless an instance has cached it."
                            + " Increase maxmemory: address={} policy={}",
                    client.getAddress(),
                    evictionPolicy);
        } else if (evicting && !currentlyEvicting) {
            log.info("Redis has stopped evicting keys: address={}", client.getAddress());
        }
        evicting = currentlyEvicting;
    }

    private void recordCounts(long timeMicros, String runId, ServerCounts counts, boolean keyIsMissing) {
        ServerCounts previousCounts = countsByRunId.put(runId, counts);
        // The first reply from a server does not show when its evictions happened, so they count as recent only if a
        // key is missing.
        if (previousCounts != null
                ? counts.evictedKeyCount() > previousCounts.evictedKeyCount()
                : counts.evictedKeyCount() > 0 && keyIsMissing) {
            lastEvictionMicros = timeMicros;
            evictionDetectedNanos = lastQueryNanos;
        }
        if (previousCounts == null && serversDiscovered) {
            lastRestartMicros = timeMicros;
            possibleLossCount.incrementAndGet();
        } else if (previousCounts != null && counts.flushCount() > previousCounts.flushCount()) {
            lastFlushMicros = timeMicros;
            possibleLossCount.incrementAndGet();
        }
    }

    CompletableFuture<StoreDriver.LossCause> findLossCause(String key, Instant lastObservedAt, boolean longWindow) {
        long sinceMicros = Ticker.nanos(lastObservedAt) / 1000;
        boolean useCachedStats =
                !longWindow && !mayEvict() && System.nanoTime() - lastQueryNanos < STATS_CACHE_TTL_NANOS;
        return (useCachedStats || getKnownCause(sinceMicros, longWindow) != StoreDriver.LossCause.NONE
                        ? Futures.COMPLETED
                        : queryServerStats(key, true))
                .thenCompose(_ -> {
                    StoreDriver.LossCause cause = getKnownCause(sinceMicros, longWindow);
                    return cause == StoreDriver.LossCause.NONE
                            ? completedFuture(cause)
                            : deletions
                                    .findDeletionTime(key)
                                    .thenApply(deletedAtMicros ->
                                            deletedAtMicros <= sinceMicros ? cause : StoreDriver.LossCause.NONE);
                });
    }

    /**
     * Returns the cause of a loss that was detected at or after {@code sinceMicros}. A flush is usually deliberate, for
     * example between an application's tests, so it counts as data loss only if {@code longWindow} is true.
     */
    private StoreDriver.LossCause getKnownCause(long sinceMicros, boolean longWindow) {
        if (lastRestartMicros >= sinceMicros || (longWindow && lastFlushMicros >= sinceMicros)) {
            return StoreDriver.LossCause.DATA_LOSS;
        }
        return lastEvictionMicros >= sinceMicros ? StoreDriver.LossCause.EVICTION : StoreDriver.LossCause.NONE;
    }

    long getPossibleLossCount() {
        return possibleLossCount.get();
    }

    /**
     * Adds the keys that {@code casRequests} reset or delete to the deletion list. Must be called before the requests
     * are sent. A refund that fills a bucket also deletes its key, but that deletion is recorded only if Redis may
     * evict keys.
     */
    void recordDeletions(List<StoreDriver.CasRequest> casRequests) {
        List<String> keys = new ArrayList<>(0);
        for (StoreDriver.CasRequest casRequest : casRequests) {
            if (casRequest.resetsBucket() || (casRequest.operation() instanceof RateLimitStore.Delete && mayEvict())) {
                keys.add(casRequest.operation().key());
            }
        }
        if (!keys.isEmpty()) {
            deletions.addKeys(keys, mayEvict());
        }
    }

    private boolean mayEvict() {
        return !evictionPolicy.isEmpty() && !evictionPolicy.equals(NO_EVICTION);
    }

    boolean isEvicting() {
        return evicting;
    }

    String getEvictionPolicy() {
        return evictionPolicy;
    }
}

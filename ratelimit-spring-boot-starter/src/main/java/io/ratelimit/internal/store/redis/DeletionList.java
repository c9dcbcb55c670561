package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.platform.thread.Futures;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.SequencedMap;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/**
 * The most recent keys that were reset or deleted deliberately, and therefore must not be restored. The list is stored
 * in Redis. Each instance caches a copy, because Redis can lose the list together with the buckets. Times are in
 * microseconds on the Redis clock.
 */
final class DeletionList {
    private static final Script SCRIPT = new Script(DeletionList.class, "deletions.lua");
    private static final String TTL_MILLIS = Long.toString(Duration.ofDays(1).toMillis());

    /** The maximum size of the list. Must equal {@code MAX_KEYS} in {@code deletions.lua}. */
    private static final int MAX_KEYS = 10_000;

    private final ScriptClient client;
    private final String listKey;
    private final SequencedMap<String, Long> deletionTimes = new LinkedHashMap<>();
    private long latestDeletionMicros;
    private CompletableFuture<?> pendingPoll = Futures.COMPLETED;

    DeletionList(ScriptClient client, String keyPrefix) {
        this.client = client;
        this.listKey = keyPrefix + "{deleted}";
    }

    /**
     * Adds {@code keys} to the list. If {@code redisMayEvict} is true, no TTL is set on the list, which exempts it from
     * the {@code volatile-*} eviction policies.
     */
    void addKeys(List<String> keys, boolean redisMayEvict) {
        client.runScript(
                SCRIPT,
                listKey,
                Stream.concat(Stream.of("add", redisMayEvict ? "0" : TTL_MILLIS), keys.stream())
                        .toList());
    }

    /** Copies the deletions after {@link #latestDeletionMicros} from Redis into the local cache. */
    synchronized void pollDeletions() {
        if (pendingPoll.isDone() && client.isOpen(listKey)) {
            List<String> arguments = List.of("since", Long.toString(latestDeletionMicros));
            pendingPoll = client.runWithTimeout(() -> client.runScript(SCRIPT, listKey, arguments))
                    .thenAccept(this::copyDeletions);
        }
    }

    private synchronized void copyDeletions(List<Object> keysAndTimes) {
        for (int index = 0; index + 1 < keysAndTimes.size(); index += 2) {
            latestDeletionMicros = (Long) keysAndTimes.get(index + 1);
            deletionTimes.putLast(new String((byte[]) keysAndTimes.get(index), UTF_8), latestDeletionMicros);
        }
        while (deletionTimes.size() > MAX_KEYS) {
            deletionTimes.pollFirstEntry();
        }
    }

    /** Returns an upper bound for the time at which {@code key} was last deleted, or 0 if it was not deleted. */
    CompletableFuture<Long> findDeletionTime(String key) {
        return client.runScript(SCRIPT, listKey, List.of("find", key))
                .thenApply(reply -> Math.max((Long) reply.getFirst(), getCachedDeletionTime(key)));
    }

    private synchronized long getCachedDeletionTime(String key) {
        return deletionTimes.getOrDefault(key, 0L);
    }
}

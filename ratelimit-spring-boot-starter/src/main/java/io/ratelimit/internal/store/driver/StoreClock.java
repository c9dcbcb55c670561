package io.ratelimit.internal.store.driver;

import io.ratelimit.internal.platform.clock.SystemTicker;
import io.ratelimit.spi.Ticker;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * An estimate of the store's clock, so that all instances use the same time even if their own clocks differ. Each reply
 * corrects the estimate. Each server of a sharded store has a separate offset, because the servers' clocks may also
 * differ.
 */
public final class StoreClock {

    private final StoreDriver driver;
    private final StoreEventLoop eventLoop;
    private final @Nullable Ticker customTicker;
    private final Map<String, Long> offsetsByShard = new ConcurrentHashMap<>();
    private volatile long latestOffsetNanos;

    /** Creates a clock that follows {@code localTicker} until the first reply from the store. */
    public StoreClock(StoreDriver driver, Ticker localTicker) {
        this.driver = driver;
        this.eventLoop = driver.getEventLoop();
        this.customTicker = localTicker instanceof SystemTicker ? null : localTicker;
        latestOffsetNanos = localTicker.now() - eventLoop.getNanoTime();
    }

    /**
     * Returns whether buckets use a clock that the application supplies, which may be stopped while the store's clock
     * advances.
     */
    public boolean hasCustomTicker() {
        return customTicker != null;
    }

    /** Returns the current time for the bucket of {@code key}, in nanoseconds since the epoch. */
    public long getCurrentTime(String key) {
        return customTicker != null ? customTicker.now() : toStoreTime(key, eventLoop.getNanoTime());
    }

    /**
     * Returns the current time in nanoseconds since the epoch, using the most recently corrected offset of any server.
     */
    public long getCurrentTime() {
        return customTicker != null ? customTicker.now() : eventLoop.getNanoTime() + latestOffsetNanos;
    }

    /**
     * Converts {@code nanoTime}, a value of {@link StoreEventLoop#getNanoTime}, to the time on the server of
     * {@code key}.
     */
    public long toStoreTime(String key, long nanoTime) {
        String shard = driver.getShard(key);
        Long offsetNanos = shard.isEmpty() ? null : offsetsByShard.get(shard);
        return nanoTime + (offsetNanos == null ? latestOffsetNanos : offsetNanos);
    }

    public CompletableFuture<List<StoreDriver.CasResult>> executeCas(
            StoreDriver.CasRequest casRequest, long timeoutNanos) {
        return executeCas(List.of(casRequest), timeoutNanos, (reply, failure) -> {});
    }

    /**
     * Sends {@code casRequests} with a deadline, and corrects the clock offset from the reply. Without a deadline, a
     * stalled store would execute its backlog long after the calls had timed out.
     *
     * @param lateReplyHandler receives a reply or a failure that arrives after {@code timeoutNanos}
     */
    public CompletableFuture<List<StoreDriver.CasResult>> executeCas(
            List<StoreDriver.CasRequest> casRequests,
            long timeoutNanos,
            BiConsumer<StoreDriver.@Nullable Reply, @Nullable Throwable> lateReplyHandler) {
        String key = casRequests.getFirst().operation().key();
        long sentAt = eventLoop.getNanoTime();
        long storeTime = toStoreTime(key, sentAt);
        return eventLoop
                .runWithTimeout(
                        timeoutNanos,
                        () -> driver.executeCas(
                                casRequests, Ticker.instant(storeTime), Ticker.instant(storeTime + timeoutNanos)),
                        lateReplyHandler)
                .thenApply(reply -> {
                    updateOffset(driver.getShard(key), Ticker.nanos(reply.time()), sentAt, eventLoop.getNanoTime());
                    return reply.results();
                });
    }

    /**
     * Corrects the offset of {@code shard}. The store read {@code storeTime} between {@code sentAt} and
     * {@code receivedAt}, which gives a lower and an upper bound for the offset.
     */
    private void updateOffset(String shard, long storeTime, long sentAt, long receivedAt) {
        long minOffsetNanos = storeTime - receivedAt;
        // If storeTime is a whole number of milliseconds, the store's clock may have only millisecond resolution.
        long maxOffsetNanos = storeTime + (storeTime % 1_000_000 == 0 ? 1_000_000 : 1000) - sentAt;
        Long offsetNanos = offsetsByShard.get(shard);
        // The fastest reply gives the tightest lower bound. Keep the offset until it falls outside the bounds of a
        // reply.
        if (offsetNanos == null || offsetNanos < minOffsetNanos || offsetNanos > maxOffsetNanos) {
            offsetsByShard.put(shard, minOffsetNanos);
            latestOffsetNanos = minOffsetNanos;
        }
    }
}

package io.ratelimit.internal.store.remote.health;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.CasMatch;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.util.Assert;

/**
 * Tracks which servers of a store are down. A failed round trip marks its server as down until a probe succeeds, so
 * that later calls do not wait for a timeout. Any thread may read the state, but only the event loop modifies it.
 *
 * <p>The probe is a real CAS, because a server that is out of memory or has become a replica still serves reads. A
 * probe that times out is repeated immediately, so that every instance detects the recovery of a stalled server without
 * delay.
 */
public final class CircuitBreaker {

    private static final Duration PROBE_TTL = Duration.ofSeconds(1);

    /**
     * The outage of one server.
     *
     * @param key a key that is stored on the server
     * @param startedAt when the outage started, according to the {@link StoreClock} for {@code key}
     */
    public record Outage(
            String key, long startedAt, @Nullable String address, String cause) {}

    private final StoreDriver driver;
    private final StoreClock clock;
    private final String keyPrefix;
    private final long timeoutNanos;
    private final OutageLog outageLog;
    private final Map<String, Outage> outages = new ConcurrentHashMap<>();
    private final Set<String> probingShards = new HashSet<>();
    private volatile boolean stopped = true;
    private volatile long openedAt;
    private Consumer<Runnable> recoveryListener = Runnable::run;
    private Function<String, CompletableFuture<Void>> recoveryStep = _ -> Futures.COMPLETED;

    public CircuitBreaker(StoreDriver driver, StoreClock clock, String keyPrefix, Duration timeout) {
        this.driver = driver;
        this.clock = clock;
        this.keyPrefix = keyPrefix;
        this.timeoutNanos = timeout.toNanos();
        this.outageLog = new OutageLog(driver);
    }

    /**
     * Sets the listener that is called when a server recovers. The listener must run the {@code Runnable} that it
     * receives, which marks the server as available.
     */
    public void onRecovery(Consumer<Runnable> listener) {
        recoveryListener = listener;
    }

    /** Sets a step that must succeed, after the probe, before the server of {@code key} counts as recovered. */
    public void requireBeforeRecovery(String key, Supplier<CompletableFuture<Void>> step) {
        recoveryStep = shard -> shard.equals(driver.getShard(key)) ? step.get() : Futures.COMPLETED;
    }

    /**
     * Stops or starts this breaker. While {@code stopped} is true, every server is treated as down, and nothing is
     * probed or logged.
     */
    void setStopped(boolean stopped) {
        this.stopped = stopped;
    }

    boolean isDegraded() {
        return !outages.isEmpty();
    }

    public boolean isDown(String key) {
        return stopped || findOutage(key) != null;
    }

    public @Nullable Outage findOutage(String key) {
        return isDegraded() ? outages.get(driver.getShard(key)) : null;
    }

    public @Nullable Outage findAnyOutage() {
        return outages.values().stream().findAny().orElse(null);
    }

    /**
     * Returns the {@code StoreEventLoop.getNanoTime()} value at which the breaker last changed from no outages to at
     * least one outage.
     */
    public long getOpenedAt() {
        return openedAt;
    }

    public void recordFailure(String key, Throwable cause) {
        String shard = driver.getShard(key);
        if (!stopped && !outages.containsKey(shard)) {
            openedAt = isDegraded() ? openedAt : driver.getEventLoop().getNanoTime();
            updateOutage(shard, key, clock.getCurrentTime(key), cause);
            probeOutage(shard);
        }
    }

    private void updateOutage(String shard, String key, long startedAt, Throwable failure) {
        String cause = NestedExceptionUtils.getMostSpecificCause(failure).toString();
        outages.put(shard, new Outage(key, startedAt, shard.isEmpty() ? driver.getAddress() : shard, cause));
        outageLog.logOutageChanges(outages);
    }

    /**
     * Probes every server that is down, on both the current connection and a new connection. Also writes any log
     * messages that were throttled.
     */
    void probeOutages() {
        outageLog.logOutageChanges(outages);
        if (isDegraded()) {
            driver.connect()
                    .thenRunAsync(
                            () -> List.copyOf(outages.keySet()).forEach(this::probeOutage), driver.getEventLoop());
            List.copyOf(outages.keySet()).forEach(this::probeOutage);
        }
    }

    private void probeOutage(String shard) {
        Outage outage = outages.get(shard);
        if (stopped || outage == null || !probingShards.add(shard)) {
            return;
        }
        sendProbe(outage.key(), timeoutNanos)
                .thenCompose(_ -> recoveryStep.apply(shard))
                .whenComplete((ignored, failure) -> {
                    probingShards.remove(shard);
                    if (stopped) {
                        return;
                    }
                    if (failure == null) {
                        recoveryListener.accept(() -> outages.remove(shard));
                        outageLog.logOutageChanges(outages);
                    } else {
                        updateOutage(shard, outage.key(), outage.startedAt(), failure);
                        if (Futures.unwrapCause(failure) instanceof TimeoutException) {
                            driver.getEventLoop().execute(() -> probeOutage(shard));
                        }
                    }
                });
    }

    /**
     * Writes a probe value to the server of {@code referenceKey}, and returns a future that fails unless the server
     * accepts the write. A skipped probe is sent once more, because the first reply may only correct the clock offset.
     */
    CompletableFuture<Void> sendProbe(String referenceKey, long probeTimeoutNanos) {
        // Reuse the hash tag of referenceKey, so that the probe key is in the same Redis Cluster slot.
        String probeKey = keyPrefix + "probe:" + referenceKey.substring(referenceKey.lastIndexOf('{'));
        StoreDriver.CasRequest casRequest = StoreDriver.CasRequest.of(
                new RateLimitStore.CompareAndSet(probeKey, null, BucketFormat.createProbeValue(), PROBE_TTL),
                null,
                new CasMatch.SameVersionOrFull(Long.MAX_VALUE));
        return clock.executeCas(casRequest, probeTimeoutNanos)
                .thenCompose(firstResults -> firstResults.isEmpty()
                        ? clock.executeCas(casRequest, probeTimeoutNanos)
                        : completedFuture(firstResults))
                .thenAccept(results -> Assert.state(!results.isEmpty(), "The probe ran after its deadline"));
    }
}

package io.ratelimit.internal.store.remote.health;

import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.store.driver.StoreDriver;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Logs outages and recoveries, so that the latest message reflects the store's current state. A flapping store is
 * throttled to a burst of {@link #MAX_BURST_LINES} messages, and then to one message every ten seconds. A throttled
 * message is written later, unless it is obsolete by then. Only the event loop accesses this class.
 */
final class OutageLog {

    private static final Logger log = LoggerFactory.getLogger(CircuitBreaker.class);
    private static final long LOG_INTERVAL_NANOS = 10_000_000_000L;
    private static final int MAX_BURST_LINES = 6;

    private final StoreDriver driver;
    private final String storeDisplayName;
    private final Map<String, String> loggedCauses = new HashMap<>();
    private final Map<String, Long> outageStartTimes = new HashMap<>();

    /**
     * The duration of each shard's latest outage. Because of throttling, that outage may be later than the last logged
     * outage.
     */
    private final Map<String, Long> outageDurationsMillis = new HashMap<>();

    private long throttleResetAt;

    OutageLog(StoreDriver driver) {
        this.driver = driver;
        this.storeDisplayName = switch (driver.getType()) {
            case "redis" -> "Redis";
            case "jdbc" -> "The database";
            default -> "The store";
        };
        this.throttleResetAt = driver.getEventLoop().getNanoTime();
    }

    /** Logs the differences between {@code outages}, which is keyed by shard, and the last logged state. */
    void logOutageChanges(Map<String, CircuitBreaker.Outage> outages) {
        long now = driver.getEventLoop().getNanoTime();
        outages.keySet().forEach(shard -> outageStartTimes.putIfAbsent(shard, now));
        outageStartTimes.forEach((shard, startedAt) -> outageDurationsMillis.put(shard, (now - startedAt) / 1_000_000));
        outageStartTimes.keySet().retainAll(outages.keySet());
        for (String shard : List.copyOf(loggedCauses.keySet())) {
            if (!outages.containsKey(shard) && tryAcquireLogPermit(now)) {
                loggedCauses.remove(shard);
                log.info(
                        "{} is reachable again, and buckets are shared again: breaker=closed{} downMillis={}",
                        storeDisplayName,
                        formatAddress(shard.isEmpty() ? driver.getAddress() : shard),
                        outageDurationsMillis.get(shard));
            }
        }
        outages.forEach((shard, outage) -> {
            String loggedCause = loggedCauses.get(shard);
            if (!outage.cause().equals(loggedCause) && tryAcquireLogPermit(now)) {
                loggedCauses.put(shard, outage.cause());
                log.warn(
                        "{} is unreachable, so each limit's failure policy applies: breaker={}{} cause={}",
                        storeDisplayName,
                        loggedCause == null ? "open" : "still-open",
                        formatAddress(outage.address()),
                        Json.write(outage.cause()));
            }
        });
    }

    private static String formatAddress(@Nullable String address) {
        return address == null ? "" : " address=" + address;
    }

    private boolean tryAcquireLogPermit(long now) {
        if (throttleResetAt - now > (MAX_BURST_LINES - 1) * LOG_INTERVAL_NANOS) {
            return false;
        }
        throttleResetAt = now + Math.max(0, throttleResetAt - now) + LOG_INTERVAL_NANOS;
        return true;
    }
}

package io.ratelimit.internal.telemetry.traffic;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.telemetry.calltrace.MemoryBudget;
import io.ratelimit.spi.Ticker;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.util.function.SingletonSupplier;

/** Records this instance's calls for the console, within one {@link MemoryBudget}. */
final class TrafficRecorder implements DecisionObserver {
    /** The fraction of the trace budget to which the traces are shrunk once they use more than half of it. */
    private static final double TARGET_TRACE_USAGE = 0.35;

    /** The name of this host. It is resolved on first use, because the lookup may require a DNS query. */
    private static final Supplier<String> HOST_NAME = SingletonSupplier.of(
            () -> ManagementFactory.getRuntimeMXBean().getName().replaceFirst(".*@", ""));

    final String instanceId = HexFormat.of()
            .toHexDigits(UUID.randomUUID().getLeastSignificantBits())
            .substring(4);

    private final Map<Limit, LimitTraffic> trafficByLimit = new ConcurrentHashMap<>();
    private final LimitRegistry limits;
    private final Ticker ticker;
    private final MemoryBudget budget;
    private final Instant startedAt;
    private volatile @Nullable Instant completeSince;

    TrafficRecorder(LimitRegistry limits, Ticker ticker, MemoryBudget budget) {
        this.limits = limits;
        this.ticker = ticker;
        this.budget = budget;
        this.startedAt = Ticker.instant(ticker.now()).truncatedTo(ChronoUnit.MILLIS);
    }

    @Override
    public void onDecision(LimitResult result, long elapsedNanos, long waitedNanos) {
        getTraffic(result.getKey().getLimit()).recordCall(result, waitedNanos);
    }

    @Override
    public void onSettlement(LimitResult acquireResult, long finalCost, boolean clearsBucket) {
        getTraffic(acquireResult.getKey().getLimit()).recordSettlement(acquireResult, finalCost, clearsBucket);
    }

    LimitTraffic getTraffic(Limit limit) {
        LimitTraffic traffic = trafficByLimit.get(limit);
        return traffic != null
                ? traffic
                : trafficByLimit.computeIfAbsent(limit, _ -> {
                    budget.setLimitCount(limits.getLimits().size());
                    return new LimitTraffic(limit, ticker, budget);
                });
    }

    MemoryBudget getBudget() {
        return budget;
    }

    /** Returns the traffic of each limit that has received calls, after discarding the traffic of removed limits. */
    Collection<LimitTraffic> listTraffic() {
        trafficByLimit.forEach((limit, traffic) -> {
            if (!limit.equals(limits.findLimit(limit.getName())) && trafficByLimit.remove(limit, traffic)) {
                traffic.getTrace().clearEvents(ticker.now());
            }
        });
        return trafficByLimit.values();
    }

    /**
     * Sorts and discards recorded data, so that request threads do not have to. If the traces use more than half of
     * their budget, shrinks them, starting with the largest trace.
     */
    void runMaintenance() {
        long now = ticker.now();
        listTraffic().forEach(traffic -> traffic.runMaintenance(now));
        if (budget.getTraceUsage() <= 0.5) {
            return;
        }
        for (int step = 0; step < 8 * trafficByLimit.size() && budget.getTraceUsage() > TARGET_TRACE_USAGE; step++) {
            trafficByLimit.values().stream()
                    .max(Comparator.comparingLong(traffic -> traffic.getTrace().getReservedBytes()))
                    .ifPresent(largestTraffic ->
                            largestTraffic.getTrace().shrinkTrace(largestTraffic.getTierQuota("", null), ticker.now()));
        }
    }

    /** Records that another instance's calls up to {@code lastSeenAt} can no longer be read. */
    void recordLostInstance(Instant lastSeenAt) {
        completeSince = lastSeenAt;
    }

    /** Returns the per-minute counts of the last hour, omitting the limits that had no calls in that hour. */
    TrafficSnapshotCodec.HourSnapshot createHourSnapshot() {
        long minute = ticker.now() / MinuteCounts.MINUTE_NANOS;
        Map<String, MinuteCounts.Series> seriesByLimit = new TreeMap<>();
        listTraffic()
                .forEach(
                        traffic -> seriesByLimit.put(traffic.getLimit().getName(), traffic.updateMinuteSeries(minute)));
        seriesByLimit.values().removeIf(limitSeries -> !limitSeries.hasCalls());
        return new TrafficSnapshotCodec.HourSnapshot(minute, seriesByLimit);
    }

    TrafficSnapshotCodec.InstanceSnapshot createInstanceSnapshot(
            int pageCount, boolean stopped, @Nullable Instant publishedUntil) {
        List<String> shadowLimitNames = limits.getLimits().stream()
                .filter(limit -> limit.getOverrides().isLocalShadowEnabled(ticker::now))
                .map(Limit::getName)
                .toList();
        return new TrafficSnapshotCodec.InstanceSnapshot(
                instanceId,
                HOST_NAME.get(),
                Ticker.instant(ticker.now()).truncatedTo(ChronoUnit.MILLIS),
                pageCount,
                shadowLimitNames,
                stopped,
                TraceExchange.FORMAT_VERSION,
                startedAt,
                completeSince,
                publishedUntil);
    }
}

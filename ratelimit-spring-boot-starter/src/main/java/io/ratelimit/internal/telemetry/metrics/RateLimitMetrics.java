package io.ratelimit.internal.telemetry.metrics;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessList;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.observer.Outcome;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.adaptive.AdaptiveStore;
import io.ratelimit.internal.telemetry.events.EventPublisher;
import io.ratelimit.spi.Ticker;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.ToDoubleFunction;

/**
 * Registers the Micrometer meters. Most meters read existing statistics when they are scraped, so timing is the only
 * overhead that they add to a check. No meter is tagged by caller.
 */
public final class RateLimitMetrics implements DecisionObserver {
    private static final String PREFIX = "rate.limiter.";

    private final MeterRegistry registry;
    private final Ticker ticker;
    private final RoundTripTimer roundTripTimer;
    private final Map<Limit, List<Meter>> metersByLimit = new HashMap<>();

    public RateLimitMetrics(MeterRegistry registry, Ticker ticker) {
        this.registry = registry;
        this.ticker = ticker;
        this.roundTripTimer = new RoundTripTimer(PREFIX + "update.duration", registry);
    }

    public void registerMeters(
            LimitRegistry limits,
            RateLimitEngine engine,
            BucketStore bucketStore,
            PolicyService policyService,
            EventPublisher eventPublisher) {
        limits.setListeners(limit -> registerLimitMeters(limit, engine), this::removeLimitMeters);
        engine.addObserver(this);
        bucketStore.onRoundTrip(roundTripTimer::enqueueDuration);
        registerGauge("buckets", "Buckets that this instance stores or caches", () -> {
            // A scrape also records the round-trip durations that were queued since the last decision.
            roundTripTimer.recordQueuedDurations();
            return bucketStore.getStatus().bucketCount();
        });
        registerGauge(
                "store.degraded",
                "1 while any part of the store is unreachable",
                () -> bucketStore.getStatus().degraded() ? 1 : 0);
        registerGauge(
                "single.trip.ratio",
                "The fraction of checks that needed no second round trip",
                () -> bucketStore.getStatus().singleRoundTripRatio());
        registerGauge(
                "repository.degraded",
                "1 while the policy repository is unreachable",
                () -> policyService.getStatus().reachable() ? 0 : 1);
        Tags noTags = Tags.empty();
        registerCounter(
                "evictions",
                "Buckets evicted from memory while in use",
                noTags,
                bucketStore,
                store -> store.getStatus().evictionCount());
        registerRemoteStoreMeters(bucketStore);
        registerCounter(
                "denied",
                "Calls rejected because their caller is on the denylist",
                noTags,
                limits.getAccessLists().getList(AccessLists.DENYLIST),
                AccessList::getMatchCount);
        registerCounter(
                "events.dropped",
                "Events dropped because a buffer was full",
                noTags,
                eventPublisher,
                EventPublisher::getDroppedCount);
        registerCounter(
                "events.dead.letters",
                "Events for which a listener failed three times",
                noTags,
                eventPublisher,
                EventPublisher::getDeadLetterCount);
    }

    private void registerRemoteStoreMeters(BucketStore bucketStore) {
        Function<BucketStore, BucketStore.RemoteStatus> remoteStatusReader = store -> requireNonNullElse(
                store.getStatus().remote(), new BucketStore.RemoteStatus(null, null, 0, 0, false, 0, null));
        registerGauge(
                "store.evicting",
                "1 while the store evicts keys to free memory",
                () -> remoteStatusReader.apply(bucketStore).evicting() ? 1 : 0);
        registerGauge(
                "owed",
                "Buckets with pending writes to the store",
                () -> remoteStatusReader.apply(bucketStore).pendingBucketCount());
        registerCounter(
                "owed.dropped",
                "Buckets whose pending writes were discarded",
                Tags.empty(),
                bucketStore,
                store -> remoteStatusReader.apply(store).discardedBucketCount());
        registerCounter(
                "restored",
                "Evicted or lost buckets that were restored",
                Tags.empty(),
                bucketStore,
                store -> remoteStatusReader.apply(store).restoredBucketCount());
    }

    private void registerLimitMeters(Limit limit, RateLimitEngine engine) {
        LimitStatistics statistics = limit.getStatistics();
        Tags tags = Tags.of("limit", limit.getName());
        List<Meter> meters = new ArrayList<>();
        for (Outcome outcome : Outcome.values()) {
            meters.add(registerCounter(
                    "requests",
                    "Rate limit checks, by outcome",
                    tags.and("outcome", outcome.toTagValue()),
                    outcome.selectCounter(statistics),
                    LongAdder::sum));
        }
        meters.add(registerCounter(
                "requests.rejected",
                "Checks that rejected their call",
                tags,
                statistics.rejectedCount,
                LongAdder::sum));
        meters.add(registerCounter(
                "pauses", "Bucket pauses that this instance started", tags, statistics.pauseCount, LongAdder::sum));
        String errorsDescription = "Checks in which the store or an expression failed";
        meters.add(registerCounter(
                "errors", errorsDescription, tags.and("cause", "store"), statistics.storeErrorCount, LongAdder::sum));
        meters.add(registerCounter(
                "errors",
                errorsDescription,
                tags.and("cause", "expression"),
                statistics.expressionErrorCount,
                LongAdder::sum));
        meters.add(FunctionTimer.builder(
                        PREFIX + "check.duration",
                        statistics,
                        LimitStatistics::getCheckCount,
                        limitStatistics -> limitStatistics.checkNanos.sum(),
                        TimeUnit.NANOSECONDS)
                .description("Duration of checks, excluding any wait for a permit")
                .tags(tags)
                .register(registry));
        meters.add(Gauge.builder(
                        PREFIX + "quota.remaining.ratio",
                        statistics,
                        limitStatistics -> limitStatistics.minRemainingRatio.getMinimum(ticker.now()))
                .description("The lowest ratio of remaining permits to bucket capacity in the last one to two minutes")
                .tags(tags)
                .register(registry));
        registerAlgorithmMeters(limit, tags, meters);
        if (limit.getDefinition().quota().isAdaptive()) {
            registerAdaptiveMeters(() -> Optional.ofNullable(engine.findAdaptiveStatus(limit)), tags, meters);
        }
        metersByLimit.put(limit, meters);
    }

    private void registerAlgorithmMeters(Limit limit, Tags tags, List<Meter> meters) {
        LimitStatistics statistics = limit.getStatistics();
        if (limit.getDefinition().quota().isConcurrency()) {
            meters.add(Gauge.builder(PREFIX + "concurrent", statistics.activePermits, LongAdder::sum)
                    .description("Permits that this instance's running calls hold")
                    .tags(tags)
                    .register(registry));
            meters.add(Gauge.builder(PREFIX + "waiting", statistics.waitingCount, LongAdder::sum)
                    .description("Calls of this instance that wait for a concurrency permit")
                    .tags(tags)
                    .register(registry));
            meters.add(registerCounter(
                    "leases.lost",
                    "Leases lost while their calls ran",
                    tags,
                    statistics.lostLeaseCount,
                    LongAdder::sum));
        } else {
            meters.add(registerCounter(
                    "lockouts", "Keys that were locked out", tags, statistics.lockoutCount, LongAdder::sum));
            String settledDescription = "Permits by which settled costs differed from their reservations";
            meters.add(registerCounter(
                    "settled",
                    settledDescription,
                    tags.and("difference", "charged"),
                    statistics.settlementChargedPermits,
                    LongAdder::sum));
            meters.add(registerCounter(
                    "settled",
                    settledDescription,
                    tags.and("difference", "refunded"),
                    statistics.settlementRefundedPermits,
                    LongAdder::sum));
        }
    }

    private void registerAdaptiveMeters(
            Supplier<Optional<AdaptiveStore.AdaptiveStatus>> status, Tags tags, List<Meter> meters) {
        meters.add(Gauge.builder(
                        PREFIX + "adaptive.limit",
                        () -> status.get()
                                .map(AdaptiveStore.AdaptiveStatus::currentLimit)
                                .map(Long::doubleValue)
                                .orElse(Double.NaN))
                .description("The current limit, or NaN while the limit admits every call")
                .tags(tags)
                .register(registry));
        meters.add(Gauge.builder(
                        PREFIX + "adaptive.overloaded",
                        () -> status.get()
                                        .filter(AdaptiveStore.AdaptiveStatus::overloaded)
                                        .isPresent()
                                ? 1
                                : 0)
                .description("1 while the limit has detected an overload")
                .tags(tags)
                .register(registry));
    }

    private void removeLimitMeters(Limit limit) {
        requireNonNull(metersByLimit.remove(limit)).forEach(registry::remove);
    }

    private <T> Meter registerCounter(
            String name, String description, Tags tags, T source, ToDoubleFunction<T> countFunction) {
        return FunctionCounter.builder(PREFIX + name, source, countFunction)
                .description(description)
                .tags(tags)
                .register(registry);
    }

    private void registerGauge(String name, String description, Supplier<Number> valueSupplier) {
        Gauge.builder(PREFIX + name, valueSupplier).description(description).register(registry);
    }

    @Override
    public boolean requiresTiming() {
        return true;
    }

    @Override
    public void onDecision(LimitResult result, long elapsedNanos) {
        roundTripTimer.recordQueuedDurations();
        LimitStatistics statistics = result.getKey().getLimit().getStatistics();
        statistics.checkNanos.add(elapsedNanos);
        if (result.isCounted() && !result.getQuota().isAdaptive()) {
            statistics.minRemainingRatio.recordRatio(
                    (double) result.getRemaining()
                            / Math.max(1, result.getQuota().getCapacity()),
                    result.getDecidedAt());
        }
    }
}

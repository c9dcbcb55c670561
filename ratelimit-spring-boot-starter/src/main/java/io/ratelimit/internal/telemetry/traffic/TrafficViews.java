package io.ratelimit.internal.telemetry.traffic;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.internal.telemetry.calltrace.ClusterTrace;
import io.ratelimit.internal.telemetry.sizing.LimitSizer;
import io.ratelimit.spi.Ticker;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.CompletionException;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Provides the console's traffic statistics by adding this instance's current counts to the snapshots that the other
 * instances have published.
 */
public final class TrafficViews {
    private static final Logger log = LoggerFactory.getLogger(TrafficViews.class);
    private static final Duration CRASH_TIMEOUT = Duration.ofMinutes(10);
    private static final int MAX_LISTED_CALLERS = 10;

    /**
     * The status of one instance. An instance that is neither {@code live} nor {@code stopped} has crashed, or cannot
     * reach the store.
     */
    private record InstanceView(
            String id,
            @Nullable String host,
            Instant seenAt,
            boolean live,
            boolean stopped,
            boolean self,
            List<String> shadow)
            implements Json.Value {}

    /** The instances and the per-minute counts of each limit. {@code from} is the start of the first minute. */
    private record ClusterView(
            Instant now, Instant from, List<InstanceView> instances, Map<String, MinuteCounts.Series> limits)
            implements Json.Value {}

    private record CallersView(boolean estimate, List<TopCallers.Caller> heaviest, List<TopCallers.Caller> mostRefused)
            implements Json.Value {}

    /**
     * The result of replaying the calls of one tier.
     *
     * @param tier the tier name, or null for the callers that have no tier
     * @param limit the effective limit of the tier
     * @param calls the total number of settled permits
     */
    private record SizingView(
            boolean estimate,
            boolean sampled,
            @Nullable String tier,
            long limit,
            Window window,
            Instant from,
            Instant until,
            long callers,
            long calls,
            List<LimitSizer.HistogramBin> histogram,
            LimitSizer.@Nullable ReplayResult tried)
            implements Json.Value {}

    /** Reads the snapshots of the other instances. If {@code sharedStore} is null, every read returns an empty list. */
    private record PeerReader(@Nullable SharedKeyValueStore sharedStore, List<String> instanceIds) {
        <T> List<T> readFromPeers(Function<String, String> keyBuilder, Class<T> type) {
            return readSnapshots(instanceIds.stream().map(keyBuilder).toList(), type);
        }

        <T> List<T> readSnapshots(List<String> keys, Class<T> type) {
            return sharedStore == null ? List.of() : TrafficSnapshotCodec.readSnapshots(sharedStore, keys, type);
        }
    }

    private final BucketStore bucketStore;
    private final Ticker ticker;
    private final TrafficRecorder recorder;

    TrafficViews(BucketStore bucketStore, Ticker ticker, TrafficRecorder recorder) {
        this.bucketStore = bucketStore;
        this.ticker = ticker;
        this.recorder = recorder;
    }

    /**
     * Builds a view over all instances with {@code viewBuilder}. If there is no shared store or the store fails, builds
     * the view for this instance only, and adds a {@code note} field that gives the reason.
     */
    private Map<String, Object> aggregateAcrossInstances(Function<PeerReader, Object> viewBuilder) {
        SharedKeyValueStore sharedStore = bucketStore.getKeyValueStore();
        String note = "These statistics cover only this instance, because its store is in memory";
        if (sharedStore != null) {
            try {
                Set<String> peerIds = new TreeSet<>(sharedStore.registerMember(
                        TrafficSnapshotCodec.MEMBER_LIST_KEY, recorder.instanceId, TrafficPublisher.SNAPSHOT_TTL));
                peerIds.remove(recorder.instanceId);
                return Json.merge(viewBuilder.apply(new PeerReader(sharedStore, List.copyOf(peerIds))));
            } catch (CompletionException | UncheckedIOException e) {
                log.debug("Failed to read the traffic statistics of the other instances", e);
                note = "The store did not respond, so these statistics cover only this instance";
            }
        }
        return Json.merge(viewBuilder.apply(new PeerReader(null, List.of())), Map.of("note", note));
    }

    /** Returns the status of each instance, and the per-minute counts of each limit over the last hour. */
    public Map<String, Object> buildClusterView() {
        return aggregateAcrossInstances(peers -> {
            TrafficSnapshotCodec.HourSnapshot localSnapshot = recorder.createHourSnapshot();
            TrafficSnapshotCodec.InstanceSnapshot localInstance = recorder.createInstanceSnapshot(0, false, null);
            List<TrafficSnapshotCodec.InstanceSnapshot> instances = peers.readFromPeers(
                    TrafficSnapshotCodec::buildInstanceKey, TrafficSnapshotCodec.InstanceSnapshot.class);
            List<String> pageKeys = instances.stream()
                    .flatMap(peer -> IntStream.range(0, peer.pages())
                            .mapToObj(pageIndex -> TrafficSnapshotCodec.buildHourKey(peer.id(), pageIndex)))
                    .toList();
            Map<String, MinuteCounts.Series> totalsByLimit = new TreeMap<>();
            Stream.concat(
                            Stream.of(localSnapshot),
                            peers.readSnapshots(pageKeys, TrafficSnapshotCodec.HourSnapshot.class).stream())
                    .forEach(hourSnapshot -> hourSnapshot
                            .limits()
                            .forEach((limitName, series) -> totalsByLimit
                                    .computeIfAbsent(limitName, absentName -> MinuteCounts.Series.createEmpty())
                                    .addSeries(series, localSnapshot.minute() - hourSnapshot.minute())));
            return new ClusterView(
                    localInstance.seenAt(),
                    Ticker.instant(
                            (localSnapshot.minute() - MinuteCounts.MINUTE_COUNT + 1) * MinuteCounts.MINUTE_NANOS),
                    Stream.concat(Stream.of(localInstance), instances.stream())
                            .map(instance -> new InstanceView(
                                    instance.id(),
                                    instance.host(),
                                    instance.seenAt(),
                                    instance.isLive(ticker.now()),
                                    Boolean.TRUE.equals(instance.stopped()),
                                    instance.equals(localInstance),
                                    instance.shadow()))
                            .toList(),
                    totalsByLimit);
        });
    }

    /** Returns the callers of {@code limit} with the most permits and the most rejections in the last ten minutes. */
    public Map<String, Object> buildCallersView(Limit limit) {
        return aggregateAcrossInstances(peers -> {
            TrafficSnapshotCodec.CallersSnapshot localSnapshot =
                    recorder.getTraffic(limit).createCallersSnapshot(ticker.now());
            List<TrafficSnapshotCodec.CallersSnapshot> snapshots = Stream.concat(
                            Stream.of(localSnapshot),
                            peers
                                    .readFromPeers(
                                            instanceId -> TrafficSnapshotCodec.buildCallersKey(instanceId, limit),
                                            TrafficSnapshotCodec.CallersSnapshot.class)
                                    .stream())
                    .filter(snapshot -> snapshot.minute() >= localSnapshot.minute() - TopCallers.MINUTE_COUNT)
                    .toList();
            return new CallersView(
                    true,
                    TopCallers.Caller.selectTop(
                            snapshots.stream()
                                    .flatMap(snapshot -> snapshot.heaviest().stream())
                                    .map(caller -> caller.toDisplayForm(limit)),
                            MAX_LISTED_CALLERS),
                    TopCallers.Caller.selectTop(
                            snapshots.stream()
                                    .flatMap(snapshot -> snapshot.mostRefused().stream())
                                    .map(caller -> caller.toDisplayForm(limit)),
                            MAX_LISTED_CALLERS));
        });
    }

    /** Replays the calls of the callers in {@code tier}. An empty {@code tier} selects the callers with no tier. */
    public Map<String, Object> buildSizingView(Limit limit, String tier, @Nullable Long candidateLimit) {
        return aggregateAcrossInstances(peers -> {
            long now = ticker.now();
            LimitTraffic traffic = recorder.getTraffic(limit);
            Quota quota = traffic.getTierQuota(tier, null);
            List<TrafficSnapshotCodec.InstanceSnapshot> instances = peers.readFromPeers(
                    TrafficSnapshotCodec::buildInstanceKey, TrafficSnapshotCodec.InstanceSnapshot.class);
            ClusterTrace trace;
            try {
                if (peers.sharedStore() == null
                        && bucketStore.getKeyValueStore() != null
                        && limit.getDefinition().store() != StoreType.MEMORY) {
                    throw new TraceCollector.IncompleteTraceException(
                            "The other instances' calls cannot be read while the store is unreachable.");
                }
                trace = new TraceCollector(recorder, limit, now)
                        .collectTraces(peers.sharedStore(), instances, quota.window());
            } catch (TraceCollector.IncompleteTraceException e) {
                return new LimitSizer.Suggestion(null, null, e.getMessage());
            }
            LimitSizer sizer =
                    new LimitSizer(limit, quota.getTier(), tierName -> traffic.getTierQuota(tierName, null), trace);
            return Json.merge(
                    new SizingView(
                            true,
                            sizer.isSampled(),
                            tier.isEmpty() ? null : quota.getTier(),
                            quota.limit(),
                            quota.window(),
                            Ticker.instant(sizer.getStartNanos()),
                            Ticker.instant(Math.min(now, trace.endNanos())),
                            sizer.countCallers(),
                            sizer.countPermits(),
                            sizer.buildHistogram(),
                            candidateLimit == null ? null : sizer.evaluateLimit(candidateLimit)),
                    suggestLimit(sizer, instances, now));
        });
    }

    /**
     * Suggests a limit, unless an instance has stopped reporting and may still be serving calls that the replay lacks.
     * After {@link #CRASH_TIMEOUT}, such an instance is assumed to have crashed and is ignored.
     */
    private static LimitSizer.Suggestion suggestLimit(
            LimitSizer sizer, List<TrafficSnapshotCodec.InstanceSnapshot> instances, long now) {
        return instances.stream()
                .filter(instance -> !instance.isLive(now)
                        && !Boolean.TRUE.equals(instance.stopped())
                        && now - Ticker.nanos(instance.seenAt()) < CRASH_TIMEOUT.toNanos())
                .findFirst()
                .map(
                        instance -> new LimitSizer.Suggestion(
                                null,
                                null,
                                "Instance " + instance.id()
                                        + " is not reporting, so these statistics may lack its calls, and no limit is suggested."))
                .orElseGet(() -> sizer.suggestLimit(now));
    }
}

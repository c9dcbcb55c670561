package io.ratelimit.internal.telemetry.traffic;

import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.WeakHashMap;

/**
 * Publishes the changed parts of this instance's traffic statistics to the shared store. This class is not thread-safe.
 */
final class TrafficPublisher {
    /**
     * The TTL of an instance's snapshots and of its member list entry. It exceeds one hour because the calls of a
     * stopped instance still count toward the last hour. The entry is renewed after a third of the TTL.
     */
    static final Duration SNAPSHOT_TTL = Duration.ofMinutes(90);

    /** The maximum number of limits in one publication. The other limits are deferred to later publications. */
    private static final int MAX_LIMITS_PER_PUBLICATION = 40;

    private static final int MAX_LIMITS_AT_SHUTDOWN = 200;

    /**
     * The state of a limit at its last publication. {@code nextMinute} is the epoch minute in which to republish the
     * limit if it receives no further calls.
     */
    private record PublicationState(long updateCount, long nextMinute, long publicationNumber, long publishedAtNanos) {}

    private static final PublicationState NEVER_PUBLISHED = new PublicationState(0, 0, 0, 0);

    private final TrafficRecorder recorder;
    private final Ticker ticker;
    private final Map<Integer, byte[]> publishedPages = new HashMap<>();
    private final Map<LimitTraffic, PublicationState> publicationStates = new WeakHashMap<>();
    private final TraceExchange traceExchange;
    private Set<String> previousInstanceIds = Set.of();
    private long publicationNumber;

    /** The time, in epoch nanoseconds, of the last publication that included every limit that was due. */
    private long backlogClearedAt;

    TrafficPublisher(TrafficRecorder recorder, Ticker ticker) {
        this.recorder = recorder;
        this.ticker = ticker;
        this.backlogClearedAt = ticker.now();
        this.traceExchange = new TraceExchange(recorder.instanceId, ticker);
    }

    /**
     * Publishes the snapshots of this instance and of the limits that are due.
     *
     * @param stopping whether this is the final publication, which includes up to {@link #MAX_LIMITS_AT_SHUTDOWN}
     *     limits
     */
    void publishSnapshots(
            SharedKeyValueStore sharedStore, TrafficSnapshotCodec.HourSnapshot hourSnapshot, boolean stopping) {
        publicationNumber++;
        if (sharedStore
                .getValues(List.of(TrafficSnapshotCodec.buildInstanceKey(recorder.instanceId)))
                .isEmpty()) {
            // The instance key is missing, so this is the first publication or the store has lost its data.
            publishedPages.clear();
            publicationStates.clear();
        }
        int pageCount = publishHourPages(sharedStore, hourSnapshot);
        List<LimitTraffic> dueLimits = recorder.listTraffic().stream()
                .filter(this::isPublicationDue)
                .sorted(Comparator.comparingLong(traffic ->
                        publicationStates.getOrDefault(traffic, NEVER_PUBLISHED).publicationNumber()))
                .toList();
        int batchSize = Math.min(dueLimits.size(), stopping ? MAX_LIMITS_AT_SHUTDOWN : MAX_LIMITS_PER_PUBLICATION);
        Instant publishedUntil = null;
        if (batchSize < dueLimits.size()) {
            publishedUntil = Ticker.instant(Math.max(
                    backlogClearedAt,
                    publicationStates
                            .getOrDefault(dueLimits.get(batchSize), NEVER_PUBLISHED)
                            .publishedAtNanos()));
        } else {
            backlogClearedAt = ticker.now();
        }
        sharedStore.putValue(
                TrafficSnapshotCodec.buildInstanceKey(recorder.instanceId),
                TrafficSnapshotCodec.encode(recorder.createInstanceSnapshot(pageCount, stopping, publishedUntil)),
                SNAPSHOT_TTL);
        Set<String> instanceIds =
                sharedStore.registerMember(TrafficSnapshotCodec.MEMBER_LIST_KEY, recorder.instanceId, SNAPSHOT_TTL);
        if (!instanceIds.containsAll(previousInstanceIds)) {
            // An instance renews its member list entry after a third of SNAPSHOT_TTL, so an instance whose entry has
            // expired was last seen at least two thirds of SNAPSHOT_TTL ago.
            recorder.recordLostInstance(
                    Ticker.instant(ticker.now()).minus(SNAPSHOT_TTL.dividedBy(3).multipliedBy(2)));
        }
        previousInstanceIds = Set.copyOf(instanceIds);
        dueLimits.subList(0, batchSize).forEach(traffic -> publishCallers(sharedStore, traffic));
        traceExchange.publishRequestedTraces(sharedStore);
    }

    private int publishHourPages(SharedKeyValueStore sharedStore, TrafficSnapshotCodec.HourSnapshot hourSnapshot) {
        List<Map<String, MinuteCounts.Series>> pages = new ArrayList<>();
        hourSnapshot.limits().forEach((limitName, series) -> {
            if (pages.isEmpty() || pages.getLast().size() == TrafficSnapshotCodec.LIMITS_PER_PAGE) {
                pages.add(new TreeMap<>());
            }
            pages.getLast().put(limitName, series);
        });
        for (int pageIndex = 0; pageIndex < pages.size(); pageIndex++) {
            byte[] encodedPage = TrafficSnapshotCodec.encode(
                    new TrafficSnapshotCodec.HourSnapshot(hourSnapshot.minute(), pages.get(pageIndex)));
            if (!Arrays.equals(encodedPage, publishedPages.get(pageIndex))) {
                sharedStore.putValue(
                        TrafficSnapshotCodec.buildHourKey(recorder.instanceId, pageIndex), encodedPage, SNAPSHOT_TTL);
                publishedPages.put(pageIndex, encodedPage);
            }
        }
        return pages.size();
    }

    private boolean isPublicationDue(LimitTraffic traffic) {
        PublicationState lastPublication = publicationStates.getOrDefault(traffic, NEVER_PUBLISHED);
        return traffic.countUpdates() != lastPublication.updateCount()
                || ticker.now() / MinuteCounts.MINUTE_NANOS >= lastPublication.nextMinute();
    }

    /**
     * Publishes the trace and the top callers of one limit. After its last call, a limit is republished every minute
     * while it has top callers, and then often enough that its trace does not expire.
     */
    private void publishCallers(SharedKeyValueStore sharedStore, LimitTraffic traffic) {
        long updateCount = traffic.countUpdates();
        traceExchange.publishTrace(sharedStore, traffic);
        TrafficSnapshotCodec.CallersSnapshot callersSnapshot = traffic.createCallersSnapshot(ticker.now());
        sharedStore.putValue(
                TrafficSnapshotCodec.buildCallersKey(recorder.instanceId, traffic.getLimit()),
                TrafficSnapshotCodec.encode(callersSnapshot),
                Duration.ofMinutes(TopCallers.MINUTE_COUNT));
        boolean isIdle = callersSnapshot.heaviest().isEmpty()
                && callersSnapshot.mostRefused().isEmpty();
        publicationStates.put(
                traffic,
                new PublicationState(
                        updateCount,
                        callersSnapshot.minute() + (isIdle ? SNAPSHOT_TTL.toMinutes() / 3 : 1),
                        publicationNumber,
                        ticker.now()));
    }
}

package io.ratelimit.internal.telemetry.traffic;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.internal.telemetry.calltrace.TraceSnapshot;
import io.ratelimit.spi.Ticker;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.stream.IntStream;
import org.springframework.util.function.ThrowingSupplier;

/**
 * Exchanges call traces between instances through the shared store. A small trace is published whenever it changes. A
 * large trace is published only while another instance requests it, so an unused console puts little load on the store.
 */
final class TraceExchange {
    /** The version of the trace format. Instances with different versions cannot read each other's traces. */
    static final int FORMAT_VERSION = 1;

    private static final int MAX_SMALL_EVENT_COUNT = 500;
    private static final int PAGE_BYTES = 16_000;
    /**
     * The TTL of a small trace. The trace must not expire before its instance's snapshot does, and the trace of an idle
     * limit is republished only after a third of {@link TrafficPublisher#SNAPSHOT_TTL}.
     */
    private static final Duration SMALL_TRACE_TTL =
            TrafficPublisher.SNAPSHOT_TTL.multipliedBy(3).dividedBy(2);

    private static final Duration LARGE_TRACE_TTL = Duration.ofSeconds(45);
    private static final Duration LARGE_TRACE_PERIOD = Duration.ofSeconds(30);
    private static final Duration REQUEST_TTL = Duration.ofSeconds(15);

    /**
     * The metadata that locates one instance's trace of one limit in the store.
     *
     * @param generation identifies the pages of one large snapshot, so that a reader cannot mix two snapshots; 0 for a
     *     small trace
     * @param pageCount the number of pages, or 0 if the pages of a large trace have not been published
     */
    record Header(long generation, int pageCount, int eventCount, int level) implements Json.Value {}

    private final String instanceId;
    private final Ticker ticker;
    private final Map<LimitTraffic, Header> largeHeaders = new WeakHashMap<>();

    TraceExchange(String instanceId, Ticker ticker) {
        this.instanceId = instanceId;
        this.ticker = ticker;
    }

    /** Publishes the header of the trace. The pages are also published if the trace is small. */
    void publishTrace(SharedKeyValueStore sharedStore, LimitTraffic traffic) {
        int eventCount = traffic.getTrace().getEventCount();
        Header header;
        if (eventCount <= MAX_SMALL_EVENT_COUNT) {
            header = publishPages(sharedStore, traffic, 0, SMALL_TRACE_TTL);
            largeHeaders.remove(traffic);
        } else {
            Header previousHeader = largeHeaders.getOrDefault(traffic, new Header(1, 0, 0, 0));
            header = new Header(
                    previousHeader.generation(),
                    previousHeader.pageCount(),
                    eventCount,
                    traffic.getTrace().getSampleLevel());
            largeHeaders.put(traffic, header);
        }
        sharedStore.putValue(
                TrafficSnapshotCodec.buildTraceHeaderKey(instanceId, traffic.getLimit()),
                TrafficSnapshotCodec.encode(header),
                SMALL_TRACE_TTL);
    }

    /** Publishes the large traces that other instances have requested. */
    void publishRequestedTraces(SharedKeyValueStore sharedStore) {
        List<LimitTraffic> largeTraceLimits = List.copyOf(largeHeaders.keySet());
        Set<String> requestIds = largeTraceLimits.isEmpty()
                ? Set.of()
                : sharedStore.registerMember(
                        TrafficSnapshotCodec.TRACE_REQUESTS_KEY, instanceId, TrafficPublisher.SNAPSHOT_TTL);
        for (LimitTraffic traffic : largeTraceLimits) {
            Header previousHeader = largeHeaders.get(traffic);
            long nowMillis = System.currentTimeMillis();
            if (requestIds.contains(toRequestId(instanceId, traffic.getLimit()))
                    && (previousHeader == null
                            || Math.abs(nowMillis - previousHeader.generation()) > LARGE_TRACE_PERIOD.toMillis())) {
                Header header = publishPages(sharedStore, traffic, nowMillis, LARGE_TRACE_TTL);
                largeHeaders.put(traffic, header);
                sharedStore.putValue(
                        TrafficSnapshotCodec.buildTraceHeaderKey(instanceId, traffic.getLimit()),
                        TrafficSnapshotCodec.encode(header),
                        SMALL_TRACE_TTL);
            }
        }
    }

    private Header publishPages(SharedKeyValueStore sharedStore, LimitTraffic traffic, long generation, Duration ttl) {
        TraceSnapshot snapshot = traffic.getTrace().createSnapshot(ticker.now());
        byte[] bytes = ThrowingSupplier.of(snapshot::encode).get();
        int pageCount = Math.ceilDiv(bytes.length, PAGE_BYTES);
        for (int pageIndex = 0; pageIndex < pageCount; pageIndex++) {
            sharedStore.putValue(
                    TrafficSnapshotCodec.buildTracePageKey(instanceId, traffic.getLimit(), generation, pageIndex),
                    Arrays.copyOfRange(
                            bytes, pageIndex * PAGE_BYTES, Math.min(bytes.length, (pageIndex + 1) * PAGE_BYTES)),
                    ttl);
        }
        return new Header(generation, pageCount, snapshot.calls().size(), snapshot.sampleLevel());
    }

    static Optional<Header> readHeader(SharedKeyValueStore sharedStore, String peerId, Limit limit) {
        return TrafficSnapshotCodec.readSnapshots(
                        sharedStore, List.of(TrafficSnapshotCodec.buildTraceHeaderKey(peerId, limit)), Header.class)
                .stream()
                .findFirst();
    }

    /** Returns the trace of the instance {@code peerId}, or an empty result if a page is missing or corrupt. */
    static Optional<TraceSnapshot> readTrace(
            SharedKeyValueStore sharedStore, String peerId, Limit limit, Header header, int minLevel) {
        List<byte[]> pages = sharedStore.getValues(IntStream.range(0, header.pageCount())
                .mapToObj(pageIndex ->
                        TrafficSnapshotCodec.buildTracePageKey(peerId, limit, header.generation(), pageIndex))
                .toList());
        if (pages.isEmpty() || pages.size() < header.pageCount()) {
            return Optional.empty();
        }
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        pages.forEach(bytes::writeBytes);
        try {
            return Optional.of(TraceSnapshot.decode(bytes.toByteArray(), minLevel));
        } catch (IOException e) {
            return Optional.empty();
        }
    }

    static void requestTrace(SharedKeyValueStore sharedStore, String peerId, Limit limit) {
        sharedStore.registerMember(TrafficSnapshotCodec.TRACE_REQUESTS_KEY, toRequestId(peerId, limit), REQUEST_TTL);
    }

    private static String toRequestId(String instanceId, Limit limit) {
        return instanceId + "_" + Integer.toHexString(limit.getName().hashCode());
    }
}

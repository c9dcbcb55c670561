package io.ratelimit.internal.telemetry.traffic;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.internal.telemetry.calltrace.CallTrace;
import io.ratelimit.internal.telemetry.calltrace.ClusterTrace;
import io.ratelimit.internal.telemetry.calltrace.TraceEvent;
import io.ratelimit.internal.telemetry.calltrace.TraceSnapshot;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Collects one limit's trace from every instance. Collection blocks until the peers publish their large traces. */
final class TraceCollector {
    /** The timeout for collecting traces. A peer notices a trace request only at its next periodic publication. */
    private static final Duration MAX_WAIT = Duration.ofSeconds(12);

    private static final Duration POLL_INTERVAL = Duration.ofMillis(250);

    /** Thrown if a complete trace is not available. The message states the reason. */
    static final class IncompleteTraceException extends Exception {
        private static final long serialVersionUID = 1;

        IncompleteTraceException(String reason) {
            super(reason, null, false, false);
        }
    }

    private final TrafficRecorder recorder;
    private final Limit limit;
    private final long now;
    private final List<TraceSnapshot> snapshots = new ArrayList<>();
    private long endNanos;

    TraceCollector(TrafficRecorder recorder, Limit limit, long now) {
        this.recorder = recorder;
        this.limit = limit;
        this.now = now;
        this.endNanos = Long.MAX_VALUE;
    }

    /**
     * Merges this instance's trace with the traces of {@code peers}.
     *
     * @param sharedStore the store that holds the peers' traces, or null if there are no other instances
     */
    ClusterTrace collectTraces(
            @Nullable SharedKeyValueStore sharedStore, List<TrafficSnapshotCodec.InstanceSnapshot> peers, Window window)
            throws IncompleteTraceException {
        snapshots.add(recorder.getTraffic(limit).getTrace().createSnapshot(now));
        if (sharedStore != null) {
            collectPeerTraces(sharedStore, peers);
        }
        TrafficSnapshotCodec.InstanceSnapshot localInstance = recorder.createInstanceSnapshot(0, false, null);
        List<TrafficSnapshotCodec.InstanceSnapshot> allInstances =
                Stream.concat(Stream.of(localInstance), peers.stream()).toList();
        long firstStartNanos = allInstances.stream()
                .map(TrafficSnapshotCodec.InstanceSnapshot::recordingSince)
                .filter(Objects::nonNull)
                .mapToLong(Ticker::nanos)
                .min()
                .orElse(now);
        long lastLossNanos = allInstances.stream()
                .map(TrafficSnapshotCodec.InstanceSnapshot::completeSince)
                .filter(Objects::nonNull)
                .mapToLong(Ticker::nanos)
                .max()
                .orElse(firstStartNanos);
        long earliestNanos =
                Math.max(Math.max(firstStartNanos, lastLossNanos), now - CallTrace.computeHorizonNanos(window));
        return ClusterTrace.of(
                snapshots, earliestNanos, endNanos, limit.getDefinition().store() == StoreType.MEMORY);
    }

    private void collectPeerTraces(SharedKeyValueStore sharedStore, List<TrafficSnapshotCodec.InstanceSnapshot> peers)
            throws IncompleteTraceException {
        int minLevel = computeSampleLevel(sharedStore, peers);
        List<TrafficSnapshotCodec.InstanceSnapshot> pendingPeers = new ArrayList<>(peers);
        long deadlineNanos = System.nanoTime() + MAX_WAIT.toNanos();
        while (true) {
            for (Iterator<TrafficSnapshotCodec.InstanceSnapshot> iterator = pendingPeers.iterator();
                    iterator.hasNext(); ) {
                if (tryCollectTrace(sharedStore, iterator.next(), minLevel)) {
                    iterator.remove();
                }
            }
            if (pendingPeers.isEmpty()) {
                return;
            }
            if (System.nanoTime() - deadlineNanos > 0 || Thread.currentThread().isInterrupted()) {
                throw new IncompleteTraceException(
                        "Instance " + pendingPeers.getFirst().id() + " has not sent its calls yet. Try again.");
            }
            LockSupport.parkNanos(POLL_INTERVAL.toNanos());
        }
    }

    /** Returns the sample level at which the combined traces of all instances fit in this instance's trace budget. */
    private int computeSampleLevel(SharedKeyValueStore sharedStore, List<TrafficSnapshotCodec.InstanceSnapshot> peers) {
        TraceSnapshot localSnapshot = snapshots.getFirst();
        List<TraceExchange.Header> headers = Stream.concat(
                        Stream.of(new TraceExchange.Header(
                                0, 0, localSnapshot.calls().size(), localSnapshot.sampleLevel())),
                        peers.stream()
                                .flatMap(peer -> TraceExchange.readHeader(sharedStore, peer.id(), limit).stream()))
                .toList();
        int level = headers.stream().mapToInt(TraceExchange.Header::level).max().orElseThrow();
        long eventCount = headers.stream()
                .mapToLong(header -> (long) header.eventCount() >> (level - header.level()))
                .sum();
        long maxEventCount = Math.max(1, recorder.getBudget().getTraceBytes() / TraceEvent.BYTES);
        return level + Long.SIZE - Long.numberOfLeadingZeros(eventCount / maxEventCount);
    }

    private boolean tryCollectTrace(
            SharedKeyValueStore sharedStore, TrafficSnapshotCodec.InstanceSnapshot peer, int minLevel)
            throws IncompleteTraceException {
        boolean isLive = peer.isLive(now);
        boolean isCompatibleFormat = Objects.equals(peer.traceFormat(), TraceExchange.FORMAT_VERSION);
        if (isLive && !isCompatibleFormat) {
            throw new IncompleteTraceException(
                    "Instance " + peer.id() + " runs another version, so its calls cannot be replayed.");
        }
        if (peer.postedUntil() != null && !isLive) {
            recordLostCalls(peer);
            return true;
        }
        if (peer.postedUntil() != null) {
            endNanos = Math.min(endNanos, Ticker.nanos(peer.postedUntil()));
        }
        TraceExchange.Header header =
                TraceExchange.readHeader(sharedStore, peer.id(), limit).orElse(null);
        if (header == null && isCompatibleFormat) {
            return true;
        }
        Optional<TraceSnapshot> trace = header == null || !isCompatibleFormat || (!isLive && header.generation() != 0)
                ? Optional.empty()
                : TraceExchange.readTrace(sharedStore, peer.id(), limit, header, minLevel);
        if (trace.isPresent()) {
            snapshots.add(trace.get());
            endNanos = requireNonNull(header).generation() == 0
                    ? endNanos
                    : Math.min(endNanos, trace.get().capturedAt());
        } else if (isLive) {
            TraceExchange.requestTrace(sharedStore, peer.id(), limit);
        } else {
            recordLostCalls(peer);
        }
        return trace.isPresent() || !isLive;
    }

    /**
     * Records that the calls of {@code peer} are unavailable, so the cluster trace is complete only from the time at
     * which the peer was last seen.
     */
    private void recordLostCalls(TrafficSnapshotCodec.InstanceSnapshot peer) {
        snapshots.add(new TraceSnapshot(Ticker.nanos(peer.seenAt()), now, 0, List.of()));
    }
}

package io.ratelimit.internal.telemetry.traffic;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.spi.Ticker;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;
import org.jspecify.annotations.Nullable;

/**
 * Defines the snapshots that an instance publishes for other instances, with their keys and their encoding. They are
 * documented in docs/stored-formats.md.
 */
final class TrafficSnapshotCodec {
    static final String MEMBER_LIST_KEY = "{console}";
    static final String TRACE_REQUESTS_KEY = "{console}:requests";

    /** The number of limits whose per-minute counts fit in one value of the shared store. */
    static final int LIMITS_PER_PAGE = 20;

    /**
     * The status of one instance. Version 0.2.0 does not publish {@code stopped} or the fields after it.
     *
     * @param pages the number of {@link HourSnapshot} pages that the instance has published
     * @param shadow the names of the limits that are in shadow mode on this instance only
     * @param stopped whether the instance has shut down
     * @param completeSince the last time at which the instance saw a peer whose calls can no longer be read
     * @param postedUntil the time up to which the published traces are complete, or null if no limit is waiting to be
     *     published
     */
    record InstanceSnapshot(
            String id,
            @Nullable String host,
            Instant seenAt,
            int pages,
            List<String> shadow,
            @Nullable Boolean stopped,
            @Nullable Integer traceFormat,
            @Nullable Instant recordingSince,
            @Nullable Instant completeSince,
            @Nullable Instant postedUntil)
            implements Json.Value {
        /** The time without a publication after which an instance is not live: four publication intervals. */
        private static final Duration HEARTBEAT_TIMEOUT = Duration.ofSeconds(20);

        boolean isLive(long now) {
            return !Boolean.TRUE.equals(stopped)
                    && seenAt.plus(HEARTBEAT_TIMEOUT).isAfter(Ticker.instant(now));
        }
    }

    /** The per-minute counts, by limit name, for the hour that ends with the epoch minute {@code minute}. */
    record HourSnapshot(long minute, Map<String, MinuteCounts.Series> limits) implements Json.Value {}

    /** The top callers of one limit, as of the epoch minute {@code minute}. */
    record CallersSnapshot(long minute, List<TopCallers.Caller> heaviest, List<TopCallers.Caller> mostRefused)
            implements Json.Value {}

    private TrafficSnapshotCodec() {}

    static String buildInstanceKey(String instanceId) {
        return "console:{" + instanceId + "}";
    }

    static String buildHourKey(String instanceId, int pageIndex) {
        return buildInstanceKey(instanceId) + ":hour:" + pageIndex;
    }

    static String buildCallersKey(String instanceId, Limit limit) {
        return buildInstanceKey(instanceId) + ":callers:" + limit.getName();
    }

    static String buildTraceHeaderKey(String instanceId, Limit limit) {
        return buildInstanceKey(instanceId) + ":trace:" + limit.getName();
    }

    static String buildTracePageKey(String instanceId, Limit limit, long generation, int pageIndex) {
        return buildTraceHeaderKey(instanceId, limit) + ":" + generation + ":" + pageIndex;
    }

    static byte[] encode(Json.Value snapshot) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (OutputStream out = new GZIPOutputStream(bytes)) {
            out.write(Json.write(snapshot).getBytes(UTF_8));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return bytes.toByteArray();
    }

    static <T> List<T> readSnapshots(SharedKeyValueStore sharedStore, List<String> keys, Class<T> type) {
        return sharedStore.getValues(keys).stream()
                .map(encodedSnapshot -> decode(encodedSnapshot, type))
                .toList();
    }

    private static <T> T decode(byte[] encodedSnapshot, Class<T> type) {
        try (InputStream in = new GZIPInputStream(new ByteArrayInputStream(encodedSnapshot))) {
            return Json.read(new String(in.readAllBytes(), UTF_8), type);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}

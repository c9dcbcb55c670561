package io.ratelimit.internal.telemetry.calltrace;

import io.ratelimit.internal.model.Anchor;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/**
 * A snapshot of one instance's {@link CallTrace}, with all settlements applied.
 *
 * @param completeSince the time in epoch nanoseconds before which calls may be missing
 * @param sampleLevel the sample level; the snapshot contains one in 2^sampleLevel callers
 */
public record TraceSnapshot(long completeSince, long capturedAt, int sampleLevel, List<TraceEvent> calls) {

    /**
     * Serializes and compresses this snapshot. Each profile is written at its first occurrence, and later calls refer
     * to the profile by index.
     */
    @SuppressWarnings("EnumOrdinal") // The format is versioned by TraceExchange.FORMAT_VERSION.
    public byte[] encode() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (DataOutputStream out = new DataOutputStream(new BufferedOutputStream(new GZIPOutputStream(bytes)))) {
            out.writeLong(completeSince);
            out.writeLong(capturedAt);
            out.writeInt(sampleLevel);
            out.writeInt(calls.size());
            Map<TraceEvent.Profile, Integer> profileIndexes = new HashMap<>();
            for (TraceEvent call : calls) {
                int nextIndex = profileIndexes.size();
                Integer index = profileIndexes.putIfAbsent(call.profile(), nextIndex);
                out.writeInt(index == null ? nextIndex : index);
                if (index == null) {
                    writeProfile(out, call.profile());
                }
                out.writeByte(call.kind().ordinal());
                out.writeInt(call.callerHash());
                out.writeLong(call.timeNanos());
                out.writeLong(call.durationNanos());
                out.writeInt(call.callCount());
                out.writeLong(call.cost());
                out.writeLong(call.settledPermits());
                out.writeLong(call.settlementDelayNanos());
                out.writeLong(call.priorUsage());
            }
        }
        return bytes.toByteArray();
    }

    private static void writeProfile(DataOutputStream out, TraceEvent.Profile profile) throws IOException {
        out.writeUTF(profile.tier());
        out.writeUTF(profile.anchor() == null ? "" : profile.anchor().zone().getId());
        out.writeUTF(profile.anchor() == null ? "" : profile.anchor().origin().toString());
        out.writeLong(profile.windowNanos());
        out.writeLong(profile.maxWaitNanos());
    }

    /** Deserializes a snapshot, and retains only the callers that are in the sample at {@code minLevel}. */
    @SuppressWarnings("EnumOrdinal") // The format is versioned by TraceExchange.FORMAT_VERSION.
    public static TraceSnapshot decode(byte[] bytes, int minLevel) throws IOException {
        try (DataInputStream in =
                new DataInputStream(new BufferedInputStream(new GZIPInputStream(new ByteArrayInputStream(bytes))))) {
            long completeSince = in.readLong();
            long capturedAt = in.readLong();
            int sampleLevel = Math.max(minLevel, in.readInt());
            List<TraceEvent.Profile> profiles = new ArrayList<>();
            List<TraceEvent> calls = new ArrayList<>();
            for (int remainingCount = in.readInt(); remainingCount > 0; remainingCount--) {
                int index = in.readInt();
                if (index == profiles.size()) {
                    profiles.add(readProfile(in));
                }
                TraceEvent call = new TraceEvent(
                        TraceEvent.Kind.values()[in.readByte()],
                        in.readInt(),
                        profiles.get(index),
                        in.readLong(),
                        in.readLong(),
                        in.readInt(),
                        in.readLong(),
                        in.readLong(),
                        in.readLong(),
                        in.readLong());
                if (TraceEvent.isSampled(call.callerHash(), sampleLevel)) {
                    calls.add(call);
                }
            }
            return new TraceSnapshot(completeSince, capturedAt, sampleLevel, calls);
        }
    }

    private static TraceEvent.Profile readProfile(DataInputStream in) throws IOException {
        String tier = in.readUTF();
        String zone = in.readUTF();
        String origin = in.readUTF();
        return new TraceEvent.Profile(
                tier,
                zone.isEmpty() ? null : new Anchor(ZoneId.of(zone), LocalDateTime.parse(origin)),
                in.readLong(),
                in.readLong());
    }
}

package io.ratelimit.internal.algorithm;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.ratelimit.internal.algorithm.blocking.BlockingState;
import io.ratelimit.internal.model.Quota;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Encodes and decodes stored buckets. docs/stored-formats.md describes the format, which every later release must be
 * able to read.
 */
public final class BucketFormat {

    private static final byte VERSION = 1;

    /** The length of the version stamp: the format version and eight random bytes, which identify one write. */
    private static final int STAMP_LENGTH = 9;

    private static final int EXPIRES_AT_OFFSET = 9;
    private static final int CHANGED_AT_OFFSET = 17;

    /** The maximum length of the field that holds the tier name and the optional states that follow it. */
    private static final int MAX_TIER_FIELD_LENGTH = 255;

    /**
     * The offset of the {@link AcquireDelta} count. The bytes before this offset are the header that {@code swap.lua}
     * uses.
     */
    private static final int DELTA_COUNT_OFFSET = 29;

    private static final int DELTA_LENGTH = 12;

    private BucketFormat() {}

    /**
     * Encodes {@code bucket}. Also sets its {@code changedAt} to {@code now} and truncates its write log to the entries
     * that fit, so that {@code bucket} equals the stored state.
     */
    public static byte[] encode(Bucket bucket, long now) {
        Quota quota = bucket.lastQuota;
        bucket.changedAt = now;
        byte[] tierField = encodeTierField(bucket, now);
        byte[] usageBytes = bucket.encodeUsage();
        return ByteBuffer.allocate(DELTA_COUNT_OFFSET + 34 + tierField.length + usageBytes.length)
                .put(VERSION)
                .putLong(ThreadLocalRandom.current().nextLong())
                .putLong(bucket.getExpiresAt())
                .putLong(now)
                .putInt((int)
                        Math.min(Integer.MAX_VALUE, bucket.blockingState == null ? bucket.getDeltaCapacity(now) : 0))
                .put((byte) 0)
                .putLong(bucket.fullAt)
                .putLong(bucket.generation)
                // A caller whose limit is 0 can still be charged, but no release can decode a stored limit of 0.
                .putLong(Math.max(1, quota.limit()))
                .putLong(Math.max(1, quota.getCapacity()))
                .put((byte) tierField.length)
                .put(tierField)
                .put(usageBytes)
                .array();
    }

    /**
     * Encodes the tier name, followed by the period state, the write log and the blocking state. An older release
     * ignores the extra bytes, and so keeps using the same bucket.
     */
    private static byte[] encodeTierField(Bucket bucket, long now) {
        byte[] tierBytes = bucket.lastQuota.getTier().getBytes(US_ASCII);
        byte[] periodState = PeriodStateCodec.encode(bucket);
        if (bucket.blockingState == null && bucket.writeLog == null && periodState.length == 0) {
            return tierBytes;
        }
        ByteBuffer tierField = ByteBuffer.allocate(MAX_TIER_FIELD_LENGTH)
                .put(tierBytes, 0, getWriteLogOffset(bucket) - periodState.length)
                .put(periodState);
        if (bucket.writeLog != null) {
            int availableBytes =
                    tierField.remaining() - (bucket.blockingState == null ? 0 : BlockingState.ENCODED_LENGTH);
            long keepImportsAfter =
                    WriteLog.toMillis(now - 2 * bucket.lastQuota.window().nanos());
            bucket.writeLog = WriteLogCodec.truncateToFit(bucket.writeLog, availableBytes, keepImportsAfter);
            WriteLogCodec.encode(bucket.writeLog, tierField);
        }
        if (bucket.blockingState != null) {
            bucket.blockingState.encode(tierField);
        }
        return Arrays.copyOf(tierField.array(), tierField.position());
    }

    /**
     * Returns the stored length of the tier name and the period state. A long name is truncated to leave space for the
     * blocking state and for a write log of two entries.
     */
    static int getWriteLogOffset(Bucket bucket) {
        int reservedBytes = (bucket.blockingState == null ? 0 : BlockingState.ENCODED_LENGTH)
                + (bucket.writeLog == null
                        ? 0
                        : WriteLogCodec.HEADER_LENGTH + WriteLogCodec.MIN_ENTRY_COUNT * WriteLogCodec.ENTRY_LENGTH);
        int stateLength = PeriodStateCodec.encode(bucket).length;
        return stateLength
                + Math.clamp(
                        MAX_TIER_FIELD_LENGTH - reservedBytes - stateLength,
                        0,
                        bucket.lastQuota.getTier().length());
    }

    /**
     * Returns a value for testing whether the store accepts writes. The value counts as an expired bucket, so the next
     * probe can overwrite it.
     */
    public static byte[] createProbeValue() {
        return ByteBuffer.allocate(STAMP_LENGTH + 8).put(VERSION).array();
    }

    /** Returns the leading bytes of {@code value} that a CAS compares. {@code value} need not be a valid bucket. */
    public static byte[] getVersionStamp(byte[] value) {
        return Arrays.copyOf(value, Math.min(STAMP_LENGTH, value.length));
    }

    /**
     * Returns whether {@code value} is a bucket whose latest write or acquire delta is earlier than {@code cutoffTime}.
     */
    public static boolean wasChangedBefore(byte @Nullable [] value, long cutoffTime) {
        return value != null
                && value.length > DELTA_COUNT_OFFSET
                && value[0] == VERSION
                && ByteBuffer.wrap(value).getLong(CHANGED_AT_OFFSET) < cutoffTime;
    }

    /**
     * Returns whether a later release wrote {@code value}: its first byte is a higher format version, and it is not
     * plain text.
     */
    public static boolean isNewerFormat(byte[] value) {
        return value.length > 0
                && value[0] > VERSION
                && IntStream.range(0, value.length).anyMatch(i -> value[i] >= 0 && value[i] < '\t');
    }

    /** Decodes a bucket with the algorithm and window of {@code seriesQuota}, and replays its acquire deltas. */
    public static Bucket decode(byte[] value, Quota seriesQuota) throws IOException {
        try {
            ByteBuffer input = ByteBuffer.wrap(value);
            requireValid(input.get() == VERSION, "unknown format version");
            int deltasOffset = value.length
                    - DELTA_LENGTH
                            * Byte.toUnsignedInt(
                                    input.position(DELTA_COUNT_OFFSET).get());
            long fullAt = input.limit(deltasOffset).getLong();
            long generation = input.getLong();
            long limit = input.getLong();
            long capacity = input.getLong();
            byte[] tierField = new byte[Byte.toUnsignedInt(input.get())];
            input.get(tierField);
            BlockingState blockingState = BlockingState.decode(tierField);
            int logEnd = tierField.length - (blockingState == null ? 0 : BlockingState.ENCODED_LENGTH);
            int tierEnd = findNonAsciiByte(tierField, logEnd);
            // Release 0.2.0 rewrites the bytes after the tier name as question marks.
            String tier =
                    new String(tierField, 0, tierEnd, US_ASCII).replace("?", "").replace("!", "");
            Bucket bucket = decodeUsage(input, buildStoredQuota(limit, capacity, tier, seriesQuota));
            ByteBuffer extensions = ByteBuffer.wrap(tierField, tierEnd, logEnd - tierEnd);
            if (extensions.hasRemaining() && tierEnd > 0 && tierField[tierEnd - 1] == PeriodStateCodec.MARKER) {
                PeriodStateCodec.decode(extensions, bucket);
            }
            bucket.blockingState = blockingState;
            bucket.fullAt = fullAt;
            bucket.writeLog = extensions.hasRemaining()
                    ? WriteLogCodec.decode(extensions, input.getLong(EXPIRES_AT_OFFSET))
                    : null;
            bucket.changedAt = input.getLong(CHANGED_AT_OFFSET);
            bucket.advancedTo = bucket.changedAt;
            bucket.generation = generation;
            replayDeltas(input.limit(value.length), bucket);
            return bucket;
        } catch (RuntimeException e) {
            throw new IOException(e.toString(), e);
        }
    }

    private static void replayDeltas(ByteBuffer input, Bucket bucket) {
        while (input.hasRemaining()) {
            long acquiredAt = input.getLong();
            int cost = input.getInt();
            bucket.advancedTo = Math.min(bucket.advancedTo, acquiredAt);
            requireValid(
                    cost > 0 && cost <= bucket.getAvailablePermits(bucket.lastQuota, acquiredAt),
                    "acquire delta cost is not positive or exceeds the available permits");
            bucket.chargePermits(bucket.lastQuota, cost, acquiredAt, acquiredAt);
        }
    }

    /** Returns the index of the first byte that is not ASCII, or {@code endIndex} if there is none. */
    private static int findNonAsciiByte(byte[] tierField, int endIndex) {
        int index = 0;
        while (index < endIndex && tierField[index] >= 0) {
            index++;
        }
        return index;
    }

    private static Quota buildStoredQuota(long limit, long capacity, String tier, Quota seriesQuota) {
        requireValid(limit > 0 && capacity > 0, "stored limit or capacity is not positive");
        return limit == seriesQuota.limit()
                        && capacity == seriesQuota.getCapacity()
                        && tier.equals(seriesQuota.getTier())
                ? seriesQuota
                : new Quota(
                        seriesQuota.series(),
                        seriesQuota.algorithm(),
                        limit,
                        capacity,
                        seriesQuota.window(),
                        seriesQuota.mode(),
                        seriesQuota.parameters().withTier(tier));
    }

    private static Bucket decodeUsage(ByteBuffer input, Quota storedQuota) throws IOException {
        return switch (storedQuota.algorithm()) {
            case SLIDING_WINDOW -> SlidingLog.decode(input, storedQuota);
            case CONCURRENCY -> LeaseTable.decode(input, storedQuota);
            default ->
                storedQuota.window().isCalendar()
                        ? CalendarBucket.decode(input, storedQuota)
                        : RefillingBucket.decode(input, storedQuota);
        };
    }

    /**
     * Throws if decoded bytes violate the format. {@link #decode} reports {@code problem} as an {@link IOException}.
     */
    static void requireValid(boolean condition, String problem) {
        if (!condition) {
            throw new IllegalArgumentException(problem);
        }
    }
}

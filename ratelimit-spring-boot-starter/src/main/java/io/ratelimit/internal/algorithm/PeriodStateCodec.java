package io.ratelimit.internal.algorithm;

import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.PeriodUsage;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Encodes the state of a fixed or calendar window that is stored after the tier name. The first byte is punctuation and
 * every other byte has its high bit set, so release 0.2.0 ignores the state and keeps using the same bucket.
 */
final class PeriodStateCodec {
    static final byte MARKER = '!';

    private static final int MAX_LENGTH = 101;
    private static final byte[] NO_BYTES = {};
    private static final long SECOND_NANOS = 1_000_000_000;

    private static final int HAS_PREVIOUS_USAGE = 1;
    private static final int HAS_THRESHOLD_STATE = 2;

    /** The bucket's header cannot store a limit of 0. */
    private static final int HAS_ZERO_LIMIT = 4;

    private static final int HAS_EXCESS = 8;
    private static final int HAS_PREVIOUS_THRESHOLD_STATE = 16;

    private static final int BITS_PER_BYTE = 6;
    private static final int DATA_MASK = 0x3F;
    private static final int CONTINUATION_BIT = 0x40;
    private static final int HIGH_BIT = 0x80;

    private PeriodStateCodec() {}

    /** Returns an empty array if {@code bucket} has no such state. */
    static byte[] encode(Bucket bucket) {
        EndedPeriod endedPeriod = bucket instanceof CalendarBucket calendarBucket ? calendarBucket.endedPeriod : null;
        PeriodUsage previousUsage = endedPeriod == null ? null : endedPeriod.usage();
        ThresholdState thresholdState =
                bucket instanceof CalendarBucket calendarBucket ? calendarBucket.thresholdState : null;
        ThresholdState previousThresholdState = endedPeriod == null ? null : endedPeriod.thresholdState();
        int flags = (previousUsage == null ? 0 : HAS_PREVIOUS_USAGE)
                | (thresholdState == null ? 0 : HAS_THRESHOLD_STATE)
                | (bucket instanceof CalendarBucket && bucket.lastQuota.limit() == 0 ? HAS_ZERO_LIMIT : 0)
                | (bucket.toleratedExcess == 0 ? 0 : HAS_EXCESS)
                | (previousThresholdState == null ? 0 : HAS_PREVIOUS_THRESHOLD_STATE);
        if (flags == 0) {
            return NO_BYTES;
        }
        ByteBuffer output = ByteBuffer.allocate(MAX_LENGTH);
        putNumber(output.put(MARKER), flags);
        if (previousUsage != null) {
            Anchor.Period period = previousUsage.period();
            putNumber(output, period.end());
            putNumber(output, (period.end() - period.start()) / SECOND_NANOS);
            putNumber(output, previousUsage.usedPermits());
            putNumber(output, previousUsage.limit());
        }
        putThresholdState(output, thresholdState);
        if (bucket.toleratedExcess != 0) {
            putNumber(output, bucket.toleratedExcess);
        }
        putThresholdState(output, previousThresholdState);
        return Arrays.copyOf(output.array(), output.position());
    }

    private static void putThresholdState(ByteBuffer output, @Nullable ThresholdState state) {
        if (state != null) {
            putNumber(output, state.limit());
            putNumber(output, state.peakUsage());
            putNumber(output, state.highestReported());
        }
    }

    private static PeriodUsage getPeriodUsage(ByteBuffer input) {
        long end = getNumber(input);
        Anchor.Period period = new Anchor.Period(end - getNumber(input) * SECOND_NANOS, end);
        return new PeriodUsage(period, getNumber(input), getNumber(input));
    }

    private static ThresholdState getThresholdState(ByteBuffer input) {
        return new ThresholdState(getNumber(input), getNumber(input), getNumber(input));
    }

    /** Reads the bytes that follow the marker from {@code input} into {@code bucket}. */
    static void decode(ByteBuffer input, Bucket bucket) {
        long flags = getNumber(input);
        PeriodUsage previousUsage = (flags & HAS_PREVIOUS_USAGE) == 0 ? null : getPeriodUsage(input);
        if ((flags & HAS_THRESHOLD_STATE) != 0) {
            ((CalendarBucket) bucket).thresholdState = getThresholdState(input);
        }
        bucket.toleratedExcess = (flags & HAS_EXCESS) == 0 ? 0 : getNumber(input);
        if (previousUsage != null) {
            ((CalendarBucket) bucket).endedPeriod = new EndedPeriod(
                    previousUsage, (flags & HAS_PREVIOUS_THRESHOLD_STATE) == 0 ? null : getThresholdState(input));
        }
        if ((flags & HAS_ZERO_LIMIT) != 0) {
            bucket.lastQuota = bucket.lastQuota.withLimitAndBurst(0, 0);
        }
    }

    private static void putNumber(ByteBuffer output, long number) {
        long remainingBits = number;
        for (; remainingBits > DATA_MASK; remainingBits >>>= BITS_PER_BYTE) {
            output.put((byte) (HIGH_BIT | CONTINUATION_BIT | (remainingBits & DATA_MASK)));
        }
        output.put((byte) (HIGH_BIT | remainingBits));
    }

    private static long getNumber(ByteBuffer input) {
        long number = 0;
        for (int shift = 0; ; shift += BITS_PER_BYTE) {
            byte nextByte = input.get();
            number |= (long) (nextByte & DATA_MASK) << shift;
            if ((nextByte & CONTINUATION_BIT) == 0) {
                BucketFormat.requireValid(number >= 0, "a number in the period state is negative");
                return number;
            }
        }
    }
}

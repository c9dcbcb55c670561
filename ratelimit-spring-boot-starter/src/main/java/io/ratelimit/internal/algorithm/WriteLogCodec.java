package io.ratelimit.internal.algorithm;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * Encodes and decodes the {@link WriteLog} that is stored after the tier name. Each byte holds seven bits and has its
 * high bit set. Release 0.2.0 ignores such bytes when it compares tier names, so it keeps using the same bucket.
 */
final class WriteLogCodec {
    private static final int BITS_PER_BYTE = 7;
    private static final int ID_LENGTH = 4;
    private static final int TIME_LENGTH = 6;
    private static final int PERMITS_LENGTH = WriteLog.PERMIT_BITS / BITS_PER_BYTE;

    /** The length of three times, and of the byte that holds the length of the marks section. */
    static final int HEADER_LENGTH = 3 * TIME_LENGTH + 1;

    /** The length of one encoded entry. It must equal {@code LOG_ENTRY_LENGTH} in {@code swap.lua}. */
    static final int ENTRY_LENGTH = ID_LENGTH + TIME_LENGTH + PERMITS_LENGTH;

    /** The number of entries for which space is reserved. The marks take that space only if their width is 1. */
    static final int MIN_ENTRY_COUNT = 2;

    /** The length of {@link Truncation#unmarkedUntil} and of the marks' width. */
    private static final int MARKS_HEADER_LENGTH = TIME_LENGTH + 1;

    private static final int MAX_MARKS_LENGTH = MARKS_HEADER_LENGTH + 56;

    private WriteLogCodec() {}

    /** Drops entries from {@code log} and narrows its marks, until it fits in {@code availableBytes}. */
    static WriteLog truncateToFit(WriteLog log, int availableBytes, long keepImportsAfter) {
        int bodyLength = availableBytes - HEADER_LENGTH;
        int maxMarksLength = Math.min(MAX_MARKS_LENGTH, bodyLength - MIN_ENTRY_COUNT * ENTRY_LENGTH);
        WriteLog fittedLog = log;
        while (!fitsIn(fittedLog, bodyLength) && !fittedLog.entries().isEmpty()) {
            fittedLog = narrowMarks(fittedLog.dropOldestEntry(keepImportsAfter), maxMarksLength);
        }
        return fitsIn(fittedLog, bodyLength)
                ? fittedLog
                : fittedLog.withTruncation(Truncation.withoutMarks(fittedLog.getTruncatedAt()));
    }

    private static boolean fitsIn(WriteLog log, int bodyLength) {
        return log.entries().size() * ENTRY_LENGTH + getMarksLength(log.truncation()) <= bodyLength;
    }

    private static WriteLog narrowMarks(WriteLog log, int maxMarksLength) {
        SlotMarks marks = log.truncation().marks().narrowTo((maxMarksLength - MARKS_HEADER_LENGTH) * BITS_PER_BYTE);
        return log.withTruncation(log.truncation().withMarks(marks));
    }

    /** Returns the length of the marks section, which is omitted if the time alone describes {@code truncation}. */
    private static int getMarksLength(Truncation truncation) {
        int bitCount = truncation.marks().getBitCount();
        return bitCount == 0 && truncation.unmarkedUntil() == truncation.truncatedAt()
                ? 0
                : MARKS_HEADER_LENGTH + Math.ceilDiv(bitCount, BITS_PER_BYTE);
    }

    static void encode(WriteLog log, ByteBuffer output) {
        int marksLength = getMarksLength(log.truncation());
        putNumber(output, log.startedAt(), TIME_LENGTH);
        putNumber(output, log.getTruncatedAt(), TIME_LENGTH);
        putNumber(output, log.resetAt(), TIME_LENGTH);
        putNumber(output, marksLength, 1);
        log.entries().forEach(entry -> encodeEntry(entry, output));
        if (marksLength > 0) {
            encodeMarks(log.truncation(), output);
        }
    }

    private static void encodeMarks(Truncation truncation, ByteBuffer output) {
        putNumber(output, truncation.unmarkedUntil(), TIME_LENGTH);
        putNumber(output, truncation.marks().getWidth(), 1);
        BitSet bits = truncation.marks().toBits();
        for (int offset = 0; offset < truncation.marks().getBitCount(); offset += BITS_PER_BYTE) {
            int group = 0;
            for (int bitIndex = 0; bitIndex < BITS_PER_BYTE; bitIndex++) {
                group |= bits.get(offset + bitIndex) ? 1 << bitIndex : 0;
            }
            putNumber(output, group, 1);
        }
    }

    static void encodeEntry(WriteLog.Entry entry, ByteBuffer output) {
        putNumber(output, entry.writerId(), ID_LENGTH);
        putNumber(output, entry.writtenAt(), TIME_LENGTH);
        putNumber(output, entry.permits(), PERMITS_LENGTH);
    }

    /** Reads all the remaining bytes of {@code input}. */
    static WriteLog decode(ByteBuffer input, long retainUntilNanos) {
        long startedAt = getNumber(input, TIME_LENGTH);
        long truncatedAt = getNumber(input, TIME_LENGTH);
        long resetAt = getNumber(input, TIME_LENGTH);
        long marksLength = getNumber(input, 1);
        List<WriteLog.Entry> entries = new ArrayList<>(input.remaining() / ENTRY_LENGTH);
        while (input.remaining() > marksLength) {
            entries.add(new WriteLog.Entry(
                    (int) getNumber(input, ID_LENGTH),
                    getNumber(input, TIME_LENGTH),
                    getNumber(input, PERMITS_LENGTH)));
        }
        Truncation truncation =
                marksLength == 0 ? Truncation.withoutMarks(truncatedAt) : decodeMarks(input, truncatedAt);
        return new WriteLog(startedAt, truncation, resetAt, entries, retainUntilNanos);
    }

    private static Truncation decodeMarks(ByteBuffer input, long truncatedAt) {
        long unmarkedUntil = getNumber(input, TIME_LENGTH);
        int width = (int) getNumber(input, 1);
        BucketFormat.requireValid(width > 0 && width <= SlotMarks.MAX_WIDTH, "the width of the marks is out of range");
        BitSet bits = new BitSet();
        for (int offset = 0; input.hasRemaining(); offset += BITS_PER_BYTE) {
            long group = getNumber(input, 1);
            for (int bitIndex = 0; bitIndex < BITS_PER_BYTE; bitIndex++) {
                bits.set(offset + bitIndex, ((group >> bitIndex) & 1) != 0);
            }
        }
        return new Truncation(truncatedAt, unmarkedUntil, SlotMarks.fromBits(width, bits));
    }

    private static void putNumber(ByteBuffer output, long number, int byteCount) {
        for (int index = byteCount - 1; index >= 0; index--) {
            output.put((byte) ((number >> (BITS_PER_BYTE * index)) | 0x80));
        }
    }

    private static long getNumber(ByteBuffer input, int byteCount) {
        long number = 0;
        for (int index = 0; index < byteCount; index++) {
            number = (number << BITS_PER_BYTE) | (input.get() & 0x7F);
        }
        return number;
    }
}

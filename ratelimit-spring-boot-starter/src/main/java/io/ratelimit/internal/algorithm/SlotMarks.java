package io.ratelimit.internal.algorithm;

import java.util.Arrays;
import java.util.BitSet;

/**
 * The immutable marks of a {@link Truncation}. A slot's <em>mark</em> is the low bits of the time of that slot's latest
 * dropped log entry, or 0 if no entry of the slot was dropped.
 *
 * <p>A writer chooses a time whose lowest bit differs from the slot's previous write, so one bit identifies a write.
 * Further bits are kept while there is space. They prevent a false match if the store has lost that previous write.
 */
final class SlotMarks {
    static final int MAX_WIDTH = 14;

    static final SlotMarks EMPTY = new SlotMarks(MAX_WIDTH, new int[0]);

    /** The number of bits in each mark. */
    private final int width;

    private final int[] marks;

    private SlotMarks(int width, int[] marks) {
        this.width = width;
        this.marks = marks;
    }

    /** Creates the marks from the result of {@link #toBits}. */
    static SlotMarks fromBits(int width, BitSet bits) {
        int[] marks = new int[Math.ceilDiv(bits.length(), width)];
        bits.stream().forEach(bitIndex -> marks[bitIndex / width] |= 1 << (bitIndex % width));
        return new SlotMarks(width, marks);
    }

    /** Concatenates the marks, starting with the lowest bit of slot 0. */
    BitSet toBits() {
        BitSet bits = new BitSet(getBitCount());
        for (int bitIndex = 0; bitIndex < getBitCount(); bitIndex++) {
            bits.set(bitIndex, ((marks[bitIndex / width] >> (bitIndex % width)) & 1) != 0);
        }
        return bits;
    }

    int getWidth() {
        return width;
    }

    /** Returns one more than the highest slot that has a mark. */
    int getSlotCount() {
        return marks.length;
    }

    int getBitCount() {
        return width * marks.length;
    }

    int getMark(int slot) {
        return slot < marks.length ? marks[slot] : 0;
    }

    boolean matchesTime(int slot, long writeTime) {
        return (getMark(slot) ^ writeTime) % (1 << width) == 0;
    }

    SlotMarks withMark(int slot, long writeTime) {
        int[] newMarks = Arrays.copyOf(marks, Math.max(marks.length, slot + 1));
        newMarks[slot] = (int) (writeTime % (1 << width));
        return new SlotMarks(width, newMarks);
    }

    /** Returns marks with a width of at least 1 that have at most {@code maxBitCount} bits, if that is possible. */
    SlotMarks narrowTo(int maxBitCount) {
        return getBitCount() <= maxBitCount || marks.length == 0
                ? this
                : new SlotMarks(Math.max(1, maxBitCount / marks.length), marks);
    }
}

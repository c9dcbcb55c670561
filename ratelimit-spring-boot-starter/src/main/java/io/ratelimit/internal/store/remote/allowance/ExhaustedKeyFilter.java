package io.ratelimit.internal.store.remote.allowance;

import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Records, in a fixed amount of memory, keys whose buckets are exhausted and that must not get a new allowance. Keys
 * that share a slot cause false positives, which cost only an exact check. This class is thread-safe.
 */
final class ExhaustedKeyFilter {
    private static final long SECOND_NANOS = 1_000_000_000;

    private final int slotCount;

    /** For each slot, the latest epoch second at which the bucket of one of its keys is full. Null until a key is added. */
    private volatile @Nullable AtomicLongArray deadlines;

    ExhaustedKeyFilter(int slotCount) {
        this.slotCount = slotCount;
    }

    /** Adds {@code key} until {@code deadline}, and returns whether that changed the filter. */
    boolean addKey(String key, long deadline) {
        return extendSlot(computeSlotIndex(key), Math.ceilDiv(deadline, SECOND_NANOS));
    }

    private synchronized boolean extendSlot(int slotIndex, long deadlineSeconds) {
        AtomicLongArray slots = deadlines == null ? new AtomicLongArray(slotCount) : deadlines;
        long previousSeconds = slots.getAndAccumulate(slotIndex, deadlineSeconds, Math::max);
        deadlines = slots;
        return previousSeconds < deadlineSeconds;
    }

    boolean mayContainKey(String key, long now) {
        return now / SECOND_NANOS < getDeadlineSeconds(computeSlotIndex(key));
    }

    private long getDeadlineSeconds(int slotIndex) {
        AtomicLongArray slots = deadlines;
        return slots == null ? 0 : slots.get(slotIndex);
    }

    private int computeSlotIndex(String key) {
        return Math.floorMod(key.hashCode(), slotCount);
    }

    /** Returns the time from which the filter contains no key. */
    long getExpiresAt() {
        return SECOND_NANOS
                * IntStream.range(0, slotCount)
                        .mapToLong(this::getDeadlineSeconds)
                        .max()
                        .orElseThrow();
    }

    /** Encodes each slot as an unsigned 32-bit number. */
    byte[] encodeSlots() {
        ByteBuffer output = ByteBuffer.allocate(slotCount * Integer.BYTES);
        for (int slotIndex = 0; slotIndex < slotCount; slotIndex++) {
            output.putInt((int) Math.min(getDeadlineSeconds(slotIndex), 0xFFFF_FFFFL));
        }
        return output.array();
    }

    /** Adds the keys in a result of {@link #encodeSlots}. */
    void mergeSlots(byte[] encodedSlots) {
        ByteBuffer input = ByteBuffer.wrap(encodedSlots);
        for (int slotIndex = 0; slotIndex < slotCount && input.remaining() >= Integer.BYTES; slotIndex++) {
            extendSlot(slotIndex, Integer.toUnsignedLong(input.getInt()));
        }
    }
}

package io.ratelimit.internal.telemetry.traffic;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the callers with the highest counts using the Space-Saving algorithm: a new caller replaces the entry with the
 * lowest weight, and inherits that weight. A caller's hash selects one set of slots, so an update reads only that set.
 * This class is not thread-safe.
 */
final class CallerCounts {
    static final int SLOTS_PER_SET = 8;

    /** @param count the exact count since the caller was assigned its slot, which is a lower bound of the total */
    record Entry(Object caller, long count) {}

    private final @Nullable Object[] callers;
    private final int[] hashes;
    private final long[] weights;
    private final long[] counts;

    CallerCounts(int setCount) {
        this.callers = new Object[setCount * SLOTS_PER_SET];
        this.hashes = new int[callers.length];
        this.weights = new long[callers.length];
        this.counts = new long[callers.length];
    }

    /** Adds {@code amount} to the count of {@code caller}. A negative amount is ignored if the caller has no slot. */
    void addCount(Object caller, int hash, long amount) {
        int firstSlot = Math.floorMod(hash, callers.length / SLOTS_PER_SET) * SLOTS_PER_SET;
        int minWeightSlot = firstSlot;
        for (int slot = firstSlot; slot < firstSlot + SLOTS_PER_SET; slot++) {
            if (hashes[slot] == hash && caller.equals(callers[slot])) {
                long delta = Math.max(amount, -counts[slot]);
                weights[slot] += delta;
                counts[slot] += delta;
                return;
            }
            minWeightSlot = weights[slot] < weights[minWeightSlot] ? slot : minWeightSlot;
        }
        if (amount > 0) {
            callers[minWeightSlot] = caller;
            hashes[minWeightSlot] = hash;
            weights[minWeightSlot] += amount;
            counts[minWeightSlot] = amount;
        }
    }

    List<Entry> copyEntries() {
        return IntStream.range(0, callers.length)
                .filter(slot -> counts[slot] > 0)
                .mapToObj(slot -> new Entry(requireNonNull(callers[slot]), counts[slot]))
                .toList();
    }
}

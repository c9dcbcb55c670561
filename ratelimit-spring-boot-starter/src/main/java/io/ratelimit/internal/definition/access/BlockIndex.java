package io.ratelimit.internal.definition.access;

import inet.ipaddr.IPAddress;
import java.math.BigInteger;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Finds the blocks of one address family that contain an address. A lookup takes no lock, and the caller must serialize
 * the changes.
 *
 * <p>Each block is in a hash table under its prefix, and a lookup tries each prefix length that is in use. Unlike the depth
 * of a trie, that number does not grow with the number of blocks.
 */
final class BlockIndex {
    /** The leading bits that the addresses of a block share, followed by {@code hostBitCount} zeros. */
    private record Prefix(long highBits, long lowBits, int hostBitCount) {
        static Prefix of(IPAddress address) {
            BigInteger value = address.getValue();
            return new Prefix(value.shiftRight(Long.SIZE).longValue(), value.longValue(), 0);
        }

        Prefix withHostBitCount(int bitCount) {
            return new Prefix(clearLowBits(highBits, bitCount - Long.SIZE), clearLowBits(lowBits, bitCount), bitCount);
        }

        private static long clearLowBits(long bits, int bitCount) {
            return bitCount >= Long.SIZE ? 0 : bits & (-1L << Math.max(0, bitCount));
        }
    }

    private final Map<Prefix, Long> expiriesByPrefix = new ConcurrentHashMap<>();
    private final Map<Integer, Integer> blockCountsByHostBitCount = new HashMap<>();
    private volatile int[] hostBitCounts = {};

    /** Lists {@code block} until {@code expiresAt}, or removes it if {@code expiresAt} is null. */
    void updateBlock(IPAddress block, @Nullable Long expiresAt) {
        int hostBitCount = block.getBitCount() - block.getMinPrefixLengthForBlock();
        Prefix prefix = Prefix.of(block).withHostBitCount(hostBitCount);
        Long previousExpiry =
                expiresAt == null ? expiriesByPrefix.remove(prefix) : expiriesByPrefix.put(prefix, expiresAt);
        if ((previousExpiry == null) != (expiresAt == null)) {
            blockCountsByHostBitCount.merge(hostBitCount, expiresAt == null ? -1 : 1, Integer::sum);
            blockCountsByHostBitCount.remove(hostBitCount, 0);
            hostBitCounts = blockCountsByHostBitCount.keySet().stream()
                    .mapToInt(Integer::intValue)
                    .toArray();
        }
    }

    /** Returns the latest expiry of the blocks that contain {@code address}, or {@link AccessList#ABSENT}. */
    long getLatestExpiry(IPAddress address) {
        Prefix addressBits = Prefix.of(address);
        long latestExpiry = AccessList.ABSENT;
        for (int hostBitCount : hostBitCounts) {
            Long expiresAt = expiriesByPrefix.get(addressBits.withHostBitCount(hostBitCount));
            latestExpiry = expiresAt == null ? latestExpiry : Math.max(latestExpiry, expiresAt);
        }
        return latestExpiry;
    }
}

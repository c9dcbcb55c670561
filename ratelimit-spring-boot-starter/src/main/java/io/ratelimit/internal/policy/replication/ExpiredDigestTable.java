package io.ratelimit.internal.policy.replication;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.policy.repository.Entry;
import java.util.UUID;

/**
 * Stores the digests of the policies that had already expired when they were read. These policies contribute to the
 * head's digest until they are deleted from the repository. There may be millions of them, so this class is a hash
 * table of primitive arrays with linear probing.
 */
final class ExpiredDigestTable {
    private static final int MIN_CAPACITY = 16;

    /** The hashes of the policy ids, or 0 for an empty slot. A removed policy keeps its slot, with a digest of 0. */
    private long[] keys = new long[MIN_CAPACITY];

    private long[] digests = new long[MIN_CAPACITY];
    private int usedSlotCount;
    private int size;
    private long digestSum;

    long getDigestSum() {
        return digestSum;
    }

    boolean isEmpty() {
        return size == 0;
    }

    boolean containsEntry(Entry entry) {
        return size > 0
                && entry.kind() == Entry.Kind.POLICY
                && digests[findSlotIndex(hashId(entry.id()))] == entry.computeDigest();
    }

    void add(Entry policyEntry) {
        remove(policyEntry.id());
        if (usedSlotCount >= keys.length / 4 * 3) {
            rehashTable();
        }
        put(hashId(policyEntry.id()), policyEntry.computeDigest());
    }

    void remove(String id) {
        if (size == 0) {
            return;
        }
        int index = findSlotIndex(hashId(id));
        if (digests[index] != 0) {
            digestSum -= digests[index];
            digests[index] = 0;
            if (--size == 0) {
                clear();
            }
        }
    }

    void clear() {
        resetTable(MIN_CAPACITY);
    }

    private void rehashTable() {
        long[] oldKeys = keys;
        long[] oldDigests = digests;
        resetTable(Math.max(MIN_CAPACITY, 2 * size));
        for (int i = 0; i < oldKeys.length; i++) {
            if (oldDigests[i] != 0) {
                put(oldKeys[i], oldDigests[i]);
            }
        }
    }

    private void resetTable(int capacity) {
        keys = new long[capacity];
        digests = new long[capacity];
        usedSlotCount = 0;
        size = 0;
        digestSum = 0;
    }

    /**
     * Stores {@code digest} under {@code key}. A policy's digest is never 0, because it is the half of a UUID in which
     * the variant bit is set.
     */
    private void put(long key, long digest) {
        int index = findSlotIndex(key);
        usedSlotCount += keys[index] == 0 ? 1 : 0;
        keys[index] = key;
        digests[index] = digest;
        size++;
        digestSum += digest;
    }

    private int findSlotIndex(long key) {
        int index = Math.floorMod(key, keys.length);
        while (keys[index] != 0 && keys[index] != key) {
            index = (index + 1) % keys.length;
        }
        return index;
    }

    private static long hashId(String id) {
        UUID hash = UUID.nameUUIDFromBytes(id.getBytes(UTF_8));
        long key = hash.getMostSignificantBits() ^ hash.getLeastSignificantBits();
        return key == 0 ? 1 : key;
    }
}

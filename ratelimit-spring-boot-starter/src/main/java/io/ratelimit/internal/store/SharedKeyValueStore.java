package io.ratelimit.internal.store;

import java.time.Duration;
import java.util.List;
import java.util.Set;

/**
 * A key-value store through which instances exchange values of up to 16 KiB. The values are kept in the same remote
 * store as the buckets. Each method blocks, and throws if the store fails.
 */
public interface SharedKeyValueStore {

    /**
     * Registers {@code memberId} in the list {@code listName} for the duration {@code ttl}, and returns the ids of all
     * members.
     */
    Set<String> registerMember(String listName, String memberId, Duration ttl);

    /**
     * Stores {@code value} under {@code key} for the duration {@code ttl}. Only one instance may write to a given key.
     */
    void putValue(String key, byte[] value, Duration ttl);

    /** Returns the values of {@code keys} in the same order, omitting the keys that have no value. */
    List<byte[]> getValues(List<String> keys);
}

package io.ratelimit.internal.store.cache;

/**
 * The size limit of one store's bucket cache: a maximum number of buckets, or a maximum estimated heap size in bytes.
 */
public record CacheBudget(long maxKeys, long maxBytes) {

    public static CacheBudget ofKeys(long maxKeys) {
        return new CacheBudget(maxKeys, Long.MAX_VALUE);
    }

    public static CacheBudget ofBytes(long maxBytes) {
        return new CacheBudget(Long.MAX_VALUE, maxBytes);
    }
}

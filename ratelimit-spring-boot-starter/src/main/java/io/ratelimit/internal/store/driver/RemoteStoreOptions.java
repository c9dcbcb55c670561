package io.ratelimit.internal.store.driver;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.store.cache.CacheBudget;
import java.time.Duration;
import java.util.function.Predicate;

/**
 * The settings of one remote store.
 *
 * @param budget the size limit of this instance's bucket cache
 * @param limitFilter matches the limits whose buckets are in this store
 */
public record RemoteStoreOptions(
        String keyPrefix, Duration timeout, CacheBudget budget, String application, Predicate<Limit> limitFilter) {
    public RemoteStoreOptions(String keyPrefix, Duration timeout, long maxKeys) {
        this(keyPrefix, timeout, CacheBudget.ofKeys(maxKeys), "", _ -> true);
    }

    public String toStoreKey(Quota quota, BucketId bucketId) {
        return keyPrefix + quota.series() + ":{" + bucketId + "}";
    }
}

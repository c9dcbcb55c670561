package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.StoreFailure;
import org.jspecify.annotations.Nullable;

/**
 * A receipt for permits that this instance has recorded locally. A refund is first applied to the local state, and is
 * flushed to the store afterwards.
 */
public sealed interface LocalReceipt extends Receipt permits Lease.LeaseReceipt, FallbackBucket.FallbackReceipt {
    /** Returns the failure that prevented the store from granting the permits, or null if the store granted them. */
    @Nullable
    StoreFailure failure();
}

package io.ratelimit.internal.store;

import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Unavailable;
import io.ratelimit.internal.model.Quota;
import org.jspecify.annotations.Nullable;

/**
 * A store's result for one {@link BucketRequest}.
 *
 * @param failure why the store did not decide the request, in which case {@code outcome} comes from the limit's failure
 *     policy; null if the store decided the request
 */
public record StoreResult(BucketOutcome outcome, @Nullable StoreFailure failure) {
    public static StoreResult of(BucketOutcome outcome) {
        return new StoreResult(outcome, null);
    }

    public static StoreResult createUnavailable(Quota quota, StoreFailure failure, long now) {
        return new StoreResult(new Unavailable(BucketLevel.createFull(quota, now)), failure);
    }
}

package io.ratelimit.internal.store;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.Quota;

/** A command for one bucket, and the quota to apply it under. A store receives no other information about a call. */
public interface BucketRequest {
    BucketKey key();

    Quota quota();

    BucketCommand command();

    static BucketRequest of(BucketKey key, Quota quota, BucketCommand command) {
        record StoreRequest(BucketKey key, Quota quota, BucketCommand command) implements BucketRequest {}
        return new StoreRequest(key, quota, command);
    }

    default Limit getLimit() {
        return key().getLimit();
    }

    /** Returns a request with another command for the same bucket. */
    default BucketRequest withCommand(BucketCommand newCommand) {
        return of(key(), quota(), newCommand);
    }

    default BucketOutcome applyTo(Bucket bucket, long now) {
        return bucket.applyCommand(command(), quota(), getLimit().getBucketRules(), now);
    }

    default boolean wouldBeRejectedBy(Bucket bucket, long now) {
        return bucket.wouldReject(command(), quota(), now);
    }
}

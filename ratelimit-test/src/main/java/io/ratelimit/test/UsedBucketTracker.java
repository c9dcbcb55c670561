package io.ratelimit.test;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.store.BucketStore;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Records the buckets that a test uses, so that only those buckets are reset, in any type of store. */
final class UsedBucketTracker implements DecisionObserver {
    /**
     * Identifies one bucket. {@code series} is needed because a run-time change of the window or algorithm gives the
     * same key a new bucket.
     */
    private record BucketIdentity(String series, Object lookupKey) {}

    private final Map<BucketIdentity, LimitRequest> resetRequests = new ConcurrentHashMap<>();
    private final BucketStore bucketStore;

    UsedBucketTracker(BucketStore bucketStore) {
        this.bucketStore = bucketStore;
    }

    @Override
    public @Nullable Consumer<LimitResult> onAcquireStarted(LimitRequest request) {
        trackBucket(request);
        return null;
    }

    @Override
    public void onPause(LimitRequest request) {
        trackBucket(request);
    }

    void trackBucket(LimitRequest request) {
        // An adaptive limit has one bucket, and the key of its request is a tenant.
        BucketKey key = request.quota().isAdaptive()
                ? BucketKey.of(request.getLimit(), BucketKey.ALL, CallContext.NONE)
                : request.key();
        resetRequests.computeIfAbsent(
                new BucketIdentity(request.quota().series(), key.getLookupKey()),
                identity -> LimitRequest.of(key, request.quota(), 1, CallContext.NONE)
                        .withCommand(new Reset()));
    }

    void resetBuckets() {
        for (BucketIdentity identity : List.copyOf(resetRequests.keySet())) {
            bucketStore
                    .applyRequests(List.of(requireNonNull(resetRequests.remove(identity))))
                    .join();
        }
    }
}

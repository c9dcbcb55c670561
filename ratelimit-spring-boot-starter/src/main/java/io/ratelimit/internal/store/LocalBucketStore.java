package io.ratelimit.internal.store;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.model.BucketOutcome;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** A store on this instance's heap, which applies requests synchronously on the calling thread and cannot fail. */
public interface LocalBucketStore extends BucketStore {
    BucketOutcome applyRequest(BucketRequest request);

    @Override
    default CompletableFuture<List<StoreResult>> applyRequests(List<? extends BucketRequest> requests) {
        return completedFuture(requests.stream()
                .map(request -> StoreResult.of(applyRequest(request)))
                .toList());
    }

    @Override
    default LocalBucketStore findLocalStore(BucketRequest request) {
        return this;
    }
}

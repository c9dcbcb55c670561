package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.ThresholdCheck;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.ThresholdCrossing;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.remote.failover.Lease;
import io.ratelimit.internal.store.remote.failover.PendingWrites;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The changes that one {@link CasAttempt} applies to a bucket, and their results on the state that was changed last. */
final class BucketChanges {
    /** One outcome for each request. */
    final List<BucketOutcome> outcomes = new ArrayList<>(1);

    private final RemoteBucketEntry entry;
    private final List<RemoteBucketEntry.PendingRequest> pendingRequests;
    private final PendingWrites.@Nullable PendingWriteBatch pendingWriteBatch;
    private final @Nullable Lease lease;
    private List<ThresholdCrossing> crossings = List.of();

    BucketChanges(
            RemoteBucketEntry entry,
            List<RemoteBucketEntry.PendingRequest> pendingRequests,
            PendingWrites.@Nullable PendingWriteBatch pendingWriteBatch,
            @Nullable Lease lease) {
        this.entry = entry;
        this.pendingRequests = pendingRequests;
        this.pendingWriteBatch = pendingWriteBatch;
        this.lease = lease;
    }

    /** Returns whether these changes must be counted exactly once, so that the bucket must log their write. */
    boolean needsLogging() {
        boolean needsLogging = getFirstRequest().quota().window().isLongTerm()
                || entry.needsRestore
                || (pendingWriteBatch != null && !pendingWriteBatch.isEmpty());
        for (RemoteBucketEntry.PendingRequest pendingRequest : pendingRequests) {
            needsLogging |= pendingRequest.request.command() instanceof Charge
                    || pendingRequest.request.command() instanceof Reset;
        }
        return needsLogging && lease == null;
    }

    /** Applies the pending writes, the lease and the requests to {@code bucket}, and returns whether it changed. */
    boolean applyTo(Bucket bucket, long now) {
        ThresholdCheck thresholdCheck =
                ThresholdCheck.of(bucket, getFirstRequest().getLimit().getBucketRules(), now);
        boolean changed = entry.needsRestore;
        changed |= pendingWriteBatch != null && pendingWriteBatch.applyTo(bucket, now);
        changed |= lease != null && lease.writeTo(bucket, now);
        outcomes.clear();
        for (RemoteBucketEntry.PendingRequest pendingRequest : pendingRequests) {
            BucketOutcome outcome = pendingRequest.request.applyTo(bucket, now);
            outcomes.add(outcome);
            changed |= outcome.isStateChangedBy(pendingRequest.request.command());
        }
        crossings = thresholdCheck.claimCrossings();
        return changed;
    }

    /** Reports the thresholds that these changes have crossed. The store must have applied the changes. */
    void reportCrossings() {
        if (!crossings.isEmpty()) {
            Stream<BucketRequest> flushRequests =
                    Stream.ofNullable(pendingWriteBatch).map(PendingWrites.PendingWriteBatch::getFlushRequest);
            BucketKey key = Stream.concat(
                            pendingRequests.stream().map(pendingRequest -> pendingRequest.request), flushRequests)
                    .map(BucketRequest::key)
                    .min(Comparator.comparing(BucketKey::isIdOnly))
                    .orElseThrow();
            key.getLimit().reportCrossings(key, crossings);
        }
    }

    private BucketRequest getFirstRequest() {
        return pendingRequests.getFirst().request;
    }
}

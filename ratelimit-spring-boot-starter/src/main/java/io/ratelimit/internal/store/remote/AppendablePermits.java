package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.algorithm.AcquireDelta;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.remote.failover.PendingWrites;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Decides whether the changes of a {@link CasAttempt} only acquire permits, so that they fit into one {@link AcquireDelta}. */
final class AppendablePermits {
    private AppendablePermits() {}

    /**
     * Returns the permits of {@code pendingRequests} and {@code batch}. Returns 0 unless every change is a granted
     * acquisition or a tolerated usage, all under the same quota, and the limit has no lockout and no threshold.
     *
     * @param outcomes one outcome for each pending request
     */
    static long sumPermits(
            List<RemoteBucketEntry.PendingRequest> pendingRequests,
            List<BucketOutcome> outcomes,
            PendingWrites.@Nullable PendingWriteBatch batch,
            long now) {
        if (pendingRequests.getFirst().request.getLimit().getBucketRules().hasThresholds()) {
            return 0;
        }
        Quota quota = pendingRequests.getFirst().request.quota();
        long totalPermits = batch == null ? 0 : batch.getAppendablePermits(quota, now);
        if (batch != null && totalPermits == 0) {
            return 0;
        }
        for (int i = 0; i < outcomes.size(); i++) {
            BucketRequest request = pendingRequests.get(i).request;
            if (request.command() instanceof Acquisition
                    && outcomes.get(i) instanceof Granted
                    && !request.getLimit().hasLockout()
                    && request.quota().equals(quota)) {
                totalPermits += request.command().permits();
            } else if (batch == null || !(request.command() instanceof Peek)) {
                return 0;
            }
        }
        return totalPermits;
    }
}

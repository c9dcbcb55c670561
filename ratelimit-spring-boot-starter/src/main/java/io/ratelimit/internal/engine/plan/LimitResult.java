package io.ratelimit.internal.engine.plan;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitException;
import io.ratelimit.Usage;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.AllowedUncounted;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.RefundDeclined;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.BucketOutcome.ResetApplied;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.BucketOutcome.Unavailable;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.StoreResult;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The outcome of one {@link LimitRequest}.
 *
 * @param failure the reason why the shared store did not decide the request, or null if there was no store failure
 */
public record LimitResult(
        LimitRequest request,
        BucketOutcome outcome,
        @Nullable StoreFailure failure) {

    /** Creates the result of a call that gets no concurrency permit, because other calls are ahead of it. */
    public static LimitResult createOutranked(LimitRequest request, long now) {
        return createRejected(request, request.quota().window().nanos(), now);
    }

    public static LimitResult createRejected(LimitRequest request, long retryNanos, long now) {
        return new LimitResult(request, new Rejected(new BucketLevel(0, retryNanos, now + retryNanos, now)), null);
    }

    public static LimitResult of(LimitRequest request, StoreResult storeResult) {
        return new LimitResult(request, storeResult.outcome(), storeResult.failure());
    }

    /** Creates the result of a call that proceeds without being counted. */
    public static LimitResult createUncounted(LimitRequest request, long now) {
        return new LimitResult(request, new AllowedUncounted(BucketLevel.createFull(request.quota(), now)), null);
    }

    /** Creates the result of a call that stopped waiting. {@code failure} is null if the caller cancelled the wait. */
    public static LimitResult createUnavailable(LimitRequest request, @Nullable StoreFailure failure, long now) {
        return new LimitResult(request, new Unavailable(BucketLevel.createFull(request.quota(), now)), failure);
    }

    /**
     * Returns the result that rejects the call, or null if the call may proceed. If several results reject the call,
     * returns the result with the longest retry delay.
     */
    public static @Nullable LimitResult findRejection(List<LimitResult> results) {
        LimitResult longestRejection = null;
        for (int i = 0; i < results.size(); i++) {
            LimitResult result = results.get(i);
            if (!result.isAllowed()
                    && result.request.isEnforced()
                    && (longestRejection == null || result.getRetryNanos() > longestRejection.getRetryNanos())) {
                longestRejection = result;
            }
        }
        return longestRejection;
    }

    public LimitResult withOutcome(BucketOutcome newOutcome) {
        return new LimitResult(request, newOutcome, failure);
    }

    /** Returns the receipt of the granted permits. The outcome must be {@code Granted}. */
    public Receipt getReceipt() {
        return ((Granted) outcome).receipt();
    }

    /** Returns a request that refunds all granted permits. The outcome must be {@code Granted}. */
    public LimitRequest toRefundRequest() {
        return request.withCommand(Refund.of(getReceipt()));
    }

    /** Returns the outcome of a peek, or null for any other request and for a peek that could not read a bucket. */
    public @Nullable Snapshot findSnapshot() {
        return outcome instanceof Snapshot snapshot ? snapshot : null;
    }

    public BucketKey getKey() {
        return request.key();
    }

    public Quota getQuota() {
        return request.quota();
    }

    public long getRemaining() {
        return outcome.level().remaining();
    }

    public long getRetryNanos() {
        return outcome.level().retryNanos();
    }

    public long getFullRefillTime() {
        return outcome.level().fullAt();
    }

    public long getDecidedAt() {
        return outcome.level().decidedAt();
    }

    /** Returns when the call may proceed, which is later than {@link #getDecidedAt} for a reservation. */
    public long getUsableAt() {
        return outcome instanceof Granted granted ? granted.receipt().grant().usableAt() : getDecidedAt();
    }

    public boolean isAllowed() {
        return outcome.isAllowed();
    }

    public boolean isCounted() {
        return outcome.isCounted();
    }

    /** Returns whether an adaptive limit rejected the call because it is full, and not because the caller is blocked. */
    public boolean isShed() {
        return getQuota().isAdaptive() && outcome instanceof Rejected && getRetryNanos() != BucketLevel.NEVER;
    }

    /** Returns whether the bucket counts permits for this call. */
    public boolean holdsPermit() {
        return outcome instanceof Granted || outcome instanceof RefundDeclined;
    }

    /** Returns whether this call exhausted the bucket and started a lockout. */
    public boolean hasStartedLockout() {
        return outcome instanceof Granted granted && granted.receipt().grant().startedLockout();
    }

    /** Returns whether a peek or a reset found a bucket whose state differs from that of a new bucket. */
    public boolean hasStoredBucket() {
        return outcome instanceof Snapshot snapshot
                ? snapshot.storedTier() != null
                : outcome instanceof ResetApplied reset && reset.hadState();
    }

    /** Returns the usage that a peek read. The outcome must be a {@code Snapshot}. */
    public Usage toUsage() {
        return new ResultMapper(this).toUsage();
    }

    /** Returns the usage of the calendar period before the one that a peek read. The outcome must be a {@code Snapshot}. */
    public Usage toPreviousUsage() {
        return new ResultMapper(this).toPreviousUsage();
    }

    public Decision toDecision() {
        return new ResultMapper(this).toDecision();
    }

    /** Returns the exception to throw for a result that did not admit its call. */
    public RateLimitException toException() {
        return new ResultMapper(this).toException();
    }
}

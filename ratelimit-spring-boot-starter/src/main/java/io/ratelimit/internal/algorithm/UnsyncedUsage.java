package io.ratelimit.internal.algorithm;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.PeriodUsage;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The permits of one bucket that this instance has granted locally and has not yet written to the store. A subclass
 * counts the permits. This class tracks the flush state, so that a refund is either applied locally or sent to the store.
 * It is not thread-safe.
 */
public abstract sealed class UnsyncedUsage permits OutageUsage, ToleratedUsage {

    /**
     * The result of charging the unsynced permits to a bucket.
     *
     * @param discardedPermits the permits that were not charged because the bucket was exhausted
     */
    public record FlushResult(long chargedPermits, long discardedPermits, long generation, long fullAt) {
        /** Returns this result for {@code storedBucket}, to which the store appended the permits as an {@link AcquireDelta}. */
        public FlushResult rebaseOn(Bucket storedBucket) {
            return new FlushResult(
                    chargedPermits, discardedPermits, storedBucket.generation, Math.max(fullAt, storedBucket.fullAt));
        }
    }

    /** The refunds that arrived while a write of this usage was in flight. */
    private final List<Refund> deferredRefunds = new ArrayList<>(0);

    private boolean inFlight;
    private @Nullable FlushResult flushResult;

    public abstract long getUnsyncedPermits(long now);

    /** Returns the time at which all unsynced permits have expired, so that nothing remains to be flushed. */
    public abstract long getExpiresAt();

    /** Charges the unsynced permits to {@code bucket}. They remain pending until {@link #markFlushed} is called. */
    public abstract FlushResult applyTo(Bucket bucket, long now);

    /**
     * Adds {@code endedUsage} to the ended period of {@code bucket}, and returns {@code result} extended by those permits.
     */
    static FlushResult flushEndedUsage(PeriodUsage endedUsage, CalendarBucket bucket, FlushResult result) {
        bucket.addEndedUsage(endedUsage, null);
        return new FlushResult(
                result.chargedPermits() + endedUsage.usedPermits(),
                result.discardedPermits(),
                result.generation(),
                Math.max(result.fullAt(), endedUsage.period().end()));
    }

    /** Subtracts the permits of {@code refund}, which have not been flushed. */
    abstract void applyRefund(Refund refund, long now);

    /**
     * Sets whether a write that contains this usage may still be applied. While {@code inFlight} is true, callers must
     * not record more grants, and refunds are deferred.
     */
    public void setInFlight(boolean inFlight, long now) {
        this.inFlight = inFlight;
        if (!inFlight) {
            deferredRefunds.forEach(refund -> applyRefund(refund, now));
            deferredRefunds.clear();
        }
    }

    public boolean isInFlight() {
        return inFlight;
    }

    /**
     * Records that the store has applied this usage, and passes the deferred refunds, which must now be sent to the
     * store, to {@code refundConsumer}.
     */
    public void markFlushed(FlushResult result, Consumer<Refund> refundConsumer) {
        flushResult = result;
        deferredRefunds.forEach(refund -> refundFlushedPermits(refund, refundConsumer));
        deferredRefunds.clear();
    }

    /**
     * Subtracts the permits of {@code refund} from this usage. If this usage has already been flushed, passes the
     * corresponding refund for the store to {@code refundConsumer} instead.
     */
    public void refundPermits(Refund refund, long now, Consumer<Refund> refundConsumer) {
        if (flushResult != null) {
            refundFlushedPermits(refund, refundConsumer);
        } else if (inFlight) {
            deferredRefunds.add(refund);
        } else {
            applyRefund(refund, now);
        }
    }

    /**
     * Converts {@code refund} to a refund for the stored bucket. Discarded permits are deducted first, because the
     * store never counted them, and refunding them would release permits that other calls have used.
     */
    private void refundFlushedPermits(Refund refund, Consumer<Refund> refundConsumer) {
        FlushResult previousResult = requireNonNull(flushResult);
        long offsetPermits = Math.min(refund.permits(), previousResult.discardedPermits());
        long refundablePermits = Math.min(refund.permits() - offsetPermits, previousResult.chargedPermits());

        flushResult = new FlushResult(
                previousResult.chargedPermits() - refundablePermits,
                previousResult.discardedPermits() - offsetPermits,
                previousResult.generation(),
                previousResult.fullAt());
        if (refundablePermits > 0) {
            Grant localGrant = refund.getGrant();
            Grant storedGrant = Grant.createRefundable(
                    localGrant.command(),
                    Math.min(localGrant.getFullRefillTime(), previousResult.fullAt()),
                    localGrant.usableAt(),
                    previousResult.generation());
            refundConsumer.accept(new Refund(storedGrant, refundablePermits, refund.isSettlement()));
        }
    }
}

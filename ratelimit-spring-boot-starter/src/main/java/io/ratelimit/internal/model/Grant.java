package io.ratelimit.internal.model;

import io.ratelimit.internal.model.BucketCommand.Acquire;

/**
 * A bucket's record of the permits that it granted to {@code command}.
 *
 * @param usableAt the time at which the permits may be used, which is later than {@code level.decidedAt()} for a
 *     reservation
 * @param generation the bucket's generation at the time of the grant. The bucket ignores a refund if it has been full
 *     since the grant.
 * @param startedLockout whether this grant exhausted the bucket and started a lockout
 */
public record Grant(
        BucketCommand.Consumption command, BucketLevel level, long usableAt, long generation, boolean startedLockout)
        implements Receipt {

    /** Creates a grant that is used only to refund permits to one bucket. */
    public static Grant createRefundable(
            BucketCommand.Consumption command, long fullAt, long usableAt, long generation) {
        return new Grant(command, new BucketLevel(0, 0, fullAt, usableAt), usableAt, generation, false);
    }

    /** Creates a grant for an acquisition of 0 permits, for which a bucket issues no grant. */
    public static Grant createEmpty(BucketLevel level) {
        return new Grant(Acquire.of(0, 0), level, level.decidedAt(), 0, false);
    }

    public long getFullRefillTime() {
        return level.fullAt();
    }

    /** Returns how long the call must wait before it uses the permits. */
    public long getDelayNanos() {
        return usableAt - level.decidedAt();
    }

    public Grant withLevel(BucketLevel newLevel) {
        return new Grant(command, newLevel, usableAt, generation, startedLockout);
    }

    /** Returns the grant of a call that receives some or all of these permits at {@code newLevel.decidedAt()}. */
    public Grant transferTo(BucketCommand.Consumption newCommand, BucketLevel newLevel) {
        return new Grant(newCommand, newLevel, newLevel.decidedAt(), generation, startedLockout);
    }

    @Override
    public Grant grant() {
        return this;
    }

    @Override
    public Grant withGrant(Grant newGrant) {
        return newGrant;
    }
}

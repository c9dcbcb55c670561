package io.ratelimit.internal.model;

import org.jspecify.annotations.Nullable;

/**
 * An operation on one bucket. A command refers to no call, limit or binding, so it can outlive the call that issued it.
 */
public sealed interface BucketCommand {
    /** Returns the number of permits that this command acquires, checks or refunds. */
    default long permits() {
        return 0;
    }

    /** Returns how long the call may wait for its permits. */
    default long maxWaitNanos() {
        return 0;
    }

    /** Returns the login attempt that this command begins, checks or completes, or null for any other call. */
    default @Nullable AttemptLogin findLoginAttempt() {
        return null;
    }

    /** A command that consumes permits. */
    sealed interface Consumption extends BucketCommand {}

    /** Consumes permits if they are available within {@link #maxWaitNanos}. */
    sealed interface Acquisition extends Consumption {
        Acquisition withMaxWait(long newMaxWaitNanos);
    }

    /** Acquires permits for an ordinary call. A call that may wait reserves its permits for a later time. */
    record Acquire(long permits, long maxWaitNanos) implements Acquisition {
        private static final Acquire ONE_PERMIT = new Acquire(1, 0);

        public static Acquire of(long permits, long maxWaitNanos) {
            return permits == 1 && maxWaitNanos == 0 ? ONE_PERMIT : new Acquire(permits, maxWaitNanos);
        }

        @Override
        public Acquire withMaxWait(long newMaxWaitNanos) {
            return of(permits, newMaxWaitNanos);
        }
    }

    /**
     * Acquires concurrency permits for a call that has a priority or a tenant, or whose limit is adaptive.
     *
     * @param threadUsage the server's threads at the time when the call arrived
     * @param mayOverdraw whether the call may exceed the estimate of an adaptive limit
     */
    record AcquireShare(long permits, long maxWaitNanos, Share share, ThreadUsage threadUsage, boolean mayOverdraw)
            implements Acquisition {
        @Override
        public AcquireShare withMaxWait(long newMaxWaitNanos) {
            return new AcquireShare(permits, newMaxWaitNanos, share, threadUsage, mayOverdraw);
        }

        public AcquireShare withOverdraft() {
            return new AcquireShare(permits, maxWaitNanos, share, threadUsage, true);
        }
    }

    /**
     * Acquires permits for a password check. The bucket counts the permits as pending until the attempt completes.
     *
     * @param accountHash a hash that identifies the exact account name
     */
    record AttemptLogin(long permits, long maxWaitNanos, long accountHash) implements Acquisition {
        @Override
        public AttemptLogin withMaxWait(long newMaxWaitNanos) {
            return new AttemptLogin(permits, newMaxWaitNanos, accountHash);
        }

        @Override
        public AttemptLogin findLoginAttempt() {
            return this;
        }
    }

    /** Consumes permits even if the bucket has fewer than {@code permits} available. */
    record Charge(long permits) implements Consumption {}

    /** A command that evaluates an acquisition and consumes no permits. */
    sealed interface Check extends BucketCommand {
        Acquisition acquisition();

        @Override
        default long permits() {
            return acquisition().permits();
        }

        @Override
        default long maxWaitNanos() {
            return acquisition().maxWaitNanos();
        }

        @Override
        default @Nullable AttemptLogin findLoginAttempt() {
            return acquisition().findLoginAttempt();
        }
    }

    /** Checks whether {@code acquisition} would succeed. A remote store may answer from its cache. */
    record DryRun(Acquisition acquisition) implements Check {}

    /**
     * Checks whether {@code acquisition} would succeed, and reads the usage. A remote store never answers from its
     * cache.
     */
    record Peek(Acquisition acquisition) implements Check {
        public static Peek of(long permits) {
            return new Peek(Acquire.of(permits, 0));
        }
    }

    /** Checks that no pause has begun since {@code acquisition} reserved its permits. */
    record Confirm(Acquisition acquisition) implements Check {}

    /** Refills the bucket, and ends its lockout and pause. */
    record Reset() implements BucketCommand {}

    /** Rejects every acquisition for {@code durationNanos}. */
    record Pause(long durationNanos) implements BucketCommand {}

    /** A command that completes an earlier acquisition. */
    sealed interface Completion extends BucketCommand {
        Receipt receipt();

        @Override
        default long permits() {
            return getGrant().command().permits();
        }

        @Override
        default @Nullable AttemptLogin findLoginAttempt() {
            return getGrant().command().findLoginAttempt();
        }

        default Grant getGrant() {
            return receipt().grant();
        }

        default Refund toRefund() {
            return Refund.of(receipt());
        }
    }

    /**
     * Refunds some or all of an acquisition's permits to the bucket.
     *
     * @param isSettlement whether the refund settles an actual cost. A bucket declines any other refund that would
     *     break the order of its reservations.
     */
    record Refund(Receipt receipt, long permits, boolean isSettlement) implements Completion {
        /** Creates a command that refunds all permits of {@code receipt}. */
        public static Refund of(Receipt receipt) {
            return new Refund(receipt, receipt.grant().command().permits(), false);
        }

        public Refund withReceipt(Receipt newReceipt) {
            return new Refund(newReceipt, permits, isSettlement);
        }

        @Override
        public Refund toRefund() {
            return this;
        }
    }

    /**
     * Refills the bucket and ends its lockouts. If the bucket has login attempts for another account, this command only
     * refunds {@code receipt}.
     */
    record Clear(Receipt receipt) implements Completion {}

    /**
     * Confirms that an acquisition stays counted, which makes the acquisition's lockout or failed login attempt final.
     */
    record Commit(Receipt receipt) implements Completion {}
}

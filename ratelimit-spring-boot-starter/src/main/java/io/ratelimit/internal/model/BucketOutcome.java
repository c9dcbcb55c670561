package io.ratelimit.internal.model;

import org.jspecify.annotations.Nullable;

/** The result of one {@link BucketCommand}. */
public sealed interface BucketOutcome {
    BucketLevel level();

    /** Returns whether the call may proceed under this limit. */
    default boolean isAllowed() {
        return true;
    }

    /**
     * Returns whether a bucket made a final decision. If false, {@link #level} describes no real bucket or may still
     * change.
     */
    default boolean isCounted() {
        return true;
    }

    /** The bucket granted the permits. */
    record Granted(Receipt receipt) implements BucketOutcome {
        @Override
        public BucketLevel level() {
            return receipt.grant().level();
        }
    }

    /**
     * The command succeeded, and the call holds no permits: the call requested 0 permits, was only a check, or was
     * refunded.
     */
    record Available(BucketLevel level) implements BucketOutcome {}

    /** The permits are not available within the call's maximum wait. */
    record Rejected(BucketLevel level) implements BucketOutcome {
        @Override
        public boolean isAllowed() {
            return false;
        }
    }

    /** A login attempt is blocked only by other attempts that are still pending and may be refunded. */
    record AttemptsPending(BucketLevel level) implements BucketOutcome {
        @Override
        public boolean isAllowed() {
            return false;
        }

        @Override
        public boolean isCounted() {
            return false;
        }
    }

    /**
     * The result of a peek.
     *
     * @param dryRun the outcome that a dry run would have had
     * @param storedTier the tier of the bucket's latest acquisition, or null if the bucket is equal to a new one
     */
    record Snapshot(
            BucketOutcome dryRun,
            UsageSnapshot usage,
            @Nullable String storedTier) implements BucketOutcome {
        @Override
        public BucketLevel level() {
            return dryRun.level();
        }

        @Override
        public boolean isAllowed() {
            return dryRun.isAllowed();
        }

        @Override
        public boolean isCounted() {
            return dryRun.isCounted();
        }
    }

    /** The bucket was reset. {@code hadState} is false if the bucket was already equal to a new bucket. */
    record ResetApplied(BucketLevel level, boolean hadState) implements BucketOutcome {}

    /** A reservation was confirmed while calls are paced after a pause, which delays the next call by one interval. */
    record Paced(BucketLevel level) implements BucketOutcome {}

    /**
     * The acquisition stays counted. {@code startedLockout} is true if the acquisition started the bucket's latest
     * lockout.
     */
    record Committed(BucketLevel level, boolean startedLockout) implements BucketOutcome {}

    /** The bucket did not accept the refund, so the permits stay counted. */
    record RefundDeclined(BucketLevel level) implements BucketOutcome {}

    /** The call proceeds without being counted by a bucket, because the limit is off or fails open. */
    record AllowedUncounted(BucketLevel level) implements BucketOutcome {
        @Override
        public boolean isCounted() {
            return false;
        }
    }

    /** The call fails because no bucket could count it. */
    record Unavailable(BucketLevel level) implements BucketOutcome {
        @Override
        public boolean isAllowed() {
            return false;
        }

        @Override
        public boolean isCounted() {
            return false;
        }
    }

    /** Returns whether {@code command}, which had this outcome, changed the bucket's stored state. */
    default boolean isStateChangedBy(BucketCommand command) {
        return switch (command) {
            case BucketCommand.Consumption _ -> this instanceof Granted;
            case BucketCommand.Check _ -> this instanceof Paced;
            case BucketCommand.Refund _, BucketCommand.Clear _ -> !(this instanceof RefundDeclined);
            case BucketCommand.Commit commit -> commit.findLoginAttempt() != null;
            case BucketCommand.Pause _ -> true;
            case BucketCommand.Reset _ -> this instanceof ResetApplied reset && reset.hadState();
        };
    }
}

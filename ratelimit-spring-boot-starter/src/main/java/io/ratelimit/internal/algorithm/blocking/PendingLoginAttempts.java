package io.ratelimit.internal.algorithm.blocking;

import io.ratelimit.internal.model.BucketCommand.AttemptLogin;

/**
 * The state of the {@linkplain AttemptLogin login attempts} that a bucket counts.
 *
 * @param pendingPermits the permits of the attempts that have not completed, and so may still succeed
 * @param abandonedAt when the pending attempts time out, because their instance may have crashed
 * @param accountId identifies the account of all counted attempts: 0 if there were no attempts, and
 *     {@link #MULTIPLE_ACCOUNTS} if they were for different accounts
 */
record PendingLoginAttempts(long pendingPermits, long abandonedAt, long accountId) {
    static final PendingLoginAttempts NONE = new PendingLoginAttempts(0, 0, 0);

    private static final long MULTIPLE_ACCOUNTS = 1;
    private static final long ATTEMPT_TIMEOUT_NANOS = 30_000_000_000L;

    PendingLoginAttempts beginAttempt(AttemptLogin attempt, long now) {
        return new PendingLoginAttempts(
                pendingPermits + attempt.permits(),
                now + ATTEMPT_TIMEOUT_NANOS,
                hasOnlyAccountOf(attempt) ? computeAccountId(attempt) : MULTIPLE_ACCOUNTS);
    }

    boolean hasOnlyAccountOf(AttemptLogin attempt) {
        return accountId == 0 || accountId == computeAccountId(attempt);
    }

    private static long computeAccountId(AttemptLogin attempt) {
        return attempt.accountHash() | 2;
    }

    PendingLoginAttempts completeAttempt(long permits) {
        return new PendingLoginAttempts(Math.max(0, pendingPermits - permits), abandonedAt, accountId);
    }

    boolean hasAbandonedAttempts(long now) {
        return pendingPermits > 0 && (now >= abandonedAt || now < abandonedAt - 2 * ATTEMPT_TIMEOUT_NANOS);
    }

    /** Returns when the latest attempt began. */
    long getLatestStartTime() {
        return abandonedAt - ATTEMPT_TIMEOUT_NANOS;
    }
}

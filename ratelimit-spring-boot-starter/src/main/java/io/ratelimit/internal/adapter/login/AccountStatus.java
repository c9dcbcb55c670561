package io.ratelimit.internal.adapter.login;

import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitResult;

/**
 * The lockout status of one account.
 *
 * @param normalizedName the key of the account's bucket in {@code login-account}
 * @param lockoutMarker the state of the marker bucket, whose pause expires with the account's longest lockout at any
 *     address
 */
public record AccountStatus(String normalizedName, LimitResult lockoutMarker) {

    /** Returns true if the bucket keys of the limit {@code limitName} contain the account name. */
    public static boolean isKeyedByAccount(String limitName) {
        return limitName.equals(LoginLimits.ACCOUNT_LIMIT_NAME) || limitName.equals(LoginLimits.ATTEMPT_LIMIT_NAME);
    }

    /** Reads the status of {@code accountName}, and blocks until the store responds. */
    public static AccountStatus readStatus(RateLimitEngine engine, LoginLimits limits, String accountName) {
        String accountKey = AccountNameNormalizer.normalize(accountName);
        AccountUnlock unlock = new AccountUnlock(limits.getEffectiveLimits().markerLimit(), accountKey);
        return new AccountStatus(
                accountKey,
                engine.getBucketInspector()
                        .peekBucket(BucketQuery.of(unlock.createLockoutQuery().key())));
    }
}

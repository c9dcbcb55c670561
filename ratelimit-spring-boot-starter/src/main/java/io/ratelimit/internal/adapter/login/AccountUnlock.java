package io.ratelimit.internal.adapter.login;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.BucketQuery;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Unlocks one account. A store cannot list an account's buckets, so an unlock writes an account marker. The next
 * attempt from each address then resets the bucket for that address and writes an address marker. Each marker is a
 * paused bucket, and the expiry times of the pauses determine which marker is newer.
 */
public record AccountUnlock(Limit markerLimit, String normalizedName) {

    /**
     * Resets the account's {@code login-account} bucket and writes the unlock marker, blocking until both are done.
     * Returns false if a store failure restricted the unlock to this instance.
     */
    public static boolean unlockAccount(RateLimitEngine engine, LoginLimits limits, String accountName) {
        LoginLimits.BoundLimits boundLimits = limits.getEffectiveLimits();
        List<LimitResult> resetResults = new ArrayList<>();
        // These are the keys that LoginAttempt checks.
        Set<String> accountKeys = new LinkedHashSet<>(AccountNameNormalizer.getNormalForms(accountName));
        accountKeys.add(AccountNameNormalizer.foldCase(accountName));
        for (String accountKey : accountKeys) {
            boundLimits.bindings().stream()
                    .map(LimitBinding::getLimit)
                    .filter(limit -> limit.getName().equals(LoginLimits.ACCOUNT_LIMIT_NAME))
                    .forEach(limit -> resetResults.add(engine.getBucketInspector()
                            .resetBuckets(BucketQuery.of(BucketKey.of(limit, accountKey, CallContext.NONE)))));
        }
        AccountUnlock unlock =
                new AccountUnlock(boundLimits.markerLimit(), AccountNameNormalizer.normalize(accountName));
        engine.pauseBucket(unlock.createMarkerQuery(""), LoginLimits.MARKER_TTL).join();
        resetResults.add(engine.getBucketInspector()
                .resetBuckets(BucketQuery.of(unlock.createLockoutQuery().key())));
        return resetResults.stream().allMatch(resetResult -> resetResult.failure() == null);
    }

    /** Creates a request that reads the lockout marker, which expires with the account's longest lockout. */
    LimitRequest createLockoutQuery() {
        return LoginLimits.createMarkerQuery(
                markerLimit,
                "lockout " + markerLimit.computeBucketId(normalizedName, false).highBits());
    }

    /** Creates the requests that read the account marker and the address marker of {@code ip}, in that order. */
    List<LimitRequest> createUnlockQueries(String ip) {
        return List.of(createMarkerQuery(""), createMarkerQuery(ip + " "));
    }

    /** Returns true if the account was unlocked after the bucket for the address was last reset. */
    static boolean isUnlockPending(List<LimitRequest> unlockQueries, CallPermit permit) {
        return !unlockQueries.isEmpty()
                && LoginLimits.getMarkerExpiry(unlockQueries.getFirst(), permit)
                        > LoginLimits.getMarkerExpiry(unlockQueries.getLast(), permit);
    }

    private LimitRequest createMarkerQuery(String addressPrefix) {
        return LoginLimits.createMarkerQuery(
                markerLimit,
                "unlock " + addressPrefix
                        + markerLimit.computeBucketId(normalizedName, false).highBits());
    }
}

package io.ratelimit.internal.admin;

import io.ratelimit.internal.adapter.login.AccountStatus;
import io.ratelimit.internal.adapter.login.AccountUnlock;
import io.ratelimit.internal.adapter.login.LoginLimits;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.BucketReset;
import java.time.Instant;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Reads and unlocks accounts of the login guard. Each operation fails with 404 if the login guard is disabled. */
public final class AccountOperations {

    /** @param bucketId the id of the account's bucket in the {@code login-account} limit */
    private record AccountView(
            BucketId bucketId,
            @Nullable Instant lockedUntil,
            @Nullable String note) implements Json.Value {}

    private final BucketResolver resolver;
    private final Supplier<LoginLimits> loginLimits;

    AccountOperations(BucketResolver resolver, Supplier<LoginLimits> loginLimits) {
        this.resolver = resolver;
        this.loginLimits = loginLimits;
    }

    public Map<String, Object> describeAccount(@Nullable String account) {
        return Json.merge(readAccount(account));
    }

    /** Unlocks {@code account}. The result is written to the audit log, so it omits the account name. */
    public Map<String, Object> unlockAccount(Actor actor, @Nullable String account) {
        AccountView accountBeforeUnlock = readAccount(account);
        boolean isStored = AccountUnlock.unlockAccount(
                resolver.engine(),
                loginLimits.get(),
                ConfigValue.ofRequired(account, "account").text());
        return Json.merge(
                Map.of("unlocked", true),
                isStored ? Map.of() : Map.of("note", BucketView.LOCAL_ONLY_NOTE),
                resolver.policyService()
                        .getHistory()
                        .recordReset(
                                actor,
                                new BucketReset(
                                        LoginLimits.ACCOUNT_LIMIT_NAME,
                                        accountBeforeUnlock.bucketId().toString(),
                                        null,
                                        true)));
    }

    private AccountView readAccount(@Nullable String account) {
        Limit limit = resolver.requireLimit(LoginLimits.ACCOUNT_LIMIT_NAME);
        AccountStatus status = AccountStatus.readStatus(
                resolver.engine(),
                loginLimits.get(),
                ConfigValue.ofRequired(account, "account").text());
        BucketView lockoutMarker = BucketView.of(status.lockoutMarker(), null, true);
        return new AccountView(
                limit.computeBucketId(status.normalizedName(), false),
                lockoutMarker.pausedUntil(),
                lockoutMarker.note());
    }
}

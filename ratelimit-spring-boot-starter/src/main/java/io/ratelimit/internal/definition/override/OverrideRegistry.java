package io.ratelimit.internal.definition.override;

import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.Quota;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongSupplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The runtime overrides of one limit. An override for a key takes precedence over an override for a tier, which takes
 * precedence over an override for the whole limit.
 */
public final class OverrideRegistry {
    /** The scope of an override for the whole limit. Other scopes are a tier's name, or a {@link BucketId}. */
    public static final Object LIMIT_SCOPE = "";

    /** The patch that {@link #enableLocalShadow} applies. */
    public static final QuotaOverride.QuotaPatch SHADOW_PATCH =
            new QuotaOverride.QuotaPatch(null, null, null, Mode.SHADOW);

    /** The scope of the local shadow override, which is not stored in a repository. */
    private static final Object LOCAL_SCOPE = new Object();

    private final Map<Object, List<QuotaOverride>> overridesByTier = new ConcurrentHashMap<>();
    private final Map<Object, List<QuotaOverride>> overridesByBucket = new ConcurrentHashMap<>();
    private volatile boolean mayHavePreviousIds;

    /**
     * Maps the current ID of a bucket to its ID under a previous key secret, for each overridden bucket that has been
     * used since the secret changed.
     */
    private final Map<BucketId, BucketId> previousIdsByCurrentId = new ConcurrentHashMap<>();

    /**
     * Replaces the overrides of {@code scope}. Later elements of {@code overrides} take precedence over earlier
     * elements.
     */
    public void replaceOverrides(Object scope, List<QuotaOverride> overrides) {
        (scope instanceof BucketId ? overridesByBucket : overridesByTier)
                .compute(scope, (ignoredScope, previousOverrides) -> overrides.isEmpty() ? null : overrides);
        if (scope.equals(LIMIT_SCOPE)) {
            disableLocalShadow();
        }
        mayHavePreviousIds &= !overridesByBucket.isEmpty();
        if (overrides.isEmpty()) {
            previousIdsByCurrentId.values().remove(scope);
        }
    }

    /**
     * Enables shadow mode on this instance only, until {@code expiresAt} or until the overrides of {@link #LIMIT_SCOPE}
     * change.
     */
    public void enableLocalShadow(long expiresAt) {
        overridesByTier.put(LOCAL_SCOPE, List.of(new QuotaOverride(SHADOW_PATCH, Set.of(), expiresAt)));
    }

    public boolean isLocalShadowEnabled(LongSupplier clock) {
        return overridesByTier.getOrDefault(LOCAL_SCOPE, List.of()).stream()
                .anyMatch(shadowOverride -> shadowOverride.appliesToMethod(null, clock));
    }

    /** Removes the local shadow override. Returns whether the override existed. */
    public boolean disableLocalShadow() {
        return overridesByTier.remove(LOCAL_SCOPE) != null;
    }

    /** Records that a bucket's override may be stored under the bucket's ID from a previous key secret. */
    public void enablePreviousIdLookup() {
        mayHavePreviousIds = true;
    }

    public boolean hasPreviousIds() {
        return mayHavePreviousIds;
    }

    /** Returns the bucket's previous ID, if it is known, followed by {@code currentId}. */
    public List<BucketId> getKnownIds(BucketId currentId) {
        BucketId previousId = previousIdsByCurrentId.get(currentId);
        return previousId == null ? List.of(currentId) : List.of(previousId, currentId);
    }

    public boolean isEmpty() {
        return overridesByTier.isEmpty() && overridesByBucket.isEmpty();
    }

    /** Returns whether any per-bucket override exists, in which case each check must compute its bucket ID. */
    public boolean hasBucketOverrides() {
        return !overridesByBucket.isEmpty();
    }

    /**
     * Returns the effective quota: {@code declaredQuota} with all applicable overrides applied. {@code bucketIds}
     * contains the IDs of one bucket, with the current ID last, or is empty to skip per-bucket overrides.
     */
    public Quota applyOverrides(
            String limitName,
            Quota declaredQuota,
            List<BucketId> bucketIds,
            @Nullable String httpMethod,
            LongSupplier clock) {
        Quota quota = applyOverrides(overridesByTier.get(LIMIT_SCOPE), limitName, declaredQuota, httpMethod, clock);
        if (!declaredQuota.getTier().isEmpty()) {
            quota = applyOverrides(overridesByTier.get(declaredQuota.getTier()), limitName, quota, httpMethod, clock);
        }
        quota = applyOverrides(overridesByTier.get(LOCAL_SCOPE), limitName, quota, httpMethod, clock);
        for (BucketId id : bucketIds) {
            List<QuotaOverride> overrides = overridesByBucket.get(id);
            if (overrides != null) {
                if (!id.equals(bucketIds.getLast())) {
                    previousIdsByCurrentId.putIfAbsent(bucketIds.getLast(), id);
                }
                // An override with limit=0 blocks one caller, so it is enforced even if the limit is in shadow mode or
                // off. Only an override for the same caller can change that mode.
                boolean blocksCaller =
                        applyOverrides(overrides, limitName, quota.withLimitAndBurst(1, 0), httpMethod, clock)
                                        .limit()
                                == 0;
                quota = applyOverrides(
                        overrides, limitName, blocksCaller ? quota.withMode(Mode.ENFORCE) : quota, httpMethod, clock);
            }
        }
        return quota;
    }

    /**
     * Returns the earliest override expiry after which {@code cost} is within the capacity, or {@link Long#MAX_VALUE}
     * if there is no such time.
     */
    public long findEarliestAdmissionTime(
            long cost,
            String limitName,
            Quota declaredQuota,
            List<BucketId> bucketIds,
            @Nullable String httpMethod,
            long now) {
        return Stream.concat(
                        Stream.of(LIMIT_SCOPE, declaredQuota.getTier()).map(overridesByTier::get),
                        bucketIds.stream().map(overridesByBucket::get))
                .filter(Objects::nonNull)
                .flatMap(List::stream)
                .mapToLong(QuotaOverride::expiresAt)
                .filter(expiresAt -> expiresAt > now
                        && applyOverrides(limitName, declaredQuota, bucketIds, httpMethod, () -> expiresAt)
                                        .getCapacity()
                                >= Math.max(1, cost))
                .min()
                .orElse(Long.MAX_VALUE);
    }

    private static Quota applyOverrides(
            @Nullable List<QuotaOverride> overrides,
            String limitName,
            Quota quota,
            @Nullable String httpMethod,
            LongSupplier clock) {
        Quota effectiveQuota = quota;
        for (int i = 0; overrides != null && i < overrides.size(); i++) {
            effectiveQuota = overrides.get(i).appliesToMethod(httpMethod, clock)
                    ? overrides.get(i).applyToQuota(limitName, effectiveQuota)
                    : effectiveQuota;
        }
        return effectiveQuota;
    }
}

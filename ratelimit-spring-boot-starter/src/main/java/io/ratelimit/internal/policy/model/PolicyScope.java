package io.ratelimit.internal.policy.model;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.override.OverrideRegistry;
import io.ratelimit.internal.model.BucketId;
import org.jspecify.annotations.Nullable;

/**
 * The callers to which a policy applies. If all components are null, the policy applies to all callers.
 *
 * @param userKey the bucket key for {@code userId}, from which {@code bucketId} is computed
 * @param tier a tier's canonical name
 */
public record PolicyScope(
        @Nullable String userId,
        @Nullable String userKey,
        @Nullable BucketId bucketId,
        @Nullable String tier) {
    public static final PolicyScope ALL_CALLERS = new PolicyScope(null, null, null, null);

    public static PolicyScope of(BucketId bucketId) {
        return new PolicyScope(null, null, bucketId, null);
    }

    public static PolicyScope ofListEntry(String listName, AccessEntry entry, LimitRegistry limits) {
        return new PolicyScope(entry.text(), entry.text(), limits.computeBucketId(listName, entry.text()), null);
    }

    public static PolicyScope ofTier(Limit limit, ConfigValue tierValue) {
        String tier = Names.canonicalizeName(tierValue.text());
        if (!limit.getDefinition().tiers().containsKey(tier)) {
            throw tierValue.createInvalidException(
                    "which is not a tier of '" + limit.getName() + "'",
                    "Use one of " + limit.getDefinition().tiers().keySet());
        }
        return ofTier(tier);
    }

    public static PolicyScope ofTier(String tier) {
        return new PolicyScope(null, null, null, tier);
    }

    /** Returns the key under which {@link OverrideRegistry} stores the overrides of this scope. */
    public Object getOverrideSlot() {
        return bucketId != null ? bucketId : requireNonNullElse(tier, OverrideRegistry.LIMIT_SCOPE);
    }

    /** Returns whether this scope has a bucket id but no key, so the id cannot be recomputed with a new key secret. */
    public boolean hasBucketIdOnly() {
        return bucketId != null && userKey == null;
    }

    public boolean isAllCallers() {
        return bucketId == null && tier == null;
    }
}

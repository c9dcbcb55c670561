package io.ratelimit.internal.model;

import org.jspecify.annotations.Nullable;

/**
 * The per-caller values of the {@code tier}, {@code limitFrom} and {@code anchor} expressions.
 *
 * @param tier the tier name, or an empty string if the caller has no tier
 * @param limit the per-caller limit, or null to use the tier's limit
 * @param anchor the per-caller anchor, or null to use the limit's default calendar periods
 */
public record CallerQuotaParameters(
        String tier, @Nullable Long limit, @Nullable Anchor anchor) {

    public static final CallerQuotaParameters NONE = new CallerQuotaParameters("", null, null);

    public static CallerQuotaParameters of(String tier) {
        return of(tier, null, null);
    }

    public static CallerQuotaParameters of(String tier, @Nullable Long limit, @Nullable Anchor anchor) {
        return tier.isEmpty() && limit == null && anchor == null
                ? NONE
                : new CallerQuotaParameters(tier, limit, anchor);
    }

    public CallerQuotaParameters withTier(String newTier) {
        return of(newTier, limit, anchor);
    }
}

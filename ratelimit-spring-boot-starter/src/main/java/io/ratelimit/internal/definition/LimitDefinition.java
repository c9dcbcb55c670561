package io.ratelimit.internal.definition;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.config.Percentage;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Threshold;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A limit's validated declaration, with defaults applied.
 *
 * @param minLimit the floor of an adaptive limit
 * @param tiers the quota of each tier, by canonical tier name
 * @param store the store type, or null for the application's default store
 * @param namespace the shared namespace, or null if the buckets belong only to this application
 * @param lockoutDurations the duration of each successive lockout; empty if the limit has no lockouts
 * @param outbound whether the limit has {@code hosts} or {@code direction: outbound}
 * @param tolerance the share of a bucket's capacity that all instances together may grant before they write it to the store
 * @param expressions the {@code limitFrom} and {@code anchor} expressions, which a binding inherits unless it sets them
 * @param attributeOrigins the origin of each attribute's value, by attribute name
 */
public record LimitDefinition(
        Quota quota,
        long minLimit,
        Map<String, Quota> tiers,
        @Nullable StoreType store,
        OnStoreFailure onStoreFailure,
        @Nullable String namespace,
        List<Duration> lockoutDurations,
        Duration maxPause,
        boolean outbound,
        boolean showsKeys,
        boolean prefetchEnabled,
        Percentage tolerance,
        List<Threshold> thresholds,
        Map<Attribute, ConfigValue> expressions,
        Map<String, String> attributeOrigins) {

    /** Throws an exception that names {@code modeValue} if this limit cannot run in soft mode. */
    public void validateSoftMode(ConfigValue modeValue) {
        if (!quota.window().isRecurringCalendar()) {
            throw modeValue.createInvalidException(
                    "but soft mode needs a calendar window, and the limit is a " + Names.formatEnum(quota.algorithm())
                            + " limit with the window " + quota.window(),
                    "Set window to day, week, month or year, or use the mode shadow");
        }
        if (prefetchEnabled || !lockoutDurations.isEmpty()) {
            throw modeValue.createInvalidException(
                    "but soft mode does not support " + (prefetchEnabled ? "prefetch" : "lockout"),
                    "Remove that property, or change the mode");
        }
    }

    /**
     * Returns whether the quota is an external provider's quota, which must be enforced across all instances even
     * during a store outage.
     */
    public boolean isProviderQuota() {
        return outbound || namespace != null;
    }

    /**
     * Returns one caller's quota. The per-caller limit takes precedence over the tier's limit, which takes precedence
     * over the declared limit.
     */
    public Quota resolveCallerQuota(CallerQuotaParameters quotaParameters) {
        Quota tierQuota = getTierQuota(quotaParameters.tier());
        if (quotaParameters.limit() == null && quotaParameters.anchor() == null) {
            return tierQuota;
        }
        CallerQuotaParameters effectiveParameters = new CallerQuotaParameters(
                tierQuota.getTier(),
                quotaParameters.limit(),
                requireNonNullElse(quotaParameters.anchor(), quota.getAnchor()));
        return quota.withScaledLimit(
                requireNonNullElse(quotaParameters.limit(), tierQuota.limit()), effectiveParameters);
    }

    /** Returns the quota of {@code tier}, or the base quota if {@code tier} is empty or unknown. */
    public Quota getTierQuota(String tier) {
        if (tier.isEmpty()) {
            return quota;
        }
        Quota exactMatch = tiers.get(tier);
        return exactMatch != null ? exactMatch : tiers.getOrDefault(Names.canonicalizeName(tier), quota);
    }
}

package io.ratelimit.internal.definition;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.override.OverrideRegistry;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.spi.Ticker;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Resolves a request's quota before the bucket store is called. The order of precedence is: runtime overrides, the
 * per-caller limit, the tier, and the declared quota.
 */
public record QuotaResolver(Ticker ticker) {
    /** Returns the effective quota for {@code key}. An unknown or empty tier resolves to the limit's base quota. */
    public Quota resolveQuota(BucketKey key, CallerQuotaParameters quotaParameters, CallContext call) {
        return resolveQuota(key, quotaParameters, call, call.getHttpMethod());
    }

    private Quota resolveQuota(
            BucketKey key, CallerQuotaParameters quotaParameters, CallContext call, @Nullable String httpMethod) {
        Limit limit = key.getLimit();
        Quota declaredQuota = limit.getDefinition().resolveCallerQuota(quotaParameters);
        return isOverridden(limit, call)
                ? limit.getOverrides()
                        .applyOverrides(
                                limit.getName(), declaredQuota, getOverrideBucketIds(key), httpMethod, ticker::now)
                : declaredQuota;
    }

    /**
     * Returns the caller's effective quota, followed by one quota for each other window that an override sets for a
     * tier or an HTTP method.
     */
    public List<Quota> resolveWindowQuotas(
            BucketKey key, CallerQuotaParameters quotaParameters, CallContext call, boolean includeAllMethods) {
        Quota callerQuota = resolveQuota(key, quotaParameters, call);
        Map<String, Quota> quotasBySeries = new LinkedHashMap<>(Map.of(callerQuota.series(), callerQuota));
        List<@Nullable String> httpMethods =
                new ArrayList<>(includeAllMethods ? HttpMethods.SUPPORTED_METHODS : List.of());
        httpMethods.add(call.getHttpMethod());
        Stream.concat(Stream.of(quotaParameters.tier(), ""), key.getLimit().getDefinition().tiers().keySet().stream())
                .flatMap(tier -> httpMethods.stream()
                        .map(httpMethod -> resolveQuota(key, quotaParameters.withTier(tier), call, httpMethod)))
                .forEach(otherQuota -> quotasBySeries.putIfAbsent(otherQuota.series(), otherQuota));
        return List.copyOf(quotasBySeries.values());
    }

    /**
     * Returns the time until the expiry of the overrides that make {@code permits} exceed the capacity of
     * {@code quota}, or {@code NEVER} if {@code permits} would still exceed the capacity afterwards.
     */
    public long computeOverrideWaitNanos(BucketKey key, Quota quota, long permits, CallContext call) {
        Limit limit = key.getLimit();
        if (!isOverridden(limit, call)) {
            return BucketLevel.NEVER;
        }
        long now = ticker.now();
        Quota declaredQuota = limit.getDefinition().resolveCallerQuota(quota.parameters());
        long admissionTime = limit.getOverrides()
                .findEarliestAdmissionTime(
                        permits, limit.getName(), declaredQuota, getOverrideBucketIds(key), call.getHttpMethod(), now);
        return admissionTime == BucketLevel.NEVER ? admissionTime : admissionTime - now;
    }

    private static boolean isOverridden(Limit limit, CallContext call) {
        return !limit.getOverrides().isEmpty() && !call.isManagementRequest();
    }

    /** Returns the IDs under which an override for the bucket of {@code key} may be stored. */
    private static List<BucketId> getOverrideBucketIds(BucketKey key) {
        OverrideRegistry overrides = key.getLimit().getOverrides();
        if (!overrides.hasBucketOverrides()) {
            return List.of();
        }
        return overrides.hasPreviousIds() ? key.getAllIds() : List.of(key.getId());
    }
}

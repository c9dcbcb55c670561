package io.ratelimit.internal.admin;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import com.fasterxml.jackson.annotation.JsonInclude;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Builds the representations of policies in the management API. */
public final class PolicyViewMapper {
    private record GlobalLimitResponse(
            @Nullable Long limit,
            @Nullable Long windowSeconds,
            List<String> actions,
            Instant createdAt,
            Instant updatedAt)
            implements Json.Value {}

    /** The fields in which the REST API's view of a policy differs from the actuator's view. */
    private record ApiPolicyFields(
            @JsonInclude @Nullable String userId,
            @Nullable Long limit,
            @Nullable Long windowSeconds) implements Json.Value {}

    private final PolicyService policyService;

    private final LimitRegistry limits;

    private final Ticker ticker;

    /** The creation and update time that is reported for a global limit that has no run-time policy. */
    private final Instant startedAt;

    PolicyViewMapper(BucketResolver resolver) {
        this.policyService = resolver.policyService();
        this.limits = resolver.limits();
        this.ticker = resolver.engine().getTicker();
        this.startedAt = Ticker.instant(ticker.now()).truncatedTo(ChronoUnit.MILLIS);
    }

    public Object describeGlobalLimit() {

        Limit limit = limits.findLimit(LimitRegistry.GLOBAL);
        Quota quota = limit == null ? null : limit.getEffectiveQuota(null, ticker);
        if (quota == null || quota.mode() == Mode.OFF) {
            throw new ManagementException(ManagementException.Reason.NOT_FOUND, null, "There is no global limit.");
        }
        List<Policy> policyLayers =
                policyService.getRegistry().findPoliciesInScope(LimitRegistry.GLOBAL, PolicyScope.ALL_CALLERS);
        return buildGlobalView(quota.limit(), quota.window(), policyLayers);
    }

    /**
     * Builds the response to a create or replace request. The response states whether {@code policy} created a new
     * limit, because a misspelled name would otherwise silently create an unused limit.
     */
    public Object buildSaveResponse(Policy policy, @Nullable Policy previousPolicy) {
        Map<String, Object> response = policyService.addResponseNote(buildPolicyView(policy));
        if (policyService.getRegistry().isOnlyDefiningPolicy(policy)
                && (previousPolicy == null || !previousPolicy.limitName().equals(policy.limitName()))) {
            String newLimitNote = "This policy created a new limit, '" + policy.limitName() + "'"
                    + (requireNonNull(policy.definition()).path() == null
                            ? ", which only /check and RateLimiter use"
                            : "");
            response.put("newLimit", true);
            response.merge("note", newLimitNote, (existingNote, addedNote) -> newLimitNote + ". " + existingNote);
        }
        return response;
    }

    public Object buildGlobalWriteResponse(Policy policy) {
        QuotaOverride.QuotaPatch quotaPatch = resolveQuotaPatch(policy);
        return policyService.addResponseNote(buildGlobalView(quotaPatch.limit(), quotaPatch.window(), List.of(policy)));
    }

    /**
     * Builds the view of the global limit. If no policy lists HTTP methods, the view shows the configured methods,
     * because an override cannot extend the limit to other methods.
     */
    private Object buildGlobalView(@Nullable Long limit, @Nullable Window window, List<Policy> policyLayers) {
        List<String> policyActions =
                policyLayers.isEmpty() ? List.of() : policyLayers.getFirst().actions();
        Declaration configuredDeclaration = limits.findConfiguredDeclaration(LimitRegistry.GLOBAL);
        List<String> actions = configuredDeclaration == null || !policyActions.isEmpty()
                ? policyActions
                : HttpMethods.parseMethods(configuredDeclaration.route().methods());
        Instant createdAt = policyLayers.isEmpty()
                ? startedAt
                : policyLayers.getFirst().metadata().createdAt();
        Instant updatedAt = policyLayers.isEmpty()
                ? startedAt
                : policyLayers.getLast().metadata().updatedAt();
        return new GlobalLimitResponse(
                limit, toWindowSeconds(window), HttpMethods.formatMethods(actions), createdAt, updatedAt);
    }

    public Object buildWriteResponse(Policy policy) {
        return policyService.addResponseNote(buildPolicyView(policy));
    }

    public Object buildPolicyView(Policy policy) {
        QuotaOverride.QuotaPatch quotaPatch = resolveQuotaPatch(policy);
        Map<String, Object> view = Json.merge(
                policy.toView(),
                new ApiPolicyFields(policy.scope().userId(), quotaPatch.limit(), toWindowSeconds(quotaPatch.window())));
        view.remove("window");
        return view;
    }

    /**
     * Returns the quota patch of {@code policy}, with the declared limit and window as defaults. An override that was
     * written through the actuator may omit either value.
     */
    private QuotaOverride.QuotaPatch resolveQuotaPatch(Policy policy) {
        Limit limit = limits.findLimit(policy.limitName());
        Quota declaredQuota = limit == null
                ? null
                : limit.getDefinition()
                        .getTierQuota(requireNonNullElse(policy.scope().tier(), ""));
        return declaredQuota == null
                ? policy.quotaPatch()
                : policy.quotaPatch()
                        .withDefaults(new QuotaOverride.QuotaPatch(
                                declaredQuota.limit(), declaredQuota.window(), null, null));
    }

    private static @Nullable Long toWindowSeconds(@Nullable Window window) {
        return window == null || window.equals(Window.NONE) ? null : window.toSeconds();
    }
}

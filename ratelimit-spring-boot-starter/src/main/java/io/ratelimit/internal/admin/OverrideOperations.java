package io.ratelimit.internal.admin;

import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.override.OverrideRegistry;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyFactory;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.PolicyScope;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Writes, deletes and reverts the overrides that an operator addresses by limit, tier or bucket. */
public final class OverrideOperations {
    private static final int MAX_LISTED_CHANGES = 100;

    private final BucketResolver resolver;
    private final PolicyService policyService;

    OverrideOperations(BucketResolver resolver) {
        this.resolver = resolver;
        this.policyService = resolver.policyService();
    }

    public Map<String, Object> writeOverride(Actor actor, AdminTarget target, PolicyInput input) {
        Limit limit = resolver.requireLimit(target.limitName());
        List<PolicyScope> scopes = resolveScopes(limit, target);
        Function<PolicyFactory, Policy> policyBuilder =
                factory -> factory.createOverride(limit, scopes.getLast(), input);
        try {
            return policyService.addResponseNote(
                    describePolicy(policyService.upsertPolicy(actor, true, policyBuilder)));
        } catch (ManagementException e) {
            Policy requestedPolicy = e.isOutage() ? policyService.validateDraft(policyBuilder) : null;
            if (requestedPolicy == null
                    || !requestedPolicy.scope().isAllCallers()
                    || !requestedPolicy.quotaPatch().equals(OverrideRegistry.SHADOW_PATCH)) {
                throw e;
            }
            // Operators must be able to stop rejections during a repository outage, so shadow mode is applied to this
            // instance.
            limit.getOverrides().enableLocalShadow(requestedPolicy.getExpiryNanos());
            return Map.of(
                    "resource",
                    limit.getName(),
                    "mode",
                    Mode.SHADOW,
                    "note",
                    "The repository is unreachable, so the override applies to this instance alone. Repeat the request when the repository is available");
        }
    }

    public Map<String, Object> deleteOverride(Actor actor, AdminTarget target) {
        Limit limit = resolver.requireLimit(target.limitName());
        List<PolicyScope> scopes = resolveScopes(limit, target);
        boolean hadLocalShadowMode =
                scopes.getFirst().isAllCallers() && limit.getOverrides().disableLocalShadow();
        try {
            return policyService.addResponseNote(
                    describePolicy(policyService.deletePoliciesInScopes(actor, limit.getName(), scopes, false)));
        } catch (ManagementException e) {
            if (!hadLocalShadowMode) {
                throw e;
            }
            return Map.of(
                    "resource",
                    limit.getName(),
                    "note",
                    "This instance's own shadow mode has ended. " + e.getMessage());
        }
    }

    public Map<String, Object> undoChange(Actor actor, String limitName, @Nullable String changeId) {
        return policyService.addResponseNote(describePolicy(policyService
                .getHistory()
                .undoChange(actor, ConfigValue.ofRequired(changeId, "change").text(), limitName, _ -> {})));
    }

    /**
     * Returns the policy scopes for {@code target}. A key has one scope for each key secret, and the scope for the
     * current secret is last.
     */
    private List<PolicyScope> resolveScopes(Limit limit, AdminTarget target) {
        BucketKey bucketKey = resolver.resolveBucket(limit, target.key(), target.bucketId());
        if (target.tier() == null) {
            return bucketKey == null
                    ? List.of(PolicyScope.ALL_CALLERS)
                    : bucketKey.getAllIds().stream().map(PolicyScope::of).toList();
        }
        if (bucketKey != null) {
            throw new InvalidLimitException("tier", "is combined with a key or a bucketId", "Specify only one of them");
        }
        return List.of(PolicyScope.ofTier(limit, new ConfigValue(target.tier(), "tier")));
    }

    /** Returns the latest changes to the limit {@code limitName}, or to all limits if {@code limitName} is null. */
    public Map<String, Object> buildHistoryView(@Nullable String limitName) {
        return Map.of(
                "changes",
                policyService
                        .getHistory()
                        .streamChanges(limitName, OverrideOperations::describePolicy)
                        .limit(MAX_LISTED_CHANGES)
                        .toList()
                        .stream()
                        .map(Json::merge)
                        .toList());
    }

    /** Returns the actuator's view of {@code policy}, which identifies a bucket by its id and omits the user id. */
    static Map<String, Object> describePolicy(Policy policy) {
        if (policy.isListEntry()) {
            return AccessListOperations.describeEntry(policy);
        }
        BucketId bucketId = policy.scope().bucketId();
        Map<String, Object> view = Json.merge(
                policy.toView(),
                bucketId == null ? Map.of() : Map.of("bucketId", bucketId.toString()),
                Map.of("updatedBy", policy.metadata().updatedBy()));
        view.remove("userId");
        return view;
    }
}

package io.ratelimit.internal.admin;

import com.fasterxml.jackson.annotation.JsonInclude;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.PolicyFactory;
import io.ratelimit.internal.policy.PolicyHistory;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.model.PolicyScope;
import java.util.List;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Lists, creates, replaces and deletes policies by id. */
public final class PolicyOperations {
    private static final Pattern POLICY_ID_PATTERN = Pattern.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");

    public record PageResponse(
            List<Object> items, @JsonInclude @Nullable String nextCursor) implements Json.Value {}

    /**
     * The parameters that select one page of policies.
     *
     * @param cursor the policy id after which the page starts, or an empty string for the first page
     * @param visibleTo if not null, excludes the policies that do not apply to this user
     * @param userId if not null, selects only the policies that are scoped to this user
     */
    public record PageRequest(
            String cursor,
            int pageSize,
            @Nullable String visibleTo,
            @Nullable String resource,
            @Nullable String userId) {}

    private final PolicyService policyService;
    private final PolicyViewMapper views;

    PolicyOperations(BucketResolver resolver) {
        this.policyService = resolver.policyService();
        this.views = new PolicyViewMapper(resolver);
    }

    public PolicyViewMapper getViews() {
        return views;
    }

    public PageResponse listPolicies(PageRequest request) {
        String cursor = request.cursor();
        if (!cursor.isEmpty() && !POLICY_ID_PATTERN.matcher(cursor).matches()) {
            throw new ConfigValue(cursor, "cursor")
                    .createInvalidException("which is not a cursor", "Use the nextCursor of the previous page");
        }
        Stream<Policy> visiblePolicies = request.visibleTo() == null
                ? policyService.getRegistry().streamPoliciesAfter(cursor)
                : policyService.getRegistry().streamUserPoliciesAfter(cursor, request.visibleTo());
        int pageSize = request.pageSize();
        List<Policy> page = visiblePolicies
                .filter(policy -> !policy.isListEntry())
                .filter(policy -> request.resource() == null || policy.matchesResource(request.resource()))
                .filter(policy -> request.userId() == null
                        || request.userId().equals(policy.scope().userId()))
                .limit(pageSize + 1L)
                .toList();
        List<Object> items =
                page.stream().limit(pageSize).map(views::buildPolicyView).toList();
        return new PageResponse(
                items, page.size() > pageSize ? page.get(pageSize - 1).getId() : null);
    }

    public List<PolicyHistory.View> listChanges(@Nullable String resource, int maxCount) {
        return policyService
                .getHistory()
                .streamChanges(resource, views::buildPolicyView)
                .filter(change -> !AccessLists.isListName(change.resource()))
                .limit(maxCount)
                .toList();
    }

    public Policy undoChange(Actor actor, String changeId) {
        return policyService.getHistory().undoChange(actor, changeId, null, PolicyOperations::rejectListEntry);
    }

    /** Throws for an entry of a list, because only the actuator checks that an entry does not deny its sender. */
    private static void rejectListEntry(Policy policy) {
        if (policy.isListEntry()) {
            throw new InvalidLimitException(
                    "change",
                    "would restore an entry of " + policy.limitName(),
                    "Undo it in the actuator or the console");
        }
    }

    /** Returns the policy from this instance's registry, or null if the instance has not loaded it. */
    public @Nullable Policy findPolicy(String id) {
        Policy policy = policyService.getRegistry().findPolicy(id);
        return policy == null || policy.isListEntry() ? null : policy;
    }

    /**
     * Returns the policy with the given {@code id}. If the id is unknown, refreshes the policies from the repository
     * first, because another instance may have just created the policy.
     */
    public Policy requirePolicy(String id) {
        if (findPolicy(id) == null
                && POLICY_ID_PATTERN.matcher(id).matches()
                && policyService.getStatus().reachable()) {
            policyService.refreshPolicies();
        }
        return policyService.getPolicy(id);
    }

    public Policy createPolicy(Actor actor, Supplier<PolicyInput> inputParser) {
        return policyService.createPolicy(actor, factory -> createDraft(factory, inputParser.get()));
    }

    public Policy replacePolicy(Actor actor, String id, Supplier<PolicyInput> inputParser) {
        return policyService.replacePolicy(actor, id, factory -> createDraft(factory, inputParser.get()));
    }

    private static Policy createDraft(PolicyFactory factory, PolicyInput input) {
        return factory.createPolicy(ConfigValue.ofRequired(input.resource(), "resource"), input);
    }

    public Policy deletePolicy(Actor actor, String id) {
        return policyService.deletePolicy(actor, id);
    }

    public Policy putGlobalLimit(Actor actor, Supplier<PolicyInput> inputParser) {
        ConfigValue globalResource = new ConfigValue(LimitRegistry.GLOBAL, "resource");
        return policyService.upsertPolicy(
                actor, false, factory -> factory.createPolicy(globalResource, inputParser.get()));
    }

    public Policy deleteGlobalLimit(Actor actor) {
        return policyService.deletePoliciesInScopes(
                actor, LimitRegistry.GLOBAL, List.of(PolicyScope.ALL_CALLERS), true);
    }
}

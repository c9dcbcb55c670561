package io.ratelimit.internal.admin.rest;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.admin.PolicyOperations;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.policy.model.Policy;
import java.util.List;
import java.util.Map;

/** Parses, authorizes and audits the REST API's requests about policies. */
record PolicyHandler(PolicyOperations policies) {
    private static final int DEFAULT_PAGE_SIZE = 20;

    private static final int MAX_PAGE_SIZE = 100;

    /**
     * The fields that a policy request may contain. The last five are response fields that are accepted and ignored, so
     * that a client can edit a response and send it back.
     */
    private static final List<String> POLICY_FIELDS = List.of(
            "userId",
            "resource",
            "limit",
            "windowSeconds",
            "actions",
            "algorithm",
            "keyType",
            "burst",
            "mode",
            "bucketId",
            "tier",
            "allTiers",
            "ttl",
            "expiresAt",
            "reason",
            "id",
            "createdAt",
            "updatedAt",
            "note",
            "newLimit");

    private static final List<String> GLOBAL_FIELDS =
            List.of("limit", "windowSeconds", "actions", "allTiers", "reason", "createdAt", "updatedAt", "note");

    Object listPolicies(ApiRequest request) {
        String user = request.requireUser();
        CallContext call = request.getCallContext();
        String userId = call.getParameter("userId");
        // If an administrator filters by userId, scan only the policies that apply to that user.
        String visibleTo = request.isAdmin() ? userId : user;
        return policies.listPolicies(new PolicyOperations.PageRequest(
                requireNonNullElse(call.getParameter("cursor"), ""),
                parsePageSize(request),
                visibleTo,
                call.getParameter("resource"),
                userId));
    }

    private static int parsePageSize(ApiRequest request) {
        String pageSizeText =
                requireNonNullElse(request.getCallContext().getParameter("limit"), String.valueOf(DEFAULT_PAGE_SIZE));
        return (int) new ConfigValue(pageSizeText, "limit").parseLong(1, MAX_PAGE_SIZE);
    }

    Object listHistory(ApiRequest request) {
        request.requireAdminRole();
        return Map.of(
                "items",
                policies.listChanges(request.getCallContext().getParameter("resource"), parsePageSize(request)));
    }

    Object undoChange(ApiRequest request) {
        return policies.getViews().buildWriteResponse(request.runAuditedWrite("undo", actor -> {
            request.parseInput(List.of("reason"));
            return policies.undoChange(actor, request.getPathId());
        }));
    }

    Object getPolicy(ApiRequest request) {
        return policies.getViews().buildPolicyView(requireReadablePolicy(request));
    }

    /**
     * Returns the policy whose id is in the request path. Requires the admin role if the policy does not apply to the
     * requester.
     */
    Policy requireReadablePolicy(ApiRequest request) {
        String user = request.requireUser();
        Policy policy = policies.requirePolicy(request.getPathId());
        if (!policy.appliesToUser(user)) {
            request.requireAdminRole();
        }
        return policy;
    }

    Object createPolicy(ApiRequest request) {
        Policy policy = request.runAuditedWrite(
                "create", actor -> policies.createPolicy(actor, () -> request.parseInput(POLICY_FIELDS)));
        return policies.getViews().buildSaveResponse(policy, null);
    }

    Object replacePolicy(ApiRequest request) {
        Policy previousPolicy = policies.findPolicy(request.getPathId());
        Policy policy = request.runAuditedWrite(
                "replace",
                actor -> policies.replacePolicy(actor, request.getPathId(), () -> request.parseInput(POLICY_FIELDS)));
        return policies.getViews().buildSaveResponse(policy, previousPolicy);
    }

    Object deletePolicy(ApiRequest request) {
        return policies.getViews()
                .buildWriteResponse(
                        request.runAuditedWrite("delete", actor -> policies.deletePolicy(actor, request.getPathId())));
    }

    Object getGlobalLimit(ApiRequest request) {
        request.requireUser();
        return policies.getViews().describeGlobalLimit();
    }

    Object putGlobalLimit(ApiRequest request) {
        return policies.getViews()
                .buildGlobalWriteResponse(request.runAuditedWrite(
                        "put-global",
                        actor -> policies.putGlobalLimit(actor, () -> request.parseInput(GLOBAL_FIELDS))));
    }

    Object deleteGlobalLimit(ApiRequest request) {
        return policies.getViews()
                .buildGlobalWriteResponse(request.runAuditedWrite("delete-global", policies::deleteGlobalLimit));
    }
}

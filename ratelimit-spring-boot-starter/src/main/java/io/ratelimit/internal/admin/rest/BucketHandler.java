package io.ratelimit.internal.admin.rest;

import io.ratelimit.internal.admin.CheckOperations;
import io.ratelimit.internal.admin.Subject;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.HttpMethods;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyInput;
import java.util.List;

/** Parses and authorizes the REST API's requests about buckets. */
record BucketHandler(CheckOperations checks) {
    private static final List<String> CHECK_FIELDS = List.of("userId", "resource", "action", "consume", "tier");

    Object getBucketStats(ApiRequest request, Policy policy) {
        return checks.readBucketStats(policy, new Subject(request.requireUser(), request.getCallContext(), true, null));
    }

    Object checkLimits(ApiRequest request) {
        PolicyInput input = request.parseInput(CHECK_FIELDS);
        String requesterName = request.getCallContext().getIdentity().getName();
        String userId = PolicyInput.validatePlainText(input.userId(), "userId");
        boolean isRequester = userId == null || userId.equals(requesterName);
        boolean shouldConsume =
                Boolean.TRUE.equals(ConfigValue.parseOptional(input.consume(), "consume", ConfigValue::parseBoolean));
        if (!isRequester || shouldConsume) {
            request.requireServiceRole();
        }
        List<String> httpMethods = input.action() == null
                ? List.of()
                : HttpMethods.parseMethods(List.of(new ConfigValue(input.action(), "action")));
        Subject subject = new Subject(
                isRequester ? requesterName : userId,
                request.getCallContext(),
                isRequester,
                httpMethods.isEmpty() ? null : httpMethods.getFirst());
        return checks.checkLimits(
                ConfigValue.ofRequired(input.resource(), "resource"), subject, input.tier(), shouldConsume);
    }
}

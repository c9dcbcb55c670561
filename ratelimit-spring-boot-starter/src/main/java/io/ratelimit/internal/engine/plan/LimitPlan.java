package io.ratelimit.internal.engine.plan;

import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.Variables;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The bindings of one method, with precomputed flags that do not depend on the call. A plan is immutable, and is built
 * at startup and again on a configuration refresh.
 *
 * @param mayWait whether any limit lets a call wait
 * @param mayRepeatBucket whether two bindings have the same limit, so that they may select the same bucket
 * @param sharesBeanResults whether there are several bindings and at least one calls a bean. Bean results are then
 *     cached for the duration of one call.
 */
public record LimitPlan(
        List<LimitBinding> bindings, boolean mayWait, boolean mayRepeatBucket, boolean sharesBeanResults) {

    public static LimitPlan of(List<LimitBinding> bindings) {
        return new LimitPlan(
                List.copyOf(bindings),
                bindings.stream().anyMatch(LimitBinding::mayWait),
                bindings.stream().map(LimitBinding::getLimit).distinct().count() < bindings.size(),
                bindings.size() > 1
                        && bindings.stream().anyMatch(binding -> binding.readsInput(Expression.Input.APPLICATION)));
    }

    /**
     * Evaluates the expressions for one call, and returns a request for each limit that applies to the call.
     *
     * @param isCharged tests whether the call has already been charged to a bucket. No request is built for such a
     *     bucket.
     */
    public List<LimitRequest> buildRequests(
            Variables callVariables, QuotaResolver quotaResolver, Predicate<BucketKey> isCharged) {
        if (bindings.size() == 1) {
            LimitRequest request = prepareRequest(bindings.getFirst(), callVariables, quotaResolver);
            return request == null || isCharged.test(request.key()) ? List.of() : List.of(request);
        }
        Variables variables =
                sharesBeanResults ? callVariables.withPhase(Variables.EvaluationPhase.createPreCall()) : callVariables;
        List<LimitRequest> requests = new ArrayList<>(bindings.size());
        for (int i = 0; i < bindings.size(); i++) {
            LimitRequest request = prepareRequest(bindings.get(i), variables, quotaResolver);
            if (request != null
                    && !isCharged.test(request.key())
                    && !(mayRepeatBucket && hasBucket(requests, request.key()))) {
                requests.add(request);
            }
        }
        return requests;
    }

    private static @Nullable LimitRequest prepareRequest(
            LimitBinding binding, Variables variables, QuotaResolver quotaResolver) {
        return binding.getLimit().exemptsCaller(variables::call, quotaResolver.ticker())
                ? null
                : binding.prepareRequest(variables, quotaResolver, null);
    }

    private static boolean hasBucket(List<LimitRequest> requests, BucketKey key) {
        return requests.stream().anyMatch(request -> request.key().isSameBucket(key));
    }
}

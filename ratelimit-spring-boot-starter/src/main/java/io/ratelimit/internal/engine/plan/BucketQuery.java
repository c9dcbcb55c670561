package io.ratelimit.internal.engine.plan;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.Limit.KeyExpression.Value;
import io.ratelimit.internal.definition.QuotaResolver;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A query for a bucket that application code, the management API or the actuator identifies directly.
 *
 * @param rawKey the key before its conversion to text
 * @param call the call that determines which overrides apply
 * @param currentCall supplies the current thread's call, which the tier expression may read if the bucket belongs to
 *     that caller
 * @param explicitTier the tier, or null to evaluate the tier expression
 */
public record BucketQuery(
        BucketKey key,
        @Nullable Object rawKey,
        long cost,
        CallContext call,
        Supplier<CallContext> currentCall,
        @Nullable String explicitTier) {
    public static BucketQuery of(BucketKey key) {
        return new BucketQuery(key, key.getText(), 1, CallContext.NONE, () -> CallContext.NONE, null);
    }

    /** Returns a copy with {@code newRawKey} as the key value that expressions read. The value need not be a string. */
    public BucketQuery withRawKey(Object newRawKey) {
        return new BucketQuery(key, newRawKey, cost, call, currentCall, explicitTier);
    }

    /**
     * Returns a request that acquires {@code cost} permits. If the limit is enforced, throws an exception if the tier,
     * per-caller limit or anchor cannot be evaluated, because the call must not be counted under a guessed quota.
     */
    public LimitRequest toRequest(QuotaResolver quotaResolver) {
        try {
            String tier = evaluateTier();
            if (tier == null
                    && key.getLimit().getBindings().stream()
                            .anyMatch(binding -> binding.quotaExpressions().containsKey(Attribute.TIER))) {
                throw InvalidRateLimitRequestException.ofApplicationError(
                        key.getLimit().getName(),
                        "its tier expression cannot be evaluated from the key alone."
                                + " Call .tier(...), or write the expression in terms of #key",
                        null);
            }
            key.getLimit().recordIfUnknownTier(requireNonNullElse(explicitTier, ""));
            CallerQuotaParameters quotaParameters = CallerQuotaParameters.of(
                    requireNonNullElse(tier, ""), (Long) requireQuotaParameter(Attribute.LIMIT_FROM), (Anchor)
                            requireQuotaParameter(Attribute.ANCHOR));
            return LimitRequest.of(key, quotaResolver.resolveQuota(key, quotaParameters, call), cost, call);
        } catch (RuntimeException e) {
            // A limit that is not enforced must not fail the call.
            Quota baseQuota = quotaResolver.resolveQuota(key, CallerQuotaParameters.NONE, call);
            if (baseQuota.isEnforced()) {
                throw e;
            }
            return LimitRequest.of(key, baseQuota.withMode(Mode.OFF), cost, call);
        }
    }

    /**
     * Returns the tier, or null if no binding of the limit can evaluate it or if two bindings return different tiers.
     */
    public @Nullable String evaluateTier() {
        if (explicitTier != null || key.getLimit().getDefinition().tiers().isEmpty()) {
            return requireNonNullElse(explicitTier, "");
        }
        String commonTier = null;
        for (Limit.BindingDescriptor binding : key.getLimit().getBindings()) {
            String tier = evaluateAttribute(binding, Attribute.TIER)
                    .map(value -> resolveTier((String) requireNonNull(value.object())))
                    .orElse(commonTier);
            if (commonTier != null && !commonTier.equals(tier)) {
                return null;
            }
            commonTier = tier;
        }
        return commonTier;
    }

    private String resolveTier(String tierName) {
        key.getLimit().recordIfUnknownTier(tierName);
        return key.getLimit().getDefinition().getTierQuota(tierName).getTier();
    }

    private @Nullable Object requireQuotaParameter(Attribute attribute) {
        return evaluateQuotaParameter(attribute)
                .orElseThrow(() -> InvalidRateLimitRequestException.ofApplicationError(
                        key.getLimit().getName(),
                        "its " + attribute.toCamelCase() + " expression cannot be evaluated from the key alone."
                                + " Write the expression in terms of #key",
                        null))
                .object();
    }

    /**
     * Returns the per-caller limit or anchor from the first binding that can evaluate {@code attribute}, or an empty
     * {@code Optional} if no binding can.
     */
    public Optional<Value> evaluateQuotaParameter(Attribute attribute) {
        if (!key.getLimit().getDefinition().expressions().containsKey(attribute)) {
            return Optional.of(new Value(null));
        }
        return key.getLimit().getBindings().stream()
                .map(binding -> evaluateAttribute(binding, attribute))
                .flatMap(Optional::stream)
                .findFirst();
    }

    private Optional<Value> evaluateAttribute(Limit.BindingDescriptor binding, Attribute attribute) {
        Limit.KeyExpression expression = binding.quotaExpressions().get(attribute);
        try {
            return expression == null
                    ? Optional.empty()
                    : expression
                            .evaluate(key, rawKey, currentCall.get())
                            .map(value -> new Value(
                                    switch (attribute.getResultType()) {
                                        case PERMITS -> ExpressionValues.toPermits(value.object());
                                        case ANCHOR ->
                                            ExpressionValues.toAnchor(
                                                    value.object(),
                                                    key.getLimit()
                                                            .getDefinition()
                                                            .quota());
                                        default -> requireNonNullElse(ExpressionValues.toKeyText(value.object()), "");
                                    }));
        } catch (Expression.EvaluationFailure failure) {
            throw LimitBinding.createInvalidRequestException(key.getLimit(), attribute, failure);
        }
    }
}

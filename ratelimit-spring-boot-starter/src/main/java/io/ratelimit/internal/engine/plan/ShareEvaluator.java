package io.ratelimit.internal.engine.plan;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Share;
import java.util.List;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Evaluates a binding's {@code priority} and {@code shareBy}. These expressions only order calls, so a failure gives the
 * default value and does not fail the call.
 */
record ShareEvaluator(
        @Nullable Expression priority,
        @Nullable Expression shareBy,
        BiConsumer<Attribute, RuntimeException> failureHandler) {

    /** Throws if {@code declaration} has an attribute that has no effect under {@code quota}. */
    static void validateDeclaration(Declaration declaration, Quota quota, boolean mayWait) {
        ConfigValue keyValue = declaration.getValue(Attribute.KEY);
        if (quota.isAdaptive() && keyValue != null && !keyValue.text().strip().equals(BucketKey.ALL)) {
            throw keyValue.createInvalidException(
                    "but an adaptive limit has one bucket for all callers",
                    "To share it fairly, use shareBy instead of key");
        }
        for (Attribute attribute : List.of(Attribute.PRIORITY, Attribute.SHARE_BY)) {
            ConfigValue value = declaration.getValue(attribute);
            if (value != null && !quota.isConcurrency()) {
                throw value.createInvalidException(
                        "but only an adaptive or a concurrency limit orders its calls",
                        "Remove it, or change the algorithm");
            }
            if (value != null && !quota.isAdaptive() && !mayWait) {
                throw value.createInvalidException(
                        "but it orders the calls that wait, and no call may wait", "Set maxWait, such as 250ms");
            }
        }
    }

    Share evaluateShare(Variables variables) {
        int priorityValue = 0;
        String tenant = null;
        try {
            priorityValue = priority == null ? 0 : ExpressionValues.toInteger(priority.evaluate(variables));
        } catch (RuntimeException e) {
            failureHandler.accept(Attribute.PRIORITY, e);
        }
        try {
            tenant = shareBy == null ? null : ExpressionValues.toKeyText(shareBy.evaluate(variables));
        } catch (RuntimeException e) {
            failureHandler.accept(Attribute.SHARE_BY, e);
        }
        return new Share(priorityValue, requireNonNullElse(tenant, ""));
    }
}

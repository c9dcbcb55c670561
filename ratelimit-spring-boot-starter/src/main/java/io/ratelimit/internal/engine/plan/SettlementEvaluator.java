package io.ratelimit.internal.engine.plan;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.Expression.Input;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.expression.Variables;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/** Evaluates the expressions of a binding that decide, after a call, what the call is charged. */
public record SettlementEvaluator(
        @Nullable Expression countWhen,
        @Nullable Expression resetWhen,
        @Nullable Expression actualCost,
        BiConsumer<Attribute, RuntimeException> failureHandler) {

    /**
     * Returns whether {@code countWhen} is true for {@code hypotheticalCall}. Returns false if the expression is
     * absent, calls a bean or a class, or fails, for example because it needs a real request.
     */
    public boolean wouldCountCall(CallContext hypotheticalCall) {
        try {
            return countWhen != null
                    && !countWhen.getTraits().readsAnyInput(Input.APPLICATION)
                    && ExpressionValues.toBoolean(countWhen.evaluate(Variables.of(hypotheticalCall)));
        } catch (Expression.EvaluationFailure e) {
            return false;
        }
    }

    /**
     * Evaluates the post-call expressions. If an expression fails, the call keeps its reservation, because the call has
     * already run.
     */
    public Settlement evaluateSettlement(Variables postCallVariables) {
        Attribute currentAttribute = Attribute.RESET_WHEN;
        try {
            if (resetWhen != null && ExpressionValues.toBoolean(resetWhen.evaluate(postCallVariables))) {
                return new Settlement.ClearBucket();
            }
            currentAttribute = Attribute.COUNT_WHEN;
            if (countWhen != null && !ExpressionValues.toBoolean(countWhen.evaluate(postCallVariables))) {
                return Settlement.REFUND;
            }
            currentAttribute = Attribute.ACTUAL_COST;
            Long finalCost =
                    actualCost == null ? null : ExpressionValues.toPermits(actualCost.evaluate(postCallVariables));
            return finalCost == null ? Settlement.KEEP_RESERVATION : new Settlement.FinalCost(finalCost);
        } catch (RuntimeException e) {
            failureHandler.accept(currentAttribute, e);
            return Settlement.KEEP_RESERVATION;
        }
    }
}

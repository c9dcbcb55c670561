package io.ratelimit.internal.engine.plan;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.DetachedCall;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.expression.Expression;
import io.ratelimit.internal.expression.Expression.Input;
import io.ratelimit.internal.expression.ExpressionValues;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.platform.json.Json;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.core.convert.ConversionException;
import org.springframework.core.convert.support.DefaultConversionService;

/**
 * Evaluates a binding's expression with only the values that can be derived from a bucket key, so that application
 * code, the management API and the actuator get the same result.
 */
record KeyEvaluator(Expression keyExpression, Expression expression) implements Limit.KeyExpression {

    @Override
    public Optional<Value> evaluate(BucketKey bucketKey, @Nullable Object rawKey, CallContext currentCall) {
        CallContext call = bucketKey.isIdOnly()
                ? null
                : isCallerBucket(bucketKey, currentCall) ? currentCall : createCallFromKey(bucketKey.getText());
        if (call == null) {
            return expression.getTraits().inputs().isEmpty()
                    ? Optional.of(new Value(expression.evaluate(Variables.of(CallContext.NONE))))
                    : Optional.empty();
        }
        Class<?> argumentType = keyExpression.getTraits().argumentType();
        int argumentIndex = argumentType == null
                ? Variables.KEY_INDEX
                : keyExpression.getTraits().variableIndexes().iterator().next();
        if (!Set.copyOf(List.of(Variables.KEY_INDEX, argumentIndex))
                .containsAll(expression.getTraits().variableIndexes())) {
            return Optional.empty();
        }
        Object keyValue;
        try {
            // Convert to the parameter type: the actuator passes only strings, and code may pass 42 for a String
            // parameter.
            keyValue = rawKey == null || argumentType == null
                    ? rawKey
                    : DefaultConversionService.getSharedInstance().convert(rawKey, argumentType);
        } catch (ConversionException e) {
            return Optional.empty();
        }
        if (keyValue instanceof String keyText
                && keyExpression.getTraits().keyKind() == KeyKind.LIST
                && keyText.startsWith("[")) {
            keyValue = Json.read(keyText, List.class);
        }
        @Nullable Object[] arguments = new Object[argumentIndex + 1];
        Arrays.fill(arguments, keyValue);
        return Optional.of(
                new Value(expression.evaluate(Variables.of(call, arguments).withKey(keyValue))));
    }

    /**
     * Returns whether {@code bucketKey} belongs to {@code currentCall}, and that call provides every input of the
     * expression.
     */
    private boolean isCallerBucket(BucketKey bucketKey, CallContext currentCall) {
        boolean hasRequest = currentCall.getRequest() != null || currentCall instanceof DetachedCall;
        if (currentCall.getCaller() == null
                || (!hasRequest && expression.getTraits().readsAnyInput(Input.REQUEST, Input.PARAMETERS))) {
            return false;
        }
        String keyText = bucketKey.getText();
        try {
            return keyText == null
                    || (!keyExpression.getTraits().readsAnyInput(Input.VARIABLES)
                            && keyText.equals(
                                    ExpressionValues.toKeyText(keyExpression.evaluate(Variables.of(currentCall)))));
        } catch (Expression.EvaluationFailure e) {
            return false;
        }
    }

    /**
     * Builds a call context from the user name or address in {@code keyText}. Returns null if the expression also reads
     * the request or authorities, or if it reads a caller that {@code keyText} does not identify.
     */
    private @Nullable CallContext createCallFromKey(@Nullable String keyText) {
        if (expression.getTraits().readsAnyInput(Input.REQUEST, Input.PARAMETERS, Input.AUTHORITIES)) {
            return null;
        }
        if (!expression.getTraits().readsAnyInput(Input.USER, Input.CALLER)) {
            return CallContext.NONE;
        }
        KeyKind kind = keyExpression.getTraits().keyKind();
        String caller = keyText == null
                ? ""
                : kind == KeyKind.USER ? CallContext.USER_PREFIX + keyText : kind == KeyKind.CALLER ? keyText : "";
        if (caller.startsWith(CallContext.USER_PREFIX)) {
            return DetachedCall.of(
                    CallContext.NONE, new Identity.NamedIdentity(caller.substring(CallContext.USER_PREFIX.length())));
        }
        return caller.startsWith(CallContext.IP_PREFIX)
                ? new DetachedCall(
                        caller.substring(CallContext.IP_PREFIX.length()),
                        null,
                        false,
                        Identity.ANONYMOUS,
                        Map.of(),
                        CallContext.UNBOUNDED)
                : null;
    }
}

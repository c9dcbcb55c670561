package io.ratelimit.internal.expression;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.caller.CallContext;
import java.util.HashMap;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The values that one call provides to its expressions.
 *
 * @param arguments the method's arguments; empty for a path limit
 * @param pathVariables looks up the variables of a path limit's own pattern. If null, the handler's path variables are
 *     used.
 * @param key the limit's key, after it has been evaluated
 * @param phase the state that the call's limits share, or null before the call if the limits share no bean results
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record Variables(
        CallContext call,
        @Nullable Object[] arguments,
        @Nullable UnaryOperator<@Nullable String> pathVariables,
        @Nullable Object key,
        @Nullable EvaluationPhase phase) {
    /** The index of {@code #key}. Variables that are not arguments have negative indexes. */
    public static final int KEY_INDEX = -1;

    static final int RESULT_INDEX = -2;
    static final int EXCEPTION_INDEX = -3;

    /**
     * The state that the limits of one call share, either before or after the call.
     *
     * @param cachedValues the results of the expressions that have been evaluated, so that no expression is evaluated
     *     twice
     */
    public record EvaluationPhase(
            @Nullable Object result, @Nullable Throwable exception, Map<Object, @Nullable Object> cachedValues) {
        public static EvaluationPhase createPreCall() {
            return createPostCall(null, null);
        }

        public static EvaluationPhase createPostCall(@Nullable Object result, @Nullable Throwable exception) {
            return new EvaluationPhase(result, exception, new HashMap<>(0));
        }
    }

    private static final Object[] NO_ARGUMENTS = {};

    public static Variables of(CallContext call) {
        return new Variables(call, NO_ARGUMENTS, null, null, null);
    }

    public static Variables of(CallContext call, @Nullable Object... arguments) {
        return new Variables(call, arguments, null, null, null);
    }

    public Variables withKey(@Nullable Object keyValue) {
        return new Variables(call, arguments, pathVariables, keyValue, phase);
    }

    public Variables withPhase(@Nullable EvaluationPhase newPhase) {
        return new Variables(call, arguments, pathVariables, key, newPhase);
    }

    @Nullable
    Object getValue(int index) {
        return switch (index) {
            case KEY_INDEX -> key;
            case RESULT_INDEX -> requireNonNull(phase).result();
            case EXCEPTION_INDEX -> requireNonNull(phase).exception();
            default -> arguments[index];
        };
    }
}

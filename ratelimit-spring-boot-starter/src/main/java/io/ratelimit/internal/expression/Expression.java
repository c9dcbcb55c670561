package io.ratelimit.internal.expression;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.KeyKind;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.expression.spel.SpelEvaluationException;

/** A parsed and validated expression. */
public interface Expression {
    /** The inputs that an expression can read. */
    enum Input {
        /** The method's arguments, the key, or the call's result or exception. */
        VARIABLES,
        REQUEST,
        /** The request's parameters, which may be in its body. */
        PARAMETERS,
        /** A path variable, whose value may depend on each limit's own path pattern. */
        PATH,
        /** The authenticated user if there is one, and otherwise the client address. */
        CALLER,
        USER,
        /** The user's roles or {@code Authentication}, in addition to the user name. */
        AUTHORITIES,
        /** A bean or a class, whose code may read the current user. */
        APPLICATION
    }

    /**
     * The results of the static analysis of an expression.
     *
     * @param requestParameterNames the literal names that the expression passes to {@code param}
     * @param variableIndexes the indexes of the variables that the expression reads
     * @param argumentType the argument's type if the expression is a single argument reference, otherwise null
     */
    record Traits(
            Set<Input> inputs,
            Set<String> requestParameterNames,
            Set<Integer> variableIndexes,
            @Nullable Class<?> argumentType,
            KeyKind keyKind) {
        public boolean readsAnyInput(Input... candidateInputs) {
            return Stream.of(candidateInputs).anyMatch(inputs::contains);
        }

        public boolean mayRequireUser() {
            return readsAnyInput(Input.CALLER, Input.USER, Input.APPLICATION);
        }
    }

    /**
     * Evaluates the expression. An exception that a bean throws is propagated to the caller.
     *
     * @throws EvaluationFailure if the expression itself fails
     */
    @Nullable
    Object evaluate(Variables variables);

    String getSource();

    Traits getTraits();

    /** Parses an attribute's expression, and validates it against the variables of one method or path. */
    interface Compiler {
        Expression compile(Attribute attribute, ConfigValue source);
    }

    /** An expression could not be evaluated, or returned an invalid value. The message never includes the value. */
    final class EvaluationFailure extends RuntimeException {
        private static final long serialVersionUID = 1;

        public EvaluationFailure(String problem, @Nullable Throwable cause) {
            super(problem, cause, false, false);
        }

        /**
         * Returns the message with the SpEL error code, if the cause is a SpEL error, and with the name of a missing
         * member. The result never includes a caller's value.
         */
        public String toLogMessage() {
            if (!(getCause() instanceof SpelEvaluationException spelException)) {
                return "it " + getMessage();
            }
            String memberSuffix = switch (spelException.getMessageCode()) {
                case METHOD_NOT_FOUND, PROPERTY_OR_FIELD_NOT_READABLE ->
                    " " + requireNonNull(spelException.getInserts())[0];
                default -> "";
            };
            return "it " + getMessage() + " (" + spelException.getMessageCode() + memberSuffix + ")";
        }
    }
}

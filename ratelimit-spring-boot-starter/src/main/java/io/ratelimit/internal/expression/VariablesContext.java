package io.ratelimit.internal.expression;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.spel.support.StandardEvaluationContext;

/**
 * The context of one evaluation. It reads variables directly from {@link Variables} without copying them, and records
 * which objects were resolved as beans.
 */
final class VariablesContext extends StandardEvaluationContext {
    private final ExpressionScope scope;
    private final Variables variables;
    private final List<Object> resolvedBeans = new ArrayList<>();

    VariablesContext(EvaluationContext sharedContext, ExpressionScope scope, Variables variables) {
        this.scope = scope;
        this.variables = variables;
        setPropertyAccessors(sharedContext.getPropertyAccessors());
        setMethodResolvers(sharedContext.getMethodResolvers());
        setTypeLocator(sharedContext.getTypeLocator());
        setBeanResolver((context, name) -> {
            resolvedBeans.add(requireNonNull(sharedContext.getBeanResolver()).resolve(context, name));
            return resolvedBeans.getLast();
        });
    }

    /** Returns whether the expression obtained {@code target} through a bean reference ({@code @name}). */
    @SuppressWarnings("ReferenceEquality")
    boolean isBean(@Nullable Object target) {
        return resolvedBeans.stream().anyMatch(bean -> bean == target);
    }

    @Override
    public @Nullable Object lookupVariable(String name) {
        Integer index = scope.variableIndexes().get(name);
        return index == null ? null : variables.getValue(index);
    }
}

package io.ratelimit.internal.expression;

import io.ratelimit.internal.definition.Attribute;
import java.lang.reflect.Method;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.core.ParameterNameDiscoverer;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.VariableReference;

/**
 * The variables that are available to the expressions of one binding.
 *
 * @param variableIndexes the argument index of each variable, by name
 * @param variableTypes the declared type at each index
 * @param hasParameterNames whether the method's parameter names are known
 * @param pathVariables the variable names in a path limit's patterns, or null for a method limit
 * @param method the limited method, or null for any other limit
 */
record ExpressionScope(
        Map<String, Integer> variableIndexes,
        List<Class<?>> variableTypes,
        boolean hasParameterNames,
        @Nullable Set<String> pathVariables,
        @Nullable Method method) {

    private static final ParameterNameDiscoverer PARAMETER_NAME_DISCOVERER = new DefaultParameterNameDiscoverer();

    /**
     * Creates the scope of a method. An argument can be referenced by its parameter name in {@code method} or in
     * {@code annotatedMethod}.
     */
    static ExpressionScope of(Method method, Method annotatedMethod) {
        Map<String, Integer> variableIndexes = new LinkedHashMap<>();
        for (Method sourceMethod : List.of(annotatedMethod, method)) {
            String[] parameterNames = PARAMETER_NAME_DISCOVERER.getParameterNames(sourceMethod);
            for (int i = 0; parameterNames != null && i < parameterNames.length; i++) {
                variableIndexes.putIfAbsent(parameterNames[i], i);
            }
        }
        boolean hasParameterNames = !variableIndexes.isEmpty() || method.getParameterCount() == 0;
        for (int i = 0; i < method.getParameterCount(); i++) {
            variableIndexes.putIfAbsent("p" + i, i);
            variableIndexes.putIfAbsent("a" + i, i);
        }
        return new ExpressionScope(
                variableIndexes, List.of(method.getParameterTypes()), hasParameterNames, null, method);
    }

    static ExpressionScope ofPaths(Set<String> pathVariables) {
        return new ExpressionScope(Map.of(), List.of(), true, pathVariables, null);
    }

    /**
     * Creates the scope of a programmatic limit, whose {@code key} attribute may name the key as {@code variableName}.
     */
    static ExpressionScope ofKeyVariable(String variableName) {
        return new ExpressionScope(Map.of(variableName, 0), List.of(Object.class), true, null, null);
    }

    /**
     * Returns this scope with the additional variables that are available to {@code attribute}. An argument named
     * {@code key} takes precedence over the built-in {@code #key}.
     */
    ExpressionScope forAttribute(Attribute attribute) {
        Map<String, Integer> extendedIndexes = new LinkedHashMap<>(variableIndexes);
        if (attribute != Attribute.KEY) {
            extendedIndexes.putIfAbsent("key", Variables.KEY_INDEX);
        }
        if (attribute.isEvaluatedAfterCall() && pathVariables == null) {
            extendedIndexes.putAll(Map.of("result", Variables.RESULT_INDEX, "exception", Variables.EXCEPTION_INDEX));
        }
        return new ExpressionScope(extendedIndexes, variableTypes, hasParameterNames, pathVariables, method);
    }

    /**
     * Returns the index of the variable that {@code node} references, or null if {@code node} is not a known variable.
     */
    @Nullable
    Integer findVariableIndex(SpelNode node) {
        return node instanceof VariableReference
                ? variableIndexes.get(node.toStringAST().substring(1))
                : null;
    }

    /**
     * Returns the declared type of the argument that {@code node} references, or null if {@code node} is not an
     * argument.
     */
    @Nullable
    Class<?> findArgumentType(SpelNode node) {
        Integer index = findVariableIndex(node);
        return index == null || index < 0 ? null : variableTypes.get(index);
    }

    /** Returns this scope with {@code variableName} appended to the variables. */
    ExpressionScope withVariable(String variableName, Class<?> type) {
        Map<String, Integer> extendedIndexes = new LinkedHashMap<>(variableIndexes);
        extendedIndexes.put(variableName, variableTypes.size());
        return new ExpressionScope(
                extendedIndexes,
                Stream.concat(variableTypes.stream(), Stream.of(type)).toList(),
                hasParameterNames,
                pathVariables,
                method);
    }
}

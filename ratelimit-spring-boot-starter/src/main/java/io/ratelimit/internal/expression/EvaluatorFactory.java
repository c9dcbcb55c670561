package io.ratelimit.internal.expression;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.definition.BucketKey;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.context.expression.BeanFactoryResolver;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.BeanReference;
import org.springframework.expression.spel.ast.CompoundExpression;
import org.springframework.expression.spel.ast.InlineList;
import org.springframework.expression.spel.ast.Literal;
import org.springframework.expression.spel.ast.MethodReference;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.support.StandardEvaluationContext;
import org.springframework.expression.spel.support.StandardTypeLocator;
import org.springframework.util.ReflectionUtils;

/** Creates the {@link Evaluator} of a parsed expression. */
final class EvaluatorFactory {
    private final ConfigurableBeanFactory beanFactory;
    private final StandardEvaluationContext sharedContext = new StandardEvaluationContext();

    EvaluatorFactory(ConfigurableBeanFactory beanFactory) {
        this.beanFactory = beanFactory;
        BeanAccessor beanAccessor = new BeanAccessor();
        sharedContext.setBeanResolver(new BeanFactoryResolver(beanFactory));
        sharedContext.setTypeLocator(new StandardTypeLocator(beanFactory.getBeanClassLoader()));
        sharedContext.setMethodResolvers(List.of(beanAccessor));
        sharedContext.addPropertyAccessor(beanAccessor);
        sharedContext.addPropertyAccessor(new LenientMapAccessor());
    }

    /**
     * Caches the result of an expression that calls a bean, so that all limits of one call share the result. A bean may
     * be slow, or may return a different value on each invocation.
     */
    static Evaluator memoizePerCall(
            Evaluator evaluator, String source, Expression.Traits traits, ExpressionScope scope) {
        if (!traits.readsAnyInput(Expression.Input.APPLICATION)
                || (scope.method() == null && traits.readsAnyInput(Expression.Input.PATH))) {
            return evaluator;
        }
        boolean readsKey = traits.variableIndexes().contains(Variables.KEY_INDEX);
        return variables -> {
            if (variables.phase() == null) {
                return evaluator.evaluate(variables);
            }
            Object cacheKey = readsKey ? Arrays.asList(source, variables.key()) : source;
            Map<Object, @Nullable Object> cachedValues = variables.phase().cachedValues();
            if (!cachedValues.containsKey(cacheKey)) {
                cachedValues.put(cacheKey, evaluator.evaluate(variables));
            }
            return cachedValues.get(cacheKey);
        };
    }

    Evaluator createEvaluator(SpelExpression spelExpression, ExpressionScope scope) {
        Evaluator directEvaluator = createDirectEvaluator(spelExpression.getAST(), scope);
        if (directEvaluator != null) {
            return directEvaluator;
        }
        Evaluator spelEvaluator = variables -> evaluateSpel(spelExpression, scope, variables);
        SpelNode root = spelExpression.getAST();
        if (root instanceof CompoundExpression
                && root.getChildCount() == 2
                && root.getChild(0) instanceof BeanReference bean
                && root.getChild(1) instanceof MethodReference method) {
            List<Evaluator> argumentEvaluators = createChildEvaluators(method, scope);
            if (argumentEvaluators != null) {
                return new BeanMethodEvaluator(
                        beanFactory, bean.getName(), method.getName(), argumentEvaluators, spelEvaluator);
            }
        }
        return spelEvaluator;
    }

    /** Returns a direct evaluator for each child of {@code node}, or null if any child needs SpEL. */
    private static @Nullable List<Evaluator> createChildEvaluators(SpelNode node, ExpressionScope scope) {
        List<Evaluator> evaluators = new ArrayList<>();
        for (int i = 0; i < node.getChildCount(); i++) {
            Evaluator evaluator = createDirectEvaluator(node.getChild(i), scope);
            if (evaluator == null) {
                return null;
            }
            evaluators.add(evaluator);
        }
        return evaluators;
    }

    /**
     * Returns an evaluator that needs no SpEL context for the most common expressions, or null for any other
     * expression.
     */
    private static @Nullable Evaluator createDirectEvaluator(SpelNode node, ExpressionScope scope) {
        Integer index = scope.findVariableIndex(node);
        if (index != null) {
            return variables -> variables.getValue(index);
        }
        if (node instanceof Literal literal) {
            Object value = literal.getLiteralValue().getValue();
            return variables -> value;
        }
        if (node instanceof InlineList) {
            List<Evaluator> elementEvaluators = createChildEvaluators(node, scope);
            return elementEvaluators == null
                    ? null
                    : variables -> {
                        List<@Nullable Object> values = new ArrayList<>(elementEvaluators.size());
                        elementEvaluators.forEach(elementEvaluator -> values.add(elementEvaluator.evaluate(variables)));
                        return values;
                    };
        }
        return switch (node.toStringAST()) {
            case "all" -> variables -> BucketKey.ALL;
            case "ip" -> variables -> variables.call().getIp();
            case "caller" -> variables -> variables.call().getCaller();
            case "user" -> variables -> variables.call().getIdentity().getName();
            default -> null;
        };
    }

    private @Nullable Object evaluateSpel(SpelExpression spelExpression, ExpressionScope scope, Variables variables) {
        try {
            return spelExpression.getValue(
                    new VariablesContext(sharedContext, scope, variables), new ExpressionRoot(variables));
        } catch (RuntimeException e) {
            // SpEL may have wrapped the BeanInvocationFailure in another exception.
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                if (cause instanceof BeanAccessor.BeanInvocationFailure) {
                    ReflectionUtils.rethrowRuntimeException(requireNonNull(cause.getCause()));
                }
            }
            throw new Expression.EvaluationFailure("could not be evaluated", e);
        }
    }
}

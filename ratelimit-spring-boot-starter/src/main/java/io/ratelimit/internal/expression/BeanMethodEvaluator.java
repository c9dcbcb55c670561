package io.ratelimit.internal.expression;

import java.lang.reflect.Method;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.BeansException;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * Evaluates an expression such as {@code @plans.of(#customer)} by reflection. SpEL cannot compile a bean reference, and
 * interpreting one costs more than the rest of a check. A call that needs an overload resolution or an argument
 * conversion is left to {@code spelEvaluator}.
 */
final class BeanMethodEvaluator implements Evaluator {
    /** The method to invoke on a bean of {@code beanClass}, or null if SpEL must select the method. */
    private record ResolvedMethod(
            Class<?> beanClass, @Nullable Method method, List<Class<?>> parameterTypes) {}

    private final BeanFactory beanFactory;
    private final String beanName;
    private final String methodName;
    private final List<Evaluator> argumentEvaluators;
    private final Evaluator spelEvaluator;
    private volatile @Nullable ResolvedMethod resolvedMethod;

    /** @param argumentEvaluators evaluators without side effects, because {@code spelEvaluator} may evaluate the arguments again */
    BeanMethodEvaluator(
            BeanFactory beanFactory,
            String beanName,
            String methodName,
            List<Evaluator> argumentEvaluators,
            Evaluator spelEvaluator) {
        this.beanFactory = beanFactory;
        this.beanName = beanName;
        this.methodName = methodName;
        this.argumentEvaluators = argumentEvaluators;
        this.spelEvaluator = spelEvaluator;
    }

    @Override
    public @Nullable Object evaluate(Variables variables) {
        Object bean = getBean();
        ResolvedMethod resolved = resolveMethod(bean.getClass());
        if (resolved.method() == null) {
            return spelEvaluator.evaluate(variables);
        }
        @Nullable Object[] arguments = new Object[argumentEvaluators.size()];
        for (int i = 0; i < arguments.length; i++) {
            arguments[i] = argumentEvaluators.get(i).evaluate(variables);
            if (!ClassUtils.isAssignableValue(resolved.parameterTypes().get(i), arguments[i])) {
                return spelEvaluator.evaluate(variables);
            }
        }
        return ReflectionUtils.invokeMethod(resolved.method(), bean, arguments);
    }

    private Object getBean() {
        try {
            return beanFactory.getBean(beanName);
        } catch (BeansException e) {
            throw new Expression.EvaluationFailure("could not be evaluated", e);
        }
    }

    private ResolvedMethod resolveMethod(Class<?> beanClass) {
        ResolvedMethod resolved = resolvedMethod;
        if (resolved == null || resolved.beanClass() != beanClass) {
            Method method = findUnambiguousMethod(beanClass);
            resolved = new ResolvedMethod(
                    beanClass, method, method == null ? List.of() : List.of(method.getParameterTypes()));
            resolvedMethod = resolved;
        }
        return resolved;
    }

    /** Returns the only public method with this name, unless its parameters could require a conversion of their elements. */
    private @Nullable Method findUnambiguousMethod(Class<?> beanClass) {
        List<Method> candidates = Stream.of(beanClass.getMethods())
                .filter(method -> method.getName().equals(methodName))
                .toList();
        if (candidates.size() != 1) {
            return null;
        }
        Method method = candidates.getFirst();
        boolean isDirectlyCallable = method.getParameterCount() == argumentEvaluators.size()
                && Stream.of(method.getParameterTypes())
                        .noneMatch(type -> type.isArray() || type.getTypeParameters().length > 0)
                && method.trySetAccessible();
        return isDirectlyCallable ? method : null;
    }
}

package io.ratelimit.internal.expression;

import java.lang.reflect.InvocationTargetException;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.expression.AccessException;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.MethodExecutor;
import org.springframework.expression.PropertyAccessor;
import org.springframework.expression.TypedValue;
import org.springframework.expression.spel.support.ReflectiveMethodResolver;
import org.springframework.expression.spel.support.ReflectivePropertyAccessor;

/**
 * Invokes the beans in an expression, and wraps their exceptions to distinguish application failures from invalid
 * requests. This class replaces SpEL's default method resolver, because with more than one resolver SpEL resolves each
 * method again on every call.
 */
final class BeanAccessor extends ReflectiveMethodResolver implements PropertyAccessor {

    static final class BeanInvocationFailure extends RuntimeException {

        private static final long serialVersionUID = 1;

        BeanInvocationFailure(@Nullable Throwable cause) {
            super(null, cause, false, false);
        }
    }

    private interface BeanAccess {
        TypedValue get() throws AccessException;
    }

    private final PropertyAccessor propertyAccessor = new ReflectivePropertyAccessor(false);

    @Override
    public @Nullable MethodExecutor resolve(
            EvaluationContext context, Object target, String name, List<TypeDescriptor> argumentTypes)
            throws AccessException {
        MethodExecutor methodExecutor = super.resolve(context, target, name, argumentTypes);
        return methodExecutor == null || !isBean(context, target)
                ? methodExecutor
                : (currentContext, bean, arguments) ->
                        invokeAndWrapFailure(() -> methodExecutor.execute(currentContext, bean, arguments));
    }

    @Override
    public boolean canRead(EvaluationContext context, @Nullable Object target, String name) throws AccessException {
        return isBean(context, target) && propertyAccessor.canRead(context, target, name);
    }

    @Override
    public TypedValue read(EvaluationContext context, @Nullable Object target, String name) throws AccessException {
        return invokeAndWrapFailure(() -> propertyAccessor.read(context, target, name));
    }

    private static boolean isBean(EvaluationContext context, @Nullable Object target) {
        return context instanceof VariablesContext variablesContext && variablesContext.isBean(target);
    }

    private static TypedValue invokeAndWrapFailure(BeanAccess access) throws AccessException {
        try {
            return access.get();
        } catch (AccessException e) {
            if (e.getCause() instanceof InvocationTargetException invocationException) {
                throw new BeanInvocationFailure(invocationException.getCause());
            }
            throw e;
        }
    }

    @Override
    public Class<?> @Nullable [] getSpecificTargetClasses() {
        return null;
    }

    @Override
    public boolean canWrite(EvaluationContext context, @Nullable Object target, String name) {
        return false;
    }

    @Override
    public void write(EvaluationContext context, @Nullable Object target, String name, @Nullable Object value) {
        throw new UnsupportedOperationException("An expression cannot assign a bean property");
    }
}

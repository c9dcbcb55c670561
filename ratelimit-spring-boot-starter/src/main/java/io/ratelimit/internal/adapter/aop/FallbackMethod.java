package io.ratelimit.internal.adapter.aop;

import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.config.ConfigValue;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.util.ClassUtils;
import org.springframework.util.ObjectUtils;
import org.springframework.util.ReflectionUtils;

/** The method that is invoked instead of a limited method when a call is rejected. */
record FallbackMethod(Method method, Class<?> acceptedExceptionType, boolean hasExceptionParameter) {

    /**
     * Finds the method named {@code methodName} in {@code owner} whose signature is compatible with
     * {@code limitedMethod}. An overload that has an exception parameter takes precedence.
     */
    static FallbackMethod of(ConfigValue methodName, Class<?> owner, Method limitedMethod) {
        Method method = Arrays.stream(
                        ReflectionUtils.getUniqueDeclaredMethods(owner, ReflectionUtils.USER_DECLARED_METHODS))
                .filter(candidate -> AnnotationUsage.getSourceName(candidate).equals(methodName.text())
                        && !candidate.equals(limitedMethod))
                .filter(candidate -> hasCompatibleSignature(candidate, limitedMethod))
                .max(Comparator.comparingInt(Method::getParameterCount).thenComparing(Method::toString))
                .orElseThrow(() -> methodName.createInvalidException(
                        "but " + ClassUtils.getShortName(owner) + " has no such method with a compatible signature",
                        "Declare " + limitedMethod.getReturnType().getSimpleName() + " " + methodName.text() + "("
                                + AnnotationUsage.formatParameterTypes(limitedMethod)
                                + "), optionally with a RateLimitExceededException as its last parameter"));
        ReflectionUtils.makeAccessible(method);
        boolean hasExceptionParameter = method.getParameterCount() > limitedMethod.getParameterCount();
        return new FallbackMethod(
                method,
                hasExceptionParameter
                        ? method.getParameterTypes()[getExceptionIndex(limitedMethod)]
                        : RateLimitExceededException.class,
                hasExceptionParameter);
    }

    private static boolean hasCompatibleSignature(Method candidate, Method limitedMethod) {
        List<Class<?>> parameterTypes = new ArrayList<>(List.of(candidate.getParameterTypes()));
        if (parameterTypes.size() == limitedMethod.getParameterCount() + 1
                && !parameterTypes
                        .remove(getExceptionIndex(limitedMethod))
                        .isAssignableFrom(RateLimitExceededException.class)) {
            return false;
        }
        return parameterTypes.size() == limitedMethod.getParameterCount()
                && IntStream.range(0, parameterTypes.size())
                        .allMatch(i -> ClassUtils.isAssignable(
                                parameterTypes.get(i), limitedMethod.getParameterTypes()[i]))
                && ClassUtils.isAssignable(limitedMethod.getReturnType(), candidate.getReturnType());
    }

    /**
     * Returns the index of the fallback's exception parameter. That parameter is the last one, except that it precedes
     * the continuation parameter of a Kotlin suspending function.
     */
    private static int getExceptionIndex(Method limitedMethod) {
        return limitedMethod.getParameterCount() - (KotlinDetector.isSuspendingFunction(limitedMethod) ? 1 : 0);
    }

    @Nullable
    Object invoke(MethodInvocation invocation, RateLimitException rejection) throws Throwable {
        @Nullable Object[] arguments = invocation.getArguments();
        if (hasExceptionParameter) {
            arguments = ObjectUtils.addObjectToArray(arguments, rejection, getExceptionIndex(invocation.getMethod()));
        }
        return AopUtils.invokeJoinpointUsingReflection(invocation.getThis(), method, arguments);
    }
}

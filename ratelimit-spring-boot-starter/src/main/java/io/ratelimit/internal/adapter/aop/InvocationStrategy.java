package io.ratelimit.internal.adapter.aop;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.engine.permit.CallPermit;
import java.lang.reflect.Method;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.core.KotlinDetector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.ClassUtils;

/**
 * Admits, invokes and completes calls to a {@link LimitedMethod}. Each implementation handles one category of return
 * type.
 */
interface InvocationStrategy {
    LimitedMethod getLimitedMethod();

    @Nullable
    Object invoke(MethodInvocation invocation) throws Throwable;

    /**
     * Invokes the method, or its fallback if {@code permit} holds a rejection. Completes {@code permit} when the
     * method's result is complete.
     */
    @Nullable
    Object invokeWithPermit(CallContext call, CallPermit permit, MethodInvocation invocation) throws Throwable;

    static InvocationStrategy of(Method method, Class<?> beanClass, LimitedMethod limitedMethod) {
        Class<?> returnType = method.getReturnType();
        if (returnType == CompletableFuture.class || returnType == CompletionStage.class) {
            return new FutureStrategy(
                    limitedMethod,
                    AnnotatedElementUtils.hasAnnotation(method, Async.class)
                            || AnnotatedElementUtils.hasAnnotation(beanClass, Async.class));
        }
        InvocationStrategy reactiveStrategy =
                ClassUtils.isPresent("reactor.core.publisher.Flux", InvocationStrategy.class.getClassLoader())
                        ? PublisherStrategy.of(method, limitedMethod)
                        : null;
        if (reactiveStrategy == null
                && limitedMethod.plan().bindings().stream()
                        .anyMatch(binding -> binding.hasPostCallExpressions()
                                || binding.getLimit().getDefinition().quota().isConcurrency())
                && KotlinDetector.isSuspendingFunction(method)) {
            throw new InvalidLimitException(
                    "countWhen, resetWhen, actualCost or concurrency on "
                            + AnnotationUsage.formatSignature(method.getDeclaringClass(), method),
                    "cannot detect when the suspending function completes",
                    "Add org.jetbrains.kotlinx:kotlinx-coroutines-reactor");
        }
        return reactiveStrategy != null ? reactiveStrategy : new SynchronousStrategy(limitedMethod);
    }
}

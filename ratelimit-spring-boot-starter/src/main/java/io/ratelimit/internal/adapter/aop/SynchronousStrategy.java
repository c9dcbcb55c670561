package io.ratelimit.internal.adapter.aop;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.permit.CallPermit;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.PointcutAdvisor;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.interceptor.ExposeInvocationInterceptor;
import org.springframework.aop.support.AopUtils;

/**
 * The strategy for a method whose work is complete when it returns. The calling thread blocks until the permits are
 * acquired, and a rejection is thrown as an exception.
 *
 * <p>A WebFlux handler must not block. If its call has to wait, the invocation returns a placeholder, and the actual
 * result is passed to the framework later.
 */
record SynchronousStrategy(LimitedMethod method) implements InvocationStrategy {
    @Override
    public LimitedMethod getLimitedMethod() {
        return method;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        CallContext call = method.callResolver().get();
        return method.plan().mayWait()
                        && method.getHandledRequest(call).canDeferResult()
                        && isOutermostAdvice(invocation)
                ? invokeOrDefer(call, invocation)
                : invokeWithPermit(call, method.admitCall(call, invocation), invocation);
    }

    /** Invokes the method now if the call is already decided. Otherwise defers it, and returns a placeholder. */
    private @Nullable Object invokeOrDefer(CallContext call, MethodInvocation invocation) throws Throwable {
        CompletableFuture<CallPermit> permitFuture = method.admitCallAsync(call, invocation, false);
        if (permitFuture.isDone() && !permitFuture.isCompletedExceptionally()) {
            return invokeWithPermit(call, permitFuture.join(), invocation);
        }
        method.getHandledRequest(call)
                .deferResult(
                        permitFuture, invocation.getArguments(), permit -> invokeWithPermit(call, permit, invocation));
        return method.createPlaceholderResult();
    }

    /**
     * Returns whether no other advice wraps the rate limit advice for {@code invocation}. Any outer advice would treat
     * the placeholder as the actual result.
     */
    private static boolean isOutermostAdvice(MethodInvocation invocation) {
        return invocation instanceof ProxyMethodInvocation proxyInvocation
                && proxyInvocation.getProxy() instanceof Advised proxy
                && Stream.of(proxy.getAdvisors())
                        .takeWhile(advisor -> !(advisor instanceof RateLimitAdvisor))
                        .allMatch(advisor -> advisor.getAdvice() instanceof ExposeInvocationInterceptor
                                || (advisor instanceof PointcutAdvisor pointcutAdvisor
                                        && !pointcutAdvisor
                                                .getPointcut()
                                                .getMethodMatcher()
                                                .matches(invocation.getMethod(), AopUtils.getTargetClass(proxy))));
    }

    @Override
    public @Nullable Object invokeWithPermit(CallContext call, CallPermit permit, MethodInvocation invocation)
            throws Throwable {
        Object result;
        try {
            result = method.invokeOrFallBack(call, permit, invocation);
        } catch (Throwable failure) {
            method.completeCall(call, permit, null, failure);
            throw failure;
        }
        if (permit.requiresCompletion() && !method.getHandledRequest(call).deferCompletionToResponse(permit, result)) {
            method.completeCall(call, permit, result, null);
        }
        return result;
    }
}

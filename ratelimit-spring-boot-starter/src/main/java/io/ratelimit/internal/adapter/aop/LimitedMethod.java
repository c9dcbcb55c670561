package io.ratelimit.internal.adapter.aop;

import static java.util.concurrent.CompletableFuture.failedFuture;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CallResolver;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.ActiveCallStack;
import io.ratelimit.internal.engine.HttpCall;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitPlan;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.platform.thread.Futures;
import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.interceptor.ExposeInvocationInterceptor;

/**
 * A method with its limits. This record provides the steps of a call (admission, invocation and completion), and an
 * {@link InvocationStrategy} combines them.
 *
 * @param isMappedHandler whether the web framework can select the method as the handler of a request
 */
record LimitedMethod(
        Method method,
        boolean isMappedHandler,
        boolean woven,
        LimitPlan plan,
        Map<Limit, FallbackMethod> fallbacks,
        RateLimitEngine engine,
        CallResolver callResolver) {
    boolean isWovenMethod(Method executingMethod) {
        return woven && method.equals(executingMethod);
    }

    /**
     * Returns {@code call} if it is an HTTP request whose handler is this method, and otherwise
     * {@link HttpCall#ABSENT}.
     */
    HttpCall getHandledRequest(CallContext call) {
        return isMappedHandler && call instanceof HttpCall httpCall && httpCall.isHandler(method)
                ? httpCall
                : HttpCall.ABSENT;
    }

    /** Acquires the permits for {@code call}, and blocks the current thread until the call is admitted or rejected. */
    CallPermit admitCall(CallContext call, MethodInvocation invocation) {
        HttpCall handledRequest = getHandledRequest(call);
        List<LimitRequest> requests;
        try {
            requests = buildRequests(call, handledRequest, invocation);
        } catch (RuntimeException e) {
            handledRequest.refundPathLimits().join();
            throw e;
        }
        CallPermit permit = engine.admitCall(requests, call);
        refundPathLimitsIfRejected(handledRequest, permit).join();
        return recordPermit(call, handledRequest, permit);
    }

    /**
     * Acquires the permits for {@code call} asynchronously. Cancelling the returned future ends any wait, and refunds
     * the permits.
     */
    CompletableFuture<CallPermit> admitCallAsync(CallContext call, MethodInvocation invocation, boolean mayBlock) {
        HttpCall handledRequest = getHandledRequest(call);
        List<LimitRequest> requests;
        try {
            requests = buildRequests(call, handledRequest, invocation);
        } catch (RuntimeException e) {
            return engine.getCallbackExecutor()
                    .dispatchCompletion(handledRequest.refundPathLimits())
                    .thenCompose(ignored -> failedFuture(e));
        }
        return engine.admitCallAsync(
                requests,
                call,
                mayBlock,
                permit -> engine.getCallbackExecutor()
                        .dispatchCompletion(refundPathLimitsIfRejected(handledRequest, permit))
                        .thenApply(ignored -> recordPermit(call, handledRequest, permit)));
    }

    /**
     * Builds the limit requests for {@code invocation}. Omits each bucket that {@code handledRequest} has already been
     * charged to, so that an HTTP request is counted only once.
     */
    List<LimitRequest> buildRequests(CallContext call, HttpCall handledRequest, MethodInvocation invocation) {
        handledRequest.acquireArgumentOwnership(invocation.getArguments());
        return plan.buildRequests(
                Variables.of(call, invocation.getArguments()),
                engine.getQuotaResolver(),
                handledRequest.equals(HttpCall.ABSENT) ? _ -> false : handledRequest::hasChargedBucket);
    }

    /**
     * Refunds the path limits of {@code handledRequest} if {@code permit} holds a rejection. A method with a fallback
     * still serves the request, so its path limits are not refunded.
     */
    private CompletableFuture<Void> refundPathLimitsIfRejected(HttpCall handledRequest, CallPermit permit) {
        LimitResult rejection = isMappedHandler && fallbacks.isEmpty() ? permit.findRejection() : null;
        if (rejection == null) {
            return Futures.COMPLETED;
        }
        if (rejection.isShed()) {
            handledRequest.markShed();
        }
        return handledRequest.refundPathLimits();
    }

    private static CallPermit recordPermit(CallContext call, HttpCall handledRequest, CallPermit permit) {
        HttpCall.of(call).recordPermit(permit, !handledRequest.equals(HttpCall.ABSENT));
        return permit;
    }

    /**
     * Invokes the method if {@code permit} admits the call. Otherwise invokes the fallback, or throws the rejection's
     * exception if no fallback accepts it.
     */
    @Nullable
    Object invokeOrFallBack(CallContext call, CallPermit permit, MethodInvocation invocation) throws Throwable {
        LimitResult rejection = permit.findRejection();
        if (rejection == null) {
            getHandledRequest(call).releaseArgumentOwnership();

            ActiveCallStack callStack = ActiveCallStack.pushCall(plan, permit);
            try {
                // After a wait, the call may continue on another thread. Spring AOP aspects read the invocation from a
                // thread-local, so it is exposed again on the current thread.
                return plan.mayWait() ? ExposeInvocationInterceptor.INSTANCE.invoke(invocation) : invocation.proceed();
            } finally {
                callStack.popCall();
            }
        }
        FallbackMethod fallback = findFallback(rejection);
        if (fallback == null) {
            throw rejection.toException();
        }
        getHandledRequest(call).releaseArgumentOwnership();
        return fallback.invoke(invocation, rejection.toException());
    }

    /**
     * Returns the fallback of the rejecting limit, or the method's first fallback if that limit has none. Returns null
     * if there is no fallback, or if the fallback does not accept the exception of {@code rejection}.
     */
    @Nullable
    FallbackMethod findFallback(LimitResult rejection) {
        FallbackMethod fallback = fallbacks.isEmpty()
                ? null
                : fallbacks.getOrDefault(
                        rejection.request().getLimit(),
                        fallbacks.values().iterator().next());
        return fallback != null && fallback.acceptedExceptionType().isInstance(rejection.toException())
                ? fallback
                : null;
    }

    /** Returns null, or the default value of a primitive return type. */
    @Nullable
    Object createPlaceholderResult() {
        Class<?> returnType = method.getReturnType();
        return returnType.isPrimitive() && returnType != void.class
                ? Array.get(Array.newInstance(returnType, 1), 0)
                : null;
    }

    /** Completes the call, and blocks until the store responds. */
    void completeCall(CallContext call, CallPermit permit, @Nullable Object result, @Nullable Throwable failure) {
        if (permit.requiresCompletion()) {
            sendCompletion(call, permit, result, failure).join();
            HttpCall.of(call).writeQuotaHeaders();
        }
    }

    /** Completes the call without blocking. The future never completes on a store's event loop. */
    CompletableFuture<Void> completeCallAsync(
            CallContext call, CallPermit permit, @Nullable Object result, @Nullable Throwable failure) {
        return permit.requiresCompletion()
                ? engine.getCallbackExecutor()
                        .dispatchCompletion(sendCompletion(call, permit, result, failure))
                        .thenRun(HttpCall.of(call)::writeQuotaHeaders)
                : Futures.COMPLETED;
    }

    private CompletableFuture<Void> sendCompletion(
            CallContext call, CallPermit permit, @Nullable Object result, @Nullable Throwable failure) {
        return permit.holdsConcurrencyPermits() && getHandledRequest(call).holdPermitsForBody(result)
                ? permit.completeWithoutRelease(result, failure)
                : permit.completeCall(result, failure);
    }
}

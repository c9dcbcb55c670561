package io.ratelimit.internal.adapter.aop;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.Threads;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;

/**
 * The strategy for a method that returns a future. A rejection completes the returned future exceptionally.
 *
 * <p>Admission is asynchronous on an event loop, and if a limit has {@code maxWait}. Otherwise the calling thread
 * blocks for the store round trip, so that the method runs with the caller's transaction and security context.
 *
 * @param async whether the method is {@code @Async}. Such a call is already on a thread of its executor and must stay
 *     on that thread, so its admission always blocks.
 */
record FutureStrategy(LimitedMethod method, boolean async) implements InvocationStrategy {
    @Override
    public LimitedMethod getLimitedMethod() {
        return method;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        CallContext call = method.callResolver().get();
        boolean isEventLoop = Threads.isEventLoop();
        if (!async && (isEventLoop || method.plan().mayWait())) {
            return invokeAfterAdmission(call, method.admitCallAsync(call, invocation, !isEventLoop), invocation);
        }
        try {
            return invokeWithPermit(call, method.admitCall(call, invocation), invocation);
        } catch (RateLimitException rejection) {
            return failedFuture(rejection);
        }
    }

    private CompletableFuture<Object> invokeAfterAdmission(
            CallContext call, CompletableFuture<CallPermit> permitFuture, MethodInvocation invocation) {
        CompletableFuture<Object> resultFuture = new CompletableFuture<>();
        permitFuture
                .thenCompose(permit -> {
                    if (resultFuture.isDone()) {
                        return permit.refundPermits(result -> true).thenCompose(refunded -> resultFuture);
                    }
                    completePermitOnCancel(resultFuture, permit);
                    try {
                        CompletionStage<Object> methodFuture = requireNonNull(
                                invokeWithPermit(call, permit, invocation),
                                "The limited method returned a null future");
                        propagateCancellation(resultFuture, methodFuture, permit);
                        return methodFuture;
                    } catch (Throwable exception) {
                        return failedFuture(exception);
                    }
                })
                .whenComplete((value, failure) -> Futures.completeFuture(resultFuture, value, failure));
        resultFuture.whenComplete((value, failure) -> permitFuture.cancel(false));
        return resultFuture;
    }

    @Override
    @SuppressWarnings("unchecked") // The value of the stage is returned to the caller unchanged.
    public @Nullable CompletionStage<Object> invokeWithPermit(
            CallContext call, CallPermit permit, MethodInvocation invocation) throws Throwable {
        CompletionStage<Object> returnedStage;
        try {
            returnedStage = (CompletionStage<Object>) method.invokeOrFallBack(call, permit, invocation);
        } catch (Throwable exception) {
            method.completeCallAsync(call, permit, null, exception);
            throw exception;
        }
        CompletionStage<Object> methodFuture = returnedStage;
        if (methodFuture == null || !permit.requiresCompletion()) {
            method.completeCallAsync(call, permit, null, null);
            return methodFuture;
        }
        CompletionStage<Object> resultFuture = methodFuture
                .handle((result, failure) -> {
                    Throwable exception = failure instanceof CompletionException ? failure.getCause() : failure;
                    return exception instanceof CancellationException
                            ? Futures.COMPLETED
                            : method.completeCallAsync(call, permit, result, exception);
                })
                .thenCompose(Function.identity())
                .thenCompose(completed -> methodFuture);
        completePermitOnCancel(resultFuture, permit);

        propagateCancellation(resultFuture, methodFuture, permit);
        return resultFuture;
    }

    /**
     * Cancels {@code methodFuture} if {@code resultFuture} completes first, through a cancellation or a timeout. The
     * call's concurrency permits are then released, so the work must not continue.
     */
    private static void propagateCancellation(
            CompletionStage<?> resultFuture, CompletionStage<?> methodFuture, CallPermit permit) {
        if (permit.holdsConcurrencyPermits()) {
            resultFuture.whenComplete((value, failure) -> {
                if (methodFuture.toCompletableFuture().cancel(false)) {
                    permit.completeCancelledCall();
                }
            });
        }
    }

    private static void completePermitOnCancel(CompletionStage<?> resultFuture, CallPermit permit) {
        resultFuture.whenComplete((value, failure) -> {
            if (failure instanceof CancellationException
                    || (failure != null && failure.getCause() instanceof CancellationException)) {
                permit.completeCancelledCall();
            }
        });
    }
}

package io.ratelimit.internal.adapter.aop;

import io.ratelimit.internal.adapter.listener.Delivery;
import io.ratelimit.internal.adapter.listener.DeliveryDeferredException;
import io.ratelimit.internal.adapter.listener.ListenerAdmission;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.HttpCall;
import io.ratelimit.internal.engine.permit.CallPermit;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.core.KotlinDetector;

/**
 * The strategy for a message listener method. When the listener container invokes the method, the consumer thread
 * blocks until the permits are acquired, regardless of the return type. All other calls use {@code delegate}.
 */
record ListenerStrategy(InvocationStrategy delegate) implements InvocationStrategy {
    @Override
    public LimitedMethod getLimitedMethod() {
        return delegate.getLimitedMethod();
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        if (!Delivery.CURRENT.isBound()) {
            return delegate.invoke(invocation);
        }
        LimitedMethod method = getLimitedMethod();
        Delivery delivery = Delivery.CURRENT.get();
        CallContext call = method.callResolver().get();
        CallPermit permit;
        try {
            permit = new ListenerAdmission(
                            method.engine(),
                            delivery,
                            call,
                            method.fallbacks().isEmpty() ? null : rejection -> method.findFallback(rejection) != null)
                    .awaitPermit(() -> method.buildRequests(call, HttpCall.ABSENT, invocation));
        } catch (DeliveryDeferredException deferral) {
            delivery.deferMessage(deferral);
            // The container would acknowledge the message if a suspending function returned normally.
            if (KotlinDetector.isSuspendingFunction(method.method())) {
                throw deferral;
            }
            return method.createPlaceholderResult();
        }
        return invokeWithPermit(call, permit, invocation);
    }

    @Override
    public @Nullable Object invokeWithPermit(CallContext call, CallPermit permit, MethodInvocation invocation)
            throws Throwable {
        return delegate.invokeWithPermit(call, permit, invocation);
    }
}

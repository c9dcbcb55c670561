package io.ratelimit.internal.adapter.listener.rabbit;

import io.ratelimit.internal.adapter.listener.Delivery;
import io.ratelimit.internal.adapter.listener.DeliveryDeferredException;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.exception.MessageRejectedWhileStoppingException;

/**
 * The outermost advice of a container, which binds {@link Delivery#CURRENT} for each message. If a message is deferred,
 * the listener returns normally, so that no retry advice or error handler receives a failure. This advice then throws
 * an exception that makes the container requeue the message.
 */
@SuppressWarnings("removal") // The exception's replacement is its superclass, which Spring AMQP 3 does not have.
final class RabbitDeliveryAdvice implements MethodInterceptor {
    private final AbstractMessageListenerContainer container;

    /**
     * Whether the previous message was requeued. If so, and the container is stopping, the remaining prefetched
     * messages are requeued too, to preserve their order.
     */
    private volatile boolean requeuing;

    RabbitDeliveryAdvice(AbstractMessageListenerContainer container) {
        this.container = container;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation invocation) throws Throwable {
        if (requeuing && !container.isActive()) {
            throw new MessageRejectedWhileStoppingException();
        }
        requeuing = false;
        RabbitDelivery delivery = new RabbitDelivery();
        Object result = ScopedValue.where(Delivery.CURRENT, delivery).call(invocation::proceed);
        if (delivery.deferred) {
            requeuing = true;
            throw new MessageRejectedWhileStoppingException();
        }
        return result;
    }

    private final class RabbitDelivery implements Delivery {
        boolean deferred;

        @Override
        public boolean isContainerStopping() {
            return !container.isActive();
        }

        @Override
        public boolean isRedeliverable() {
            return !container.getAcknowledgeMode().isAutoAck();
        }

        @Override
        public void deferMessage(DeliveryDeferredException deferral) {
            deferred = true;
        }
    }
}

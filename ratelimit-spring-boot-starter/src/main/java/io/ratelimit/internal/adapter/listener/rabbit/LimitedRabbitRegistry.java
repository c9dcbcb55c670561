package io.ratelimit.internal.adapter.listener.rabbit;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.listener.ListenerLimits;
import io.ratelimit.internal.adapter.listener.ListenerType;
import io.ratelimit.internal.platform.boot.SpringInternals;
import org.aopalliance.aop.Advice;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.MethodRabbitListenerEndpoint;
import org.springframework.amqp.rabbit.listener.RabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpoint;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.aop.AfterReturningAdvice;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.target.SingletonTargetSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.util.ObjectUtils;

/** Installs the adapter in the container of each RabbitMQ listener that has a limit. */
public final class LimitedRabbitRegistry extends RabbitListenerEndpointRegistry
        implements ListenerType.AdaptingRegistry {
    private final ObjectProvider<ListenerLimits> limits;

    public LimitedRabbitRegistry(ObjectProvider<ListenerLimits> limits) {
        this.limits = limits;
    }

    /**
     * Registers the container, and installs the adapter as soon as {@code factory} has created it, because the advice
     * chain must be complete before the superclass initializes the container. The factory is wrapped in a dynamic
     * proxy, because the return type of {@code createListenerContainer} differs between versions of Spring AMQP.
     */
    @Override
    public void registerListenerContainer(
            RabbitListenerEndpoint endpoint, RabbitListenerContainerFactory<?> factory, boolean startImmediately) {
        if (!(endpoint instanceof MethodRabbitListenerEndpoint methodEndpoint)) {
            super.registerListenerContainer(endpoint, factory, startImmediately);
            return;
        }
        ProxyFactory proxyFactory =
                new ProxyFactory(RabbitListenerContainerFactory.class, new SingletonTargetSource(factory));
        proxyFactory.addAdvice((AfterReturningAdvice) (createdContainer, invokedMethod, _, _) -> {
            if (invokedMethod.getName().equals("createListenerContainer")) {
                installAdapter(
                        requireNonNull(createdContainer), AopProxyUtils.ultimateTargetClass(methodEndpoint.getBean()));
            }
        });
        super.registerListenerContainer(
                endpoint, (RabbitListenerContainerFactory<?>) proxyFactory.getProxy(), startImmediately);
    }

    private void installAdapter(Object createdContainer, Class<?> beanClass) {
        if (!(createdContainer instanceof AbstractMessageListenerContainer container)) {
            limits.getObject()
                    .requireFallbacks(
                            beanClass,
                            "its container is a " + createdContainer.getClass().getName());
        } else if (limits.getObject().hasLimitedListener(beanClass)) {
            Advice[] adviceChain = SpringInternals.getField(container, "adviceChain");
            container.setAdviceChain(
                    ObjectUtils.<Advice, Advice>addObjectToArray(adviceChain, new RabbitDeliveryAdvice(container), 0));
        }
    }
}

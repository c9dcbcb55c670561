package io.ratelimit.internal.adapter.listener.jms;

import io.ratelimit.internal.adapter.listener.DeliveryDeferredException;
import io.ratelimit.internal.adapter.listener.ListenerLimits;
import io.ratelimit.internal.adapter.listener.ListenerType;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.jms.config.JmsListenerContainerFactory;
import org.springframework.jms.config.JmsListenerEndpoint;
import org.springframework.jms.config.JmsListenerEndpointRegistry;
import org.springframework.jms.config.MethodJmsListenerEndpoint;
import org.springframework.jms.listener.AbstractMessageListenerContainer;
import org.springframework.jms.listener.MessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;
import org.springframework.util.ErrorHandler;

/** Installs the adapter in the container of each JMS listener that has a limit. */
public final class LimitedJmsRegistry extends JmsListenerEndpointRegistry implements ListenerType.AdaptingRegistry {
    private static final Logger containerLog = LoggerFactory.getLogger(AbstractMessageListenerContainer.class);

    private final ObjectProvider<ListenerLimits> limits;

    public LimitedJmsRegistry(ObjectProvider<ListenerLimits> limits) {
        this.limits = limits;
    }

    @Override
    protected MessageListenerContainer createListenerContainer(
            JmsListenerEndpoint endpoint, JmsListenerContainerFactory<?> factory) {
        MessageListenerContainer createdContainer = super.createListenerContainer(endpoint, factory);
        if (endpoint instanceof MethodJmsListenerEndpoint methodEndpoint && methodEndpoint.getBean() != null) {
            Class<?> beanClass = AopProxyUtils.ultimateTargetClass(methodEndpoint.getBean());
            if (!(createdContainer instanceof AbstractMessageListenerContainer container
                    && container.getMessageListener() instanceof SessionAwareMessageListener<?> listener)) {
                limits.getObject()
                        .requireFallbacks(
                                beanClass,
                                "its container is a "
                                        + createdContainer.getClass().getName());
            } else if (limits.getObject().hasLimitedListener(beanClass)) {
                container.setMessageListener(new JmsDeliveryListener(listener, container));
                container.setErrorHandler(ignoreDeferrals(container.getErrorHandler()));
            }
        }
        return createdContainer;
    }

    private static ErrorHandler ignoreDeferrals(@Nullable ErrorHandler delegate) {
        return failure -> {
            if (DeliveryDeferredException.findCause(failure, DeliveryDeferredException.class)
                    .isPresent()) {
                return;
            }
            if (delegate != null) {
                delegate.handleError(failure);
            } else {
                containerLog.warn("The JMS listener failed, and its container has no ErrorHandler", failure);
            }
        };
    }
}

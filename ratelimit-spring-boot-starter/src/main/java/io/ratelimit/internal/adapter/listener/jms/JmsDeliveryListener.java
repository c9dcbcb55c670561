package io.ratelimit.internal.adapter.listener.jms;

import io.ratelimit.internal.adapter.listener.Delivery;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import org.springframework.jms.listener.AbstractMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/**
 * Binds {@link Delivery#CURRENT} while {@code delegate} handles a message. A deferral propagates to the container,
 * which then rolls back or recovers the JMS session.
 */
record JmsDeliveryListener(SessionAwareMessageListener<?> delegate, AbstractMessageListenerContainer container)
        implements SessionAwareMessageListener<Message> {

    private record JmsDelivery(AbstractMessageListenerContainer container, boolean isRedeliverable)
            implements Delivery {
        @Override
        public boolean isContainerStopping() {
            return !container.isRunning();
        }
    }

    @Override
    @SuppressWarnings("unchecked") // The container passes every message to its listener in the same way.
    public void onMessage(Message message, Session session) throws JMSException {
        boolean redeliverable = session.getTransacted() || session.getAcknowledgeMode() == Session.CLIENT_ACKNOWLEDGE;
        ScopedValue.where(Delivery.CURRENT, new JmsDelivery(container, redeliverable))
                .call(() -> {
                    ((SessionAwareMessageListener<Message>) delegate).onMessage(message, session);
                    return message;
                });
    }
}

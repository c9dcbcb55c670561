package io.ratelimit.internal.adapter.listener.kafka;

import org.apache.kafka.clients.consumer.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.KafkaListenerErrorHandler;
import org.springframework.kafka.listener.ListenerExecutionFailedException;
import org.springframework.kafka.listener.ManualAckListenerErrorHandler;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.messaging.Message;

/**
 * Prevents deferrals from reaching the {@code errorHandler} of a {@code @KafkaListener}, because the offset of a
 * handled record would be committed. This record implements {@link ManualAckListenerErrorHandler}, so that Spring Kafka
 * does not acknowledge the failed record of an asynchronous listener.
 *
 * @param delegate the application's error handler, or null if the listener has none
 */
record MethodErrorHandler(@Nullable KafkaListenerErrorHandler delegate, RedeliveryQueue redeliveryQueue)
        implements ManualAckListenerErrorHandler {
    @Override
    @SuppressWarnings("NullAway") // Spring Kafka interprets a null result as "no reply".
    public Object handleError(
            Message<?> message,
            ListenerExecutionFailedException failure,
            @Nullable Consumer<?, ?> consumer,
            @Nullable Acknowledgment acknowledgment) {
        if (redeliveryQueue.tryDefer(acknowledgment, failure)) {
            return null;
        }
        if (delegate == null || DeferralPolicy.findPauseNanos(failure).isPresent()) {
            throw failure;
        }
        Object reply = delegate.handleError(message, failure, consumer, acknowledgment);
        if (reply == null
                && redeliveryQueue.isTracking(acknowledgment)
                && !(delegate instanceof ManualAckListenerErrorHandler)) {
            acknowledgment.acknowledge();
        }
        return reply;
    }
}

package io.ratelimit.internal.adapter.listener.kafka;

import java.util.Collection;
import java.util.List;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.common.TopicPartition;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.AcknowledgingConsumerAwareMessageListener;
import org.springframework.kafka.listener.BatchAcknowledgingConsumerAwareMessageListener;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.GenericMessageListener;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.listener.adapter.AbstractDelegatingMessageListenerAdapter;
import org.springframework.kafka.listener.adapter.AsyncRepliesAware;
import org.springframework.kafka.support.Acknowledgment;

/**
 * Invokes a container's listener through the {@link PollContext} of the current thread. This class is a delegating
 * adapter, because the container unwraps such an adapter to determine the listener's type.
 */
abstract sealed class DeliveryListener<T> extends AbstractDelegatingMessageListenerAdapter<GenericMessageListener<T>>
        implements GenericMessageListener<T>, AsyncRepliesAware {

    private final RedeliveryQueue redeliveryQueue;

    private DeliveryListener(GenericMessageListener<T> delegate, RedeliveryQueue redeliveryQueue) {
        super(delegate);
        this.redeliveryQueue = redeliveryQueue;
    }

    abstract List<ConsumerRecord<Object, Object>> listRecords(T data);

    @SuppressWarnings("unchecked") // A container's listener is a record listener or a batch listener.
    static DeliveryListener<?> of(Object listener, RedeliveryQueue redeliveryQueue) {
        return listener instanceof BatchMessageListener<?, ?>
                ? new BatchDeliveryListener((BatchMessageListener<Object, Object>) listener, redeliveryQueue)
                : new RecordDeliveryListener((MessageListener<Object, Object>) listener, redeliveryQueue);
    }

    static void invokeListener(Runnable listener) {
        PollContext poll = PollContext.findLatest();
        if (poll == null) {
            listener.run();
        } else {
            poll.invokeListener(listener);
        }
    }

    @Override
    public void onMessage(T data) {
        invokeListener(() -> delegate.onMessage(data));
    }

    @Override
    public void onMessage(T data, @Nullable Acknowledgment acknowledgment) {
        invokeListener(() -> delegate.onMessage(data, acknowledgment));
    }

    @Override
    public void onMessage(T data, @Nullable Consumer<?, ?> consumer) {
        invokeListener(() -> delegate.onMessage(data, consumer));
    }

    @Override
    public void onMessage(T data, @Nullable Acknowledgment acknowledgment, @Nullable Consumer<?, ?> consumer) {
        if (acknowledgment != null && isAsyncReplies()) {
            redeliveryQueue.deliverInOrder(
                    listRecords(data),
                    acknowledgment,
                    pendingAcknowledgment -> delegate.onMessage(data, pendingAcknowledgment, consumer));
        } else {
            invokeListener(() -> delegate.onMessage(data, acknowledgment, consumer));
        }
    }

    @Override
    public void onPartitionsRevoked(@Nullable Collection<TopicPartition> partitions) {
        if (partitions != null) {
            redeliveryQueue.discardRevokedRecords(partitions);
        }
        super.onPartitionsRevoked(partitions);
    }

    @Override
    public boolean isAsyncReplies() {
        return delegate instanceof AsyncRepliesAware asyncListener && asyncListener.isAsyncReplies();
    }

    private static final class RecordDeliveryListener extends DeliveryListener<ConsumerRecord<Object, Object>>
            implements AcknowledgingConsumerAwareMessageListener<Object, Object> {
        RecordDeliveryListener(MessageListener<Object, Object> delegate, RedeliveryQueue redeliveryQueue) {
            super(delegate, redeliveryQueue);
        }

        @Override
        List<ConsumerRecord<Object, Object>> listRecords(ConsumerRecord<Object, Object> data) {
            return List.of(data);
        }
    }

    private static final class BatchDeliveryListener extends DeliveryListener<List<ConsumerRecord<Object, Object>>>
            implements BatchAcknowledgingConsumerAwareMessageListener<Object, Object> {
        private final BatchMessageListener<Object, Object> batchDelegate;

        BatchDeliveryListener(BatchMessageListener<Object, Object> delegate, RedeliveryQueue redeliveryQueue) {
            super(delegate, redeliveryQueue);
            this.batchDelegate = delegate;
        }

        @Override
        List<ConsumerRecord<Object, Object>> listRecords(List<ConsumerRecord<Object, Object>> data) {
            return data;
        }

        @Override
        public void onMessage(
                ConsumerRecords<Object, Object> records,
                @Nullable Acknowledgment acknowledgment,
                Consumer<Object, Object> consumer) {
            invokeListener(() -> batchDelegate.onMessage(records, acknowledgment, consumer));
        }

        @Override
        public boolean wantsPollResult() {
            return batchDelegate.wantsPollResult();
        }
    }
}

package io.ratelimit.internal.adapter.listener.kafka;

import static java.util.Objects.requireNonNull;

import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.springframework.kafka.listener.BatchInterceptor;
import org.springframework.kafka.listener.CommonErrorHandler;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.listener.RecordInterceptor;

/**
 * Creates a {@link PollContext} before each poll, and redelivers the queued records that are due. This type is an
 * interceptor because Spring Kafka notifies only interceptors before a poll.
 */
record PollInterceptor(
        MessageListenerContainer container,
        long maxPollIntervalNanos,
        RedeliveryQueue redeliveryQueue,
        CommonErrorHandler errorHandler)
        implements RecordInterceptor<Object, Object>, BatchInterceptor<Object, Object> {
    @Override
    public void setupThreadState(Consumer<?, ?> consumer) {
        PollContext.beginPoll(container, maxPollIntervalNanos);
        redeliveryQueue.redeliverDueRecords(
                (failedRecord, failure) -> errorHandler.handleOne(failure, failedRecord, consumer, container));
        requireNonNull(PollContext.findLatest()).resetDeadline();
    }

    @Override
    public void clearThreadState(Consumer<?, ?> consumer) {
        PollContext poll = PollContext.findLatest();
        if (poll != null) {
            poll.deferred = false;
        }
    }

    @Override
    public ConsumerRecord<Object, Object> intercept(
            ConsumerRecord<Object, Object> consumerRecord, Consumer<Object, Object> consumer) {
        return consumerRecord;
    }

    @Override
    public ConsumerRecords<Object, Object> intercept(
            ConsumerRecords<Object, Object> records, Consumer<Object, Object> consumer) {
        return records;
    }
}

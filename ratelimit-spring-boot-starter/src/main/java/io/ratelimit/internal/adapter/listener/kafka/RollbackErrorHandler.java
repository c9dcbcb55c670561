package io.ratelimit.internal.adapter.listener.kafka;

import java.util.List;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.kafka.listener.CommonErrorHandler;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.util.ReflectionUtils;

/**
 * The error handler for a transactional container that has no error handler of its own. It rethrows each failure, so
 * that the transaction is rolled back and the application's {@code AfterRollbackProcessor} receives the failed record.
 */
final class RollbackErrorHandler implements CommonErrorHandler {
    private static final Logger log = LoggerFactory.getLogger(KafkaMessageListenerContainer.class);

    @Override
    public boolean seeksAfterHandling() {
        return true;
    }

    /**
     * Seeks back to the records after the failed record, which the {@code AfterRollbackProcessor} does not receive, and
     * then rethrows {@code failure}.
     */
    @Override
    public void handleRemaining(
            Exception failure,
            List<ConsumerRecord<?, ?>> records,
            Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        RecordRewinder.seekToRecords(records.subList(1, records.size()), consumer);
        ReflectionUtils.rethrowRuntimeException(failure);
    }

    @Override
    public void handleBatch(
            Exception failure,
            ConsumerRecords<?, ?> batch,
            Consumer<?, ?> consumer,
            MessageListenerContainer container,
            Runnable invokeListener) {
        ReflectionUtils.rethrowRuntimeException(failure);
    }

    @Override
    public void handleOtherException(
            Exception failure, Consumer<?, ?> consumer, MessageListenerContainer container, boolean batchListener) {
        log.error("The Kafka consumer failed outside its listener", failure);
    }
}

package io.ratelimit.internal.adapter.listener.kafka;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.listener.DeliveryDeferredException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.common.TopicPartition;
import org.springframework.kafka.listener.BatchListenerFailedException;
import org.springframework.kafka.listener.CommonErrorHandler;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.support.TopicPartitionOffset;

/**
 * Handles a deferral by seeking the consumer back to the deferred records. Every other failure is passed to
 * {@code delegate}, the application's error handler, which never receives a deferral.
 */
record DeferringErrorHandler(CommonErrorHandler delegate, RecordRewinder rewinder) implements CommonErrorHandler {

    private static boolean isDeferring() {
        PollContext poll = PollContext.findLatest();
        return poll != null && poll.deferred;
    }

    /**
     * Returns true during a deferral. The container calls this method after each failure, and if the result is true, it
     * passes the remaining records of the poll to {@link #handleRemaining}.
     */
    @Override
    public boolean seeksAfterHandling() {
        return isDeferring() || delegate.seeksAfterHandling();
    }

    @Override
    public boolean isAckAfterHandle() {
        return !isDeferring() && delegate.isAckAfterHandle();
    }

    @Override
    public void handleRemaining(
            Exception failure,
            List<ConsumerRecord<?, ?>> records,
            Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        if (DeferralPolicy.findPauseNanos(failure).isEmpty()) {
            delegate.handleRemaining(failure, records, consumer, container);
            return;
        }
        rewinder.pausePartitions(failure, records.subList(0, 1), container);
        rewinder.rewindRecords(failure, records, consumer, container);
    }

    /**
     * Returns false for a deferral, so that the container retains {@code failedRecord} and redelivers it. A deferral
     * reaches this method only if an interceptor has thrown it.
     */
    @Override
    public boolean handleOne(
            Exception failure,
            ConsumerRecord<?, ?> failedRecord,
            Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        if (DeferralPolicy.findPauseNanos(failure).isEmpty()) {
            return delegate.handleOne(failure, failedRecord, consumer, container);
        }
        rewinder.pausePartitions(failure, List.of(failedRecord), container);
        return false;
    }

    @Override
    public void handleBatch(
            Exception failure,
            ConsumerRecords<?, ?> batch,
            Consumer<?, ?> consumer,
            MessageListenerContainer container,
            Runnable invokeListener) {
        if (DeferralPolicy.findPauseNanos(failure).isPresent()) {
            deferBatch(failure, batch, consumer, container);
            return;
        }
        BatchRetry retry = new BatchRetry(invokeListener, consumer, container);
        delegate.handleBatch(failure, batch, consumer, container, retry);
        retry.findDeferral().ifPresent(deferral -> deferBatch(deferral, batch, consumer, container));
    }

    @Override
    public <K, V> ConsumerRecords<K, V> handleBatchAndReturnRemaining(
            Exception failure,
            ConsumerRecords<?, ?> batch,
            Consumer<?, ?> consumer,
            MessageListenerContainer container,
            Runnable invokeListener) {
        BatchRetry retry = new BatchRetry(invokeListener, consumer, container);
        ConsumerRecords<K, V> remainingRecords =
                delegate.handleBatchAndReturnRemaining(failure, batch, consumer, container, retry);
        retry.findDeferral().ifPresent(deferral -> deferBatch(deferral, batch, consumer, container));
        return remainingRecords;
    }

    private void deferBatch(
            Exception failure,
            ConsumerRecords<?, ?> batch,
            Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        List<ConsumerRecord<?, ?>> records = new ArrayList<>();
        batch.forEach(records::add);
        List<ConsumerRecord<?, ?>> unprocessedRecords =
                records.subList(findFirstUnprocessedIndex(failure, records), records.size());
        rewinder.pausePartitions(failure, unprocessedRecords, container);
        rewinder.rewindRecords(failure, unprocessedRecords, consumer, container);
    }

    /**
     * Returns the index of the record that a {@link BatchListenerFailedException} in {@code failure} identifies, or 0
     * if there is no such record. Always returns 0 in a transaction, because the rollback also undoes the processing of
     * the earlier records.
     */
    private static int findFirstUnprocessedIndex(Exception failure, List<ConsumerRecord<?, ?>> records) {
        return requireNonNull(PollContext.findLatest()).transaction != null
                ? 0
                : DeliveryDeferredException.findCause(failure, BatchListenerFailedException.class)
                        .map(batchFailure -> batchFailure.getRecord() != null
                                ? records.indexOf(batchFailure.getRecord())
                                : batchFailure.getIndex())
                        .filter(index -> index >= 0 && index < records.size())
                        .orElse(0);
    }

    @Override
    public void handleOtherException(
            Exception failure, Consumer<?, ?> consumer, MessageListenerContainer container, boolean batchListener) {
        delegate.handleOtherException(failure, consumer, container, batchListener);
    }

    @Override
    public boolean deliveryAttemptHeader() {
        return delegate.deliveryAttemptHeader();
    }

    @Override
    public int deliveryAttempt(TopicPartitionOffset offset) {
        return delegate.deliveryAttempt(offset);
    }

    @Override
    public void clearThreadState() {
        PollContext.clearIfStopped();
        delegate.clearThreadState();
    }

    @Override
    public void clearThreadStateFor(Collection<TopicPartition> partitions) {
        delegate.clearThreadStateFor(partitions);
    }

    @Override
    public void setAckAfterHandle(boolean ack) {
        delegate.setAckAfterHandle(ack);
    }

    @Override
    public void onPartitionsAssigned(
            Consumer<?, ?> consumer, Collection<TopicPartition> partitions, Runnable publishPause) {
        delegate.onPartitionsAssigned(consumer, partitions, publishPause);
    }
}

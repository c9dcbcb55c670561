package io.ratelimit.internal.adapter.listener.kafka;

import io.ratelimit.internal.engine.RateLimitEngine;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiPredicate;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.springframework.core.log.LogAccessor;
import org.springframework.kafka.KafkaException;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.kafka.listener.SeekUtils;

/** Makes a consumer fetch deferred records again, after a pause. */
final class RecordRewinder {
    private static final LogAccessor log = new LogAccessor(RecordRewinder.class);

    private final RateLimitEngine engine;
    private final boolean asyncAcks;
    private final Map<TopicPartition, Long> deferredOffsets = new ConcurrentHashMap<>();

    RecordRewinder(RateLimitEngine engine, boolean asyncAcks) {
        this.engine = engine;
        this.asyncAcks = asyncAcks;
    }

    /**
     * Seeks to the first of {@code records} in each partition. Marks any current transaction as rollback-only, so that
     * it is rolled back without a logged error.
     */
    void rewindRecords(
            Exception failure,
            List<ConsumerRecord<?, ?>> records,
            Consumer<?, ?> consumer,
            MessageListenerContainer container) {
        PollContext poll = PollContext.findLatest();
        if (poll != null) {
            poll.deferred = true;
            if (poll.transaction != null) {
                poll.transaction.setRollbackOnly();
            }
        }
        if (asyncAcks) {
            // With asynchronous acks, the container stops waiting for the acknowledgments of these records only when it
            // catches the exception that seekOrRecover throws.
            BiPredicate<ConsumerRecord<?, ?>, Exception> neverSkip = (_, _) -> false;
            SeekUtils.seekOrRecover(
                    failure, records, consumer, container, false, neverSkip, log, KafkaException.Level.DEBUG);
        } else {
            seekToRecords(records, consumer);
        }
    }

    static void seekToRecords(List<ConsumerRecord<?, ?>> records, Consumer<?, ?> consumer) {
        SeekUtils.doSeeks(records, consumer, null, false, (_, _) -> false, log);
    }

    /**
     * Pauses the partitions of {@code records}, and schedules their resumption. The consumer continues to poll in the
     * meantime. Skips each partition that the application has paused, so that only the application resumes it.
     */
    void pausePartitions(
            Exception failure, List<? extends ConsumerRecord<?, ?>> records, MessageListenerContainer container) {
        ConsumerRecord<?, ?> firstRecord = records.getFirst();
        Long previousOffset = deferredOffsets.put(
                new TopicPartition(firstRecord.topic(), firstRecord.partition()), firstRecord.offset());
        long pauseNanos = previousOffset != null && previousOffset == firstRecord.offset()
                ? DeferralPolicy.computeRepeatedPauseNanos(
                        failure, engine.getTicker().now())
                : DeferralPolicy.findPauseNanos(failure).orElseThrow();
        if (pauseNanos == 0 || !container.isRunning()) {
            return;
        }
        List<TopicPartition> partitions = records.stream()
                .map(consumerRecord -> new TopicPartition(consumerRecord.topic(), consumerRecord.partition()))
                .distinct()
                .filter(partition -> !container.isPartitionPauseRequested(partition))
                .toList();
        partitions.forEach(container::pausePartition);
        engine.getTicker()
                .after(pauseNanos)
                .thenRunAsync(
                        () -> partitions.forEach(container::resumePartition),
                        task -> engine.getCallbackExecutor().execute(task, true));
    }
}

package io.ratelimit.internal.adapter.listener.kafka;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.ratelimit.spi.Ticker;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.support.Acknowledgment;

/**
 * Holds the deferred records of an asynchronous listener: a method that returns a future or a publisher, or a Kotlin
 * suspending function.
 *
 * <p>Spring Kafka acknowledges the record when such a listener fails, so the consumer cannot seek back to it. This
 * queue keeps the record unacknowledged instead, so the consumer stays paused and continues to poll. The record is
 * redelivered on the consumer thread before a later poll.
 */
final class RedeliveryQueue {
    private final ThreadLocal<Queue<Entry>> queues = ThreadLocal.withInitial(
            () -> new PriorityBlockingQueue<>(16, Comparator.comparingLong(entry -> entry.sequence)));
    private final Cache<Acknowledgment, Entry> entries =
            Caffeine.newBuilder().weakKeys().executor(Runnable::run).build();
    private final AtomicLong sequenceGenerator = new AtomicLong();
    private final Ticker ticker;

    /**
     * One delivery of a record or batch. {@code acknowledgment} is set only while the entry is queued, because that
     * strong reference prevents {@link #entries} from evicting its weak key.
     */
    private final class Entry {
        final long sequence = sequenceGenerator.incrementAndGet();
        final Queue<Entry> queue = queues.get();
        final List<? extends ConsumerRecord<?, ?>> records;
        final Consumer<Acknowledgment> listener;

        @Nullable
        Acknowledgment acknowledgment;

        long dueAt;
        boolean deferredBefore;

        Entry(List<? extends ConsumerRecord<?, ?>> records, Consumer<Acknowledgment> listener) {
            this.records = records;
            this.listener = listener;
        }

        void enqueue(Acknowledgment pendingAcknowledgment, long pauseNanos) {
            acknowledgment = pendingAcknowledgment;
            dueAt = ticker.now() + pauseNanos;
            queue.add(this);
        }
    }

    RedeliveryQueue(Ticker ticker) {
        this.ticker = ticker;
    }

    /** Calls {@code listener} now, or queues it behind this consumer's deferred records. */
    void deliverInOrder(
            List<? extends ConsumerRecord<?, ?>> records,
            Acknowledgment acknowledgment,
            Consumer<Acknowledgment> listener) {
        Entry entry = new Entry(records, listener);
        entries.put(acknowledgment, entry);
        if (entry.queue.isEmpty()) {
            callListener(entry, acknowledgment);
        } else {
            entry.enqueue(acknowledgment, 0);
        }
    }

    private void callListener(Entry entry, Acknowledgment acknowledgment) {
        try {
            DeliveryListener.invokeListener(() -> entry.listener.accept(acknowledgment));
        } catch (RuntimeException failure) {
            if (!tryDefer(acknowledgment, failure)) {
                throw failure;
            }
        }
    }

    boolean isTracking(@Nullable Acknowledgment acknowledgment) {
        return acknowledgment != null && entries.getIfPresent(acknowledgment) != null;
    }

    /**
     * Queues the delivery of {@code acknowledgment} for redelivery. Returns false if {@code failure} is not a deferral,
     * or if this queue does not track the delivery. This method is thread-safe.
     */
    boolean tryDefer(@Nullable Acknowledgment acknowledgment, Throwable failure) {
        Entry entry = acknowledgment == null ? null : entries.getIfPresent(acknowledgment);
        Optional<Long> pauseNanos = DeferralPolicy.findPauseNanos(failure);
        if (entry == null || pauseNanos.isEmpty()) {
            return false;
        }
        long delayNanos = entry.deferredBefore
                ? DeferralPolicy.computeRepeatedPauseNanos(failure, ticker.now())
                : pauseNanos.get();
        entry.deferredBefore = true;
        entry.enqueue(requireNonNull(acknowledgment), delayNanos);
        return true;
    }

    /**
     * Redelivers the records of the current consumer thread that are due, and stops when a record is deferred again.
     *
     * @param recoverer receives each record for which the listener throws an exception, and returns whether the
     *     application has recovered the record
     */
    void redeliverDueRecords(BiPredicate<ConsumerRecord<?, ?>, Exception> recoverer) {
        Queue<Entry> queue = queues.get();
        long lastSequence = 0;
        for (Entry entry = queue.peek();
                entry != null && entry.sequence > lastSequence && entry.dueAt <= ticker.now();
                entry = queue.peek()) {
            queue.remove(entry);
            lastSequence = entry.sequence;
            Acknowledgment acknowledgment = requireNonNull(entry.acknowledgment);
            entry.acknowledgment = null;
            try {
                callListener(entry, acknowledgment);
            } catch (RuntimeException failure) {
                if (entry.records.stream().allMatch(failedRecord -> recoverer.test(failedRecord, failure))) {
                    acknowledgment.acknowledge();
                } else {
                    entry.enqueue(acknowledgment, 0);
                }
            }
        }
    }

    /**
     * Discards the queued records of {@code revokedPartitions}. The next consumer that is assigned a partition fetches
     * those records again from the committed offset.
     */
    void discardRevokedRecords(Collection<TopicPartition> revokedPartitions) {
        queues.get()
                .removeIf(entry -> entry.records.stream()
                        .allMatch(consumerRecord -> revokedPartitions.contains(
                                new TopicPartition(consumerRecord.topic(), consumerRecord.partition()))));
    }
}

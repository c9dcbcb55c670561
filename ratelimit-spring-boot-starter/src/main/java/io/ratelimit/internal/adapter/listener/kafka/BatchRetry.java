package io.ratelimit.internal.adapter.listener.kafka;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.WakeupException;
import org.jspecify.annotations.Nullable;
import org.springframework.kafka.listener.ListenerUtils;
import org.springframework.kafka.listener.MessageListenerContainer;

/**
 * The callback that the application's error handler runs to retry a failed batch. A deferral during a retry must not
 * count as a failed attempt. Spring's error handler has paused the consumer, so this callback polls until the deferral
 * ends, and then invokes the listener again.
 */
final class BatchRetry implements Runnable {
    private final Runnable invokeListener;
    private final Consumer<?, ?> consumer;
    private final MessageListenerContainer container;
    private @Nullable Exception deferral;

    BatchRetry(Runnable invokeListener, Consumer<?, ?> consumer, MessageListenerContainer container) {
        this.invokeListener = invokeListener;
        this.consumer = consumer;
        this.container = container;
    }

    /**
     * Returns the deferral that made {@link #run} return without processing the batch, or an empty result if there was
     * no such deferral.
     */
    Optional<Exception> findDeferral() {
        return Optional.ofNullable(deferral);
    }

    @Override
    public void run() {
        Set<TopicPartition> assignment = Set.copyOf(consumer.assignment());
        while (true) {
            if (isPaused()) {
                requireNonNull(PollContext.findLatest()).resetDeadline();
            }
            try {
                invokeListener.run();
                return;
            } catch (RuntimeException failure) {
                long pauseNanos = DeferralPolicy.findPauseNanos(failure).orElseThrow(() -> failure);
                if (!pollWhilePaused(pauseNanos) || !consumer.assignment().containsAll(assignment)) {
                    deferral = failure;
                    return;
                }
            }
        }
    }

    private boolean isPaused() {
        return consumer.paused().containsAll(consumer.assignment());
    }

    /**
     * Polls the paused consumer for {@code pauseNanos}. Returns false if the consumer is not paused, because a poll
     * would then fetch records. Also returns false if the wait is interrupted or the container is stopping.
     */
    private boolean pollWhilePaused(long pauseNanos) {
        if (!isPaused()) {
            return false;
        }
        try {
            ListenerUtils.conditionalSleepWithPoll(
                    container::isRunning, TimeUnit.NANOSECONDS.toMillis(pauseNanos), consumer);
            consumer.poll(Duration.ZERO);
            return container.isRunning();
        } catch (WakeupException e) {
            return false;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return false;
        }
    }
}

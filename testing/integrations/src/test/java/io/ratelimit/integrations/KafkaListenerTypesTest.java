package io.ratelimit.integrations;

import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import ch.qos.logback.classic.Level;
import io.ratelimit.RateLimitException;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.RateLimited;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.kafka.annotation.KafkaHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.listener.BatchListenerFailedException;
import org.springframework.kafka.support.Acknowledgment;
import reactor.core.publisher.Mono;

/**
 * Tests that each type of Kafka listener drains a backlog of three times its limit, when the wait for a permit is
 * longer than the maximum poll interval.
 */
@ExtendWith(OutputCaptureExtension.class)
class KafkaListenerTypesTest {
    private static final int MESSAGE_COUNT = 30;

    /** Long enough for the ten transactions of one window on a busy machine, because a limit does not shorten them. */
    private static final Duration MAX_POLL_INTERVAL = Duration.ofSeconds(12);

    private static final List<String> LISTENER_NAMES = List.of(
            "defaults",
            "errorHandler",
            "noSeeks",
            "autoCommit",
            "manualAck",
            "asyncAcks",
            "future",
            "mono",
            "twoThreads",
            "retryableTopic",
            "batch",
            "transaction",
            "batchTransaction",
            "nested",
            "nestedWait",
            "nestedBatch",
            "nestedMono",
            "nestedFuture",
            "nestedTransaction",
            "handlerMethod");

    static class Provider {
        @RateLimited(
                name = "provider",
                key = "#listener",
                limit = 10,
                window = "1m",
                algorithm = Algorithm.FIXED_WINDOW)
        public void call(String listener) {}

        @RateLimited(
                name = "waiting",
                key = "#listener",
                limit = 10,
                window = "1m",
                algorithm = Algorithm.FIXED_WINDOW,
                maxWait = "5m")
        public void waitAndCall(String listener) {}
    }

    static class Listeners {
        @Autowired
        MessageRecorder recorder;

        @Autowired
        Provider provider;

        @Autowired
        KafkaFactories factories;

        @KafkaListener(id = "defaults", topics = "defaults")
        @RateLimited(name = "defaults", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeDefaults(String message) {
            recorder.recordMessage("defaults", message);
        }

        @KafkaListener(
                id = "errorHandler",
                topics = "errorHandler",
                containerFactory = "noRetries",
                errorHandler = "suppressingErrorHandler")
        @RateLimited(name = "errorHandler", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeErrorHandler(String message) {
            recorder.recordMessage("errorHandler", message);
        }

        @KafkaListener(id = "noSeeks", topics = "noSeeks", containerFactory = "noSeeks")
        @RateLimited(name = "noSeeks", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeNoSeeks(String message) {
            recorder.recordMessage("noSeeks", message);
        }

        @KafkaListener(
                id = "autoCommit",
                topics = "autoCommit",
                containerFactory = "noSeeks",
                properties = {"enable.auto.commit=true", "auto.commit.interval.ms=100"})
        @RateLimited(name = "autoCommit", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeAutoCommit(String message) {
            recorder.recordMessage("autoCommit", message);
        }

        @KafkaListener(id = "manualAck", topics = "manualAck", ackMode = "MANUAL")
        @RateLimited(name = "manualAck", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeManualAck(String message, Acknowledgment acknowledgment) {
            recorder.recordMessage("manualAck", message);
            acknowledgment.acknowledge();
        }

        @KafkaListener(id = "asyncAcks", topics = "asyncAcks", containerFactory = "asyncAcks")
        @RateLimited(name = "asyncAcks", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeAsyncAcks(String message, Acknowledgment acknowledgment) {
            recorder.recordMessage("asyncAcks", message);
            CompletableFuture.runAsync(acknowledgment::acknowledge);
        }

        @KafkaListener(id = "future", topics = "future")
        @RateLimited(name = "future", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public CompletableFuture<Void> consumeFuture(String message) {
            recorder.recordMessage("future", message);
            return completedFuture(null);
        }

        @KafkaListener(id = "mono", topics = "mono")
        @RateLimited(name = "mono", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public Mono<Void> consumeMono(String message) {
            return Mono.fromRunnable(() -> recorder.recordMessage("mono", message));
        }

        @KafkaListener(id = "twoThreads", topics = "twoThreads", concurrency = "2")
        @RateLimited(name = "twoThreads", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeTwoThreads(String message) {
            recorder.recordMessage("twoThreads", message);
        }

        @RetryableTopic(attempts = "2", autoStartDltHandler = "false")
        @KafkaListener(id = "retryableTopic", topics = "retryableTopic")
        @RateLimited(name = "retryableTopic", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeRetryableTopic(String message) {
            recorder.recordMessage("retryableTopic", message);
        }

        @KafkaListener(
                id = "batch",
                topics = "batch",
                batch = "true",
                containerFactory = "noRetries",
                properties = "max.poll.records=5")
        @RateLimited(
                name = "batch",
                limit = 10,
                window = "1m",
                algorithm = Algorithm.FIXED_WINDOW,
                cost = "#messages.size()")
        public void consumeBatch(List<String> messages) {
            messages.forEach(message -> recorder.recordMessage("batch", message));
        }

        @KafkaListener(id = "transaction", topics = "transaction", containerFactory = "transactional")
        @RateLimited(name = "transaction", limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consumeTransaction(String message) {
            recorder.recordMessage("transaction", message);
        }

        @KafkaListener(
                id = "batchTransaction",
                topics = "batchTransaction",
                batch = "true",
                containerFactory = "transactional",
                properties = "max.poll.records=5")
        @RateLimited(
                name = "batchTransaction",
                limit = 10,
                window = "1m",
                algorithm = Algorithm.FIXED_WINDOW,
                cost = "#messages.size()")
        public void consumeBatchTransaction(List<String> messages) {
            messages.forEach(message -> recorder.recordMessage("batchTransaction", message));
        }

        @KafkaListener(
                id = "nested",
                topics = "nested",
                containerFactory = "noRetries",
                errorHandler = "suppressingErrorHandler")
        public void consumeNested(String message) {
            provider.call("nested");
            recorder.recordMessage("nested", message);
        }

        @KafkaListener(id = "nestedWait", topics = "nestedWait", containerFactory = "noRetries")
        public void consumeNestedWait(String message) {
            provider.waitAndCall("nestedWait");
            recorder.recordMessage("nestedWait", message);
        }

        @KafkaListener(id = "nestedBatch", topics = "nestedBatch", batch = "true", containerFactory = "noRetries")
        public void consumeNestedBatch(List<String> messages) {
            for (int index = 0; index < messages.size(); index++) {
                try {
                    provider.call("nestedBatch");
                } catch (RateLimitException e) {
                    throw new BatchListenerFailedException("The provider's limit is exceeded", e, index);
                }
                recorder.recordMessage("nestedBatch", messages.get(index));
            }
        }

        @KafkaListener(id = "nestedTransaction", topics = "nestedTransaction", containerFactory = "transactional")
        public void consumeNestedTransaction(String message) {
            factories.sendInTransaction("output", message);
            provider.call("nestedTransaction");
            recorder.recordMessage("nestedTransaction", message);
        }

        @KafkaListener(id = "nestedMono", topics = "nestedMono", containerFactory = "noRetries")
        public Mono<Void> consumeNestedMono(String message) {
            return Mono.fromRunnable(() -> {
                provider.call("nestedMono");
                recorder.recordMessage("nestedMono", message);
            });
        }

        @KafkaListener(
                id = "nestedFuture",
                topics = "nestedFuture",
                containerFactory = "noSeeks",
                errorHandler = "suppressingErrorHandler")
        public CompletableFuture<Void> consumeNestedFuture(String message) {
            return CompletableFuture.runAsync(
                    () -> {
                        provider.call("nestedFuture");
                        recorder.recordMessage("nestedFuture", message);
                    },
                    Runnable::run);
        }

        @KafkaListener(id = "output", topics = "output")
        public void consumeOutput(String message) {
            recorder.recordMessage("output", message);
        }
    }

    @KafkaListener(id = "handlerMethod", topics = "handlerMethod")
    static class Handlers {
        @Autowired
        MessageRecorder recorder;

        @KafkaHandler
        @RateLimited(limit = 10, window = "1m", algorithm = Algorithm.FIXED_WINDOW)
        public void consume(String message) {
            recorder.recordMessage("handlerMethod", message);
        }
    }

    @Test
    void noRecordIsSkippedOrReorderedAndNoConsumerLeavesItsGroup(CapturedOutput output) {
        LISTENER_NAMES.forEach(topic -> KafkaBroker.fillTopic(topic, 2, MESSAGE_COUNT));
        KafkaBroker.fillTopic("output", 1, 0);
        try (IntegrationApp app = KafkaBroker.startApp(
                        List.of(Provider.class, Listeners.class, Handlers.class),
                        "spring.kafka.consumer.max-poll-interval=" + MAX_POLL_INTERVAL);
                LogCapture errors = new LogCapture(Level.ERROR)) {
            MessageRecorder recorder = app.getBean(MessageRecorder.class);
            waitUntilAsserted(() -> assertEachProcessedAndCommitted(recorder, 10));
            await().during(MAX_POLL_INTERVAL.plusSeconds(1))
                    .atMost(MAX_POLL_INTERVAL.multipliedBy(3))
                    .untilAsserted(() -> assertThat(LISTENER_NAMES)
                            .allSatisfy(listenerName -> assertThat(recorder.getCount(listenerName))
                                    .as(listenerName)
                                    .isEqualTo(10)));

            app.clock().advanceTime(Duration.ofMinutes(1));
            waitUntilAsserted(() -> assertEachProcessedAndCommitted(recorder, 20));
            waitUntilAsserted(() -> {
                app.clock().advanceTime(Duration.ofSeconds(2));
                assertThat(LISTENER_NAMES)
                        .as("unfinished listeners, with the errors %s", errors.getMessages())
                        .noneMatch(listenerName -> recorder.getCount(listenerName) < MESSAGE_COUNT);
            });
            waitUntilAsserted(() -> assertEachProcessedAndCommitted(recorder, MESSAGE_COUNT));

            LISTENER_NAMES.forEach(listenerName ->
                    KafkaBroker.assertProcessedOnceInOrder(recorder.getIndexes(listenerName), 2, MESSAGE_COUNT));
            waitUntilAsserted(
                    () -> KafkaBroker.assertProcessedOnceInOrder(recorder.getIndexes("output"), 2, MESSAGE_COUNT));
            assertThat(recorder.getFailures()).isEmpty();
            assertThat(errors.getMessages()).isEmpty();
            assertThat(output).doesNotContain("poll timeout has expired");
            assertThat(app.getStatistics("defaults").allowedCount.sum()).isEqualTo(MESSAGE_COUNT);
            assertThat(app.getStatistics("defaults").getCheckCount()).isEqualTo(MESSAGE_COUNT);
        }
    }

    private static void assertEachProcessedAndCommitted(MessageRecorder recorder, int expectedCount) {
        assertThat(LISTENER_NAMES).allSatisfy(listenerName -> {
            assertThat(recorder.getCount(listenerName))
                    .as("processed by " + listenerName)
                    .isEqualTo(expectedCount);
            // The offsets of a partially processed batch are committed with a later batch.
            assertThat(KafkaBroker.sumCommittedOffsets(listenerName))
                    .as("committed by " + listenerName)
                    .isBetween(listenerName.equals("nestedBatch") ? 0L : expectedCount, (long) expectedCount);
        });
    }
}

package io.ratelimit.integrations;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.failedFuture;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.InstanceOfAssertFactories.THROWABLE;
import static org.awaitility.Awaitility.await;

import ch.qos.logback.classic.Level;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.kafka.common.TopicPartition;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.Assert;

/**
 * Tests a rate-limited Kafka listener during a shutdown, a rebalance and a store outage, and when the listener throws.
 */
class KafkaFaultsTest {
    private static final String LIMIT_PROPERTIES =
            "ratelimit.limits.records.limit=10\nratelimit.limits.records.window=1m\nratelimit.limits.records.algorithm=fixed-window";

    private final String topic = UUID.randomUUID().toString();

    /** A listener that throws an exception for the message that equals the {@code failing} property. */
    static class RecordListener {
        @Autowired
        MessageRecorder recorder;

        @Value("${failing:}")
        String failingMessage;

        @KafkaListener(id = "${topic}", topics = "${topic}", containerFactory = "${factory:noRetries}")
        @RateLimited(name = "records")
        public void consume(String message) {
            recorder.recordMessage(message.equals(failingMessage) ? "failed" : "processed", message);
            Assert.state(!message.equals(failingMessage), "The message cannot be processed");
        }

        public void divert(String message) {
            recorder.recordMessage("diverted", message);
        }
    }

    static class FailingBatchListener {
        @Autowired
        MessageRecorder recorder;

        @KafkaListener(id = "${topic}", topics = "${topic}", containerFactory = "twoRetries", batch = "true")
        @RateLimited(name = "records", cost = "10")
        public void consume(List<String> messages) {
            recorder.recordMessage("failed", messages.getFirst());
            throw new IllegalStateException("The batch cannot be processed");
        }
    }

    static class TwoCallListener {
        @Autowired
        MessageRecorder recorder;

        @Autowired
        TwoCallProvider provider;

        @KafkaListener(id = "${topic}", topics = "${topic}", containerFactory = "noRetries")
        public void consume(String message) {
            provider.call();
            provider.call();
            recorder.recordMessage("processed", message);
        }
    }

    static class TwoCallProvider {
        @RateLimited(limit = 2, window = "20s")
        public void call() {}
    }

    static class FailingFutureListener {
        @Autowired
        MessageRecorder recorder;

        @KafkaListener(
                id = "${topic}",
                topics = "${topic}",
                containerFactory = "noRetries",
                errorHandler = "${handler}")
        public CompletableFuture<Void> consume(String message) {
            return message.equals("1")
                    ? failedFuture(new IllegalStateException("The message cannot be processed"))
                    : completedFuture(null);
        }
    }

    static class AsyncListener {
        @Async
        @KafkaListener(id = "${topic}", topics = "${topic}")
        @RateLimited(name = "records")
        public void consume(String message) {}
    }

    private IntegrationApp startApp(Class<?> listenerClass, String... properties) {
        return KafkaBroker.startApp(
                List.of(listenerClass), LIMIT_PROPERTIES, "topic=" + topic, String.join("\n", properties));
    }

    private String toRedisProperties(int port) {
        return "spring.application.name=" + topic + "\nratelimit.store=redis\nratelimit.redis.url=redis://127.0.0.1:"
                + port;
    }

    private static List<Integer> getProcessedIndexes(IntegrationApp app) {
        return app.getBean(MessageRecorder.class).getIndexes("processed");
    }

    @Test
    void shutdownCancelsWaitAndLeavesRecordUncommitted() {
        KafkaBroker.fillTopic(topic, 1, 15);
        IntegrationApp firstApp = startApp(
                RecordListener.class,
                "ratelimit.limits.records.window=2s",
                "spring.kafka.consumer.max-poll-interval=5m");
        List<Integer> processedIndexes = getProcessedIndexes(firstApp);
        try (LogCapture warnings = new LogCapture(Level.WARN);
                firstApp) {
            waitUntil(() -> processedIndexes.size() == 10
                    && firstApp.getBean(RateLimitEngine.class).getWaiterCount() == 1);
            firstApp.close();
            assertThat(warnings.getMessages()).isEmpty();
        }
        assertThat(processedIndexes).hasSize(10);
        assertThat(KafkaBroker.sumCommittedOffsets(topic)).isEqualTo(10);

        try (IntegrationApp secondApp = startApp(RecordListener.class)) {
            waitUntilAsserted(
                    () -> assertThat(getProcessedIndexes(secondApp)).isEqualTo(MessageRecorder.listIndexes(10, 15)));
        }
    }

    /**
     * Advances the clocks by one second at a time. After a single large step, a consumer that had been rejected just
     * before the step would start its pause late, and miss a whole window.
     */
    private static void advanceClocksTo(Instant time, IntegrationApp... apps) {
        waitUntil(() -> {
            Stream.of(apps).forEach(app -> app.clock().advanceTime(Duration.ofSeconds(1)));
            return apps[0].clock().now() >= Ticker.nanos(time);
        });
    }

    @Test
    void pausedConsumerRebalancesPartitionsAndSharesLimit() {
        KafkaBroker.fillTopic(topic, 4, 40);
        String redisProperties = toRedisProperties(RedisServer.getShared().getPort());
        try (IntegrationApp firstApp = startApp(RecordListener.class, redisProperties)) {
            waitUntil(() -> getProcessedIndexes(firstApp).size() == 10);
            MessageListenerContainer container =
                    firstApp.getBean(KafkaListenerEndpointRegistry.class).getListenerContainer(topic);
            waitUntil(() -> container.isPartitionPaused(new TopicPartition(topic, 0))
                    || container.isPartitionPaused(new TopicPartition(topic, 3)));
            try (IntegrationApp secondApp = startApp(RecordListener.class, redisProperties)) {
                waitUntil(() -> container.getAssignedPartitions().size() == 2);
                for (int expectedCount = 20; expectedCount <= 40; expectedCount += 10) {
                    int expectedTotal = expectedCount;
                    advanceClocksTo(
                            IntegrationApp.START_TIME.plusSeconds(60L * expectedCount / 10 - 1), firstApp, secondApp);
                    waitUntilAsserted(
                            () -> assertThat(getProcessedIndexes(firstApp).size()
                                            + getProcessedIndexes(secondApp).size())
                                    .isEqualTo(expectedTotal));
                }

                KafkaBroker.assertProcessedOnceInOrder(
                        Stream.concat(getProcessedIndexes(firstApp).stream(), getProcessedIndexes(secondApp).stream())
                                .toList(),
                        4,
                        40);
            }
        }
    }

    @Test
    void storeOutageWithDenyPolicyDelaysRecordsWithoutLoss() throws IOException {
        KafkaBroker.fillTopic(topic, 1, 20);
        try (FaultInjectingProxy proxy =
                        new FaultInjectingProxy(RedisServer.getShared().getPort());
                IntegrationApp app = startApp(
                        RecordListener.class, toRedisProperties(proxy.getPort()), "ratelimit.on-store-failure=deny")) {
            waitUntil(() -> getProcessedIndexes(app).size() == 10);
            proxy.refuseConnections();
            waitUntil(() -> app.getBean(BucketStore.class).getStatus().degraded());
            app.advanceUntil(
                    () -> app.clock().now() > Ticker.nanos(IntegrationApp.START_TIME.plus(Duration.ofMinutes(3))));
            assertThat(getProcessedIndexes(app)).hasSize(10);

            proxy.forwardConnections();
            app.advanceUntil(() -> getProcessedIndexes(app).size() == 20);

            assertThat(getProcessedIndexes(app)).isEqualTo(MessageRecorder.listIndexes(0, 20));
            assertThat(app.getBean(MessageRecorder.class).getFailures()).isEmpty();
        }
    }

    @Test
    void recordWithCostAboveCapacityGoesToErrorHandler() {
        KafkaBroker.fillTopic(topic, 1, 3);
        try (IntegrationApp app =
                startApp(RecordListener.class, "ratelimit.limits.records.cost=#message == '1' ? 11 : 1")) {
            waitUntilAsserted(() -> assertThat(getProcessedIndexes(app)).containsExactly(0, 2));

            assertThat(app.getBean(MessageRecorder.class).getFailures())
                    .singleElement(THROWABLE)
                    .hasRootCauseInstanceOf(RateLimitExceededException.class);
        }
    }

    @Test
    void zeroLimitPausesConsumerWithoutLosingRecords() {
        KafkaBroker.fillTopic(topic, 1, 3);
        try (IntegrationApp app = startApp(RecordListener.class, "ratelimit.limits.records.limit=0")) {
            MessageListenerContainer container =
                    app.getBean(KafkaListenerEndpointRegistry.class).getListenerContainer(topic);
            waitUntil(() -> container.isPartitionPaused(new TopicPartition(topic, 0)));

            assertThat(app.getBean(MessageRecorder.class).getFailures()).isEmpty();
            assertThat(KafkaBroker.sumCommittedOffsets(topic)).isZero();
        }
    }

    @ParameterizedTest
    @CsvSource({"0s, 10, 2", "30s, 10, 2", "2m, 12, 0"})
    void fallbackReceivesRecordsThatWouldExceedMaxWait(String maxWait, int processedCount, int divertedCount) {
        KafkaBroker.fillTopic(topic, 1, 12);
        try (IntegrationApp app = startApp(
                RecordListener.class,
                "ratelimit.limits.records.fallback-method=divert",
                "ratelimit.limits.records.max-wait=" + maxWait)) {
            MessageRecorder recorder = app.getBean(MessageRecorder.class);
            waitUntil(() -> KafkaBroker.sumCommittedOffsets(topic) == 10 + divertedCount);
            app.advanceUntil(() -> KafkaBroker.sumCommittedOffsets(topic) == 12);

            assertThat(getProcessedIndexes(app)).isEqualTo(MessageRecorder.listIndexes(0, processedCount));
            assertThat(recorder.getIndexes("diverted")).isEqualTo(MessageRecorder.listIndexes(processedCount, 12));
        }
    }

    @ParameterizedTest
    @CsvSource({"twoRetries, 3", "transactional, 2", "noSeeks, 1"})
    void failingRecordGetsConfiguredAttemptCount(String factoryName, int attemptCount) {
        KafkaBroker.fillTopic(topic, 1, 15);
        try (IntegrationApp app = startApp(RecordListener.class, "factory=" + factoryName, "failing=9")) {
            MessageRecorder recorder = app.getBean(MessageRecorder.class);
            waitUntil(() -> recorder.getCount("failed") == 1);
            app.advanceUntil(() -> getProcessedIndexes(app).contains(14));

            assertThat(getProcessedIndexes(app)).containsExactly(0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 14);
            assertThat(recorder.getCount("failed")).isEqualTo(attemptCount);
            assertThat(recorder.getFailures())
                    .singleElement(THROWABLE)
                    .hasRootCauseInstanceOf(IllegalStateException.class);
        }
    }

    @Test
    void deferralDuringBatchRetriesConsumesNoAttempt() {
        KafkaBroker.fillTopic(topic, 1, 1);
        try (IntegrationApp app = startApp(FailingBatchListener.class)) {
            MessageRecorder recorder = app.getBean(MessageRecorder.class);
            for (int attemptCount = 1; attemptCount <= 2; attemptCount++) {
                int expectedCount = attemptCount;
                await().during(Duration.ofMillis(300))
                        .atMost(Duration.ofSeconds(30))
                        .until(() -> recorder.getCount("failed") == expectedCount);
                assertThat(recorder.getFailures()).isEmpty();
                app.clock().advanceTime(Duration.ofMinutes(1));
            }
            waitUntil(() -> recorder.getFailures().size() == 1);

            assertThat(recorder.getCount("failed")).isEqualTo(3);
        }
    }

    @Test
    void listenerThatAcquiresTwoPermitsMakesProgress() {
        KafkaBroker.fillTopic(topic, 1, 3);
        try (IntegrationApp app =
                KafkaBroker.startApp(List.of(TwoCallListener.class, TwoCallProvider.class), "topic=" + topic)) {
            waitUntil(() -> getProcessedIndexes(app).size() == 1);

            app.advanceUntil(() -> getProcessedIndexes(app).size() == 3);

            assertThat(getProcessedIndexes(app)).containsExactly(0, 1, 2);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "suppressingErrorHandler"})
    void asyncListenerFailureReachesErrorHandler(String handlerName) {
        KafkaBroker.fillTopic(topic, 1, 3);
        try (IntegrationApp app = startApp(FailingFutureListener.class, "handler=" + handlerName)) {
            waitUntil(() -> KafkaBroker.sumCommittedOffsets(topic) == 3);

            waitUntilAsserted(
                    () -> assertThat(app.getBean(MessageRecorder.class).getFailures())
                            .singleElement(THROWABLE)
                            .hasRootCauseInstanceOf(IllegalStateException.class));
        }
    }

    @Test
    void directCallToListenerMethodIsRejectedAtLimit() {
        KafkaBroker.fillTopic(topic, 1, 0);
        try (IntegrationApp app = startApp(RecordListener.class, "ratelimit.limits.records.limit=1")) {
            app.getBean(RecordListener.class).consume("0");

            assertThatThrownBy(() -> app.getBean(RecordListener.class).consume("1"))
                    .isInstanceOf(RateLimitExceededException.class);
        }
    }

    @Test
    void asyncAnnotationOnListenerFailsStartup() {
        assertThatThrownBy(() -> startApp(AsyncListener.class).close())
                .hasStackTraceContaining("cannot delay messages, and would lose them: it is @Async");
    }
}

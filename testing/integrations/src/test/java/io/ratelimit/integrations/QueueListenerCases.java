package io.ratelimit.integrations;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;

import ch.qos.logback.classic.Level;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Tests of a rate-limited listener, for any broker whose consumer thread blocks while it waits for a permit. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class QueueListenerCases {
    static final String LIMIT_PROPERTIES_PREFIX =
            "ratelimit.limits.messages.limit=5\nratelimit.limits.messages.algorithm=fixed-window\nratelimit.limits.messages.window=";

    String queueName;

    @BeforeEach
    void generateQueueName() {
        queueName = "q" + UUID.randomUUID();
    }

    /**
     * Starts an application whose listeners record each message in the {@link MessageRecorder}, under
     * {@code "processed"} or, for a dead-lettered message, under {@code "dead"}.
     */
    abstract IntegrationApp startApp(String... properties);

    abstract void sendMessage(IntegrationApp app, String message);

    abstract void stopContainers(IntegrationApp app);

    /** Returns the container settings to test, each as lines of properties. */
    abstract List<String> listSettings();

    private void sendBacklog(IntegrationApp app) {
        MessageRecorder.listIndexes(0, 15).forEach(index -> sendMessage(app, index.toString()));
        waitUntil(() -> app.getBean(MessageRecorder.class).getCount("processed") == 5
                && app.clock().getPendingTimerCount() > 0);
    }

    @ParameterizedTest
    @MethodSource("listSettings")
    void processesBacklogInOrderAtLimitRate(String settings) {
        try (IntegrationApp app = startApp(LIMIT_PROPERTIES_PREFIX + "1m", settings);
                LogCapture warnings = new LogCapture(Level.WARN)) {
            MessageRecorder recorder = app.getBean(MessageRecorder.class);
            sendBacklog(app);
            await().during(Duration.ofMillis(300)).until(() -> recorder.getCount("processed") == 5);

            app.advanceUntil(() -> recorder.getCount("processed") == 15);

            assertThat(app.clock().now())
                    .isGreaterThanOrEqualTo(Ticker.nanos(IntegrationApp.START_TIME.plus(Duration.ofMinutes(2))));
            assertThat(recorder.getIndexes("processed")).isEqualTo(MessageRecorder.listIndexes(0, 15));
            assertThat(recorder.getIndexes("dead")).isEmpty();
            assertThat(warnings.getMessages()).isEmpty();
            assertThat(app.getStatistics("messages").getCheckCount()).isEqualTo(15);
        }
    }

    /** The clock does not advance, so only the shutdown can end the wait for a permit. */
    @ParameterizedTest
    @MethodSource("listSettings")
    void shutdownCancelsWaitAndLeavesMessagesInQueue(String settings) {
        List<Integer> processedIndexes = new ArrayList<>();
        try (IntegrationApp firstApp = startApp(LIMIT_PROPERTIES_PREFIX + "2s", settings);
                LogCapture errors = new LogCapture(Level.ERROR)) {
            MessageRecorder recorder = firstApp.getBean(MessageRecorder.class);
            sendBacklog(firstApp);
            assertTimeoutPreemptively(Duration.ofSeconds(25), firstApp::close);
            processedIndexes.addAll(recorder.getIndexes("processed"));
            assertThat(errors.getMessages()).isEmpty();
            assertThat(recorder.getIndexes("dead")).isEmpty();
        }
        try (IntegrationApp secondApp =
                startApp(LIMIT_PROPERTIES_PREFIX + "1m", "ratelimit.limits.messages.limit=100")) {
            MessageRecorder recorder = secondApp.getBean(MessageRecorder.class);
            waitUntil(() -> recorder.getIndexes("processed").contains(14));
            processedIndexes.addAll(recorder.getIndexes("processed"));

            assertThat(processedIndexes).isEqualTo(MessageRecorder.listIndexes(0, 15));
        }
    }

    @Test
    void stoppingContainerCancelsWait() {
        try (IntegrationApp app = startApp(LIMIT_PROPERTIES_PREFIX + "2s")) {
            sendBacklog(app);

            stopContainers(app);

            waitUntil(() -> app.getBean(RateLimitEngine.class).getWaiterCount() == 0);
            assertThat(app.getBean(MessageRecorder.class).getCount("processed")).isEqualTo(5);
        }
    }
}

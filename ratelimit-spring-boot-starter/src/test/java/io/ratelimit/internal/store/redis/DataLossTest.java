package io.ratelimit.internal.store.redis;

import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** Tests that running instances restore the usage that Redis lost in a restart. */
@Tag("slow")
@ExtendWith(OutputCaptureExtension.class)
class DataLossTest {
    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private String toProperties(int port, String window) {
        return """
                ratelimit.store=redis
                ratelimit.redis.timeout=5s
                ratelimit.redis.url=redis://127.0.0.1:%d
                ratelimit.limits.api.limit=1000
                ratelimit.limits.api.window=%s
                """.formatted(port, window);
    }

    private TestApp startInstance(int port, String window) {
        return TestApp.startWithoutServer(List.of(), toProperties(port, window));
    }

    private void loseData(String lossType) {
        if (lossType.equals("flush")) {
            redis.executeCommand("FLUSHALL");
        } else {
            redis.restart();
        }
    }

    private static void waitUntilUsageIs(long expectedUsage, TestApp... instances) {
        for (TestApp instance : instances) {
            waitUntilAsserted(() -> {
                instance.waitUntilStoreIsUp();
                assertThat(assertDoesNotThrow(() ->
                                        instance.createRequest("api", "acme").usage())
                                .used())
                        .isEqualTo(expectedUsage);
            });
        }
    }

    @ParameterizedTest
    @CsvSource({"month, empty", "month, snapshot", "month, flush", "30d, snapshot", "1h, empty", "1h, snapshot"})
    void usageIsRestoredWithoutAFurtherCallAndTheLossIsReported(String window, String lossType, CapturedOutput output) {
        try (TestApp app =
                Server.TOMCAT.start(List.of(), toProperties(redis.getPort(), window), ActuatorClient.PROPERTIES)) {
            app.createRequest("api", "acme").cost(100).tryAcquire();
            if (lossType.equals("snapshot")) {
                redis.executeCommand("SAVE");
            }
            app.createRequest("api", "acme").cost(800).tryAcquire();
            loseData(lossType);

            waitUntilAsserted(
                    () -> assertThat(app.getHttpClient().get("/actuator/health").body())
                            .contains("\"dataLoss\":{"));
            assertThat(output.getOut()).contains("The store has lost data");
            app.waitUntilStoreIsUp();
        }
        try (TestApp replacementInstance = startInstance(redis.getPort(), window)) {
            assertThat(replacementInstance.createRequest("api", "acme").usage().used())
                    .isEqualTo(900);
        }
    }

    @ParameterizedTest
    @CsvSource({"month, empty", "month, snapshot", "30d, empty", "30d, snapshot"})
    void usageFromSeveralInstancesIsMergedWithCallsMadeAfterTheRestart(String window, String lossType)
            throws IOException {
        try (FaultInjectingProxy proxy = new FaultInjectingProxy(redis.getPort());
                TestApp staleInstance = startInstance(proxy.getPort(), window);
                TestApp currentInstance = startInstance(proxy.getPort(), window)) {
            staleInstance.createRequest("api", "acme").cost(100).tryAcquire();
            if (lossType.equals("snapshot")) {
                redis.executeCommand("SAVE");
            }
            staleInstance.createRequest("api", "acme").cost(400).tryAcquire();
            currentInstance.createRequest("api", "acme").cost(400).tryAcquire();
            proxy.refuseConnections();
            redis.restart();
            try (TestApp addedInstance = startInstance(redis.getPort(), window)) {
                addedInstance.createRequest("api", "acme").cost(7).tryAcquire();
                proxy.forwardConnections();

                waitUntilUsageIs(907, addedInstance, staleInstance, currentInstance, addedInstance);
            }
        }
    }

    @ParameterizedTest
    @CsvSource({"month, empty", "month, snapshot", "1h, empty", "1h, snapshot"})
    void dataLossRecoveryDoesNotUndoReset(String window, String lossType) {
        try (TestApp staleInstance = startInstance(redis.getPort(), window);
                TestApp resettingInstance = startInstance(redis.getPort(), window)) {
            staleInstance.createRequest("api", "acme").cost(900).tryAcquire();
            staleInstance.createRequest("api", "globex").cost(5).tryAcquire();
            if (lossType.equals("snapshot")) {
                redis.executeCommand("SAVE");
            }
            staleInstance.createRequest("api", "globex").cost(5).tryAcquire();
            resettingInstance.getBean(RateLimiter.class).reset("api", "acme");
            redis.restart();

            // The "globex" bucket indicates when staleInstance has restored its cached buckets.
            waitUntilAsserted(() -> assertThat(
                            staleInstance.createRequest("api", "globex").peek().remaining())
                    .isEqualTo(990));
            waitUntilUsageIs(0, staleInstance, resettingInstance, staleInstance);
        }
    }
}

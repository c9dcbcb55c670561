package io.ratelimit.internal.store;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.Postgres;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.store.jdbc.TestDatabase;
import java.io.IOException;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** Tests that usage from a store outage is written to the store exactly once. */
@Tag("slow")
@ExtendWith(OutputCaptureExtension.class)
class OutageUsageTest {
    private static final String MONTHLY_LIMIT_PROPERTIES =
            "ratelimit.limits.api.limit=1000\nratelimit.limits.api.window=month";

    private final String applicationNameProperty = "spring.application.name=" + UUID.randomUUID();
    private final int redisPort = RedisServer.getShared().getPort();

    @AutoClose
    private final FaultInjectingProxy proxy = new FaultInjectingProxy(redisPort);

    OutageUsageTest() throws IOException {}

    private String toRedisProperties(int port) {
        return applicationNameProperty
                + "\nratelimit.store=redis\nratelimit.redis.timeout=5s\nratelimit.redis.url=redis://127.0.0.1:" + port;
    }

    private TestApp startOnRedis(int port, String... properties) {
        return TestApp.startWithoutServer(
                List.of(), toRedisProperties(port), MONTHLY_LIMIT_PROPERTIES, String.join("\n", properties));
    }

    private static void assertLostFlushReplyCountsOnce(TestApp firstApp, TestApp secondApp, FaultInjectingProxy proxy)
            throws Exception {
        firstApp.createRequest("api", "acme").tryAcquire();
        proxy.refuseConnections();
        firstApp.waitUntilStoreIsDown();
        firstApp.getClock().advanceTime(Duration.ofSeconds(6));
        secondApp.getClock().advanceTime(Duration.ofSeconds(6));
        assertThat(firstApp.countAllowed(500, "api", "acme")).isEqualTo(500);

        CompletableFuture<Void> replyLost = proxy.dropReplyTo(":api:");
        proxy.forwardConnections();
        replyLost.get(30, TimeUnit.SECONDS);
        secondApp.createRequest("api", "acme").tryAcquire();
        proxy.forwardConnections();
        firstApp.waitUntilStoreIsUp();

        assertThat(secondApp.createRequest("api", "acme").usage().used()).isEqualTo(502);
    }

    @ParameterizedTest
    @CsvSource({
        "fixed-window, month",
        "token-bucket, 30d",
        "sliding-window, 30d",
        "fixed-window, 1h",
        "sliding-window, 1h",
        "token-bucket, 1d"
    })
    void aFlushWhoseReplyIsLostCountsOnceOnRedis(String algorithm, String window) throws Exception {
        String limitProperties =
                "ratelimit.limits.api.algorithm=" + algorithm + "\nratelimit.limits.api.window=" + window;
        try (TestApp firstApp = startOnRedis(proxy.getPort(), limitProperties);
                TestApp secondApp = startOnRedis(redisPort, limitProperties)) {
            assertLostFlushReplyCountsOnce(firstApp, secondApp, proxy);
        }
    }

    @Test
    @Tag("server")
    void aFlushWhoseReplyIsLostCountsOnceOnPostgres() throws Exception {
        TestDatabase database = TestDatabase.of(new Postgres().getUrl() + "?prepareThreshold=0");
        try (FaultInjectingProxy databaseProxy = new FaultInjectingProxy(database.getPort());
                TestApp firstApp = TestApp.startWithoutServer(
                        List.of(),
                        database.withPort(databaseProxy.getPort()).toProperties(),
                        MONTHLY_LIMIT_PROPERTIES);
                TestApp secondApp =
                        TestApp.startWithoutServer(List.of(), database.toProperties(), MONTHLY_LIMIT_PROPERTIES)) {
            assertLostFlushReplyCountsOnce(firstApp, secondApp, databaseProxy);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aCallWhoseReplyIsLostCountsOnce(boolean usesCharge) throws Exception {
        try (TestApp firstApp = startOnRedis(proxy.getPort());
                TestApp secondApp = startOnRedis(redisPort)) {
            proxy.dropReplyTo(":api:");
            RateLimitRequest request = firstApp.createRequest("api", "acme").cost(300);
            assertThat((usesCharge ? request.charge() : request.tryAcquire()).allowed())
                    .isTrue();
            secondApp.createRequest("api", "acme").tryAcquire();
            proxy.forwardConnections();
            firstApp.waitUntilStoreIsUp();

            assertThat(secondApp.createRequest("api", "acme").usage().used()).isEqualTo(301);
        }
    }

    @Test
    void shutdownInAnOutageLogsEachCalendarBucketsUnwrittenUsage(CapturedOutput output) throws IOException {
        Map<String, Integer> usageByKey = Map.of("acme", 500, "globex", 7, "initech", 42);
        try (TestApp app = startOnRedis(proxy.getPort())) {
            proxy.refuseConnections();
            app.waitUntilStoreIsDown();
            usageByKey.forEach((key, permits) ->
                    app.createRequest("api", key).cost(permits).tryAcquire());
        }

        usageByKey.forEach((key, permits) -> assertThat(output.getOut())
                .containsOnlyOnce("limit=api bucketId=" + hashKey(key) + " permits=" + permits + " "));
    }

    private static String hashKey(String key) {
        byte[] input = ("api\0" + key).getBytes(UTF_8);
        return HexFormat.of()
                .formatHex(
                        assertDoesNotThrow(() -> MessageDigest.getInstance("SHA-256"))
                                .digest(input),
                        0,
                        16);
    }

    @Test
    void usageThrowsDuringOutageAndActuatorMarksBucketAsLocal() throws IOException {
        try (TestApp otherApp = startOnRedis(redisPort);
                TestApp app = Server.TOMCAT.start(
                        List.of(),
                        toRedisProperties(proxy.getPort()),
                        MONTHLY_LIMIT_PROPERTIES,
                        ActuatorClient.PROPERTIES)) {
            otherApp.createRequest("api", "acme").cost(1000).tryAcquire();
            assertThat(ActuatorClient.of(app).<Map<String, Object>>readJsonValue("api?key=globex", "$.bucket"))
                    .doesNotContainKey("local");
            proxy.refuseConnections();
            app.waitUntilStoreIsDown();

            assertThatThrownBy(() -> app.createRequest("api", "acme").usage())
                    .isInstanceOf(RateLimitUnavailableException.class);
            assertThat(ActuatorClient.of(app).<Boolean>readJsonValue("api?key=acme", "$.bucket.local"))
                    .isTrue();
        }
    }

    @ParameterizedTest
    @CsvSource({"30d, false, 1601", "30d, true, 1601", "1h, false, 1000", "1h, true, 1000"})
    void flushedUsageIsIndependentOfEarlierSettlement(String window, boolean settlesFirst, long expectedUsage)
            throws IOException {
        String limitProperties = "ratelimit.limits.api.algorithm=fixed-window\nratelimit.limits.api.window=" + window;
        try (TestApp firstApp = startOnRedis(proxy.getPort(), limitProperties);
                TestApp secondApp = startOnRedis(redisPort, limitProperties)) {
            if (settlesFirst) {
                firstApp.createRequest("api", "globex").reserve().settle(2);
            }
            proxy.refuseConnections();
            firstApp.waitUntilStoreIsDown();
            firstApp.getClock().advanceTime(Duration.ofSeconds(6));
            firstApp.createRequest("api", "acme").cost(800).tryAcquire();
            secondApp.createRequest("api", "acme").cost(801).tryAcquire();
            proxy.forwardConnections();
            firstApp.waitUntilStoreIsUp();

            assertThat(secondApp.createRequest("api", "acme").usage().used()).isEqualTo(expectedUsage);
        }
    }
}

package io.ratelimit.internal.store;

import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;

import io.ratelimit.Contexts;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.store.jdbc.TestDatabase;
import java.io.IOException;
import java.time.Duration;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests invoiced usage, thresholds and lifetime balances on several instances that share a real store. */
@Tag("server")
class SharedInvoicingTest {
    private static final String LIMITS = """
            ratelimit.limits.calls.limit=2000
            ratelimit.limits.calls.window=month
            ratelimit.limits.calls.mode=soft
            ratelimit.limits.calls.thresholds=80%,100%,150%
            ratelimit.limits.credits.window=lifetime
            """;
    private static final List<String> KEYS = List.of("acme", "globex", "initech", "umbrella");
    private static final Queue<RateLimitEvent> THRESHOLD_EVENTS = new ConcurrentLinkedQueue<>();

    static class ThresholdRecorder implements RateLimitListener {
        @Override
        public void onEvent(RateLimitEvent event) {
            if (event.type() == RateLimitEvent.Type.THRESHOLD) {
                THRESHOLD_EVENTS.add(event);
            }
        }
    }

    @BeforeEach
    void clearEvents() {
        THRESHOLD_EVENTS.clear();
    }

    private static String buildRedisProperties(int port) {
        return """
                ratelimit.store=redis
                ratelimit.redis.timeout=10s
                ratelimit.redis.url=redis://127.0.0.1:%d
                ratelimit.redis.key-prefix=%s:
                """.formatted(port, UUID.randomUUID());
    }

    private static String buildStoreProperties(String storeType) {
        return storeType.equals("redis")
                ? buildRedisProperties(RedisServer.getShared().getPort())
                : TestDatabase.create(storeType).toProperties() + "ratelimit.jdbc.timeout=10s";
    }

    private static TestApp startInstance(String storeProperties, long purchasedCredits, String tolerance) {
        return TestApp.startWithoutServer(
                List.of(ThresholdRecorder.class),
                storeProperties,
                LIMITS,
                "ratelimit.limits.credits.limit=" + purchasedCredits,
                "ratelimit.limits.calls.tolerance=" + tolerance);
    }

    @ParameterizedTest
    @CsvSource({"redis, 0", "postgres, 0", "redis, 5%", "postgres, 5%"})
    void parallelCallsAcrossMonthEndAreInvoicedExactly(String storeType, String tolerance) throws Exception {
        String storeProperties = buildStoreProperties(storeType);
        List<TestApp> instances = Stream.generate(() -> startInstance(storeProperties, 0, tolerance))
                .limit(3)
                .toList();
        AtomicLongArray settledPermits = new AtomicLongArray(KEYS.size());
        try (ExecutorService executor = Executors.newFixedThreadPool(48)) {
            instances.forEach(instance -> instance.waitUntilInstanceCountIs(3));
            instances.forEach(instance ->
                    instance.getClock().advanceTime(Duration.ofDays(31).minusMillis(300)));
            List<Callable<Void>> calls = IntStream.range(0, 10_000)
                    .<Callable<Void>>mapToObj(callIndex -> () -> {
                        Permit permit = instances
                                .get(callIndex % 3)
                                .createRequest("calls", KEYS.get(callIndex % KEYS.size()))
                                .cost(6)
                                .reserve();
                        // The instances cross the month's end one after the other, while other calls are unsettled.
                        if (List.of(5000, 5020, 5040).contains(callIndex)) {
                            instances.get(callIndex % 3).getClock().advanceTime(Duration.ofMillis(400));
                        }
                        long actualCost = new SplittableRandom(callIndex).nextLong(11);
                        permit.settle(actualCost);
                        settledPermits.addAndGet(callIndex % KEYS.size(), actualCost);
                        return null;
                    })
                    .toList();
            for (Future<Void> call : executor.invokeAll(calls)) {
                call.get();
            }
            instances.forEach(TestApp::waitUntilStoreIsUp);

            for (int keyIndex = 0; keyIndex < KEYS.size(); keyIndex++) {
                RateLimitRequest request = instances.get(keyIndex % 3).createRequest("calls", KEYS.get(keyIndex));
                assertThat(request.previousUsage().used()).isGreaterThan(3000);
                assertThat(request.previousUsage().used() + request.usage().used())
                        .isEqualTo(settledPermits.get(keyIndex));
            }
        } finally {
            instances.forEach(TestApp::close);
        }
        Map<String, Long> eventCounts = THRESHOLD_EVENTS.stream()
                .collect(Collectors.groupingBy(
                        event -> event.key()
                                + event.threshold()
                                + event.time().atZone(ZoneOffset.UTC).getMonth(),
                        Collectors.counting()));
        assertThat(eventCounts.values()).hasSize(KEYS.size() * 3 * 2).containsOnly(1L);
    }

    @Test
    void usageOfOutageAcrossMonthEndReachesItsOwnPeriod() throws IOException {
        try (FaultInjectingProxy proxy =
                        new FaultInjectingProxy(RedisServer.getShared().getPort());
                TestApp app = startInstance(
                        buildRedisProperties(proxy.getPort()) + "ratelimit.on-store-failure=deny", 0, "0")) {
            RateLimitRequest request = app.createRequest("calls", "acme");
            Permit earlyPermit = request.cost(100).reserve();
            proxy.refuseConnections();
            app.waitUntilStoreIsDown();
            assertThat(request.cost(20).tryAcquire().allowed()).isTrue();
            app.getClock().advanceTime(Duration.ofDays(31));
            earlyPermit.settle(60);
            assertThat(request.cost(1700).tryAcquire().allowed()).isTrue();

            proxy.forwardConnections();
            app.waitUntilStoreIsUp();

            assertThat(request.previousUsage().used()).isEqualTo(80);
            assertThat(request.usage().used()).isEqualTo(1700);
        }
        assertThat(THRESHOLD_EVENTS)
                .extracting(RateLimitEvent::key, RateLimitEvent::threshold)
                .containsExactly(tuple("acme", 80.0));
    }

    @Test
    void previousUsageIsRestoredAfterDataLoss() {
        try (RedisProcess redis = RedisProcess.startWith();
                TestApp app = startInstance(buildRedisProperties(redis.getPort()), 0, "0")) {
            RateLimitRequest request = app.createRequest("calls", "acme");
            request.cost(40).tryAcquire();
            app.getClock().advanceTime(Duration.ofDays(31));

            redis.restart();

            waitUntilAsserted(
                    () -> assertThat(assertDoesNotThrow(request::previousUsage).used())
                            .isEqualTo(40));
        }
    }

    @Test
    void previousUsageSurvivesKeySecretRotation() {
        String storeProperties = buildStoreProperties("redis");
        try (TestApp app = startInstance(storeProperties + "ratelimit.key-secret=" + "a".repeat(32), 0, "0")) {
            app.createRequest("calls", "acme").cost(40).tryAcquire();
        }
        String secrets =
                "ratelimit.key-secret=" + "b".repeat(32) + "\nratelimit.previous-key-secrets=" + "a".repeat(32);
        try (TestApp app = startInstance(storeProperties + secrets, 0, "0")) {
            app.getClock().advanceTime(Duration.ofDays(31));

            assertThat(app.createRequest("calls", "acme").previousUsage().used())
                    .isEqualTo(40);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"redis", "postgres"})
    void lifetimeBalanceSurvivesRestartTopUpAndFiftyYears(String storeType) {
        String storeProperties = buildStoreProperties(storeType);
        try (TestApp app = startInstance(storeProperties, 100, "0")) {
            assertThat(app.createRequest("credits", "acme")
                            .cost(70)
                            .tryAcquire()
                            .remaining())
                    .isEqualTo(30);
        }
        try (TestApp app = startInstance(storeProperties, 150, "0")) {
            RateLimitRequest request = app.createRequest("credits", "acme");
            assertThat(request.usage().remaining()).isEqualTo(80);
            app.getClock().advanceTime(Duration.ofDays(50 * 366));
            assertThat(request.cost(80).tryAcquire().allowed()).isTrue();
        }
        try (TestApp app = startInstance(storeProperties, 150, "0")) {
            app.getClock().advanceTime(Duration.ofDays(100 * 366));
            assertThat(app.createRequest("credits", "acme").tryAcquire().retryable())
                    .isFalse();
        }
    }

    @Test
    void lifetimeKeyHasNoTtlInRedis() {
        try (RedisServer redis = RedisServer.start();
                TestApp app = startInstance(buildRedisProperties(redis.getPort()), 100, "0")) {
            app.countAllowed(2, "credits", "acme");

            assertThat(redis.<List<Long>>runCommands(commands -> commands.keys("*:lifetime:*").stream()
                            .map(commands::ttl)
                            .toList()))
                    .containsExactly(-1L);
        }
    }

    @Test
    void stackedSoftLimitInOverageIsAdmittedDuringOutage() throws IOException {
        try (FaultInjectingProxy proxy =
                        new FaultInjectingProxy(RedisServer.getShared().getPort());
                TestApp app = TestApp.startWithoutServer(
                        List.of(StackedService.class),
                        buildRedisProperties(proxy.getPort()),
                        LIMITS,
                        "ratelimit.limits.credits.limit=0",
                        "ratelimit.limits.calls.on-store-failure=deny")) {
            proxy.refuseConnections();
            app.waitUntilStoreIsDown();

            assertThat(Contexts.countAllowedCalls(5, app.getBean(StackedService.class)::exportData))
                    .isEqualTo(5);
        }
    }

    static class StackedService {
        @RateLimited(name = "calls", cost = "1500")
        @RateLimited(limit = 100, window = "1m")
        public void exportData() {}
    }
}

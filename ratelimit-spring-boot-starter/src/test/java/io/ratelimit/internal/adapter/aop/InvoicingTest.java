package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.Usage;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests soft mode, thresholds, the previous period's usage and lifetime balances on one instance. */
class InvoicingTest {
    private static final String LIMITS = """
            ratelimit.limits:
              calls: {key: "#org", limit-from: "@contract.getLimit()", limit: 10, window: month, mode: soft, thresholds: [80%, 100%, 150%]}
              quota: {limit: 100, window: month}
              credits: {key: "#org", limit-from: "@contract.getLimit()", limit: 0, window: lifetime}
            """;

    private final AtomicLong contractLimit = new AtomicLong(100);
    private final BlockingQueue<RateLimitEvent> thresholdEvents = new LinkedBlockingQueue<>();
    private RateLimiter limiter;
    private ManualTicker clock;

    public record Contract(AtomicLong limit) {
        public long getLimit() {
            return limit.get();
        }
    }

    private void runOnStore(String storeType, Runnable test) {
        Contexts.configureStore(storeType, Contexts.createRunnerWithYaml(LIMITS))
                .withPropertyValues("ratelimit.store=" + storeType)
                .withBean("contract", Contract.class, () -> new Contract(contractLimit))
                .withBean(RateLimitListener.class, () -> event -> {
                    if (event.type() == RateLimitEvent.Type.THRESHOLD) {
                        thresholdEvents.add(event);
                    }
                })
                .run(context -> {
                    limiter = context.getBean(RateLimiter.class);
                    clock = context.getBean(ManualTicker.class);
                    test.run();
                });
    }

    private Decision acquirePermits(String limitName, long cost) {
        return limiter.request(limitName, "acme").cost(cost).tryAcquire();
    }

    private List<String> listThresholdEvents() {
        return thresholdEvents.stream()
                .map(event -> event.threshold() + " " + event.usage() + "/" + event.limit())
                .toList();
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void softModeCountsPastLimitAndReportsEachThresholdOnce(String storeType) {
        runOnStore(storeType, () -> {
            acquirePermits("calls", 79);
            limiter.request("calls", "acme").reserve().cancel();
            acquirePermits("calls", 5);
            assertThat(acquirePermits("calls", 200))
                    .extracting(Decision::allowed, Decision::remaining, Decision::retryAfter)
                    .containsExactly(true, 0L, Duration.ZERO);
            assertThat(limiter.request("calls", "acme").usage().used()).isEqualTo(284);

            clock.advanceTime(Duration.ofDays(31));
            acquirePermits("calls", 80);
        });

        assertThat(listThresholdEvents())
                .containsExactly("80.0 80/100", "100.0 284/100", "150.0 284/100", "80.0 80/100");
        assertThat(thresholdEvents).extracting(RateLimitEvent::key).containsOnly("acme");
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void changedLimitArmsOnlyThresholdsAboveUsage(String storeType) {
        runOnStore(storeType, () -> {
            acquirePermits("calls", 110);
            contractLimit.set(120);
            acquirePermits("calls", 1);
            acquirePermits("calls", 9);
            contractLimit.set(50);
            acquirePermits("calls", 1);
            acquirePermits("calls", 1);
        });

        assertThat(listThresholdEvents())
                .containsExactly("80.0 110/100", "100.0 110/100", "100.0 120/120", "150.0 121/50");
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void previousUsageIncludesLateRefundAndSurvivesReset(String storeType) {
        runOnStore(storeType, () -> {
            RateLimitRequest request = limiter.request("quota", "acme");
            Instant february = Instant.parse("2027-02-01T00:00:00Z");
            assertThat(request.previousUsage())
                    .isEqualTo(new Usage(0, 0, 0, Instant.parse("2026-12-01T00:00:00Z"), Contexts.START_TIME));
            acquirePermits("quota", 30);
            Permit permit = request.cost(50).reserve();

            clock.advanceTime(Duration.ofDays(31));
            assertThat(request.previousUsage().used()).isEqualTo(80);
            acquirePermits("quota", 7);
            permit.settle(10);
            assertThat(request.usage().used()).isEqualTo(7);
            limiter.reset("quota", "acme");
            clock.advanceTime(Duration.ofDays(28).minusNanos(1));
            assertThat(request.previousUsage()).isEqualTo(new Usage(100, 40, 60, Contexts.START_TIME, february));

            clock.advanceTime(Duration.ofNanos(1));
            assertThat(request.previousUsage().used()).isZero();
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void softLimitOfZeroIsInvoicedAsZero(String storeType) {
        contractLimit.set(0);
        runOnStore(storeType, () -> {
            assertThat(acquirePermits("calls", 5).allowed()).isTrue();
            clock.advanceTime(Duration.ofDays(31));
            acquirePermits("calls", 90);
            assertThat(limiter.request("calls", "acme").previousUsage())
                    .extracting(Usage::limit, Usage::used)
                    .containsExactly(0L, 5L);
            contractLimit.set(100);
            acquirePermits("calls", 1);
        });

        assertThat(listThresholdEvents()).containsExactly("80.0 91/100");
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void spentBalanceIsNotRetryableUntilTopUp(String storeType) {
        runOnStore(storeType, () -> {
            assertThat(acquirePermits("credits", 100).allowed()).isTrue();
            assertThat(acquirePermits("credits", 1).retryable()).isFalse();
            assertThatThrownBy(limiter.request("credits", "acme")::reserve)
                    .hasMessageEndingWith("the balance is spent");
            assertThatThrownBy(limiter.request("credits", "acme")::previousUsage)
                    .hasMessageContaining("window=lifetime");

            contractLimit.set(150);
            assertThat(acquirePermits("credits", 1).remaining()).isEqualTo(49);
        });
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            window: month, thresholds: [0%]                  | thresholds | above 0%
            window: month, thresholds: 0                     | thresholds | above 0%
            window: month, thresholds: [80]                  | '80'       | percent sign
            window: month, thresholds: [-5%]                 | -5%        | negative
            window: 1m, thresholds: [80%]                    | thresholds | calendar or lifetime window
            window: month, thresholds: [80%], prefetch: true | thresholds | prefetch
            window: 1m, mode: soft                           | api.mode   | token-bucket
            window: lifetime, mode: soft                     | api.mode   | calendar window
            window: day, mode: soft, lockout: 1h             | api.mode   | lockout
            window: lifetime, zone: Europe/Paris             | api.zone   | not a calendar window
            """)
    void invalidSettingStopsStartup(String properties, String expectedOrigin, String expectedCause) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 10, store: memory, " + properties + "}"),
                expectedOrigin,
                expectedCause);
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void responsesDescribeSoftAndLifetimeLimits(Server server) {
        try (TestApp app = server.start(List.of(WebCases.WildcardController.class), ActuatorClient.PROPERTIES, """
                ratelimit.headers=both
                ratelimit.limits.calls.paths=/calls
                ratelimit.limits.calls.limit=1
                ratelimit.limits.calls.window=month
                ratelimit.limits.calls.mode=soft
                ratelimit.limits.calls.thresholds=100%, 80%
                ratelimit.limits.credits.paths=/credits
                ratelimit.limits.credits.limit=1
                ratelimit.limits.credits.window=lifetime
                """)) {
            TestHttpClient http = app.getHttpClient();
            ActuatorClient actuator = ActuatorClient.of(app);
            assertThat(http.collectStatuses(3, "/calls")).containsOnly(200);
            assertThat(http.get("/calls").getHeader("X-RateLimit-Remaining")).isEqualTo("0");
            assertThat(actuator.<List<String>>readJsonValue("calls", "$.thresholds"))
                    .containsExactly("80%", "100%");
            actuator.post("calls", "{'key': '127.0.0.1', 'limit': 0}");
            assertThat(http.get("/calls").status()).isEqualTo(429);
            assertThat(actuator.post("credits", "{'mode': 'soft'}").body())
                    .contains("INVALID_REQUEST", "calendar window");

            assertThat(http.get("/credits").getHeader("RateLimit-Policy")).isEqualTo("\"credits\";q=1");
            TestHttpClient.Reply rejection = http.get("/credits");
            assertThat(rejection.status()).isEqualTo(429);
            assertThat(rejection.body()).contains("the balance is spent").doesNotContain("resetTime");
            assertThat(rejection.headers().map()).doesNotContainKeys("Retry-After", "X-RateLimit-Reset");
        }
    }
}

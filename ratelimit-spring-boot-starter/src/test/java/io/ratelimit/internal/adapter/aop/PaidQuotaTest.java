package io.ratelimit.internal.adapter.aop;

import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import io.micrometer.core.instrument.MeterRegistry;
import io.ratelimit.Contexts;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.http.ResponseEntity;
import org.springframework.util.Assert;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;

/** Tests that usage of a paid quota is neither lost nor charged incorrectly with the default settings. */
class PaidQuotaTest {
    private static final String MONTHLY_LIMIT_PROPERTIES =
            "ratelimit.limits.api.limit=1000\nratelimit.limits.api.window=month";

    @ParameterizedTest
    @ValueSource(strings = {"month", "week", "30d", "25h"})
    void longWindowOnDefaultMemoryStoreFailsStartup(String window) {
        ApplicationContextRunner runner =
                Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 1000, window: " + window + "}");

        Contexts.assertStartupFails(runner, "ratelimit.limits.api.window", "redis", "jdbc", "memory");
        runner.withPropertyValues("ratelimit.store=memory")
                .run(context -> assertThat(context).hasNotFailed());
        runner.withPropertyValues("ratelimit.limits.api.store=memory")
                .run(context -> assertThat(context).hasNotFailed());
    }

    @ParameterizedTest
    @ValueSource(strings = {"day", "1d"})
    void oneDayWindowRequiresNoExplicitStore(String window) {
        Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 1000, window: " + window + "}")
                .run(context -> assertThat(context).hasNotFailed());
    }

    @ParameterizedTest
    @CsvSource({"month, week", "month, 30d", "day, 1h", "30d, 31d"})
    void rejectsWindowOverrideThatWouldDiscardUsage(String declaredWindow, String newWindow) {
        try (TestApp app = Server.TOMCAT.start(
                List.of(),
                MONTHLY_LIMIT_PROPERTIES,
                "ratelimit.limits.api.window=" + declaredWindow,
                ActuatorClient.PROPERTIES)) {
            app.createRequest("api", "acme").cost(900).tryAcquire();

            TestHttpClient.Reply reply = ActuatorClient.of(app).post("api", "{'window': '" + newWindow + "'}");

            assertThat(reply.status()).isEqualTo(400);
            assertThat(reply.body()).contains("usage would be discarded");
            assertThat(ActuatorClient.of(app)
                            .post("api", "{'limit': 2000, 'window': '" + declaredWindow + "'}")
                            .status())
                    .isEqualTo(200);
            assertThat(app.createRequest("api", "acme").usage().used()).isEqualTo(900);
        }
    }

    @Test
    void cancelRefundsSameAmountBeforeAndAfterSettlement() {
        try (TestApp app =
                TestApp.startWithoutServer(List.of(), "ratelimit.limits.api.limit=5\nratelimit.limits.api.window=1m")) {
            long refundBefore = measureRefundWithWaiter(app, "first");
            app.createRequest("api", "other").reserve().settle(2);

            assertThat(measureRefundWithWaiter(app, "second")).isEqualTo(refundBefore);
        }
    }

    private static long measureRefundWithWaiter(TestApp app, String key) {
        RateLimitRequest request = app.createRequest("api", key);
        Permit permit = request.cost(5).reserve();
        request.maxWait(Duration.ofMinutes(1)).tryAcquireAsync();
        long usedBefore = request.usage().used();
        permit.cancel();
        return usedBefore - request.usage().used();
    }

    static class EventRecorder implements RateLimitListener {
        final Queue<RateLimitEvent> events = new ConcurrentLinkedQueue<>();

        @Override
        public void onEvent(RateLimitEvent event) {
            events.add(event);
        }
    }

    @Test
    void chargeIsRecordedInMetricsEventsAndTopCallers() {
        try (TestApp app = Server.TOMCAT.start(
                List.of(EventRecorder.class),
                MONTHLY_LIMIT_PROPERTIES,
                ActuatorClient.PROPERTIES,
                "management.endpoints.web.exposure.include=ratelimits,ratelimits-console")) {
            assertThat(app.createRequest("api", "acme").cost(1900).charge().allowed())
                    .isTrue();

            assertThat(app.getBean(MeterRegistry.class)
                            .get("rate.limiter.requests")
                            .tags("limit", "api", "outcome", "allowed")
                            .functionCounter()
                            .count())
                    .isOne();
            waitUntilAsserted(() -> assertThat(app.getBean(EventRecorder.class).events)
                    .extracting(RateLimitEvent::type, RateLimitEvent::key)
                    .containsExactly(tuple(RateLimitEvent.Type.NEAR_LIMIT, "acme")));
            assertThat(app.getHttpClient()
                            .get("/actuator/ratelimits/api/callers")
                            .body())
                    .contains("\"calls\":1900}");
        }
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {"actual-cost | header('X-Tokens-Used')", "count-when | header('X-Cache') != 'HIT'"})
    void ambiguousHeaderInPostCallExpressionFailsStartup(String attribute, String expression) {
        assertThatThrownBy(() -> Server.TOMCAT
                        .start(
                                List.of(),
                                MONTHLY_LIMIT_PROPERTIES,
                                "ratelimit.limits.api.paths=/**",
                                "ratelimit.limits.api." + attribute + "=" + expression)
                        .close())
                .hasMessageContainingAll(attribute, "responseHeader(", "requestHeader(");
    }

    @RestController
    static class CompletionController {
        @GetMapping("/path")
        ResponseEntity<String> completeUnderPathLimit() {
            return ResponseEntity.ok().header("X-Tokens-Used", "40").body("ok");
        }

        @GetMapping("/method")
        @RateLimited(
                name = "method",
                limit = 1000,
                window = "1h",
                key = "all",
                actualCost = "responseHeader('X-Tokens-Used')")
        ResponseEntity<String> completeUnderMethodLimit() {
            return completeUnderPathLimit();
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void actualCostReadsResponseHeaderNotRequestHeader(Server server) {
        try (TestApp app = server.start(List.of(CompletionController.class), MONTHLY_LIMIT_PROPERTIES, """
                ratelimit.limits.api.paths=/path
                ratelimit.limits.api.key=all
                ratelimit.limits.api.actual-cost=responseHeader('X-Tokens-Used')
                ratelimit.limits.provider.hosts=127.0.0.1
                ratelimit.limits.provider.key=all
                ratelimit.limits.provider.limit=1000
                ratelimit.limits.provider.window=1h
                ratelimit.limits.provider.actual-cost=responseHeader('X-Tokens-Used')
                """)) {
            app.getBean(RestClient.Builder.class)
                    .build()
                    .get()
                    .uri("http://127.0.0.1:" + app.getHttpClient().getPort() + "/path")
                    .header("X-Tokens-Used", "0")
                    .retrieve()
                    .toBodilessEntity();
            app.getHttpClient().get("/method", "X-Tokens-Used", "0");

            waitUntilAsserted(() -> assertThat(List.of("api", "method", "provider"))
                    .map(limitName ->
                            app.createRequest(limitName, "all").usage().used())
                    .containsOnly(40L));
        }
    }

    public static class Contracts {
        public long tokens(String org) {
            return 100_000;
        }

        public int billingDay(String org) {
            return 1;
        }
    }

    public record Completion(long totalTokens) {}

    static class ModelService {
        @RateLimited(name = "tokens")
        @RateLimited(name = "generations")
        public Completion complete(String org, String prompt, int maxTokens) {
            Assert.hasText(prompt, "The prompt is empty");
            return new Completion(30);
        }
    }

    @Test
    void documentedMeteringExampleChargesNothingWhenMethodThrows() throws IOException {
        String yaml = Files.readString(Path.of("../docs/metering.md")).split("```yaml\n|```", -1)[1];
        Contexts.configureStore(
                        "redis",
                        Contexts.createRunnerWithYaml(yaml, ModelService.class).withBean("contracts", Contracts.class))
                .run(context -> {
                    ModelService model = context.getBean(ModelService.class);
                    model.complete("acme", "Hello", 4000);
                    assertThatThrownBy(() -> model.complete("acme", "", 4000))
                            .isInstanceOf(IllegalArgumentException.class);

                    assertThat(context.getBean(RateLimiter.class)
                                    .request("tokens", "acme")
                                    .usage()
                                    .used())
                            .isEqualTo(30);
                });
    }
}

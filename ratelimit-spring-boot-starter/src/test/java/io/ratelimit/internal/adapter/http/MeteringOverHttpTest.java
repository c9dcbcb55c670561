package io.ratelimit.internal.adapter.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.micrometer.core.instrument.MeterRegistry;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.task.SimpleAsyncTaskExecutor;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.reactive.config.BlockingExecutionConfigurer;
import org.springframework.web.reactive.config.WebFluxConfigurer;
import reactor.core.publisher.Flux;

/** Tests concurrency limits and cost settlement on each web stack, and the usage that is reported to operators. */
@Timeout(120)
class MeteringOverHttpTest {

    @RestController
    static class ApiController {
        static final Semaphore HANDLER_ENTERED = new Semaphore(0);
        static final Semaphore HANDLER_UNBLOCKED = new Semaphore(0);

        @Autowired
        RateLimiter limiter;

        @GetMapping("/path/stream")
        public Flux<String> streamTokens() {
            return Flux.interval(Duration.ofMillis(10)).onBackpressureDrop().map(tick -> "token\n");
        }

        @GetMapping("/stream")
        @RateLimited(name = "streams")
        public Flux<String> streamWithAnnotation() {
            return streamTokens();
        }

        @GetMapping("/entity")
        @RateLimited(name = "streams")
        public ResponseEntity<Flux<String>> streamInEntity() {
            return ResponseEntity.ok(streamTokens());
        }

        @GetMapping("/hangs")
        @RateLimited(name = "streams")
        public CompletableFuture<String> getIncompleteFuture() {
            return new CompletableFuture<>();
        }

        @GetMapping("/path/fails")
        public String throwException() {
            throw new IllegalStateException("Injected failure");
        }

        @GetMapping("/slow")
        @RateLimited(name = "streams")
        public String blockUntilReleased() {
            HANDLER_ENTERED.release();
            HANDLER_UNBLOCKED.acquireUninterruptibly();
            return "done";
        }

        @GetMapping("/tokens")
        public String settleTokens(@RequestParam int used) {
            limiter.current("tokens").settle(used);
            return "done";
        }
    }

    @Configuration(proxyBeanMethods = false)
    static class BlockingExecutionConfiguration implements WebFluxConfigurer {
        @Override
        public void configureBlockingExecution(BlockingExecutionConfigurer configurer) {
            configurer.setExecutor(new SimpleAsyncTaskExecutor());
        }
    }

    private static TestApp startApp(String stack) {
        return startApp(stack, "spring.mvc.async.request-timeout=1m");
    }

    private static TestApp startApp(String stack, String timeoutProperty) {
        return TestApp.start(
                List.of(ApiController.class, BlockingExecutionConfiguration.class),
                List.of(
                        "spring.main.web-application-type=" + stack,
                        timeoutProperty,
                        "ratelimit.headers=both",
                        "management.endpoints.web.exposure.include=ratelimits",
                        "management.endpoint.ratelimits.access=unrestricted",
                        "ratelimit.limits.streams.algorithm=concurrency",
                        "ratelimit.limits.streams.limit=1",
                        "ratelimit.limits.streams.key=all",
                        "ratelimit.limits.streams.paths=/path/**",
                        "ratelimit.limits.tokens.paths=/tokens",
                        "ratelimit.limits.tokens.limit=100",
                        "ratelimit.limits.tokens.cost=10",
                        "ratelimit.limits.tokens.window=month"));
    }

    private static Socket openStream(TestApp app, String path) throws IOException {
        Socket socket =
                new Socket(InetAddress.getLoopbackAddress(), app.getHttpClient().getPort());
        socket.getOutputStream()
                .write(("GET " + path + " HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept: text/event-stream\r\n\r\n")
                        .getBytes(UTF_8));
        return socket;
    }

    private static void waitUntilRunningCountIs(TestApp app, long expectedCount) {
        await().until(() ->
                app.getBean(RateLimiter.class).request("streams", "all").usage().used() == expectedCount);
    }

    @ParameterizedTest
    @ValueSource(strings = {"servlet", "reactive"})
    void holdsConcurrencyPermitOnlyWhileCallRuns(String stack) throws IOException {
        try (TestApp app = startApp(stack)) {
            for (String path : List.of("/stream", "/entity", "/path/stream")) {
                try (Socket client = openStream(app, path)) {
                    client.getInputStream().read();
                    TestHttpClient.Reply rejectedReply = app.getHttpClient().get("/slow");
                    assertThat(rejectedReply.status() + " " + rejectedReply.getHeader("Retry-After"))
                            .isEqualTo("429 1");
                    assertThat(rejectedReply.getHeader("RateLimit-Policy"))
                            .isEqualTo("\"streams\";q=1;qu=\"concurrent-requests\"");
                    assertThat(app.getBean(MeterRegistry.class)
                                    .get("rate.limiter.concurrent")
                                    .gauge()
                                    .value())
                            .isOne();
                }
                waitUntilRunningCountIs(app, 0);
            }
            assertThat(app.getHttpClient().get("/path/fails").status()).isEqualTo(500);
            waitUntilRunningCountIs(app, 0);

            // A client disconnect does not interrupt a blocking handler, so the concurrency permit is not released.
            try (Socket client = openStream(app, "/slow")) {
                ApiController.HANDLER_ENTERED.acquireUninterruptibly();
                client.shutdownOutput();
            }
            await().during(Duration.ofMillis(300))
                    .until(() -> app.getHttpClient().get("/path/fails").status() == 429);
            ApiController.HANDLER_UNBLOCKED.release();
            waitUntilRunningCountIs(app, 0);
        }
    }

    @Test
    void releasesConcurrencyPermitWhenRequestTimesOut() {
        try (TestApp app = startApp("servlet", "spring.mvc.async.request-timeout=100ms")) {
            assertThat(app.getHttpClient().get("/hangs").status()).isEqualTo(503);
            waitUntilRunningCountIs(app, 0);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"servlet", "reactive"})
    void handlerSettlesPathLimitAndActuatorReportsAndOverridesIt(String stack) {
        try (TestApp app = startApp(stack)) {
            TestHttpClient http = app.getHttpClient();
            assertThat(http.get("/tokens?used=130").status()).isEqualTo(200);
            TestHttpClient.Reply rejectedReply = http.get("/tokens?used=1");
            assertThat(List.of(rejectedReply.getHeader("Retry-After"), rejectedReply.getHeader("RateLimit-Policy")))
                    .containsExactly("2678400", "\"tokens\";q=100;w=2678400");
            assertThat(http.get("/actuator/ratelimits/tokens?key=127.0.0.1").body())
                    .contains(
                            "\"window\":\"month\"",
                            "\"zone\":\"UTC\"",
                            "\"used\":130",
                            "\"windowStart\":\"2027-01-01T00:00:00Z\"");
            assertThat(app.getBean(MeterRegistry.class)
                            .get("rate.limiter.settled")
                            .tags("limit", "tokens", "difference", "charged")
                            .functionCounter()
                            .count())
                    .isEqualTo(120);

            assertThat(http.sendRequest("POST", "/actuator/ratelimits/tokens", "{\"limit\": 200}")
                            .status())
                    .isEqualTo(200);
            assertThat(http.get("/tokens?used=1").status()).isEqualTo(200);
            assertThat(http.sendRequest("POST", "/actuator/ratelimits/tokens", "{\"mode\": \"off\"}")
                            .status())
                    .isEqualTo(200);
            assertThat(http.get("/tokens?used=1").status()).isEqualTo(200);
            assertThat(http.sendRequest("POST", "/actuator/ratelimits/streams", "{\"window\": \"1m\"}")
                            .body())
                    .contains("concurrency");
            assertThat(http.get("/actuator/ratelimits/streams").body()).doesNotContain("window");
        }
    }
}

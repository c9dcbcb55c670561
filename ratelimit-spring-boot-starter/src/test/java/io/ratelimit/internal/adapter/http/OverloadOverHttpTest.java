package io.ratelimit.internal.adapter.http;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.ratelimit.Contexts;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.engine.RateLimitEngine;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.http.MediaType;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;
import org.springframework.web.reactive.config.WebFluxConfigurer;
import org.springframework.web.reactive.handler.SimpleUrlHandlerMapping;
import org.springframework.web.reactive.socket.WebSocketHandler;
import org.springframework.web.reactive.socket.server.WebSocketService;
import org.springframework.web.reactive.socket.server.support.HandshakeWebSocketService;
import org.springframework.web.reactive.socket.server.upgrade.ReactorNettyRequestUpgradeStrategy;
import org.springframework.web.socket.config.annotation.EnableWebSocket;
import org.springframework.web.socket.config.annotation.WebSocketConfigurer;
import org.springframework.web.socket.config.annotation.WebSocketHandlerRegistry;
import org.springframework.web.socket.handler.TextWebSocketHandler;
import org.springframework.web.socket.server.standard.StandardWebSocketUpgradeStrategy;
import org.springframework.web.socket.server.support.DefaultHandshakeHandler;
import reactor.core.publisher.Flux;

/** Tests the built-in limit {@code overload} on each web server. Its ceiling of 1 makes it full without a real overload. */
class OverloadOverHttpTest {

    @RestController
    static class ShopController {
        final Queue<CompletableFuture<String>> runningCalls = new ConcurrentLinkedQueue<>();
        final Queue<String> startedPaths = new ConcurrentLinkedQueue<>();

        Queue<CompletableFuture<String>> getRunningCalls() {
            return runningCalls;
        }

        Queue<String> getStartedPaths() {
            return startedPaths;
        }

        @GetMapping("/{section}/slow")
        CompletableFuture<String> runSlowCall(@PathVariable String section) {
            CompletableFuture<String> call = new CompletableFuture<>();
            startedPaths.add(section);
            runningCalls.add(call);
            return call;
        }

        @GetMapping("/fast")
        String getText() {
            return "ok";
        }

        @GetMapping("/paced")
        @RateLimited(name = "paced", key = "all", limit = 1, window = "1m", maxWait = "5m")
        String getPacedText() {
            return "ok";
        }

        @GetMapping(path = "/events", produces = MediaType.TEXT_EVENT_STREAM_VALUE)
        Flux<String> streamEvents() {
            return Flux.just("first").concatWith(Flux.never());
        }
    }

    @EnableWebSocket
    static class ServletWebSocket implements WebSocketConfigurer {
        @Override
        public void registerWebSocketHandlers(WebSocketHandlerRegistry registry) {
            // Jetty is also on the class path, so Spring would select Jetty's upgrade strategy by default.
            registry.addHandler(new TextWebSocketHandler(), "/ws")
                    .setHandshakeHandler(new DefaultHandshakeHandler(new StandardWebSocketUpgradeStrategy()));
        }
    }

    static class ReactiveWebSocket implements WebFluxConfigurer {
        @Override
        public WebSocketService getWebSocketService() {
            return new HandshakeWebSocketService(new ReactorNettyRequestUpgradeStrategy());
        }

        @Bean
        SimpleUrlHandlerMapping webSocketMapping() {
            WebSocketHandler handler = session -> session.receive().then();
            return new SimpleUrlHandlerMapping(Map.of("/ws", handler), -1);
        }
    }

    private static TestApp startApp(Server server, String... properties) {
        return server.start(
                List.of(ShopController.class),
                Stream.concat(
                                Stream.of(
                                        "ratelimit.overload.enabled=true",
                                        "management.endpoints.web.exposure.include=health,ratelimits"),
                                Stream.of(properties))
                        .toArray(String[]::new));
    }

    private static LimitStatistics getStatistics(TestApp app) {
        return app.getBean(LimitRegistry.class).getDeclaredLimit("overload").getStatistics();
    }

    private static CompletableFuture<TestHttpClient.Reply> startSlowCall(TestApp app, String section) {
        return app.getHttpClient().sendRequestAsync("GET", "/" + section + "/slow", null);
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY", "NETTY"})
    void healthyServiceShowsNoLimitAndSendsNoQuotaHeaders(Server server) {
        try (TestApp app = startApp(server)) {
            TestHttpClient.Reply reply = app.getHttpClient().get("/fast");

            assertThat(reply.status()).isEqualTo(200);
            assertThat(reply.headers().map().keySet())
                    .noneMatch(name -> name.toLowerCase(Locale.ROOT).contains("ratelimit"));
            assertThat(app.getHttpClient().get("/missing").status()).isEqualTo(404);
            waitUntil(() -> getStatistics(app).activePermits.sum() == 0);
            assertThat(app.getHttpClient().get("/actuator/ratelimits/overload").body())
                    .contains("\"algorithm\":\"ADAPTIVE\"", "\"overloaded\":false", "\"inFlight\":0", "\"allowed\":2")
                    .doesNotContain("\"limit\":", "currentLimit");
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY", "NETTY"})
    void shedRequestGets503AndCostsNoQuota(Server server) {
        try (TestApp app = startApp(
                server,
                "ratelimit.limits.overload.limit=1",
                "ratelimit.limits.overload.max-wait=0s",
                "ratelimit.limits.overload.exclude-paths=/paced",
                "ratelimit.limits.api.paths=/fast",
                "ratelimit.limits.api.limit=1",
                "ratelimit.limits.api.window=1h")) {
            CompletableFuture<TestHttpClient.Reply> slowReply = startSlowCall(app, "exports");
            Queue<CompletableFuture<String>> runningCalls =
                    app.getBean(ShopController.class).getRunningCalls();
            waitUntil(() -> runningCalls.size() == 1);

            List<TestHttpClient.Reply> replies = Stream.generate(
                            () -> app.getHttpClient().get("/fast"))
                    .limit(30)
                    .toList();

            assertThat(replies).allSatisfy(reply -> {
                assertThat(reply.status()).isEqualTo(503);
                assertThat(reply.body()).contains("OVERLOADED");
            });
            assertThat(replies.stream()
                            .map(reply -> reply.getHeader("Retry-After"))
                            .distinct())
                    .hasSizeGreaterThan(1)
                    .isSubsetOf("1", "2", "3", "4", "5");
            assertThat(app.getBean(LimitRegistry.class)
                            .getDeclaredLimit("api")
                            .getStatistics()
                            .getCheckCount())
                    .isZero();
            assertThat(app.getHttpClient().get("/paced").status()).isEqualTo(200);
            assertThat(app.getHttpClient()
                            .get("/actuator/health", "Cookie", "a=b")
                            .status())
                    .isEqualTo(200);
            assertThat(app.getHttpClient().get("/actuator/ratelimits/overload").body())
                    .contains("\"currentLimit\":1", "\"inFlight\":1", "\"rejected\":30}");
            runningCalls.remove().complete("done");
            assertThat(slowReply.join().status()).isEqualTo(200);
            waitUntil(() -> getStatistics(app).activePermits.sum() == 0);
            assertThat(app.getHttpClient().get("/fast").status()).isEqualTo(200);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void pathPriorityOrdersWaitingRequests(Server server) {
        try (TestApp app = startApp(
                server,
                "ratelimit.limits.overload.limit=1",
                "ratelimit.limits.overload.priority=pathIn('/cart/**', '/checkout/**') ? 1 : pathIn('/exports/**') ? -1 : 0")) {
            ShopController controller = app.getBean(ShopController.class);
            List<CompletableFuture<TestHttpClient.Reply>> replies = new ArrayList<>();
            for (String section : List.of("first", "exports", "search", "checkout")) {
                replies.add(startSlowCall(app, section));
                waitUntil(() -> controller.getRunningCalls().size() == 1
                        && getStatistics(app).waitingCount.sum() == replies.size() - 1);
            }

            for (int i = 0; i < replies.size(); i++) {
                waitUntil(() -> controller.getRunningCalls().size() == 1
                        && app.getBean(RateLimitEngine.class).getWaiterCount()
                                == getStatistics(app).waitingCount.sum());
                controller.getRunningCalls().remove().complete("done");
            }

            assertThat(controller.getStartedPaths()).containsExactly("first", "checkout", "search", "exports");
            assertThat(replies)
                    .allSatisfy(reply -> assertThat(reply.join().status()).isEqualTo(200));
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void streamAndRequestThatWaitsForQuotaHoldNoPermit(Server server) throws IOException {
        try (TestApp app = startApp(server, "ratelimit.limits.overload.limit=1");
                Socket socket = new Socket(
                        InetAddress.getLoopbackAddress(), app.getHttpClient().getPort())) {
            socket.getOutputStream().write("GET /events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".getBytes(UTF_8));
            assertThat(new String(socket.getInputStream().readNBytes(12), UTF_8))
                    .isEqualTo("HTTP/1.1 200");
            assertThat(app.getHttpClient().get("/paced").status()).isEqualTo(200);
            CompletableFuture<TestHttpClient.Reply> pacedReply =
                    app.getHttpClient().sendRequestAsync("GET", "/paced", null);
            waitUntil(() -> getStatistics(app).allowedCount.sum() == 3
                    && getStatistics(app).activePermits.sum() == 0);

            assertThat(app.getHttpClient().get("/fast").status()).isEqualTo(200);

            app.getClock().advanceTime(Duration.ofMinutes(1));
            assertThat(pacedReply.join().status()).isEqualTo(200);
            waitUntil(() -> getStatistics(app).activePermits.sum() == 0);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void webSocketConnectionHoldsNoPermit(Server server) {
        Class<?> endpoint = server == Server.TOMCAT ? ServletWebSocket.class : ReactiveWebSocket.class;
        try (TestApp app = server.start(
                        List.of(ShopController.class, endpoint),
                        "ratelimit.overload.enabled=true",
                        "ratelimit.limits.overload.limit=1");
                HttpClient client = HttpClient.newHttpClient()) {
            WebSocket webSocket = client.newWebSocketBuilder()
                    .buildAsync(
                            URI.create("ws://127.0.0.1:" + app.getHttpClient().getPort() + "/ws"),
                            new WebSocket.Listener() {})
                    .join();
            try {
                waitUntil(() -> getStatistics(app).allowedCount.sum() == 1
                        && getStatistics(app).activePermits.sum() == 0);

                assertThat(app.getHttpClient().get("/fast").status()).isEqualTo(200);
                assertThat(webSocket.isInputClosed()).isFalse();
            } finally {
                webSocket.abort();
            }
        }
    }

    /** The abandoned call must not become its handler's baseline, against which the later calls would look queued. */
    @ParameterizedTest
    @CsvSource({"true, false", "false, true"})
    void fastCallSetsTheBaselineOnlyIfItsClientStaysConnected(boolean disconnects, boolean expectsBound)
            throws IOException {
        try (TestApp app = startApp(Server.NETTY)) {
            Queue<CompletableFuture<String>> runningCalls =
                    app.getBean(ShopController.class).getRunningCalls();
            for (int i = 0; i < 30; i++) {
                boolean isFast = i < 25;
                try (Socket socket = new Socket(
                        InetAddress.getLoopbackAddress(), app.getHttpClient().getPort())) {
                    socket.getOutputStream()
                            .write("GET /shop/slow HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".getBytes(UTF_8));
                    waitUntil(() -> runningCalls.size() == 1);
                    CompletableFuture<String> call = runningCalls.remove();
                    app.getClock().advanceTime(Duration.ofMillis(isFast ? 5 : 600));
                    if (!isFast || !disconnects) {
                        call.complete("done");
                        waitUntil(() -> getStatistics(app).activePermits.sum() == 0);
                    }
                }
                waitUntil(() -> getStatistics(app).activePermits.sum() == 0);
            }

            assertThat(app.getHttpClient()
                            .get("/actuator/ratelimits/overload")
                            .body()
                            .contains("currentLimit"))
                    .isEqualTo(expectsBound);
        }
    }

    @Test
    @ExtendWith(OutputCaptureExtension.class)
    void shadowModeLogsWhenItWouldBeginToShed(CapturedOutput output) {
        try (TestApp app = startApp(Server.TOMCAT, "ratelimit.limits.overload.mode=shadow")) {
            // The service completes one call every 10 ms. After 100 calls, three calls arrive in that time.
            Queue<Permit> permits = new ArrayDeque<>();
            for (int step = 0; step < 500; step++) {
                for (int i = 0; i < (step < 100 ? 1 : 3); i++) {
                    permits.add(app.createRequest("overload", "all").reserve());
                }
                app.getClock().advanceTime(Duration.ofMillis(10));
                permits.remove().close();
                if (step == 100) {
                    assertThat(output.getOut()).doesNotContain("An overload has begun");
                }
            }

            assertThat(output.getOut()).containsOnlyOnce("Excess calls would be rejected, but the mode is shadow");
        }
    }

    @Test
    void fullLimitShedsAllowlistedCallerButNotManagementApi() {
        try (TestApp app = startApp(
                        Server.TOMCAT,
                        "ratelimit.limits.overload.limit=1",
                        "ratelimit.limits.overload.max-wait=0s",
                        "ratelimit.api.enabled=true",
                        "ratelimit.allowlist=127.0.0.1");
                Permit _ = app.createRequest("overload", "all").reserve()) {
            assertThat(app.getHttpClient().get("/fast").status()).isEqualTo(503);
            assertThat(app.getHttpClient().get("/api/v1/rate-limits").status()).isEqualTo(401);
            assertThat(app.getBean(MeterRegistry.class).getMeters())
                    .filteredOn(meter -> meter.getId().getName().contains(".adaptive."))
                    .extracting(
                            meter -> meter.getId().getName().replaceFirst(".*\\.", ""),
                            meter -> ((Gauge) meter).value())
                    .containsExactlyInAnyOrder(tuple("limit", 1.0), tuple("overloaded", 0.0));
        }
    }

    @Test
    void adaptiveLimitOnHostShedsOutboundCall() {
        try (TestApp app = startApp(
                Server.TOMCAT,
                "ratelimit.limits.provider.hosts=127.0.0.1",
                "ratelimit.limits.provider.algorithm=adaptive",
                "ratelimit.limits.provider.limit=1")) {
            RestClient.RequestHeadersSpec<?> request = RestClient.builder()
                    .requestInterceptor(app.getBean(RateLimitInterceptor.class))
                    .build()
                    .get()
                    .uri("http://127.0.0.1:" + app.getHttpClient().getPort() + "/fast");
            assertThat(request.retrieve().body(String.class)).isEqualTo("ok");

            try (Permit _ = app.createRequest("provider", "all").reserve()) {
                assertThatThrownBy(() -> request.retrieve().body(String.class))
                        .isInstanceOfSatisfying(
                                RateLimitExceededException.class,
                                rejection ->
                                        assertThat(rejection.isOverloaded()).isTrue());
            }
        }
    }

    @Test
    void disablingTheProtectionIgnoresItsOtherProperties() {
        Contexts.createRunnerWithYaml(
                        "ratelimit: {overload.enabled: false, limits.overload: {limit: 50, exclude-paths: [/a]}}")
                .run(context -> assertThat(context.getBean(LimitRegistry.class).findLimit("overload"))
                        .isNull());
    }

    @Test
    void overrideBlocksOneTenantButCannotGiveItALimit() {
        try (TestApp app = startApp(
                Server.TOMCAT,
                "management.endpoint.ratelimits.access=unrestricted",
                "ratelimit.trusted-proxies=127.0.0.1")) {
            Function<Integer, TestHttpClient.Reply> overrideLimit = limit -> app.getHttpClient()
                    .sendRequest(
                            "POST",
                            "/actuator/ratelimits/overload",
                            "{\"key\": \"ip:192.0.2.1\", \"limit\": " + limit + "}",
                            "Content-Type",
                            "application/json");

            assertThat(app.getHttpClient()
                            .sendRequest("DELETE", "/actuator/ratelimits/overload/bucket?key=all", null)
                            .status())
                    .isEqualTo(200);
            assertThat(overrideLimit.apply(5).body()).contains("one bucket for all callers");
            assertThat(overrideLimit.apply(0).status()).isEqualTo(200);

            assertThat(app.getHttpClient()
                            .get("/fast", "X-Forwarded-For", "192.0.2.1")
                            .status())
                    .isEqualTo(429);
            assertThat(app.getHttpClient()
                            .get("/fast", "X-Forwarded-For", "192.0.2.2")
                            .status())
                    .isEqualTo(200);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void shadowModeShedsNothingAndCountsWhatItWouldShed(Server server) {
        try (TestApp app =
                startApp(server, "ratelimit.limits.overload.limit=1", "ratelimit.limits.overload.mode=shadow")) {
            startSlowCall(app, "exports");
            waitUntil(() -> getStatistics(app).activePermits.sum() == 1);

            assertThat(app.getHttpClient().get("/fast").status()).isEqualTo(200);
            assertThat(getStatistics(app).shadowRejectedCount.sum()).isOne();
        }
    }
}

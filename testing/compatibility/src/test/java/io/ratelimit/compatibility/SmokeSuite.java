package io.ratelimit.compatibility;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.micrometer.core.instrument.MeterRegistry;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitListener;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringBootVersion;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.http.ResponseEntity;
import org.springframework.util.ClassUtils;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.bind.annotation.RestControllerAdvice;

@ExtendWith(OutputCaptureExtension.class)
abstract class SmokeSuite {
    private static final String ACTUATOR_PATH = "/actuator/ratelimits";

    @RestController
    static class Api {
        @GetMapping("/orders/{customer}")
        @RateLimited(name = "orders", key = "#customer", limit = 2, window = "1h")
        String orders(@PathVariable String customer) {
            return customer;
        }

        @GetMapping("/me/orders")
        @RateLimited(limit = 1, window = "1h")
        String getUserOrders() {
            return "mine";
        }

        @GetMapping("/search")
        @RateLimited(key = "#query.tenant", limit = 300, window = "1h")
        String searchByTenant(@RequestParam Map<String, String> query) {
            return "found";
        }

        @GetMapping({"/path", "/shadow", "/me/path"})
        String getText() {
            return "ok";
        }

        @GetMapping("/broken")
        String throwException() {
            throw new IllegalStateException();
        }
    }

    @RestControllerAdvice
    static class CatchAll {
        @ExceptionHandler(Exception.class)
        ResponseEntity<String> handleAnyException() {
            return ResponseEntity.internalServerError().body("caught");
        }
    }

    static class RecordingListener implements RateLimitListener {
        final Queue<RateLimitEvent> events = new ConcurrentLinkedQueue<>();

        @Override
        public void onEvent(RateLimitEvent event) {
            events.add(event);
        }
    }

    /** Returns the names of the other web stack's classes, which must be absent from the class path. */
    abstract List<String> listAbsentClasses();

    @Test
    void runsOnExpectedClassPath() {
        assertThat(SpringBootVersion.getVersion()).isEqualTo(System.getProperty("boot.version"));
        assertThat(listAbsentClasses()).noneMatch(name -> ClassUtils.isPresent(name, null));
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void enforcesLimitsReportsStatusAndAppliesOverrides(String store, CapturedOutput output) {
        try (App app = App.start(
                store,
                List.of(Api.class, CatchAll.class, RecordingListener.class),
                "management.endpoints.web.exposure.include=health,ratelimits",
                "management.endpoint.ratelimits.access=unrestricted",
                "management.health.redis.enabled=false",
                "management.endpoint.health.show-details=always",
                "management.endpoint.health.group.limits.include=rateLimiter",
                "ratelimit.limits.path.paths=/path",
                "ratelimit.limits.path.limit=1",
                "ratelimit.limits.path.window=1h",
                "ratelimit.limits.shadow.paths=/shadow",
                "ratelimit.limits.shadow.limit=1",
                "ratelimit.limits.shadow.window=1h",
                "ratelimit.limits.shadow.mode=shadow")) {
            assertThat(app.http().get(ACTUATOR_PATH).body()).contains("\"store\":\"" + store + "\"");
            assertThat(app.http().get("/actuator/health").status()).isEqualTo(200);
            assertThat(app.http().get("/actuator/health/limits/rateLimiter").body())
                    .contains("\"status\":\"UP\"", "\"store\":{\"type\":\"" + store + "\",\"degraded\":false");
            assertRejectionBypassesCatchAll(app.http());
            await().until(() -> app.context().getBean(RecordingListener.class).events.stream()
                    .anyMatch(event -> event.type() == RateLimitEvent.Type.EXCEEDED
                            && event.limitName().equals("orders")));
            assertChangesAreAppliedAndAudited(app.http(), output);
            assertShadowModeLeavesResponseUnchanged(app);
        }
    }

    @Test
    void limitsFailedLoginsAndOutboundCalls() {
        try (App app = App.start(
                "memory",
                List.of(Api.class),
                "ratelimit.login.enabled=true",
                "ratelimit.trusted-proxies=none",
                "ratelimit.limits.own.hosts=127.0.0.1",
                "ratelimit.limits.own.limit=1",
                "ratelimit.limits.own.window=1h")) {
            assertThat(app.http()
                            .collectStatuses(
                                    6,
                                    "/me/path",
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization("bob", "guess")))
                    .endsWith(401, 429);
            assertThat(app.http()
                            .get(
                                    "/me/path",
                                    "Authorization",
                                    TestHttpClient.buildBasicAuthorization(
                                            "alice", CompatibilitySecurityConfiguration.PASSWORD))
                            .status())
                    .isEqualTo(200);
            ThrowingCallable call =
                    createOutboundCall(app, "http://127.0.0.1:" + app.http().getPort() + "/path");
            assertThatNoException().isThrownBy(call);
            assertThatThrownBy(call).isInstanceOf(RateLimitExceededException.class);
        }
    }

    abstract ThrowingCallable createOutboundCall(App app, String url);

    @Test
    void auditsChangesOnSeparateManagementPort(CapturedOutput output) {
        try (App app = App.start(
                "memory",
                List.of(Api.class),
                "management.server.port=0",
                "management.server.address=127.0.0.1",
                "management.endpoints.web.exposure.include=ratelimits",
                "management.endpoint.ratelimits.access=unrestricted")) {
            new TestHttpClient(app.context().getEnvironment().getRequiredProperty("local.management.port", int.class))
                    .sendRequest("POST", ACTUATOR_PATH + "/orders", "{\"limit\": 1}", "User-Agent", "apart");

            assertThat(app.http().collectStatuses(2, "/orders/a")).containsExactly(200, 429);
            assertThat(output.getOut()).containsPattern("from=127.0.0.\\S+ client=\"apart\"");
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"rate-limiter", "defaults"})
    void healthIndicatorCanBeDisabled(String indicatorName) {
        try (App app = App.start("memory", List.of(), "management.health." + indicatorName + ".enabled=false")) {
            assertThat(app.context().containsBean("rateLimiterHealthContributor"))
                    .isFalse();
        }
    }

    @Test
    void limitsEachAuthenticatedUserAndLoginPath() {
        try (App app = App.start(
                "redis",
                List.of(Api.class),
                "ratelimit.limits.users.paths=/me/path",
                "ratelimit.limits.users.key=user",
                "ratelimit.limits.users.limit=1",
                "ratelimit.limits.users.window=1h",
                "ratelimit.limits.login.paths=/login",
                "ratelimit.limits.login.key=ip",
                "ratelimit.limits.login.limit=1",
                "ratelimit.limits.login.window=1h")) {
            for (String path : List.of("/me/orders", "/me/path")) {
                assertThat(app.http().get(path).status()).isIn(302, 401);
                assertThat(app.http().collectStatuses(2, path, buildAuthorizationHeader("alice")))
                        .containsExactly(200, 429);
                assertThat(app.http().collectStatuses(2, path, buildAuthorizationHeader("bob")))
                        .containsExactly(200, 429);
            }
            String[] formContentType = {"Content-Type", "application/x-www-form-urlencoded"};
            assertThat(app.http()
                            .sendRequest("POST", "/login", "username=bob&password=no", formContentType)
                            .status())
                    .isEqualTo(302);
            assertThat(app.http()
                            .sendRequest("POST", "/login", "username=bob&password=no", formContentType)
                            .status())
                    .isEqualTo(429);
        }
    }

    @Test
    void supportsTrustedProxiesMapKeysAndHtmlErrorPage() {
        try (App app = App.start(
                "memory",
                List.of(Api.class),
                "ratelimit.trusted-proxies=127.0.0.1",
                "ratelimit.limits.path.paths=/path",
                "ratelimit.limits.path.limit=1",
                "ratelimit.limits.path.window=1h")) {
            for (String clientAddress : List.of("192.0.2.1", "192.0.2.2")) {
                assertThat(app.http().collectStatuses(2, "/path", "X-Forwarded-For", clientAddress))
                        .containsExactly(200, 429);
            }
            assertThat(app.http()
                            .get("/path", "X-Forwarded-For", "192.0.2.1", "Accept", "text/html")
                            .body())
                    .contains("Slow down");
            // 150 evaluations exceed the threshold at which SpEL compiles the key expression.
            assertThat(app.http().collectStatuses(150, "/search?tenant=a")).containsOnly(200);
            assertThat(app.http().get("/search?tenant=a").getHeader("X-RateLimit-Remaining"))
                    .isEqualTo("149");
            assertThat(app.http().get("/search?tenant=b").getHeader("X-RateLimit-Remaining"))
                    .isEqualTo("299");
        }
    }

    /**
     * The application's own JSON mapper serializes actuator responses, and that mapper is Jackson 2 on Spring Boot 3.
     */
    @Test
    void actuatorJsonIsIdenticalOnEverySpringBootVersion() {
        try (App app = App.start(
                "memory",
                List.of(Api.class),
                "management.endpoints.web.exposure.include=ratelimits",
                "management.endpoint.ratelimits.access=unrestricted")) {
            app.http()
                    .sendRequest(
                            "POST",
                            ACTUATOR_PATH + "/orders",
                            "{\"limit\": 1, \"ttl\": \"1h\"}",
                            buildAuthorizationHeader("alice"));
            app.http().collectStatuses(2, "/orders/a");

            assertThat(app.http()
                            .get(ACTUATOR_PATH + "/orders?key=a")
                            .body()
                            .replaceAll("\\d{4}-[\\d-]+T[\\d:.]+Z", "TIME")
                            .replaceAll("(\"(id|bucketId)\":\"|policy )[^\"]+", "$1ID"))
                    .isEqualTo("""
                            {"name":"orders","limit":1,"window":"1h","algorithm":"TOKEN_BUCKET","mode":"ENFORCE",\
                            "key":"#customer","appliesTo":["SmokeSuite.Api.orders(String)"],\
                            "sources":{"limit":"policy ID",\
                            "window":"window in @RateLimited on SmokeSuite.Api.orders(String)"},\
                            "allowed":1,"rejected":1,"shadowRejected":0,\
                            "overrides":[{"id":"ID","resource":"orders","limit":1,"actions":["ALL"],\
                            "expiresAt":"TIME","createdAt":"TIME","updatedAt":"TIME","updatedBy":"alice"}],\
                            "mostRefused":[{"bucketId":"ID","rejected":1}],\
                            "bucket":{"found":true,"bucketId":"ID","limit":1,"window":"1h","mode":"ENFORCE",\
                            "source":"policy ID","remaining":0,"resetTime":"TIME"}}""");
        }
    }

    static String[] buildAuthorizationHeader(String user) {
        return new String[] {
            "Authorization", TestHttpClient.buildBasicAuthorization(user, CompatibilitySecurityConfiguration.PASSWORD)
        };
    }

    private static void assertRejectionBypassesCatchAll(TestHttpClient http) {
        assertThat(http.get("/broken").body()).isEqualTo("caught");
        assertThat(http.collectStatuses(2, "/path")).containsExactly(200, 429);
        assertThat(http.get("/orders/a").getHeader("X-RateLimit-Remaining")).isEqualTo("1");
        assertThat(http.collectStatuses(2, "/orders/a")).containsExactly(200, 429);
        TestHttpClient.Reply rejectedReply = http.get("/orders/a");
        assertThat(rejectedReply.body()).contains("RATE_LIMIT_EXCEEDED");
        assertThat(rejectedReply.getHeader("Retry-After")).isNotEmpty();
    }

    private static void assertChangesAreAppliedAndAudited(TestHttpClient http, CapturedOutput output) {
        String ordersPath = ACTUATOR_PATH + "/orders";
        TestHttpClient.Reply unknownFieldReply =
                http.sendRequest("POST", ordersPath, "{\"limit\": 9, \"kye\": \"a\"}", "User-Agent", "typo");
        assertThat(unknownFieldReply.status()).isEqualTo(400);
        assertThat(unknownFieldReply.body()).contains("kye");
        assertThat(http.sendRequest("POST", ordersPath, "{\"limit\": 3, \"key\": \"a\"}", "User-Agent", "raise")
                        .status())
                .isEqualTo(200);
        assertThat(http.collectStatuses(2, "/orders/a")).containsExactly(200, 429);
        assertThat(http.sendRequest("DELETE", ordersPath + "/bucket?key=a", null, "User-Agent", "reset")
                        .status())
                .isEqualTo(200);
        assertThat(http.collectStatuses(4, "/orders/a")).containsExactly(200, 200, 200, 429);
        for (String userAgent : List.of("typo", "raise", "reset")) {
            assertThat(output.getOut().lines().filter(line -> line.contains("client=\"" + userAgent + "\"")))
                    .isNotEmpty()
                    .allMatch(line -> line.contains("from=127.0.0."));
        }
    }

    private static void assertShadowModeLeavesResponseUnchanged(App app) {
        for (int i = 0; i < 3; i++) {
            TestHttpClient.Reply reply = app.http().get("/shadow");
            assertThat(reply.body()).isEqualTo("ok");
            assertThat(reply.headers().map().keySet()).noneMatch(name -> name.matches("(?i).*(ratelimit|retry).*"));
        }
        assertThat(app.http().get(ACTUATOR_PATH + "/shadow").body()).contains("\"shadowRejected\":2", "\"rejected\":0");
        assertThat(app.context()
                        .getBean(MeterRegistry.class)
                        .get("rate.limiter.requests")
                        .tags("limit", "shadow", "outcome", "shadow_rejected")
                        .functionCounter()
                        .count())
                .isEqualTo(2);
        app.http().sendRequest("POST", ACTUATOR_PATH + "/shadow", "{\"mode\": \"enforce\"}");
        assertThat(app.http().get("/shadow").status()).isEqualTo(429);
    }

    @Test
    void servesConsoleAndManagementApi() {
        try (App app = App.start(
                "memory",
                List.of(Api.class),
                "ratelimit.api.enabled=true",
                "management.endpoints.web.exposure.include=ratelimits,ratelimits-console")) {
            String policyJson =
                    "{\"resource\": \"orders\", \"limit\": 1, \"windowSeconds\": 60, \"reason\": \"a test\"}";
            assertThat(app.http()
                            .sendRequest("POST", "/api/v1/rate-limits", policyJson, buildAuthorizationHeader("alice"))
                            .status())
                    .isEqualTo(201);
            app.http().collectStatuses(2, "/orders/a");

            assertThat(app.http().get(ACTUATOR_PATH + "-console").body()).contains("<title>Rate limits");
            assertThat(app.http().get(ACTUATOR_PATH + "-console/session").body())
                    .contains("\"writable\":false");
            assertThat(app.http().get(ACTUATOR_PATH + "/_fleet").body())
                    .contains("\"self\":true", "\"orders\":{\"allowed\":[");
            assertThat(app.http().get(ACTUATOR_PATH + "/orders/sizing").body()).contains("\"suggested\":2");
            assertThat(app.http().get(ACTUATOR_PATH + "/_history").body()).contains("\"reason\":\"a test\"");
        }
    }
}

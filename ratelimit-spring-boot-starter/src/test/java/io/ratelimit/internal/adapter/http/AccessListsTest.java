package io.ratelimit.internal.adapter.http;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.Nginx;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.store.jdbc.TestDatabase;
import io.ratelimit.internal.telemetry.traffic.ConsoleApps;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.context.annotation.Bean;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;

/** Tests the allowlist and the denylist over HTTP, and their run-time changes. */
class AccessListsTest {
    private static final String FORWARDED_FOR = "X-Forwarded-For";
    private static final String PROPERTIES = ActuatorClient.PROPERTIES + """
            ratelimit.limits.api.paths=/api/**
            ratelimit.limits.api.limit=1
            ratelimit.limits.api.window=1h
            ratelimit.limits.allowlist.limit=1
            ratelimit.limits.allowlist.window=1h
            ratelimit.limits.closed.paths=/closed
            ratelimit.limits.closed.algorithm=concurrency
            ratelimit.limits.closed.limit=0
            ratelimit.trusted-proxies=127.0.0.1
            ratelimit.allowlist=198.51.100.0/24, 2001:db8:2::/48, user:monitor
            ratelimit.denylist=198.51.100.66, 2001:db8:1::/48, user:mallory
            """;

    @RestController
    static class ListedController {
        private final RateLimiter rateLimiter;

        ListedController(RateLimiter rateLimiter) {
            this.rateLimiter = rateLimiter;
        }

        @GetMapping({"/api/items", "/closed", "/open"})
        Mono<String> getItems() {
            return Mono.just("ok");
        }

        @GetMapping("/annotated")
        @RateLimited(limit = 1, window = "1h")
        public Mono<String> getAnnotated() {
            return Mono.just("ok");
        }

        @GetMapping("/code")
        String getFromCode() {
            rateLimiter.request("allowlist", "acme").reserve().close();
            return "ok";
        }
    }

    static class Users {
        @Bean
        UserDetailsService users() {
            return name -> User.withUsername(name)
                    .password("{noop}secret")
                    .roles("USER")
                    .build();
        }
    }

    static class ReactiveUsers {
        @Bean
        ReactiveUserDetailsService users() {
            return name -> Mono.just(WebStack.createUser(name));
        }
    }

    private static TestApp startApp(Server server, String... properties) {
        return server.start(List.of(ListedController.class), PROPERTIES, String.join("\n", properties));
    }

    private static int getStatus(TestApp app, String clientAddress) {
        return app.getHttpClient().get("/open", FORWARDED_FOR, clientAddress).status();
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    @Tag("server")
    void listsApplyBehindNginx(Server server) throws IOException {
        try (TestApp app = startApp(server);
                Nginx nginx =
                        ProxyTest.startNginx("127.0.0.1:" + app.getHttpClient().getPort())) {
            TestHttpClient http = nginx.createHttpClient();
            for (String path : List.of("/api/items", "/annotated", "/code")) {
                assertThat(http.collectStatuses(3, path, "X-Test-Client", "198.51.100.7"))
                        .as(path)
                        .containsOnly(200);
                assertThat(http.collectStatuses(3, path, "X-Test-Client", "2001:db8:2::7"))
                        .as(path)
                        .containsOnly(200);
                assertThat(http.collectStatuses(2, path, "X-Test-Client", "192.0.2.1", FORWARDED_FOR, "198.51.100.7"))
                        .as(path)
                        .containsExactly(200, 429);
            }
            assertThat(http.get("/closed", "X-Test-Client", "198.51.100.7").status())
                    .isEqualTo(429);
            for (String address : List.of("198.51.100.66", "2001:db8:1:ffff::1")) {
                TestHttpClient.Reply denial =
                        http.get("/unmapped", "X-Test-Client", address, FORWARDED_FOR, "192.0.2.1");
                assertThat(denial.status()).isEqualTo(403);
                assertThat(denial.body()).contains("\"code\":\"DENIED\"");
                assertThat(http.get("/actuator/health", "X-Test-Client", address)
                                .status())
                        .isEqualTo(200);
                assertThat(http.get("/actuator/ratelimits", "X-Test-Client", address)
                                .status())
                        .isEqualTo(200);
            }
        }
    }

    @ParameterizedTest
    @CsvSource({"none, 192.0.2.1", "127.0.0.1, not-an-address"})
    void allowlistedProxyDoesNotExemptItsClients(String trustedProxies, String forwardedFor) {
        try (TestApp app = startApp(
                Server.TOMCAT, "ratelimit.allowlist=127.0.0.0/8", "ratelimit.trusted-proxies=" + trustedProxies)) {
            assertThat(app.getHttpClient().collectStatuses(2, "/api/items")).containsOnly(200);
            assertThat(app.getHttpClient().collectStatuses(2, "/api/items", FORWARDED_FOR, forwardedFor))
                    .containsExactly(200, 429);
        }
    }

    @Test
    void allowlistedCallerIsStillSubjectToOutboundLimit() {
        try (TestApp app = startApp(Server.TOMCAT, "ratelimit.limits.allowlist.direction=outbound")) {
            assertThat(app.getHttpClient().collectStatuses(2, "/code", FORWARDED_FOR, "198.51.100.7"))
                    .containsExactly(200, 503);
        }
    }

    @Test
    void allowlistedCallerIsStillSubjectToLoginGuard() {
        try (TestApp app = Server.TOMCAT.startSecuredApp(
                List.of(ListedController.class, Users.class), PROPERTIES, "ratelimit.login.enabled=true")) {
            String authorization = TestHttpClient.buildBasicAuthorization("monitor", "wrong");

            assertThat(app.getHttpClient()
                            .collectStatuses(
                                    7, "/api/items", FORWARDED_FOR, "198.51.100.7", "Authorization", authorization))
                    .startsWith(401, 401)
                    .endsWith(429);
        }
    }

    @Test
    void deniedRequestIsNotChecked() {
        try (TestApp app = startApp(Server.TOMCAT)) {
            LimitStatistics statistics =
                    app.getBean(LimitRegistry.class).getDeclaredLimit("api").getStatistics();

            assertThat(app.getHttpClient().collectStatuses(2, "/api/items", FORWARDED_FOR, "198.51.100.66"))
                    .containsOnly(403);
            assertThat(statistics.getCheckCount()).isZero();

            app.getHttpClient().get("/api/items", FORWARDED_FOR, "192.0.2.1");
            assertThat(statistics.getCheckCount()).isOne();
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void usersAreListedAfterAuthentication(Server server) {
        Class<?> users = server == Server.TOMCAT ? Users.class : ReactiveUsers.class;
        try (TestApp app = server.startSecuredApp(List.of(ListedController.class, users), PROPERTIES)) {
            Function<String, List<Integer>> sendRequests = user -> app.getHttpClient()
                    .collectStatuses(
                            2, "/api/items", "Authorization", TestHttpClient.buildBasicAuthorization(user, "secret"));
            assertThat(sendRequests.apply("monitor")).containsOnly(200);
            assertThat(sendRequests.apply("alice")).containsExactly(200, 429);
            assertThat(app.getHttpClient()
                            .get("/open", "Authorization", TestHttpClient.buildBasicAuthorization("mallory", "secret"))
                            .body())
                    .contains("DENIED");
        }
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, redis", "NETTY, postgres"})
    @Tag("server")
    void changeReachesOtherInstanceAndSurvivesRestart(Server server, String storeType) {
        String storeProperties = storeType.equals("redis")
                ? ConsoleApps.buildSharedRedisProperties(RedisServer.getShared())
                : TestDatabase.create(storeType).toProperties() + "ratelimit.repository=jdbc";
        try (TestApp app = startApp(server, storeProperties);
                TestApp otherApp = startApp(server, storeProperties)) {
            ActuatorClient actuator = ActuatorClient.of(app);
            assertThat(actuator.post("_denylist", "{'entry': '203.0.113.0/24', 'reason': 'scraper'}")
                            .status())
                    .isEqualTo(200);
            actuator.post("_denylist", "{'entry': '192.0.2.9', 'ttl': '1h'}");
            actuator.post("_allowlist", "{'entry': '192.0.2.1'}");
            waitUntil(() -> getStatus(otherApp, "203.0.113.5") == 403);
        }
        try (TestApp app = startApp(server, storeProperties)) {
            assertThat(Stream.of("203.0.113.5", "192.0.2.9").map(address -> getStatus(app, address)))
                    .containsOnly(403);
            assertThat(app.getHttpClient().collectStatuses(3, "/api/items", FORWARDED_FOR, "192.0.2.1"))
                    .containsOnly(200);
            assertThat(ActuatorClient.of(app).<List<String>>readJsonValue("_denylist", "$.entries[*].reason"))
                    .containsExactly("scraper");
            app.getClock().advanceTime(Duration.ofHours(1));
            assertThat(getStatus(app, "192.0.2.9")).isEqualTo(200);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void entryIsRemovedAndRestoredButNeverDeniesItsSender(Server server) {
        try (TestApp app = startApp(server)) {
            ActuatorClient actuator = ActuatorClient.of(app);
            actuator.post("_denylist", "{'entry': '203.0.113.0/24'}");
            assertThat(actuator.delete("_denylist?entry=203.0.113.0/24").status())
                    .isEqualTo(200);
            assertThat(getStatus(app, "203.0.113.5")).isEqualTo(200);
            String undoBody =
                    "{\"change\": \"" + actuator.<String>readJsonValue("_denylist/history", "$.changes[0].id") + "\"}";

            TestHttpClient.Reply selfDenial = app.getHttpClient()
                    .sendRequest("POST", "/actuator/ratelimits/_denylist/undo", undoBody, FORWARDED_FOR, "203.0.113.5");
            assertThat(selfDenial.status()).isEqualTo(400);
            assertThat(selfDenial.body()).contains("sender");
            assertThat(actuator.post("_denylist/undo", undoBody).status()).isEqualTo(200);

            assertThat(getStatus(app, "203.0.113.5")).isEqualTo(403);
            assertThat(actuator.delete("_denylist?entry=198.51.100.66").body()).contains("in the configuration");
            assertThat(actuator.<List<Object>>readJsonValue("allowlist/history", "$.changes"))
                    .isEmpty();
        }
    }

    @Test
    void invalidWriteNamesItsCauseAndChangesNothing() {
        Map<String, String> causesByBody = Map.of(
                "{'entry': '203.0.113.0/33'}", "203.0.113.0/33",
                "{'entry': '203.0.113.7/24'}", "203.0.113.7 or 203.0.113.0/24",
                "{'entry': '203.0.113.0/255.0.255.0'}", "not an address",
                "{'entry': '010.1.1.1'}", "leading zero",
                "{'entry': 'user:'}", "user name",
                "{'entry': '192.0.2.0/24'}", "sender",
                "{'entry': '127.0.0.0/8'}", "trusted proxy",
                "{'entry': '203.0.113.7', 'ttl': 'soon'}", "ttl",
                "{'entry': '203.0.113.7', 'limit': 0}", "limit",
                "{'reason': 'scraper'}", "entry");
        try (TestApp app = startApp(Server.TOMCAT)) {
            causesByBody.forEach((body, cause) -> {
                TestHttpClient.Reply reply = app.getHttpClient()
                        .sendRequest(
                                "POST",
                                "/actuator/ratelimits/_denylist",
                                body.replace('\'', '"'),
                                FORWARDED_FOR,
                                "192.0.2.1");
                assertThat(reply.status()).as(body).isEqualTo(400);
                assertThat(reply.body()).contains(cause);
            });
            assertThat(ActuatorClient.of(app)
                            .post("api", "{'entry': '203.0.113.7', 'limit': 0}")
                            .status())
                    .isEqualTo(400);
            assertThat(ActuatorClient.of(app).<List<Object>>readJsonValue("_history", "$.changes"))
                    .isEmpty();
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            ratelimit.denylist: [10.0.0.0/40]                                              | 10.0.0.0/40
            {ratelimit.allowlist: [10.20.0.0/16], spring.main.cloud-platform: kubernetes} | ratelimit.trusted-proxies
            """)
    void entryThatCannotWorkStopsStartup(String yaml, String expectedMessagePart) {
        Contexts.assertStartupFails(Contexts.createRunnerWithYaml(yaml), "An entry of ratelimit.", expectedMessagePart);
    }
}

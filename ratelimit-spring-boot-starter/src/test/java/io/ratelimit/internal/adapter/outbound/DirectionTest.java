package io.ratelimit.internal.adapter.outbound;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.definition.LimitRegistry;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Tests how {@code direction=outbound} changes the behavior of a limit. */
class DirectionTest {
    private static final String SMS_LIMIT_PROPERTIES =
            "ratelimit.limits.sms.limit=1\nratelimit.limits.sms.window=1m\nratelimit.limits.sms.direction=outbound";

    static class SmsClient {
        @RateLimited(name = "sms")
        public void sendSms() {}
    }

    @RestController
    static class ApiController {
        @Autowired
        SmsClient smsClient;

        @GetMapping("/nested")
        public void sendThroughClient() {
            smsClient.sendSms();
        }

        @GetMapping("/direct")
        @RateLimited(name = "sms")
        public void sendDirectly() {}
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, /nested", "TOMCAT, /direct", "NETTY, /direct"})
    void outboundRejectionReturns503WithoutQuotaHeaders(Server server, String path) {
        try (TestApp app = server.start(
                List.of(SmsClient.class, ApiController.class),
                SMS_LIMIT_PROPERTIES,
                "ratelimit.trusted-proxies=127.0.0.1")) {
            TestHttpClient.Reply allowedReply = app.getHttpClient().get(path, "X-Forwarded-For", "203.0.113.1");
            TestHttpClient.Reply rejectedReply = app.getHttpClient().get(path, "X-Forwarded-For", "203.0.113.2");

            assertThat(List.of(allowedReply.status(), rejectedReply.status())).containsExactly(200, 503);
            assertThat(rejectedReply.getHeader("Retry-After")).isEqualTo("60");
            assertThat(List.of(allowedReply, rejectedReply))
                    .allSatisfy(reply ->
                            assertThat(reply.getHeader("X-RateLimit-Limit")).isEmpty());
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        window: 1s, hosts: [a.test]                           | SLIDING_WINDOW
        window: 1s, direction: outbound                       | SLIDING_WINDOW
        window: 1s, hosts: [a.test], burst: 5                 | TOKEN_BUCKET
        window: 1s, direction: outbound, prefetch: true       | TOKEN_BUCKET
        window: 1s, hosts: [a.test], algorithm: token-bucket  | TOKEN_BUCKET
        window: day, hosts: [a.test]                          | FIXED_WINDOW
        window: 1s, direction: inbound                        | TOKEN_BUCKET
        """)
    void outboundLimitDefaultsToSlidingWindow(String settings, Algorithm expectedAlgorithm) {
        Contexts.createRunnerWithYaml("ratelimit.limits.sms: {limit: 10, " + settings + "}")
                .run(context -> assertThat(context.getBean(LimitRegistry.class)
                                .findLimit("sms")
                                .getDefinition()
                                .quota()
                                .algorithm())
                        .isEqualTo(expectedAlgorithm));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        direction: inbound, hosts: [a.test]   | applies to outgoing calls
        direction: outbound, paths: [/sms/**] | match incoming requests
        direction: outgoing                   | inbound, outbound
        """)
    void contradictoryDirectionFailsStartup(String settings, String expectedMessage) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml("ratelimit.limits.sms: {limit: 10, window: 1s, " + settings + "}"),
                "ratelimit.limits.sms.direction",
                expectedMessage);
    }

    @Test
    void outageDividesOutboundQuotaAmongInstances() throws IOException {
        try (FaultInjectingProxy proxy =
                new FaultInjectingProxy(RedisServer.getShared().getPort())) {
            String redisProperties =
                    "spring.application.name=%s\nratelimit.store=redis\nratelimit.redis.timeout=5s\nratelimit.redis.url=redis://127.0.0.1:%d\nratelimit.limits.sms.limit=100"
                            .formatted(UUID.randomUUID(), proxy.getPort());
            try (TestApp firstInstance = TestApp.startWithoutServer(List.of(), SMS_LIMIT_PROPERTIES, redisProperties);
                    TestApp _ = TestApp.startWithoutServer(List.of(), SMS_LIMIT_PROPERTIES, redisProperties)) {
                firstInstance.waitUntilInstanceCountIs(2);
                proxy.refuseConnections();
                firstInstance.waitUntilStoreIsDown();
                firstInstance.getClock().advanceTime(Duration.ofSeconds(30));

                assertThat(firstInstance.countAllowed(100, "sms", "account")).isEqualTo(50);
            }
        }
    }

    @Test
    void actuatorWarnsWhenHostLimitHasMatchedNoCalls() {
        try (TestApp app = Server.TOMCAT.start(
                List.of(),
                SMS_LIMIT_PROPERTIES,
                "ratelimit.limits.sms.hosts=a.test",
                "management.endpoints.web.exposure.include=ratelimits")) {
            assertThat(app.getHttpClient().get("/actuator/ratelimits").body())
                    .contains("\"hostsWarning\":\"This limit has seen no call");

            app.createRequest("sms", "a.test").tryAcquire();

            assertThat(app.getHttpClient().get("/actuator/ratelimits/sms").body())
                    .contains("\"allowed\":1")
                    .doesNotContain("hostsWarning");
        }
    }
}

package io.ratelimit.internal.admin.actuator;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.UnusedAutoConfigurations;
import io.ratelimit.internal.adapter.http.WebCases;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.stereotype.Component;
import org.springframework.util.StringUtils;

/** Tests that the management endpoints stay usable, and reject invalid input with a message that states the cause. */
@ExtendWith(OutputCaptureExtension.class)
class OperatorInputTest {
    private static final String LIMIT_PROPERTIES = """
            ratelimit.limits.api.paths=/**
            ratelimit.limits.api.key=ip
            ratelimit.limits.api.limit=100
            ratelimit.limits.api.window=1m
            """;

    /**
     * Properties for a separate management port. They exclude the unused management contexts, because only one can be
     * configured and the test class path has three servers.
     */
    private static final String SEPARATE_PORT_PROPERTIES =
            "management.server.port=0\nmanagement.server.address=127.0.0.1\n"
                    + UnusedAutoConfigurations.toProperty(false, List.of(), List.of("management.server.port=0"))
                    + Stream.of(
                                    "jetty.autoconfigure.actuate.web.server.JettyServlet",
                                    "jetty.autoconfigure.actuate.web.server.JettyReactive",
                                    "tomcat.autoconfigure.actuate.web.server.TomcatReactive")
                            .map(",org.springframework.boot.%sManagementContextAutoConfiguration"::formatted)
                            .collect(Collectors.joining());

    @Component("plans")
    public static class Plans {
        public String find(Object key) {
            throw new IllegalStateException("The plans database is down");
        }

        public String findMisspelled() {
            return "enterprize";
        }
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, tier", "NETTY, tier", "TOMCAT, limit-from", "TOMCAT, condition", "TOMCAT, cost"})
    void failingExpressionBeanDoesNotBreakManagementEndpoints(Server server, String attribute) {
        try (TestApp app = server.start(
                List.of(Plans.class, WebCases.WildcardController.class),
                LIMIT_PROPERTIES,
                ActuatorClient.PROPERTIES,
                "ratelimit.api.enabled=true",
                attribute.equals("tier") ? "ratelimit.limits.api.tiers.pro=1000" : "",
                "ratelimit.limits.api." + attribute + "=@plans.find(ip)")) {
            assertThat(app.getHttpClient().get("/orders").status()).isEqualTo(500);

            assertThat(app.getHttpClient().get("/actuator/ratelimits").status()).isEqualTo(200);
            assertThat(ActuatorClient.of(app).post("api", "{'mode': 'shadow'}").status())
                    .isEqualTo(200);
            assertThat(app.getHttpClient().get("/api/v1/rate-limits").status()).isEqualTo(401);
        }
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, false", "TOMCAT, true", "JETTY, false", "NETTY, false", "NETTY, true"})
    void oversizedWriteReturns413BeforeBodyIsSentAndIsAudited(
            Server server, boolean separatePort, CapturedOutput output) throws IOException {
        try (TestApp app = server.start(
                        List.of(),
                        LIMIT_PROPERTIES,
                        ActuatorClient.PROPERTIES,
                        separatePort ? SEPARATE_PORT_PROPERTIES : "");
                Socket socket = new Socket(
                        InetAddress.getLoopbackAddress(),
                        app.getContext()
                                .getEnvironment()
                                .getRequiredProperty("local.management.port", Integer.class))) {
            socket.setSoTimeout(10_000);
            String requestHead =
                    "POST /actuator/ratelimits/api HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: 10000000\r\n\r\n";
            socket.getOutputStream()
                    .write((requestHead + "{\"limit\": 5, \"ttl\": \"" + "1".repeat(20_000)).getBytes(UTF_8));

            assertThat(new String(socket.getInputStream().readNBytes(12), UTF_8))
                    .isEqualTo("HTTP/1.1 413");
            assertThat(output.getOut()).contains("action=override outcome=CONTENT_TOO_LARGE");
        }
    }

    @Test
    void errorQuotesAtMost200CharactersAndIsAudited(CapturedOutput output) {
        try (TestApp app = Server.TOMCAT.start(List.of(), LIMIT_PROPERTIES, ActuatorClient.PROPERTIES)) {
            List<String> fields = List.of("ttl", "window", "burst", "mode", "tier", "bucketId", "reason");
            for (String field : fields) {
                TestHttpClient.Reply reply = ActuatorClient.of(app)
                        .post("api", "{'limit': 5, '" + field + "': '" + "9".repeat(15_000) + "'}");

                assertThat(reply.status()).as(field).isEqualTo(400);
                assertThat(reply.body()).as(field).doesNotContain("9".repeat(201));
            }
            assertThat(StringUtils.countOccurrencesOf(output.getOut(), "outcome=INVALID_REQUEST"))
                    .isEqualTo(fields.size());
        }
    }

    @Test
    void rejectsOverrideForAddressRange() {
        try (TestApp app = Server.TOMCAT.start(List.of(), LIMIT_PROPERTIES, ActuatorClient.PROPERTIES)) {
            assertThat(List.of("2001:db8:1::/48", "2001:db8::/32", "203.0.113.0/24", "2001:db8:1::/64"))
                    .map(key -> ActuatorClient.of(app)
                            .post("api", "{'limit': 0, 'key': '" + key + "'}")
                            .status())
                    .containsExactly(400, 400, 400, 200);
        }
    }

    @Test
    void unknownTierUsesBaseLimitAndIsLoggedOnceAndCounted(CapturedOutput output) {
        try (TestApp app = Server.TOMCAT.start(
                List.of(Plans.class, WebCases.WildcardController.class),
                LIMIT_PROPERTIES,
                ActuatorClient.PROPERTIES,
                """
                ratelimit.limits.api.paths=/orders
                ratelimit.limits.api.tiers.enterprise=1000
                ratelimit.limits.api.tier=@plans.findMisspelled()
                """)) {
            app.getHttpClient().get("/orders");
            assertThat(app.getHttpClient().get("/orders").getHeader("X-RateLimit-Limit"))
                    .isEqualTo("100");
            assertThat(app.createRequest("api", "203.0.113.7").tryAcquire().limit())
                    .isEqualTo(100);

            assertThat(output.getOut()).containsOnlyOnce("enterprize");
            assertThat(ActuatorClient.of(app).<Integer>readJsonValue("api", "$.unknownTiers.enterprize"))
                    .isEqualTo(3);
        }
    }
}

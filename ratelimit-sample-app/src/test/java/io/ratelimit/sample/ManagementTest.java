package io.ratelimit.sample;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.Servers;
import io.ratelimit.fixtures.TestHttpClient;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;

/** Tests the sample's authentication, its management API and the persistence of policies in its H2 file. */
class ManagementTest {

    private static final String POLICIES_PATH = "/api/v1/rate-limits";

    @TempDir
    private Path dataDirectory;

    private ConfigurableApplicationContext startApp() {
        return SpringApplication.run(PaymentsApplication.class, "--server.port=0", "--sample.data=" + dataDirectory);
    }

    private static TestHttpClient createHttpClient(ConfigurableApplicationContext app) {
        return new TestHttpClient(app.getEnvironment().getRequiredProperty("local.server.port", Integer.class));
    }

    private static String[] buildAuthorizationHeader(String user, ConfigurableApplicationContext app) {
        return new String[] {
            "Authorization", "Bearer " + app.getBean(DemoTokens.class).issueToken(user)
        };
    }

    @Test
    void onlyAdminChangesLimitsAndRestartKeepsChangesButInvalidatesTokens() {
        String[] adminHeader;
        try (ConfigurableApplicationContext app = startApp()) {
            TestHttpClient http = createHttpClient(app);
            adminHeader = buildAuthorizationHeader("admin", app);
            List<String[]> callerHeaders = List.of(new String[0], buildAuthorizationHeader("alice", app), adminHeader);
            assertThat(http.get(POLICIES_PATH + "/global", adminHeader).body())
                    .contains("\"limit\":1000", "\"windowSeconds\":3600");

            assertThat(callerHeaders)
                    .map(callerHeader -> http.sendRequest(
                                    "POST",
                                    "/actuator/ratelimits/payments",
                                    "{\"limit\": 9, \"allTiers\": false}",
                                    callerHeader)
                            .status())
                    .containsExactly(401, 403, 200);
            assertThat(callerHeaders)
                    .map(callerHeader -> http.sendRequest(
                                    "DELETE", "/actuator/ratelimits/payments/bucket?key=42", null, callerHeader)
                            .status())
                    .containsExactly(401, 403, 200);
            assertThat(callerHeaders)
                    .map(callerHeader -> http.sendRequest(
                                    "PUT",
                                    POLICIES_PATH + "/global",
                                    "{\"limit\": 20, \"windowSeconds\": 3600}",
                                    callerHeader)
                            .status())
                    .containsExactly(401, 403, 200);
        }

        try (ConfigurableApplicationContext app = startApp()) {
            TestHttpClient http = createHttpClient(app);
            assertThat(dataDirectory.resolve("policies.mv.db")).exists();
            assertThat(http.sendRequest("POST", "/customers/42/payments?cents=1", null)
                            .getHeader("X-RateLimit-Limit"))
                    .isEqualTo("9");
            assertThat(http.get("/api/totals").getHeader("X-RateLimit-Limit")).isEqualTo("20");
            assertThat(http.get(POLICIES_PATH, adminHeader).status()).isEqualTo(401);
            assertThat(http.get("/actuator/prometheus").body())
                    .contains("rate_limiter_requests_total{limit=\"payments\",outcome=\"allowed\"} 1");
        }
    }

    @Test
    void redirectsExpiredLoginFormAndIncludesPortInCookieName() {
        int port = Servers.findFreePort();
        try (ConfigurableApplicationContext app = SpringApplication.run(
                PaymentsApplication.class, "--server.port=" + port, "--sample.data=" + dataDirectory)) {
            assertThat(createHttpClient(app).get("/login").getHeader("Set-Cookie"))
                    .startsWith("SESSION_" + port + "=");
            TestHttpClient.Reply reply = createHttpClient(app)
                    .sendRequest(
                            "POST",
                            "/signin",
                            "username=admin&password=any&_csrf=expired",
                            "Content-Type",
                            "application/x-www-form-urlencoded");
            assertThat(reply.status()).isEqualTo(302);
            assertThat(reply.getHeader("Location")).endsWith("/login");
        }
    }
}

package io.ratelimit.internal.admin.actuator;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.adapter.http.servlet.ServletStack;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.util.StringUtils;

/** Tests that an override either has the intended effect or is rejected with an explanation. */
@ExtendWith(OutputCaptureExtension.class)
class OverridesTest {
    private static final String BASE_PROPERTIES = """
            management.endpoints.web.exposure.include=ratelimits,health
            management.endpoint.ratelimits.access=unrestricted
            ratelimit.api.enabled=true
            ratelimit.limits.api.paths=/api/orders
            ratelimit.limits.api.key=header('X-Key')
            ratelimit.limits.api.tier=header('X-Tier')
            ratelimit.limits.api.tiers.pro=100
            ratelimit.limits.api.limit=5
            ratelimit.limits.api.window=1h
            """;

    private final String databaseProperties =
            "ratelimit.repository=jdbc\nspring.datasource.url=jdbc:h2:mem:" + UUID.randomUUID() + ";DB_CLOSE_DELAY=-1";

    private TestApp app;

    /** Stops the running instance and starts a new instance. The policies persist in the database. */
    private void restartApp(String... extraProperties) {
        stopApp();
        app = Server.TOMCAT.start(
                List.of(
                        WebCases.WildcardController.class,
                        ServletStack.NativeApiController.class,
                        PersistentDatabaseConfiguration.class),
                StringUtils.concatenateStringArrays(
                        new String[] {BASE_PROPERTIES, databaseProperties}, extraProperties));
    }

    @AfterEach
    void stopApp() {
        if (app != null) {
            app.close();
        }
    }

    private Reply postOverride(String limitName, String body) {
        return app.getHttpClient().sendRequest("POST", "/actuator/ratelimits/" + limitName, body.replace('\'', '"'));
    }

    private void applyOverride(String body) {
        Reply reply = postOverride("api", body);
        assertThat(reply.status()).as(reply.body()).isEqualTo(200);
    }

    private int deleteOverride(String query) {
        return app.getHttpClient()
                .sendRequest("DELETE", "/actuator/ratelimits/api/override" + query, null)
                .status();
    }

    private Reply sendOrderRequest(String key) {
        return app.getHttpClient().get("/api/orders", "X-Key", key);
    }

    private Reply sendApiRequest(String method, String path, String body) {
        return app.getHttpClient()
                .sendRequest(
                        method,
                        "/api/v1/rate-limits" + path,
                        body == null ? null : body.replace('\'', '"'),
                        "X-User",
                        "admin");
    }

    /** Returns the base limit and the {@code pro} tier's limit, separated by a space. */
    private String getBaseAndProLimits() {
        return Stream.of("none", "pro")
                .map(tier -> app.getHttpClient()
                        .get("/api/orders", "X-Key", tier, "X-Tier", tier)
                        .getHeader("X-RateLimit-Limit"))
                .collect(Collectors.joining(" "));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
            caller             | carol        | user:<name>     | user:carol
            ip                 | 127.0.5.0/24 | 203.0.113.7     | 127.0.5.1
            ip                 | 2001:db8::1  | 2001:db8::/64   | 2001:db8::/64
            user               | user:carol   | the name alone  | carol
            'stripe'           | carol        | stripe          | stripe
            {user, header('A')} | carol       | JSON array      | [\\u0022carol\\u0022,null]
            """)
    void rejectsOverrideKeyThatCannotMatchKeyExpression(
            String keyExpression, String invalidKey, String expectedHint, String validKey) {
        restartApp("ratelimit.limits.api.key=" + keyExpression);

        Reply rejectedReply = postOverride("api", "{'key': '" + invalidKey + "', 'limit': 9}");
        assertThat(rejectedReply.status()).isEqualTo(400);
        assertThat(rejectedReply.body()).contains(expectedHint);
        applyOverride("{'key': '" + validKey + "', 'limit': 9}");
    }

    @Test
    void temporaryBlockReportsBlockedAndRetryAfter() {
        restartApp();
        applyOverride("{'key': 'a', 'limit': 0, 'ttl': '10m'}");
        app.getClock().advanceTime(Duration.ofMinutes(1));

        assertThat(sendOrderRequest("a").getHeader("Retry-After")).isEqualTo("540");
        assertThat(sendOrderRequest("a").body()).contains("blocked").doesNotContain("costs more");

        applyOverride("{'limit': 0}");
        assertThat(sendOrderRequest("a").getHeader("Retry-After"))
                .as("Retry-After when a permanent block also applies")
                .isEmpty();
    }

    @ParameterizedTest
    @ValueSource(strings = {"shadow", "off"})
    void keyBlockAppliesRegardlessOfLimitMode(String mode) {
        restartApp();
        applyOverride("{'key': 'a', 'limit': 0}");
        applyOverride("{'mode': '" + mode + "'}");

        assertThat(sendOrderRequest("a").status()).isEqualTo(429);
        assertThat(app.getHttpClient().collectStatuses(7, "/api/orders", "X-Key", "b"))
                .containsOnly(200);

        applyOverride("{'limit': 0}");
        assertThat(sendOrderRequest("a").status()).isEqualTo(429);

        applyOverride("{'key': 'a', 'mode': 'shadow'}");
        assertThat(sendOrderRequest("a").status()).isEqualTo(200);
    }

    @Test
    void keyBlockSurvivesKeySecretRotation() {
        restartApp();
        applyOverride("{'key': 'a', 'limit': 0}");

        restartApp("ratelimit.key-secret=first");
        assertThat(sendOrderRequest("a").status()).isEqualTo(429);
        applyOverride("{'key': 'b', 'limit': 0}");

        assertThatThrownBy(() -> restartApp("ratelimit.key-secret=second"))
                .hasMessageContainingAll("1 stored override", "previous-key-secrets");
        assertThatThrownBy(() -> restartApp(
                        "ratelimit.previous-key-secrets[0]=first", "ratelimit.previous-key-secrets[1]=${UNSET}"))
                .rootCause()
                .hasMessageContaining("placeholder");
        assertThatThrownBy(this::restartApp).hasMessageContaining("previous-key-secrets");

        restartApp("ratelimit.key-secret=second", "ratelimit.previous-key-secrets=,first");
        assertThat(Stream.of("a", "b", "c").map(key -> sendOrderRequest(key).status()))
                .containsExactly(429, 429, 200);
        assertThat(deleteOverride(
                        "?bucketId=" + JsonPath.read(sendOrderRequest("a").body(), "$.error.details.bucketId")))
                .isEqualTo(200);
        assertThat(deleteOverride("?key=b")).isEqualTo(200);
        assertThat(Stream.of("a", "b").map(key -> sendOrderRequest(key).status()))
                .containsOnly(200);
    }

    @Test
    void disabledPoliciesAreNotAppliedButRemainStored() {
        restartApp();
        String policyId = JsonPath.read(
                sendApiRequest("POST", "", "{'resource': '/login', 'limit': 0, 'windowSeconds': 60}")
                        .body(),
                "$.id");
        applyOverride("{'key': 'a', 'limit': 0}");

        restartApp("ratelimit.policies.enabled=false");
        assertThat(app.getHttpClient().get("/login").status()).isEqualTo(200);
        assertThat(sendOrderRequest("a").status()).isEqualTo(200);
        assertThat(postOverride("api", "{'limit': 1}").status()).isEqualTo(409);
        assertThat(sendApiRequest("DELETE", "/" + policyId, null).status()).isEqualTo(200);

        restartApp();
        assertThat(app.getHttpClient().get("/login").status()).isEqualTo(200);
        assertThat(sendOrderRequest("a").status()).isEqualTo(429);
    }

    @Test
    void baseOverrideLowersTierOnlyWhenAllTiersIsTrue() {
        restartApp();
        assertThat(List.of(
                        postOverride("api", "{'limit': 50}"),
                        postOverride("api", "{'burst': 20}"),
                        sendApiRequest("POST", "", "{'resource': 'api', 'limit': 50, 'windowSeconds': 3600}")))
                .allSatisfy(reply -> assertThat(reply.status() + reply.body())
                        .startsWith("400")
                        .contains("allTiers: false", "allTiers: true"));
        assertThat(getBaseAndProLimits()).isEqualTo("5 100");

        applyOverride("{'limit': 50, 'allTiers': false}");
        applyOverride("{'burst': 50}");
        assertThat(getBaseAndProLimits()).isEqualTo("50 100");
        assertThat(sendApiRequest("GET", "", null).body())
                .as("explicit tier policy, which older releases require")
                .contains("\"tier\":\"pro\"");

        applyOverride("{'limit': 2, 'ttl': '1m'}");
        assertThat(getBaseAndProLimits()).isEqualTo("2 2");
        app.getClock().advanceTime(Duration.ofMinutes(1));
        assertThat(getBaseAndProLimits()).isEqualTo("50 100");

        applyOverride("{'limit': 60, 'allTiers': true}");
        assertThat(getBaseAndProLimits()).isEqualTo("60 60");

        applyOverride("{'limit': 70, 'allTiers': false}");
        assertThat(deleteOverride("")).isEqualTo(200);
        assertThat(getBaseAndProLimits()).isEqualTo("5 100");
        assertThat(sendApiRequest("GET", "", null).body()).contains("\"items\":[]");
    }

    @Test
    void globalLimitAndStatsIncludeTimestamps() {
        restartApp();
        assertThat(sendApiRequest(
                                "PUT",
                                "/global",
                                "{'limit': 9, 'windowSeconds': 60, 'createdAt': 'x', 'updatedAt': 'y'}")
                        .status())
                .isEqualTo(200);
        app.getClock().advanceTime(Duration.ofSeconds(70));
        assertThat(sendApiRequest(
                                "PUT",
                                "/global",
                                sendApiRequest("GET", "/global", null).body())
                        .status())
                .isEqualTo(200);
        assertThat(sendApiRequest("GET", "/global", null).body())
                .contains("\"createdAt\":\"2027-01-01T00:00:00Z\"", "\"updatedAt\":\"2027-01-01T00:01:10Z\"");

        Reply createReply = sendApiRequest(
                "POST", "", "{'resource': 'new', 'limit': 9, 'windowSeconds': 60, 'algorithm': 'fixed-window'}");
        assertThat(sendApiRequest("GET", "/" + JsonPath.read(createReply.body(), "$.id") + "/stats", null)
                        .body())
                .contains("\"windowStart\":\"2027-01-01T00:01:00Z\"", "\"windowEnd\":\"2027-01-01T00:02:00Z\"");
    }

    @Test
    void managementApiRequiresNoVersionHeader() {
        restartApp("spring.mvc.apiversion.use.header=X-Version", "spring.mvc.apiversion.supported=1");

        assertThat(sendApiRequest("GET", "", null).status()).isEqualTo(200);
        assertThat(sendOrderRequest("a").status())
                .as("status of an application request without X-Version")
                .isEqualTo(400);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void logContainsBucketIdOnlyWhenKeySecretIsSet(boolean hasKeySecret, CapturedOutput output) {
        restartApp("ratelimit.limits.api.limit=0", hasKeySecret ? "ratelimit.key-secret=s" : "");
        String bucketId = JsonPath.read(sendOrderRequest("a").body(), "$.error.details.bucketId");

        assertThat(output.getOut()).contains("A call was over its limit");
        assertThat(output.getOut().contains(bucketId)).isEqualTo(hasKeySecret);
    }

    /**
     * Defines the data source explicitly, because Spring Boot shuts down an auto-configured embedded database when the
     * application stops.
     */
    static class PersistentDatabaseConfiguration {
        @Bean
        DataSource database(Environment environment) {
            return new DriverManagerDataSource(environment.getProperty("spring.datasource.url"));
        }
    }
}

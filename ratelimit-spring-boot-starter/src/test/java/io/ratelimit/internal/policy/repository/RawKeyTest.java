package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.micrometer.tracing.test.simple.SimpleTracer;
import io.ratelimit.RateLimitListener;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.definition.LimitRegistry;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.logging.LoggingSystem;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.web.SecurityFilterChain;

/** Tests that no stored data and no output of the limiter contains a raw key, because a key may be a secret. */
@ExtendWith(OutputCaptureExtension.class)
class RawKeyTest {
    private static final String RAW_KEY = "sk_live_4eC39HqLyjWDarjtT1zdp7dc";

    @EnableAutoConfiguration
    static class SampleApplication {
        @Bean
        SimpleTracer tracer() {
            return new SimpleTracer();
        }

        @Bean
        RateLimitListener failingListener() {
            return event -> {
                throw new IllegalStateException("Cannot send " + event.key());
            };
        }

        @Bean
        SecurityFilterChain permitAllFilterChain(HttpSecurity http) {
            return http.csrf(csrf -> csrf.disable()).build();
        }
    }

    @AfterEach
    void restoreLogLevel() {
        LoggingSystem.get(getClass().getClassLoader()).setLogLevel("io.ratelimit", null);
    }

    @ParameterizedTest
    @ValueSource(strings = {"jdbc", "redis"})
    void rawKeyAppearsInNoStoreResponseLogOrSpan(String repositoryType, CapturedOutput log) {
        boolean usesJdbc = repositoryType.equals("jdbc");
        try (RedisServer redis = RedisServer.start();
                ConfigurableApplicationContext app = startApplication(redis, repositoryType)) {
            TestHttpClient http =
                    new TestHttpClient(app.getEnvironment().getRequiredProperty("local.server.port", Integer.class));
            JdbcClient jdbcClient = app.getBean(JdbcClient.class);
            String bucketId = app.getBean(LimitRegistry.class)
                    .computeBucketId("api", RAW_KEY)
                    .toString();

            String overrideResponse = http.sendRequest(
                            "POST", "/actuator/ratelimits/api", "{\"key\": \"" + RAW_KEY + "\", \"limit\": 2}")
                    .body();
            assertThat(http.collectStatuses(3, "/orders", "X-Api-Key", RAW_KEY)).containsExactly(404, 404, 429);
            await().until(() -> log.getAll().contains("failed three times")
                    && (!usesJdbc || !dumpTable(jdbcClient, "ratelimit_refusal").isEmpty()));

            Map<String, String> outputsBySource = new HashMap<>(Map.of(
                    "override", overrideResponse,
                    "429", http.get("/orders", "X-Api-Key", RAW_KEY).body(),
                    "limit", http.get("/actuator/ratelimits/api").body(),
                    "bucket",
                            http.get("/actuator/ratelimits/api?key=" + RAW_KEY).body(),
                    "policies",
                            usesJdbc
                                    ? dumpTable(jdbcClient, "ratelimit_policy")
                                    : redis.runCommands(commands -> commands.zrange(
                                                    commands.keys("*{policies}").get(0), 0, -1)
                                            .toString()),
                    "redis", dumpRedis(redis),
                    "reset",
                            http.sendRequest("DELETE", "/actuator/ratelimits/api/bucket?key=" + RAW_KEY, null)
                                    .body(),
                    "log", log.getAll()));
            if (usesJdbc) {
                outputsBySource.put("history", dumpTable(jdbcClient, "ratelimit_refusal"));
            }
            assertThat(outputsBySource)
                    .allSatisfy((source, text) ->
                            assertThat(text).as(source).contains(bucketId).doesNotContain(RAW_KEY));
            assertThat(http.get("/actuator/ratelimits").body())
                    .contains("X-Api-Key")
                    .doesNotContain(RAW_KEY);
            assertThat(http.get("/actuator/health").body())
                    .contains("rateLimiter")
                    .doesNotContain(RAW_KEY);
            assertThat(http.get("/actuator/prometheus").body())
                    .contains("rate_limiter_requests_rejected_total{limit=\"api\"} 2")
                    .doesNotContain(RAW_KEY);
            assertThat(app.getBean(SimpleTracer.class).getSpans().stream()
                            .filter(span -> span.getName().startsWith("rate_limiter"))
                            .map(span -> span.getName() + span.getTags() + span.getEvents() + span.getError())
                            .collect(Collectors.joining()))
                    .contains("outcome=rejected")
                    .doesNotContain(RAW_KEY);
        }
    }

    private static String dumpTable(JdbcClient jdbcClient, String table) {
        return jdbcClient.sql("SELECT * FROM " + table).query().listOfRows().stream()
                .map(Object::toString)
                .collect(Collectors.joining());
    }

    private static String dumpRedis(RedisServer redis) {
        return redis.runCommands(commands -> commands.keys("*").stream()
                .map(key -> key
                        + switch (commands.type(key)) {
                            case "zset" -> commands.zrange(key, 0, -1).toString();
                            case "hash" -> commands.hgetall(key).toString();
                            default -> commands.get(key);
                        })
                .collect(Collectors.joining()));
    }

    private static ConfigurableApplicationContext startApplication(RedisServer redis, String repositoryType) {
        return SpringApplication.run(
                SampleApplication.class,
                "--server.address=127.0.0.1",
                "--server.port=0",
                "--spring.data.redis.url=redis://127.0.0.1:" + redis.getPort(),
                "--logging.level.io.ratelimit=trace",
                "--management.endpoints.web.exposure.include=ratelimits,health,prometheus",
                "--management.endpoint.health.show-details=always",
                "--management.endpoint.ratelimits.access=unrestricted",
                "--ratelimit.redis.timeout=10s",
                "--ratelimit.repository=" + repositoryType,
                "--ratelimit.jdbc.refusal-history=" + repositoryType.equals("jdbc"),
                "--ratelimit.limits.api.paths=/orders",
                "--ratelimit.limits.api.key=header('X-Api-Key')",
                "--ratelimit.limits.api.limit=1",
                "--ratelimit.limits.api.window=1d");
    }
}

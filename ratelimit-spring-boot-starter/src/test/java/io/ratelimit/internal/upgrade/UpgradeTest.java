package io.ratelimit.internal.upgrade;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.RedisClient;
import io.lettuce.core.api.sync.RedisCommands;
import io.lettuce.core.codec.ByteArrayCodec;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.store.jdbc.TestDatabase;
import java.io.IOException;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.core.io.ClassPathResource;

/** Tests that all data stored by version 0.2.0 is readable, and that 0.2.0 and current instances share buckets. */
class UpgradeTest {
    private static final String FIXTURES = "stored/0.2.0/";

    private static String toRedisProperties(RedisServer redis) {
        return "ratelimit.store=redis\nratelimit.redis.timeout=10s\nratelimit.redis.url=redis://127.0.0.1:"
                + redis.getPort();
    }

    private static String toJdbcProperties(TestDatabase database) {
        return database.toProperties() + "ratelimit.jdbc.timeout=10s\nratelimit.repository=jdbc";
    }

    /**
     * Loads {@code redis.tsv}, in which each line has a string's key and value, or a sorted set's key, member and
     * score. Values are Base64-encoded.
     */
    @Test
    void readsRedisDataStoredByPreviousRelease() throws IOException {
        List<String> lines = new ClassPathResource(FIXTURES + "redis.tsv")
                .getContentAsString(UTF_8)
                .lines()
                .toList();
        try (RedisServer redis = RedisServer.start();
                RedisClient client = RedisClient.create("redis://127.0.0.1:" + redis.getPort())) {
            RedisCommands<byte[], byte[]> commands =
                    client.connect(ByteArrayCodec.INSTANCE).sync();
            for (String line : lines) {
                String[] columns = line.split("\t");
                byte[] key = columns[0].getBytes(UTF_8);
                byte[] value = Base64.getDecoder().decode(columns[1]);
                if (columns.length == 2) {
                    commands.set(key, value);
                } else {
                    commands.zadd(key, Double.parseDouble(columns[2]), value);
                }
            }
            try (TestApp app = UpgradeApplication.start(toRedisProperties(redis))) {
                assertStoredState(app);
            }
        }
    }

    @Test
    @Tag("server")
    void readsSqlDataStoredByPreviousRelease() throws IOException {
        TestDatabase database = TestDatabase.create("postgres");
        database.createTemplate().execute(new ClassPathResource(FIXTURES + "postgresql.sql").getContentAsString(UTF_8));
        // Extends the expiry times, because the database clock has advanced since the fixture was written.
        database.createTemplate()
                .update("UPDATE ratelimit_bucket SET expires_at = ? WHERE length(id) > 60", Long.MAX_VALUE / 2);

        try (TestApp app = UpgradeApplication.start(toJdbcProperties(database))) {
            assertStoredState(app);
        }
    }

    @Test
    @Tag("slow")
    void bothVersionsShareBucketsOnRedis() throws Exception {
        try (RedisServer redis = RedisServer.start()) {
            assertBothVersionsShareBuckets(toRedisProperties(redis));
        }
    }

    @Test
    @Tag("server")
    void bothVersionsShareBucketsOnPostgres() throws Exception {
        assertBothVersionsShareBuckets(toJdbcProperties(TestDatabase.create("postgres")));
    }

    private static void assertBothVersionsShareBuckets(String storeProperties) throws Exception {
        try (ReleasedInstance releasedInstance = new ReleasedInstance(storeProperties);
                TestApp currentInstance =
                        UpgradeApplication.start(storeProperties + "\nratelimit.limits.monthly.thresholds=50%")) {
            UpgradeApplication.storeState(releasedInstance.getHttp());
            assertStoredState(currentInstance);

            List<TestHttpClient> instances = List.of(releasedInstance.getHttp(), currentInstance.getHttpClient());
            for (String path : List.of(
                    "/acquire/monthly/initech/25", "/acquire/rolling/initech/25", "/acquire/hourly/initech/25")) {
                List<Integer> statuses = IntStream.range(0, 60)
                        .parallel()
                        .mapToObj(i -> instances.get(i % 2).get(path).status())
                        .toList();
                assertThat(statuses)
                        .as(path)
                        .containsOnly(200, 429)
                        .filteredOn(status -> status == 200)
                        .hasSize(40);
            }
            assertThat(currentInstance
                            .getHttpClient()
                            .get("/reserve/running/acme/1")
                            .status())
                    .isEqualTo(200);
            assertThat(releasedInstance.getHttp().get("/reserve/running/acme/1").status())
                    .isEqualTo(429);

            assertThat(currentInstance.getBean(RateLimiter.class).reset("monthly", "acme"))
                    .isTrue();
            assertThat(releasedInstance
                            .getHttp()
                            .get("/acquire/monthly/acme/1000")
                            .status())
                    .isEqualTo(200);
            assertThat(currentInstance.createRequest("monthly", "acme").usage().used())
                    .isEqualTo(1000);

            assertThat(ActuatorClient.of(currentInstance)
                            .post("_denylist", "{'entry': '203.0.113.0/24'}")
                            .status())
                    .isEqualTo(200);
            assertThat(ActuatorClient.of(currentInstance)
                            .post("hourly", "{'key': 'blocked', 'limit': 0}")
                            .status())
                    .isEqualTo(200);
            waitUntil(() ->
                    releasedInstance.getHttp().get("/acquire/hourly/blocked/1").status() == 429);
        }
    }

    private static void assertStoredState(TestApp app) {
        assertThat(app.createRequest("monthly", "acme").usage().used()).isEqualTo(900);
        assertThat(app.createRequest("hourly", "acme").usage().used()).isEqualTo(40);
        assertThat(app.createRequest("running", "acme").usage().used()).isEqualTo(2);
        assertThat(app.createRequest("codes", "acme").peek().retryAfter()).isEqualTo(Duration.ofMinutes(15));
        assertThat(app.createRequest("hourly", "paused").peek().retryAfter()).isEqualTo(Duration.ofSeconds(40));
        waitUntil(() -> app.createRequest("monthly", "globex").peek().limit() == 5000);
        assertThat(ActuatorClient.of(app).<List<String>>readJsonValue("monthly/history", "$..reason"))
                .contains("contract");
    }
}

package io.ratelimit.internal.store.jdbc;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import com.zaxxer.hikari.util.Credentials;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.fixtures.LatencyProxy;
import io.ratelimit.fixtures.MariaDb;
import io.ratelimit.fixtures.Postgres;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.policy.PolicyService;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.JdbcTemplate;

/** Tests how the JDBC store starts, connects and reconnects. */
@Tag("server")
@ExtendWith(OutputCaptureExtension.class)
class DatabaseConnectionTest {
    private static final String LIMITS = """
            ratelimit.limits.api.limit=1000
            ratelimit.limits.api.window=month
            """;

    private static TestApp startInstance(TestDatabase database, String... properties) {
        return TestApp.startWithoutServer(List.of(), database.toProperties(), LIMITS, String.join("\n", properties));
    }

    private static void assertCountsInDatabase(TestApp app, TestDatabase database) {
        app.countAllowed(3, "api", "acme");
        app.waitUntilStoreIsUp();
        try (TestApp otherApp = startInstance(database)) {
            assertThat(otherApp.createRequest("api", "acme").usage().used()).isEqualTo(3);
        }
    }

    @ParameterizedTest
    @CsvSource({"flyway, never", "flyway, always", "sql-init, never"})
    void migrationsRunFirstUnderLazyInitialization(
            String migrationTool, String initializeSchema, @TempDir Path directory) throws IOException {
        TestDatabase database = TestDatabase.create("h2");
        Path script = directory.resolve("V1__ratelimit.sql");
        Files.write(script, new ClassPathResource("io/ratelimit/repository/schema.sql").getContentAsByteArray());
        try (TestApp app = startInstance(
                database,
                "spring.main.lazy-initialization=true",
                "ratelimit.jdbc.initialize-schema=" + initializeSchema,
                migrationTool.equals("flyway")
                        ? "spring.flyway.locations=filesystem:" + directory
                        : "spring.sql.init.schema-locations=file:" + script)) {
            assertThat(app.getBean(JdbcTemplate.class)
                            .queryForObject("SELECT COUNT(*) FROM ratelimit_head", Long.class))
                    .isOne();
            assertCountsInDatabase(app, database);
        }
    }

    @Test
    void reconnectsAfterAProxyDiscardedItsLoginAttempts() throws IOException {
        TestDatabase database = TestDatabase.of(new Postgres().getUrl() + "?sslmode=disable");
        try (FaultInjectingProxy proxy = new FaultInjectingProxy(database.getPort());
                TestApp app = startInstance(database.withPort(proxy.getPort()), "ratelimit.repository=memory")) {
            proxy.refuseConnections();
            app.waitUntilStoreIsDown();
            proxy.discardTraffic();
            long silentCount = proxy.countSilentConnections();
            waitUntil(() -> proxy.countSilentConnections() >= silentCount + 1);
            app.countAllowed(1, "api", "globex");
            waitUntil(() -> proxy.countSilentConnections() >= silentCount + 3);
            proxy.forwardConnections();

            assertCountsInDatabase(app, database);
        }
    }

    static class TokenDataSourceConfiguration {
        @Bean
        HikariDataSource dataSource(Environment environment) {
            HikariDataSource dataSource = new HikariDataSource() {
                @Override
                public Credentials getCredentials() {
                    return Credentials.of(Postgres.USER, Postgres.PASSWORD);
                }
            };
            dataSource.setJdbcUrl(environment.getProperty("spring.datasource.url"));
            return dataSource;
        }
    }

    @Test
    void connectsWithTheCredentialsOfAHikariSubclass() {
        TestDatabase database = TestDatabase.create("postgres");
        try (TestApp app = TestApp.startWithoutServer(
                List.of(TokenDataSourceConfiguration.class), database.toProperties(), LIMITS)) {
            assertCountsInDatabase(app, database);
        }
    }

    @Test
    void usesTheSchemaAndInitializationSqlOfTheHikariPool() {
        TestDatabase database = TestDatabase.create("postgres");
        database.createTemplate().execute("CREATE SCHEMA first; CREATE SCHEMA second");
        Map.of("first", "schema=first", "second", "connection-init-sql=SET search_path TO second")
                .forEach((schema, property) -> {
                    try (TestApp app = startInstance(database, "spring.datasource.hikari." + property)) {
                        app.createRequest("api", "acme").tryAcquire();

                        assertThat(database.createTemplate()
                                        .queryForObject(
                                                "SELECT COUNT(*) FROM " + schema + ".ratelimit_bucket", Long.class))
                                .isPositive();
                    }
                });
    }

    @Test
    void logsTheCauseOfAConnectionFailure(CapturedOutput output) {
        Postgres postgres = new Postgres();
        try (TestApp _ = startInstance(
                TestDatabase.of(postgres.getUrl()), "ratelimit.repository=memory", "logging.level.com.zaxxer=off")) {
            postgres.rejectConnections();

            waitUntilAsserted(
                    () -> assertThat(output.getOut()).containsPattern("breaker=.*not currently accepting connections"));
        }
    }

    @Test
    void countsOnMariaDbWithStatementBasedBinaryLog() {
        TestDatabase database = new TestDatabase(
                new MariaDb().getUrl() + "?sessionVariables=binlog_format=STATEMENT", MariaDb.USER, "");
        try (TestApp app = startInstance(database)) {
            assertCountsInDatabase(app, database);
        }
    }

    @ParameterizedTest
    @CsvSource({
        "postgres, password=wrong, password authentication failed",
        "pgbouncer, password=wrong, authentication failed",
        "mariadb, password=wrong, Access denied",
        "h2, password=wrong, Wrong user name or password"
    })
    void startupFailsWhenLoginIsRejected(String product, String property, String expectedCause) {
        TestDatabase database = product.equals("pgbouncer")
                ? TestDatabase.of(new Postgres().getPgBouncerUrl())
                : TestDatabase.create(product);
        database.createTemplate().execute("SELECT 1");

        assertThatThrownBy(() -> startInstance(
                                database, "spring.datasource." + property, "ratelimit.jdbc.initialize-schema=never")
                        .close())
                .hasMessageContainingAll("jdbc store", expectedCause);
    }

    @Test
    void startupFailsWhenWriteIsRejected() {
        TestDatabase database = TestDatabase.create("mariadb");
        startInstance(database).close();
        String user = "reader" + System.nanoTime();
        MariaDb.executeAdminSql("CREATE USER " + user + "@localhost");
        MariaDb.executeAdminSql("GRANT SELECT ON *.* TO " + user + "@localhost");
        // MariaDB's default grant to anonymous users on test databases would allow the write.
        MariaDb.executeAdminSql("DELETE FROM mysql.db WHERE user = '' OR user = 'PUBLIC'");
        MariaDb.executeAdminSql("FLUSH PRIVILEGES");

        assertThatThrownBy(() -> startInstance(database, "spring.datasource.username=" + user)
                        .close())
                .hasMessageContainingAll("jdbc store", "denied");
    }

    @ParameterizedTest
    @ValueSource(strings = {"unreachable", "read-only"})
    void startsWithoutTheDatabaseAndCreatesTheTablesLater(String fault) throws IOException {
        Postgres postgres = new Postgres();
        TestDatabase database = TestDatabase.of(postgres.getUrl());
        try (FaultInjectingProxy proxy = new FaultInjectingProxy(database.getPort())) {
            if (fault.equals("unreachable")) {
                proxy.refuseConnections();
            } else {
                postgres.setReadOnly(true);
            }
            try (TestApp app = startInstance(database.withPort(proxy.getPort()))) {
                assertThat(app.countAllowed(2, "api", "globex")).isEqualTo(2);
                proxy.forwardConnections();
                postgres.setReadOnly(false);

                app.waitUntilStoreIsUp();
                waitUntil(() -> app.getBean(PolicyService.class).getStatus().reachable());
                assertThat(app.createRequest("api", "globex").usage().used()).isEqualTo(2);
            }
        }
    }

    @Test
    void highLatencyInstanceIsNotStarvedByContention() throws Exception {
        TestDatabase database = TestDatabase.create("postgres");
        String properties =
                "ratelimit.limits.api.limit=100000000\nratelimit.jdbc.timeout=10s\nratelimit.on-store-failure=deny";
        AtomicBoolean running = new AtomicBoolean(true);
        try (LatencyProxy latencyProxy = new LatencyProxy(database.getPort(), Duration.ofMillis(60));
                TestApp lowLatencyApp = startInstance(database, properties);
                TestApp highLatencyApp = startInstance(database.withPort(latencyProxy.getPort()), properties);
                ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor()) {
            lowLatencyApp.waitUntilInstanceCountIs(2);
            Future<Long> lowLatencyCallCount = executor.submit(() -> LongStream.range(0, 1_000_000)
                    .takeWhile(_ -> running.get())
                    .map(_ -> lowLatencyApp.countAllowed(1, "api", "acme"))
                    .sum());
            try {
                assertThat(highLatencyApp.countAllowed(5, "api", "acme")).isEqualTo(5);
            } finally {
                running.set(false);
            }

            long expectedUsage = lowLatencyCallCount.get() + 5;
            assertThat(lowLatencyApp.createRequest("api", "acme").usage().used())
                    .isEqualTo(expectedUsage);
        }
    }
}

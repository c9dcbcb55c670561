package io.ratelimit.internal.store.jdbc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.Contexts;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.MariaDb;
import io.ratelimit.fixtures.Postgres;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.sync.RepositoryStatus;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.spi.RateLimitStore;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/**
 * Tests {@code ratelimit.store=jdbc} with an application's connection pool and transactions, and during database
 * failures.
 */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@Tag("server")
class JdbcApplicationTest {

    private static final String LIMITS = "ratelimit.limits.api: {limit: 5, window: month}";

    private static ApplicationContextRunner withDataSource(
            String url, String user, String password, ApplicationContextRunner runner) {
        return runner.withConfiguration(AutoConfigurations.of(DataSourceAutoConfiguration.class))
                .withPropertyValues(
                        "spring.datasource.url=" + url,
                        "spring.datasource.username=" + user,
                        "spring.datasource.password=" + password,
                        "spring.datasource.hikari.maximum-pool-size=2",
                        "ratelimit.jdbc.initialize-schema=always");
    }

    private static ApplicationContextRunner createPostgresRunner(Postgres database) {
        return withDataSource(
                        database.getUrl(), Postgres.USER, Postgres.PASSWORD, Contexts.createRunnerWithYaml(LIMITS))
                .withPropertyValues("ratelimit.store=jdbc");
    }

    private static RateLimitRequest createRequest(ApplicationContext context) {
        return context.getBean(RateLimiter.class).request("api", "a");
    }

    private static boolean isDegraded(ApplicationContext context) {
        return context.getBean(BucketStore.class).getStatus().degraded();
    }

    @Test
    void startupFailsWithoutTableOrDataSourceAndJdbcIsNotDefaultStore() {
        Contexts.assertStartupFails(
                createPostgresRunner(new Postgres()).withPropertyValues("ratelimit.jdbc.initialize-schema=embedded"),
                "ratelimit_bucket",
                "schema.sql");
        Contexts.assertStartupFails(
                withDataSource(new MariaDb().getUrl(), MariaDb.USER, "", Contexts.createRunnerWithYaml(LIMITS))
                        .withPropertyValues(
                                "ratelimit.limits.api.store=jdbc", "ratelimit.jdbc.initialize-schema=never"),
                "schema-mysql.sql");
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml(LIMITS).withPropertyValues("ratelimit.limits.api.store=jdbc"),
                "limits.api.store",
                "DataSource");
        withDataSource(
                        "jdbc:h2:mem:unused",
                        "sa",
                        "",
                        Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 1, window: 1m}"))
                .run(context -> assertThat(
                                context.getBean(BucketStore.class).getStatus().type())
                        .isEqualTo("memory"));
    }

    @Test
    void rollbackRefundsNothingAndExhaustedPoolBlocksNoCheck() {
        createPostgresRunner(new Postgres())
                .withPropertyValues(
                        "ratelimit.on-store-failure=deny",
                        "spring.datasource.hikari.auto-commit=false",
                        "spring.datasource.hikari.transaction-isolation=TRANSACTION_SERIALIZABLE")
                .run(context -> {
                    DataSource pool = context.getBean(DataSource.class);
                    try (Connection otherConnection = pool.getConnection()) {
                        new TransactionTemplate(new JdbcTransactionManager(pool)).executeWithoutResult(transaction -> {
                            assertThat(createRequest(context)
                                            .cost(2)
                                            .tryAcquire()
                                            .allowed())
                                    .isTrue();
                            transaction.setRollbackOnly();
                        });
                        assertThat(otherConnection.isClosed()).isFalse();
                    }

                    assertThat(createRequest(context).usage().used()).isEqualTo(2);
                });
    }

    @Test
    void countsExactlyWithNonHikariDataSource() {
        DataSource unpooledDataSource = new DriverManagerDataSource(new MariaDb().getUrl(), MariaDb.USER, "");
        Contexts.createRunnerWithYaml(LIMITS)
                .withBean(DataSource.class, () -> unpooledDataSource)
                .withPropertyValues(
                        "ratelimit.store=jdbc",
                        "ratelimit.jdbc.initialize-schema=always",
                        "ratelimit.on-store-failure=deny")
                .run(context -> assertThat(StoreFixture.countAllowedInParallel(
                                40, i -> createRequest(context).tryAcquire().allowed()))
                        .isEqualTo(5));
    }

    @Test
    void storeBorrowsNoConnectionFromWrappedPool() throws SQLException {
        try (HikariDataSource pool = Databases.createH2Pool()) {
            DataSource wrapper = (DataSource) Proxy.newProxyInstance(
                    getClass().getClassLoader(),
                    new Class<?>[] {DataSource.class},
                    (proxy, method, arguments) -> method.invoke(pool, arguments));
            new JdbcTemplate(wrapper).execute(new SchemaInitializer(SchemaInitialization.ALWAYS));
            try (JdbcStore store = new JdbcStore(wrapper, Duration.ofSeconds(1))) {
                store.start("ratelimit:", SchemaInitialization.NEVER);

                assertThat(pool.getHikariPoolMXBean().getActiveConnections()).isZero();
            }
        }
    }

    @Test
    void writeBlockedByLockPastDeadlineIsSkippedOrCancelled() throws SQLException {
        try (HikariDataSource pool = Databases.createPostgresPool();
                JdbcStore store = new JdbcStore(pool, Duration.ofMillis(100));
                Connection lockingConnection = pool.getConnection()) {
            new JdbcTemplate(pool).execute(new SchemaInitializer(SchemaInitialization.ALWAYS));
            JdbcTemplate jdbcTemplate = new JdbcTemplate(pool);
            Supplier<Long> blockedLockCount =
                    () -> jdbcTemplate.queryForObject("SELECT COUNT(*) FROM pg_locks WHERE NOT granted", Long.class);
            Instant deadline = Instant.now().plusSeconds(1);
            Runnable write = () -> store.execute(new RateLimitStore.Batch(
                    deadline,
                    List.of(new RateLimitStore.CompareAndSet("new", null, new byte[] {1}, Duration.ofHours(1)))));
            lockingConnection.setAutoCommit(false);
            lockingConnection.createStatement().execute("LOCK TABLE ratelimit_bucket");

            CompletableFuture<Void> lateWrite = CompletableFuture.runAsync(write);
            await().until(() -> blockedLockCount.get() == 1 && Instant.now().isAfter(deadline));
            lockingConnection.commit();
            lateWrite.join();
            assertThat(jdbcTemplate.queryForObject("SELECT COUNT(*) FROM ratelimit_bucket", Long.class))
                    .isZero();

            lockingConnection.createStatement().execute("LOCK TABLE ratelimit_bucket");
            assertThatThrownBy(write::run).hasMessageContaining("canceling statement");
            assertThat(blockedLockCount.get()).isZero();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"cut off", "read-only", "locked"})
    void databaseFailureAppliesFailurePolicyAndFlushesAfterRecovery(String fault) {
        Postgres database = new Postgres();
        createPostgresRunner(database)
                .withPropertyValues("ratelimit.repository=memory")
                .run(context -> {
                    createRequest(context).tryAcquire();
                    try (Connection lockingConnection =
                            DriverManager.getConnection(database.getUrl(), Postgres.USER, Postgres.PASSWORD)) {
                        switch (fault) {
                            case "cut off" -> database.rejectConnections();
                            case "read-only" -> database.setReadOnly(true);
                            default -> {
                                lockingConnection.setAutoCommit(false);
                                lockingConnection.createStatement().execute("LOCK TABLE ratelimit_bucket");
                            }
                        }

                        assertThat(Contexts.countAllowedCalls(
                                        2, () -> createRequest(context).reserve()))
                                .isEqualTo(2);
                        assertThat(isDegraded(context)).isTrue();
                    }
                    if (!fault.equals("locked")) {
                        database.setReadOnly(false);
                    }

                    await().atMost(Duration.ofSeconds(30)).until(() -> !isDegraded(context));
                    createPostgresRunner(database)
                            .run(otherContext -> await().until(() ->
                                    createRequest(otherContext).usage().used() == 3));
                });
    }

    @Test
    void usageAndPoliciesPersistAcrossDatabaseCrashAndContextRestart() {
        Postgres database = new Postgres();
        createPostgresRunner(database).run(context -> {
            createRequest(context).cost(3).tryAcquire();
            context.stop();
            Postgres.crashAndRestart();
            context.start();

            assertThat(createRequest(context).tryAcquire().remaining()).isOne();
            assertThat(isDegraded(context)).isFalse();
            assertThat(context.getBean(PolicyService.class).getStatus().type()).isEqualTo("jdbc");
        });
    }

    static class StackedLimitsService {
        @RateLimited(name = "second", key = "all", limit = 3, window = "1s")
        @RateLimited(name = "here", key = "all", limit = 100, window = "1h", store = "memory")
        @RateLimited(name = "api", key = "all", store = "JDBC")
        public void handleCall() {}
    }

    @Test
    void limitsInThreeStoresAreAcquiredAtomically() {
        Postgres database = new Postgres();
        Contexts.configureStore(
                        "redis",
                        withDataSource(
                                database.getUrl(),
                                Postgres.USER,
                                Postgres.PASSWORD,
                                Contexts.createRunnerWithYaml(LIMITS, StackedLimitsService.class)))
                .run(context -> {
                    StackedLimitsService service = context.getBean(StackedLimitsService.class);
                    RateLimiter limiter = context.getBean(RateLimiter.class);

                    assertThat(Contexts.countAllowedCalls(6, service::handleCall))
                            .isEqualTo(3);
                    context.getBean(ManualTicker.class).advanceTime(Duration.ofSeconds(1));
                    assertThat(Contexts.countAllowedCalls(6, service::handleCall))
                            .isEqualTo(2);

                    assertThat(Stream.of("second", "here", "api")
                                    .map(limitName ->
                                            limiter.peek(limitName, "all").remaining()))
                            .containsExactly(1L, 95L, 0L);
                    createPostgresRunner(database)
                            .run(otherContext -> assertThat(otherContext
                                            .getBean(RateLimiter.class)
                                            .peek("api", "all")
                                            .remaining())
                                    .isZero());
                });
    }

    @Test
    void jdbcStoreWorksWithRedisRepository() {
        Contexts.configureStore("redis", createPostgresRunner(new Postgres()))
                .withPropertyValues("ratelimit.store=jdbc", "ratelimit.repository=redis")
                .run(context -> {
                    assertThat(context.getBean(PolicyService.class).getStatus())
                            .extracting(RepositoryStatus::type, RepositoryStatus::reachable)
                            .containsExactly("redis", true);
                    assertThat(context.getBean(BucketStore.class).getStatus().type())
                            .isEqualTo("jdbc");
                });
    }
}

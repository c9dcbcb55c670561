package io.ratelimit.internal.store.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.StoreSuite;
import io.ratelimit.internal.store.driver.CustomStoreDriver;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.core.JdbcTemplate;

/** Runs the {@code StoreSuite} tests on each supported database. */
class JdbcStoreTest {

    private static final Map<String, HikariDataSource> POOLS = new HashMap<>();

    abstract static class DatabaseCases extends StoreSuite {
        private final HikariDataSource dataSource;

        DatabaseCases(HikariDataSource dataSource) {
            super(StoreFixture.createWithDrivers(
                    options -> new CustomStoreDriver("jdbc", new JdbcStore(dataSource, options.timeout()))));
            this.dataSource = dataSource;
        }

        private long countSweepTestRows() {
            return new JdbcTemplate(dataSource)
                    .queryForObject(
                            "SELECT COUNT(*) FROM ratelimit_bucket WHERE id >= ? AND id < ?",
                            Long.class,
                            "swept:".getBytes(UTF_8),
                            "swept;".getBytes(UTF_8));
        }

        @Test
        void sweepDeletesOnlyExpiredRows() {
            int keyCount = Integer.getInteger("sweep.keys", 3200);
            try (JdbcStore store = new JdbcStore(dataSource, Duration.ofSeconds(1))) {
                for (int startIndex = 0; startIndex < keyCount; startIndex += 64) {
                    store.execute(new RateLimitStore.Batch(
                            Instant.now().plusSeconds(60),
                            IntStream.range(startIndex, startIndex + 64)
                                    .<RateLimitStore.Operation>mapToObj(i -> new RateLimitStore.CompareAndSet(
                                            "swept:" + i, null, new byte[] {1}, Duration.ofHours(i % 64 == 0 ? 9 : 1)))
                                    .toList()));
                }
                // Subtracts two hours from expires_at, which simulates advancing the database clock.
                new JdbcTemplate(dataSource).update("UPDATE ratelimit_bucket SET expires_at = expires_at - 7200000000");

                store.deleteExpiredRows();

                assertThat(countSweepTestRows()).isEqualTo(keyCount / 64);
            }
        }
    }

    private static HikariDataSource getSharedPool(String product, Supplier<HikariDataSource> poolFactory) {
        return POOLS.computeIfAbsent(product, ignored -> {
            HikariDataSource pool = poolFactory.get();
            new JdbcTemplate(pool).execute(new SchemaInitializer(SchemaInitialization.ALWAYS));
            return pool;
        });
    }

    @AfterAll
    static void closePools() {
        POOLS.values().forEach(HikariDataSource::close);
    }

    @Nested
    @Tag("server")
    class OnPostgres extends DatabaseCases {
        OnPostgres() {
            super(getSharedPool("postgres", Databases::createPostgresPool));
        }
    }

    @Nested
    @Tag("server")
    class OnMariaDb extends DatabaseCases {
        OnMariaDb() {
            super(getSharedPool("mariadb", Databases::createMariaDbPool));
        }
    }

    @Nested
    class OnH2 extends DatabaseCases {
        OnH2() {
            super(getSharedPool("h2", Databases::createH2Pool));
        }
    }
}

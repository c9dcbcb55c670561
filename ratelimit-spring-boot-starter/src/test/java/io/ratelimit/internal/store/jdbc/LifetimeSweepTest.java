package io.ratelimit.internal.store.jdbc;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.jdbc.core.JdbcTemplate;

/** Tests that the sweep of expired rows keeps a lifetime balance. */
@Tag("server")
class LifetimeSweepTest {
    private static final String LIMITS = """
            ratelimit.jdbc.timeout=10s
            ratelimit.limits.credits.limit=100
            ratelimit.limits.credits.window=lifetime
            ratelimit.limits.yearly.limit=100
            ratelimit.limits.yearly.window=year
            """;

    @ParameterizedTest
    @ValueSource(strings = {"postgres", "mariadb"})
    void sweepAfterFiftyYearsKeepsOnlyLifetimeBucket(String product) {
        TestDatabase database = TestDatabase.create(product);
        try (TestApp app = TestApp.startWithoutServer(List.of(), database.toProperties(), LIMITS)) {
            app.createRequest("credits", "acme").cost(70).tryAcquire();
            app.createRequest("yearly", "acme").cost(70).tryAcquire();
        }
        JdbcTemplate template = database.createTemplate();
        // Subtracting from expires_at simulates advancing the database's clock.
        template.update(
                "UPDATE ratelimit_bucket SET expires_at = expires_at - ?",
                Duration.ofDays(50 * 366).toMillis() * 1000);

        try (JdbcStore store = new JdbcStore(template.getDataSource(), Duration.ofSeconds(10))) {
            store.deleteExpiredRows();
        }

        assertThat(template.queryForObject("SELECT COUNT(*) FROM ratelimit_bucket", Long.class))
                .isOne();
        try (TestApp app = TestApp.startWithoutServer(List.of(), database.toProperties(), LIMITS)) {
            assertThat(app.createRequest("credits", "acme").usage().remaining()).isEqualTo(30);
        }
    }
}

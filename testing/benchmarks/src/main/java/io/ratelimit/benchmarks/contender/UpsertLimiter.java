package io.ratelimit.benchmarks.contender;

import static java.util.Objects.requireNonNull;

import io.ratelimit.benchmarks.plan.Workload;
import org.springframework.jdbc.core.JdbcTemplate;

/** A typical hand-written fixed window limiter, which executes one SQL upsert per check. */
final class UpsertLimiter implements Limiter {

    private static final String UPSERT_SQL = """
            INSERT INTO counter AS c (id, period, used) VALUES (?, ?, 1) ON CONFLICT (id) DO UPDATE
            SET used = CASE WHEN c.period = excluded.period THEN c.used + 1 ELSE 1 END, period = excluded.period RETURNING used""";

    private final SharedDatabase database = new SharedDatabase();
    private final JdbcTemplate jdbc = new JdbcTemplate(database.dataSource);
    private final Workload workload;

    UpsertLimiter(Workload workload) {
        this.workload = workload;
        jdbc.execute("CREATE TABLE IF NOT EXISTS counter (id TEXT PRIMARY KEY, period BIGINT, used BIGINT)");
    }

    @Override
    public boolean tryAcquire(String key) {
        long windowIndex = System.currentTimeMillis() / workload.window().toMillis();
        return requireNonNull(jdbc.queryForObject(UPSERT_SQL, Long.class, key, windowIndex)) <= workload.limit();
    }

    @Override
    public void close() {
        database.close();
    }
}

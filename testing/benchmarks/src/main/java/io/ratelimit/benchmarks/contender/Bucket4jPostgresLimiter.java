package io.ratelimit.benchmarks.contender;

import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.distributed.jdbc.PrimaryKeyMapper;
import io.github.bucket4j.distributed.proxy.ProxyManager;
import io.github.bucket4j.postgresql.Bucket4jPostgreSQL;
import io.ratelimit.benchmarks.plan.Workload;
import org.springframework.jdbc.core.JdbcTemplate;

/** Bucket4j's PostgreSQL module, which locks a bucket's row for each check. */
final class Bucket4jPostgresLimiter implements Limiter {

    private final SharedDatabase database = new SharedDatabase();
    private final ProxyManager<String> proxyManager;
    private final BucketConfiguration configuration;

    Bucket4jPostgresLimiter(Workload workload) {
        new JdbcTemplate(database.dataSource)
                .execute("CREATE TABLE IF NOT EXISTS bucket (id TEXT PRIMARY KEY, state BYTEA, expires_at BIGINT)");
        proxyManager = Bucket4jPostgreSQL.selectForUpdateBasedBuilder(database.dataSource)
                .primaryKeyMapper(PrimaryKeyMapper.STRING)
                .build();
        configuration = BucketConfiguration.builder()
                .addLimit(limit -> limit.capacity(workload.limit()).refillGreedy(workload.limit(), workload.window()))
                .build();
    }

    @Override
    public boolean tryAcquire(String key) {
        return proxyManager.getProxy(key, () -> configuration).tryConsume(1);
    }

    @Override
    public void close() {
        database.close();
    }
}

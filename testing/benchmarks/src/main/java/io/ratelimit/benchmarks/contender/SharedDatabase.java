package io.ratelimit.benchmarks.contender;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.fixtures.Postgres;

/**
 * A pool of ten connections for one limiter instance. All open pools share one PostgreSQL server, which runs with its
 * default durability settings.
 */
final class SharedDatabase implements AutoCloseable {

    private static int referenceCount;
    private static String url = "";

    final HikariDataSource dataSource = new HikariDataSource();

    SharedDatabase() {
        dataSource.setJdbcUrl(acquireServer());
        dataSource.setUsername(Postgres.USER);
        dataSource.setPassword(Postgres.PASSWORD);
    }

    private static synchronized String acquireServer() {
        if (referenceCount++ == 0) {
            System.setProperty("postgres.durable", "true");
            url = new Postgres().getUrl();
        }
        return url;
    }

    private static synchronized void releaseServer() {
        if (--referenceCount == 0) {
            Postgres.stopServer();
        }
    }

    @Override
    public void close() {
        dataSource.close();
        releaseServer();
    }
}

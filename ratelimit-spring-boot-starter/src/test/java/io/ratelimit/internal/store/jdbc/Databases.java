package io.ratelimit.internal.store.jdbc;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.fixtures.MariaDb;
import io.ratelimit.fixtures.Postgres;
import java.util.UUID;

/** Creates connection pools for new, empty databases of each supported product. */
public final class Databases {

    private Databases() {}

    public static HikariDataSource createPostgresPool() {
        return createPool(new Postgres().getUrl(), Postgres.USER, Postgres.PASSWORD);
    }

    public static HikariDataSource createMariaDbPool() {
        return createPool(new MariaDb().getUrl(), MariaDb.USER, "");
    }

    public static HikariDataSource createH2Pool() {
        return createPool("jdbc:h2:mem:" + UUID.randomUUID() + ";DB_CLOSE_DELAY=-1", "sa", "");
    }

    private static HikariDataSource createPool(String url, String user, String password) {
        HikariDataSource pool = new HikariDataSource();
        pool.setJdbcUrl(url);
        pool.setUsername(user);
        pool.setPassword(password);
        pool.setMaximumPoolSize(2);
        return pool;
    }
}

package io.ratelimit.internal.store.jdbc;

import static java.util.Objects.requireNonNull;

import com.zaxxer.hikari.HikariConfigMXBean;
import com.zaxxer.hikari.HikariDataSource;
import com.zaxxer.hikari.util.Credentials;
import com.zaxxer.hikari.util.DriverDataSource;
import com.zaxxer.hikari.util.PropertyElf;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.BeanUtils;
import org.springframework.beans.BeanWrapper;
import org.springframework.beans.BeanWrapperImpl;
import org.springframework.boot.jdbc.DataSourceUnwrapper;
import org.springframework.jdbc.support.JdbcUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/**
 * Opens connections with the settings of the application's Hikari pool, but outside that pool, so that a rate limit
 * check never waits for a connection that a request holds. This class does not create a second Hikari pool, which would
 * change the JVM's login timeout and could not abort a stalled login.
 */
final class HikariConnectionSource implements ConnectionSource {

    /**
     * Two connections for batches, which is enough to keep the database busy, and one for the heartbeat and sweeper.
     */
    private static final int MAX_CONNECTIONS = 3;

    private final HikariDataSource pool;
    private final Supplier<DataSource> driverDataSource = SingletonSupplier.of(this::createDriverDataSource);

    private HikariConnectionSource(HikariDataSource pool) {
        this.pool = pool;
    }

    /**
     * Returns a source for the Hikari pool that {@code applicationDataSource} is or wraps. Returns null if there is no
     * Hikari pool, or if the pool connects through JNDI.
     */
    static @Nullable ConnectionSource of(DataSource applicationDataSource) {
        HikariDataSource pool =
                DataSourceUnwrapper.unwrap(applicationDataSource, HikariConfigMXBean.class, HikariDataSource.class);
        return pool == null || pool.getDataSourceJNDI() != null ? null : new HikariConnectionSource(pool);
    }

    private DataSource createDriverDataSource() {
        if (pool.getDataSource() != null) {
            return pool.getDataSource();
        }
        if (pool.getDataSourceClassName() == null) {
            return new DriverDataSource(
                    pool.getJdbcUrl(),
                    pool.getDriverClassName(),
                    pool.getDataSourceProperties(),
                    null,
                    pool.getPassword());
        }
        DataSource dataSource = BeanUtils.instantiateClass(
                ClassUtils.resolveClassName(pool.getDataSourceClassName(), null), DataSource.class);
        PropertyElf.setTargetFromProperties(dataSource, pool.getDataSourceProperties());
        return dataSource;
    }

    @Override
    public Connection openConnection() throws SQLException {
        Credentials credentials = getCredentials();
        Connection connection = credentials.getUsername() == null
                ? driverDataSource.get().getConnection()
                : driverDataSource.get().getConnection(credentials.getUsername(), credentials.getPassword());
        try {
            if (pool.getCatalog() != null) {
                connection.setCatalog(pool.getCatalog());
            }
            if (pool.getSchema() != null) {
                connection.setSchema(pool.getSchema());
            }
            if (pool.getConnectionInitSql() != null) {
                try (Statement statement = connection.createStatement()) {
                    statement.execute(pool.getConnectionInitSql());
                }
            }
            return connection;
        } catch (SQLException | RuntimeException e) {
            JdbcUtils.closeConnection(connection);
            throw e;
        }
    }

    /**
     * Returns the pool's current credentials. They are read for each connection, because they may be short-lived
     * tokens. The {@code credentialsProvider} property is read reflectively, because it was added in Hikari 7.
     */
    private Credentials getCredentials() {
        BeanWrapper properties = new BeanWrapperImpl(pool);
        if (properties.isReadableProperty("credentialsProvider")
                && properties.getPropertyValue("credentialsProvider") != null) {
            return (Credentials) requireNonNull(properties.getPropertyValue("credentialsProvider.credentials"));
        }
        Credentials credentials = pool.getCredentials();
        return credentials.getPassword() != null ? credentials : Credentials.of(pool.getUsername(), pool.getPassword());
    }

    @Override
    public int getMaxConnections() {
        return MAX_CONNECTIONS;
    }

    @Override
    public boolean isBorrowed() {
        return false;
    }
}

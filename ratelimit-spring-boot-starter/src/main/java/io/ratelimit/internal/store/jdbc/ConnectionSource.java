package io.ratelimit.internal.store.jdbc;

import io.ratelimit.internal.platform.thread.Threads;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.SQLTimeoutException;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.sql.DataSource;
import org.springframework.util.ClassUtils;

/**
 * Supplies the store's connections. By default, the store borrows one connection from the application's pool and keeps
 * it open.
 */
interface ConnectionSource {

    Connection openConnection() throws SQLException;

    /** Returns the maximum number of connections that may be open at the same time. */
    default int getMaxConnections() {
        return 1;
    }

    /**
     * Returns whether closing a connection returns it to the application's pool. If so, the connection's original
     * settings must be restored first.
     */
    default boolean isBorrowed() {
        return true;
    }

    /**
     * Opens a connection, or fails after {@code timeout}. A JDBC driver can wait indefinitely for a login reply. The
     * attempt runs on a virtual thread, because interrupting a virtual thread closes the socket that it is reading.
     */
    default Connection openConnectionWithTimeout(Duration timeout) throws SQLException {
        CompletableFuture<Connection> result = new CompletableFuture<>();
        Thread connectThread = Threads.startVirtualThread("jdbc-connect", () -> {
            try {
                Connection connection = openConnection();
                if (!result.complete(connection)) {
                    connection.close();
                }
            } catch (SQLException | RuntimeException | Error e) {
                result.completeExceptionally(e);
            }
        });
        try {
            return result.orTimeout(timeout.toNanos(), TimeUnit.NANOSECONDS).join();
        } catch (CompletionException e) {
            connectThread.interrupt();
            throw e.getCause() instanceof TimeoutException
                    ? new SQLTimeoutException("No connection within " + timeout.toMillis() + " ms")
                    : e.getCause() instanceof SQLException cause ? cause : new SQLException(e.getCause());
        }
    }

    static ConnectionSource of(DataSource applicationDataSource) {
        ConnectionSource hikariSource =
                ClassUtils.isPresent("com.zaxxer.hikari.HikariDataSource", ConnectionSource.class.getClassLoader())
                        ? HikariConnectionSource.of(applicationDataSource)
                        : null;
        return hikariSource != null ? hikariSource : applicationDataSource::getConnection;
    }
}

package io.ratelimit.internal.platform.sql;

import io.ratelimit.internal.platform.thread.Threads;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import javax.sql.DataSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.dao.QueryTimeoutException;
import org.springframework.jdbc.core.ConnectionCallback;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/**
 * Runs SQL statements with a timeout. A connection pool can block for a long time, and a driver can block indefinitely
 * on a dead connection, so statements run on dedicated worker threads. The workers are never interrupted, because an
 * interrupt makes H2 close its database file. An unresponsive connection is aborted instead.
 */
public final class BoundedDatabase implements AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(BoundedDatabase.class);
    private static final int MAX_THREADS = 8;

    /** Delays the abort so that the query timeout, which also cancels the statement on the server, expires first. */
    private static final long ABORT_DELAY_SECONDS = 2;

    private final DataSource dataSource;
    private final ExecutorService executor;
    private final ScheduledExecutorService watchdog;

    public BoundedDatabase(DataSource dataSource, String poolName) {
        this.dataSource = dataSource;
        // The handoff timeout is needed because a worker that has just returned a result may not be idle yet.
        executor = Threads.createElasticPool(poolName, MAX_THREADS, Duration.ofSeconds(1));
        watchdog = Threads.createEventLoop(poolName);
    }

    public <T> T executeRead(Duration timeout, Function<JdbcTemplate, T> statements) {
        return executeWithConnection(timeout, connection -> runStatements(connection, timeout, false, statements));
    }

    /** Runs {@code statements} in one transaction. The transaction may still commit after {@code timeout} expires. */
    public <T> T executeWrite(Duration timeout, Function<JdbcTemplate, T> statements) {
        return executeWithConnection(timeout, connection -> runStatements(connection, timeout, true, statements));
    }

    /**
     * Runs {@code callback} with a connection from the application's data source. The callback must restore any
     * connection settings that it changes.
     */
    public <T> T executeWithConnection(Duration timeout, ConnectionCallback<T> callback) {
        int timeoutSeconds = (int) timeout.toSeconds();
        AtomicBoolean callerWaiting = new AtomicBoolean(true);
        Future<T> result = executor.submit(() -> {
            try (Connection connection = dataSource.getConnection()) {
                if (!callerWaiting.get()) {
                    throw new TimeoutException();
                }
                return runOrAbort(connection, timeoutSeconds, callback);
            }
        });
        try {
            return result.get(timeoutSeconds, TimeUnit.SECONDS);
        } catch (ExecutionException e) {
            throw e.getCause() instanceof RuntimeException cause
                    ? cause
                    : new DataAccessResourceFailureException("The database operation failed", e.getCause());
        } catch (TimeoutException e) {
            throw new QueryTimeoutException("The database did not respond within " + timeoutSeconds + " s");
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException(e);
        } finally {
            callerWaiting.set(false);
        }
    }

    private <T> T runOrAbort(Connection connection, int timeoutSeconds, ConnectionCallback<T> callback)
            throws SQLException {
        ConnectionGuard guard = new ConnectionGuard(connection);
        Future<?> abortTask =
                watchdog.schedule(guard::abortConnection, timeoutSeconds + ABORT_DELAY_SECONDS, TimeUnit.SECONDS);
        try {
            return callback.doInConnection(connection);
        } finally {
            abortTask.cancel(false);
            guard.markReleased();
        }
    }

    private static <T> T runStatements(
            Connection connection, Duration timeout, boolean isWrite, Function<JdbcTemplate, T> statements)
            throws SQLException {
        JdbcTemplate jdbc = new JdbcTemplate(new SingleConnectionDataSource(connection, false));
        // H2 stores the query timeout in the session, so the timeout would also cancel the application's later queries.
        if (SqlDialect.of(connection) != SqlDialect.H2) {
            jdbc.setQueryTimeout((int) timeout.toSeconds());
        }
        // A read also needs a transaction if the pool has disabled auto-commit.
        return isWrite || !connection.getAutoCommit()
                ? runInTransaction(connection, jdbc, statements)
                : statements.apply(jdbc);
    }

    private static <T> T runInTransaction(
            Connection connection, JdbcTemplate jdbc, Function<JdbcTemplate, T> statements) throws SQLException {
        boolean autoCommit = connection.getAutoCommit();
        connection.setAutoCommit(false);
        T result;
        try {
            result = statements.apply(jdbc);
            connection.commit();
        } catch (SQLException | RuntimeException | Error e) {
            try {
                connection.rollback();
                connection.setAutoCommit(autoCommit);
            } catch (SQLException rollbackFailure) {
                e.addSuppressed(rollbackFailure);
            }
            throw e;
        }
        connection.setAutoCommit(autoCommit);
        return result;
    }

    /** Stops accepting statements. Running statements either complete or are aborted after their timeout. */
    @Override
    public void close() {
        executor.shutdown();
        watchdog.shutdown();
    }

    /** Prevents the abort of a connection that has been released, because the pool may already have reused it. */
    private static final class ConnectionGuard {
        private final Connection connection;
        private boolean released;

        ConnectionGuard(Connection connection) {
            this.connection = connection;
        }

        synchronized void markReleased() {
            released = true;
        }

        synchronized void abortConnection() {
            try {
                if (!released) {
                    connection.abort(Runnable::run);
                }
            } catch (SQLException | RuntimeException e) {
                log.warn("Failed to abort an unresponsive database connection", e);
            }
        }
    }
}

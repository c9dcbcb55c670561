package io.ratelimit.internal.store.jdbc;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.platform.sql.SqlDialect;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A connection that is configured for the store, together with the steps that restore its original settings. */
final class Session {
    private static final Logger log = LoggerFactory.getLogger(Session.class);

    private final Connection connection;
    private final boolean borrowed;
    private final SqlDialect dialect;
    private final Statements statements;

    /** Each step undoes one change to the connection. The latest change is first. */
    private final Deque<Statements.UndoStep> undoSteps = new ArrayDeque<>();

    /** Configures {@code connection} for the store, and closes it if the configuration fails. */
    Session(Connection connection, boolean borrowed, Duration networkTimeout) throws SQLException {
        this.connection = connection;
        this.borrowed = borrowed;
        try {
            int originalTimeoutMillis = connection.getNetworkTimeout();
            connection.setNetworkTimeout(Runnable::run, (int) Math.min(Integer.MAX_VALUE, networkTimeout.toMillis()));
            undoSteps.push(() -> connection.setNetworkTimeout(Runnable::run, originalTimeoutMillis));
            boolean originalAutoCommit = connection.getAutoCommit();
            connection.setAutoCommit(true);
            undoSteps.push(() -> connection.setAutoCommit(originalAutoCommit));
            dialect = SqlDialect.of(connection);
            statements = switch (dialect) {
                case POSTGRESQL -> new PostgresStatements(connection);
                case MYSQL -> new MySqlStatements(connection, undoSteps::push);
                case H2 -> new H2Statements(connection, undoSteps::push);
                case OTHER ->
                    throw new InvalidLimitException(
                            "The jdbc store",
                            "does not support the database "
                                    + connection.getMetaData().getDatabaseProductName(),
                            "Use PostgreSQL, MySQL, MariaDB or H2, or a custom RateLimitStore");
            };
        } catch (SQLException | RuntimeException e) {
            close();
            throw e;
        }
    }

    Connection getConnection() {
        return connection;
    }

    SqlDialect getDialect() {
        return dialect;
    }

    Statements getStatements() {
        return statements;
    }

    /**
     * Closes the connection. A borrowed connection is returned to its pool with its original settings, or is aborted if
     * the settings cannot be restored.
     */
    void close() {
        try (connection) {
            if (borrowed && !restoreSettings()) {
                connection.abort(Runnable::run);
            }
        } catch (SQLException | RuntimeException e) {
            log.debug("Failed to close a JDBC connection", e);
        }
    }

    private boolean restoreSettings() {
        try {
            for (Statements.UndoStep undoStep : undoSteps) {
                undoStep.run();
            }
            return true;
        } catch (SQLException | RuntimeException e) {
            log.debug("The settings of a borrowed connection could not be restored", e);
            return false;
        }
    }
}

package io.ratelimit.internal.store.jdbc;

import io.ratelimit.internal.platform.sql.SqlDialect;
import io.ratelimit.internal.platform.sql.SqlErrors;
import java.sql.Connection;
import java.sql.SQLException;
import org.springframework.boot.jdbc.EmbeddedDatabaseConnection;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.ConnectionCallback;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.jdbc.datasource.init.ScriptException;

/** Creates the limiter's tables on the first connection that accepts writes. Subsequent calls do nothing. */
public final class SchemaInitializer implements ConnectionCallback<Boolean> {
    private final SchemaInitialization mode;
    private volatile boolean initialized;

    public SchemaInitializer(SchemaInitialization mode) {
        this.mode = mode;
        this.initialized = mode == SchemaInitialization.NEVER;
    }

    /**
     * Runs the schema script if it is required and has not run yet, and returns whether this call ran it.
     *
     * @throws ScriptException if the database is temporarily unable to run the script, for example while it is
     *     read-only
     */
    @Override
    public Boolean doInConnection(Connection connection) throws SQLException {
        boolean shouldRunScript = !initialized
                && (mode == SchemaInitialization.ALWAYS
                        || EmbeddedDatabaseConnection.isEmbedded(new SingleConnectionDataSource(connection, true)));
        if (shouldRunScript) {
            boolean autoCommit = connection.getAutoCommit();
            connection.setAutoCommit(true);
            try {
                runScript(connection);
            } finally {
                connection.setAutoCommit(autoCommit);
            }
        }
        initialized = true;
        return shouldRunScript;
    }

    private static void runScript(Connection connection) throws SQLException {
        ResourceDatabasePopulator populator = new ResourceDatabasePopulator(new ClassPathResource(
                SqlDialect.of(connection).getSchemaLocation(), SchemaInitializer.class.getClassLoader()));
        try {
            populator.populate(connection);
        } catch (ScriptException e) {
            if (SqlErrors.findRejection(e) == null) {
                throw e;
            }
            // Either another instance is creating the tables, or the database user lacks the privilege to create them.
            // The first query detects whether the tables exist.
            populator.setContinueOnError(true);
            populator.populate(connection);
        }
    }
}

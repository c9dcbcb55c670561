package io.ratelimit.internal.store.jdbc;

import io.ratelimit.spi.RateLimitStore;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLIntegrityConstraintViolationException;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs a batch on H2. The database runs in the same process, so a statement needs no network round trip. Each row is
 * therefore written by a separate statement, and no lock is held between statements.
 */
final class H2Statements implements Statements {

    private static final String NOW_MICROS_SQL = "CAST(EXTRACT(EPOCH FROM CURRENT_TIMESTAMP(6)) * 1000000 AS BIGINT)";
    private static final String UPDATE_PREFIX_SQL =
            "UPDATE ratelimit_bucket SET state = ?, expires_at = ? WHERE id = ? AND " + NOW_MICROS_SQL + " <= ? AND ";

    H2Statements(Connection connection, Consumer<UndoStep> undoSteps) throws SQLException {
        Statements.setIsolation(connection, Connection.TRANSACTION_READ_COMMITTED, undoSteps);
    }

    @Override
    public long executeBatch(
            Connection connection, List<RowOperation> operations, long deadlineMicros, RateLimitStore.Result[] results)
            throws SQLException {
        long nowMicros;
        try (PreparedStatement query = Statements.prepareStatement(connection, "SELECT " + NOW_MICROS_SQL);
                ResultSet row = query.executeQuery()) {
            row.next();
            nowMicros = row.getLong(1);
        }
        for (RowOperation operation : operations) {
            boolean applied = operation.value() != null
                    && nowMicros <= deadlineMicros
                    && writeRow(connection, operation, nowMicros, deadlineMicros);
            results[operation.index()] = applied
                    ? operation.toAppliedResult()
                    : new RateLimitStore.Result(false, readState(connection, operation, nowMicros));
        }
        return nowMicros;
    }

    private static boolean writeRow(Connection connection, RowOperation operation, long nowMicros, long deadlineMicros)
            throws SQLException {
        long expiresAtMicros = nowMicros + operation.ttlMicros();
        if (operation.expected() != null) {
            return Statements.executeUpdate(
                            connection,
                            UPDATE_PREFIX_SQL + "expires_at > ? AND state = ?",
                            operation.value(),
                            expiresAtMicros,
                            operation.id(),
                            deadlineMicros,
                            nowMicros,
                            operation.expected())
                    == 1;
        }
        try {
            return Statements.executeUpdate(
                                    connection,
                                    UPDATE_PREFIX_SQL + "expires_at <= ?",
                                    operation.value(),
                                    expiresAtMicros,
                                    operation.id(),
                                    deadlineMicros,
                                    nowMicros)
                            == 1
                    || Statements.executeUpdate(
                                    connection,
                                    "INSERT INTO ratelimit_bucket (id, state, expires_at) SELECT ?, ?, ? WHERE "
                                            + NOW_MICROS_SQL + " <= ?"
                                            + " AND NOT EXISTS (SELECT 1 FROM ratelimit_bucket WHERE id = ?)",
                                    operation.id(),
                                    operation.value(),
                                    expiresAtMicros,
                                    deadlineMicros,
                                    operation.id())
                            == 1;
        } catch (SQLIntegrityConstraintViolationException duplicateKey) {
            return false;
        }
    }

    private static byte @Nullable [] readState(Connection connection, RowOperation operation, long nowMicros)
            throws SQLException {
        try (PreparedStatement query = Statements.prepareStatement(
                        connection,
                        "SELECT state FROM ratelimit_bucket WHERE id = ? AND expires_at > ?",
                        operation.id(),
                        nowMicros);
                ResultSet row = query.executeQuery()) {
            return row.next() ? row.getBytes(1) : null;
        }
    }
}

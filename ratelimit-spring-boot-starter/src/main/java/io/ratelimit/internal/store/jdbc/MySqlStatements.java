package io.ratelimit.internal.store.jdbc;

import static java.util.Objects.requireNonNull;

import io.ratelimit.spi.RateLimitStore;
import java.nio.ByteBuffer;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Runs a batch on MySQL or MariaDB. MySQL cannot report which rows a statement changed, so each batch is a transaction
 * that locks, reads and then writes its rows.
 */
final class MySqlStatements implements Statements {

    private static final String SELECT_NOW_SQL =
            "SELECT NULL, NULL, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";

    private static final String SET_TIMEOUTS_SQL =
            "SET SESSION wait_timeout = %d, innodb_lock_wait_timeout = %d, lock_wait_timeout = %d";

    /**
     * Configures {@code connection} for the store. MySQL has no per-transaction timeouts, so the timeouts are set for
     * the session, and {@code undoSteps} receives the steps that restore the original settings.
     */
    MySqlStatements(Connection connection, Consumer<UndoStep> undoSteps) throws SQLException {
        String restoreTimeoutsSql;
        boolean usesStatementBinlog;
        try (PreparedStatement query = Statements.prepareStatement(
                        connection,
                        "SELECT @@wait_timeout, @@innodb_lock_wait_timeout, @@lock_wait_timeout, @@binlog_format");
                ResultSet row = query.executeQuery()) {
            row.next();
            restoreTimeoutsSql =
                    String.format(Locale.ROOT, SET_TIMEOUTS_SQL, row.getLong(1), row.getLong(2), row.getLong(3));
            usesStatementBinlog = "STATEMENT".equals(row.getString(4));
        }
        // The server may not detect that this instance has died, and would then hold its locks for hours.
        Statements.executeUpdate(connection, String.format(Locale.ROOT, SET_TIMEOUTS_SQL, 10, 5, 5));
        undoSteps.accept(() -> Statements.executeUpdate(connection, restoreTimeoutsSql));
        // InnoDB rejects writes under READ COMMITTED if binlog_format is STATEMENT. A batch locks its rows before its
        // first read, so it reads the same values under REPEATABLE READ.
        Statements.setIsolation(
                connection,
                usesStatementBinlog ? Connection.TRANSACTION_REPEATABLE_READ : Connection.TRANSACTION_READ_COMMITTED,
                undoSteps);
        connection.setAutoCommit(false);
        undoSteps.accept(connection::rollback);
    }

    @Override
    public long executeBatch(
            Connection connection, List<RowOperation> operations, long deadlineMicros, RateLimitStore.Result[] results)
            throws SQLException {
        // An upsert locks a row whether or not the row exists. For a missing row, SELECT FOR UPDATE would acquire a gap
        // lock or no lock.
        upsertRows(
                connection,
                operations.stream()
                        .filter(operation -> operation.value() != null)
                        .map(operation -> List.<Object>of(operation.id(), EMPTY_BYTES, 0))
                        .toList(),
                "id = id");
        Map<ByteBuffer, byte[]> states = new HashMap<>();
        long nowMicros = readStates(connection, operations, states);
        List<List<Object>> rows = new ArrayList<>();
        for (RowOperation operation : operations) {
            byte[] currentValue = states.get(ByteBuffer.wrap(operation.id()));
            boolean applicable = nowMicros <= deadlineMicros && operation.isApplicableTo(currentValue);
            results[operation.index()] =
                    applicable ? operation.toAppliedResult() : new RateLimitStore.Result(false, currentValue);
            if (applicable) {
                rows.add(List.of(operation.id(), requireNonNull(operation.value()), nowMicros + operation.ttlMicros()));
            }
        }
        upsertRows(connection, rows, "state = VALUES(state), expires_at = VALUES(expires_at)");
        if (rows.isEmpty()) {
            connection.rollback();
        } else {
            connection.commit();
        }
        return nowMicros;
    }

    private static void upsertRows(Connection connection, List<List<Object>> rows, String updateClause)
            throws SQLException {
        if (!rows.isEmpty()) {
            Statements.executeUpdate(
                    connection,
                    "INSERT INTO ratelimit_bucket (id, state, expires_at) VALUES "
                            + repeatPlaceholder("(?, ?, ?)", rows.size()) + " ON DUPLICATE KEY UPDATE " + updateClause,
                    rows.stream().flatMap(List::stream).toArray());
        }
    }

    /** Adds the unexpired rows to {@code states}, and returns the database's time in microseconds since the epoch. */
    private static long readStates(Connection connection, List<RowOperation> operations, Map<ByteBuffer, byte[]> states)
            throws SQLException {
        String sql = "SELECT id, state, expires_at FROM ratelimit_bucket WHERE id IN ("
                + repeatPlaceholder("?", operations.size()) + ") UNION ALL " + SELECT_NOW_SQL;
        Map<ByteBuffer, Long> expiries = new HashMap<>();
        long nowMicros = 0;
        try (PreparedStatement query = Statements.prepareStatement(
                        connection,
                        sql,
                        operations.stream().map(RowOperation::id).toArray());
                ResultSet rows = query.executeQuery()) {
            while (rows.next()) {
                byte[] id = rows.getBytes(1);
                if (id == null) {
                    nowMicros = rows.getLong(3);
                } else {
                    states.put(ByteBuffer.wrap(id), rows.getBytes(2));
                    expiries.put(ByteBuffer.wrap(id), rows.getLong(3));
                }
            }
        }
        for (Map.Entry<ByteBuffer, Long> expiry : expiries.entrySet()) {
            if (expiry.getValue() <= nowMicros) {
                states.remove(expiry.getKey());
            }
        }
        return nowMicros;
    }

    private static String repeatPlaceholder(String placeholder, int placeholderCount) {
        return String.join(", ", Collections.nCopies(placeholderCount, placeholder));
    }
}

package io.ratelimit.internal.store.jdbc;

import io.ratelimit.spi.RateLimitStore;
import java.sql.Array;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Runs a batch on PostgreSQL as one statement, so no lock is held across a round trip and the store works through a
 * connection pooler.
 */
final class PostgresStatements implements Statements {

    /**
     * The compare-and-swap statement. A write whose expected value does not match in the statement's snapshot acquires
     * no lock. Every other write is compared again under the row lock.
     *
     * <p>Each row is looked up with a range condition and {@code LIMIT 1}, which forces an index scan. With {@code =},
     * a plan that was cached while the table was small would keep using a sequential scan after the table has grown.
     */
    private static final String CAS_SQL = """
            WITH batch AS (
              SELECT ?::bytea[] AS ids, ?::bytea[] AS expected, ?::bytea[] AS states, ?::bigint[] AS ttls, ?::bigint AS deadline,
                (extract(epoch FROM statement_timestamp()) * 1000000)::bigint AS now
            ), op AS (
              SELECT op.*, batch.now, batch.deadline, (
                SELECT CASE WHEN b.id = op.id AND b.expires_at > batch.now THEN b.state END
                FROM ratelimit_bucket b WHERE b.id >= op.id AND (b.id, 0) <= (op.id, 0) ORDER BY b.id LIMIT 1) AS current_state
              FROM batch, unnest(batch.ids, batch.expected, batch.states, batch.ttls) WITH ORDINALITY AS op(id, expected, state, ttl, n)
            ), written AS (
              INSERT INTO ratelimit_bucket AS b (id, state, expires_at)
              SELECT id, state, now + ttl FROM op
              WHERE state IS NOT NULL AND current_state IS NOT DISTINCT FROM expected AND clock_timestamp() <= to_timestamp(deadline / 1e6::float8) ORDER BY n
              ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at
              WHERE (SELECT clock_timestamp() <= to_timestamp(deadline / 1e6::float8)
                AND CASE WHEN b.expires_at > now THEN b.state END IS NOT DISTINCT FROM expected[array_position(ids, b.id)] FROM batch)
              RETURNING id
            )
            SELECT now, applied, CASE WHEN NOT applied THEN current_state END
            FROM (SELECT *, id IN (SELECT id FROM written) AS applied FROM op) AS results ORDER BY n""";

    private static final String CAS_IN_TRANSACTION_SQL =
            "BEGIN ISOLATION LEVEL READ COMMITTED; " + CAS_SQL + "; COMMIT";

    private final boolean needsTransaction;

    /**
     * Reads the isolation level of {@code connection}. No session setting is changed, because a connection pooler would
     * leak the setting into the application's transactions.
     */
    PostgresStatements(Connection connection) throws SQLException {
        needsTransaction = connection.getTransactionIsolation() != Connection.TRANSACTION_READ_COMMITTED;
    }

    @Override
    public long executeBatch(
            Connection connection, List<RowOperation> operations, long deadlineMicros, RateLimitStore.Result[] results)
            throws SQLException {
        List<RowOperation> conflictedOperations = new ArrayList<>(0);
        long nowMicros = 0;
        try (PreparedStatement casStatement = Statements.prepareStatement(
                        connection,
                        needsTransaction ? CAS_IN_TRANSACTION_SQL : CAS_SQL,
                        createColumnArray(connection, operations, RowOperation::id),
                        createColumnArray(connection, operations, RowOperation::expected),
                        createColumnArray(connection, operations, RowOperation::value),
                        operations.stream().mapToLong(RowOperation::ttlMicros).toArray(),
                        deadlineMicros);
                ResultSet rows = executeCas(casStatement)) {
            for (RowOperation operation : operations) {
                rows.next();
                nowMicros = rows.getLong(1);
                boolean applied = rows.getBoolean(2);
                byte[] currentValue = rows.getBytes(3);
                results[operation.index()] =
                        applied ? operation.toAppliedResult() : new RateLimitStore.Result(false, currentValue);
                if (!applied && operation.isApplicableTo(currentValue) && nowMicros <= deadlineMicros) {
                    conflictedOperations.add(new RowOperation(operation.index(), operation.id(), null, null, 0));
                }
            }
        }
        if (!conflictedOperations.isEmpty()) {
            // These operations conflicted with a write that committed after the snapshot. Read the current values.
            executeBatch(connection, conflictedOperations, deadlineMicros, results);
        }
        return nowMicros;
    }

    /**
     * Executes {@code casStatement} with a query timeout that is shorter than the network timeout. The statement must
     * be canceled explicitly, because a server that is waiting for a lock does not detect a closed socket.
     */
    private ResultSet executeCas(PreparedStatement casStatement) throws SQLException {
        casStatement.setQueryTimeout(Math.max(1, casStatement.getConnection().getNetworkTimeout() / 1000 - 2));
        if (!needsTransaction) {
            return casStatement.executeQuery();
        }
        try {
            casStatement.execute();
        } catch (SQLException e) {
            try {
                Statements.executeUpdate(casStatement.getConnection(), "ROLLBACK");
            } catch (SQLException rollbackFailure) {
                e.addSuppressed(rollbackFailure);
            }
            throw e;
        }
        // The first result is that of BEGIN.
        casStatement.getMoreResults();
        return casStatement.getResultSet();
    }

    private static Array createColumnArray(
            Connection connection,
            List<RowOperation> operations,
            Function<RowOperation, byte @Nullable []> columnGetter)
            throws SQLException {
        return connection.createArrayOf(
                "bytea", operations.stream().map(columnGetter).toArray(byte[][]::new));
    }

    /** Returns a statement that skips locked rows. It does not lock rows in id order, so waiting could deadlock. */
    @Override
    public String getDeleteExpiredSql() {
        return """
                DELETE FROM ratelimit_bucket WHERE id = ANY(ARRAY(
                  SELECT id FROM ratelimit_bucket WHERE id >= ? AND id <= ? AND expires_at < ? FOR UPDATE SKIP LOCKED))""";
    }
}

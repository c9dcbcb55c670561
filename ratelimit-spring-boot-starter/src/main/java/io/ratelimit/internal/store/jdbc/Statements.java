package io.ratelimit.internal.store.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.spi.RateLimitStore;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs a batch in the SQL dialect of one database. An expired row is treated as absent, even if it has not been deleted
 * yet.
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
interface Statements {

    byte[] EMPTY_BYTES = {};

    /**
     * One operation of a batch, expressed as the column values of its row.
     *
     * @param index the index of the operation in the batch
     * @param value the new state, or null for a read. A delete writes an empty state with a TTL of 0.
     */
    record RowOperation(int index, byte[] id, byte @Nullable [] expected, byte @Nullable [] value, long ttlMicros) {

        static RowOperation of(int index, RateLimitStore.Operation operation) {
            byte[] id = operation.key().getBytes(UTF_8);
            if (operation instanceof RateLimitStore.CompareAndSet compareAndSet) {
                return new RowOperation(
                        index,
                        id,
                        compareAndSet.expected(),
                        compareAndSet.value(),
                        TimeUnit.MICROSECONDS.convert(compareAndSet.lifetime()));
            }
            return operation instanceof RateLimitStore.Delete delete
                    ? new RowOperation(index, id, delete.expected(), EMPTY_BYTES, 0)
                    : new RowOperation(index, id, null, null, 0);
        }

        boolean isApplicableTo(byte @Nullable [] currentValue) {
            return value != null && Arrays.equals(expected, currentValue);
        }

        RateLimitStore.Result toAppliedResult() {
            return new RateLimitStore.Result(true, ttlMicros == 0 ? null : value);
        }
    }

    /** Reverses one change to a connection's settings. */
    interface UndoStep {
        void run() throws SQLException;
    }

    /** Sets the isolation level for the whole session, and passes the step that reverses it to {@code undoSteps}. */
    static void setIsolation(Connection connection, int level, Consumer<UndoStep> undoSteps) throws SQLException {
        int originalLevel = connection.getTransactionIsolation();
        if (originalLevel != level) {
            connection.setTransactionIsolation(level);
            undoSteps.accept(() -> connection.setTransactionIsolation(originalLevel));
        }
    }

    /**
     * Runs {@code operations}, and stores each result in {@code results} at the operation's {@code index}.
     *
     * @param operations the operations, sorted by id. Every writer locks rows in that order, so concurrent batches
     *     cannot deadlock.
     * @param deadlineMicros the time after which no write is applied, in microseconds since the epoch
     * @return the database's current time, in microseconds since the epoch
     */
    long executeBatch(
            Connection connection, List<RowOperation> operations, long deadlineMicros, RateLimitStore.Result[] results)
            throws SQLException;

    /**
     * Returns the statement that deletes expired rows. Its parameters are the first id and the last id of a range (both
     * inclusive), and the time before which a row must have expired.
     */
    default String getDeleteExpiredSql() {
        return "DELETE FROM ratelimit_bucket WHERE id >= ? AND id <= ? AND expires_at < ?";
    }

    static PreparedStatement prepareStatement(Connection connection, String sql, @Nullable Object... parameters)
            throws SQLException {
        PreparedStatement statement = connection.prepareStatement(sql);
        for (int i = 0; i < parameters.length; i++) {
            statement.setObject(i + 1, parameters[i]);
        }
        return statement;
    }

    static int executeUpdate(Connection connection, String sql, @Nullable Object... parameters) throws SQLException {
        try (PreparedStatement statement = prepareStatement(connection, sql, parameters)) {
            return statement.executeUpdate();
        }
    }
}

package io.ratelimit.internal.store.jdbc;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.platform.sql.SqlErrors;
import io.ratelimit.internal.store.driver.CustomStoreDriver;
import io.ratelimit.spi.RateLimitStore;
import io.ratelimit.spi.Ticker;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletionStage;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import javax.sql.DataSource;

/** Stores buckets in the {@code ratelimit_bucket} table of the application's database, using dedicated connections. */
public final class JdbcStore implements RateLimitStore, CustomStoreDriver.ManagedStore {

    private static final Duration SWEEP_GRACE_PERIOD = Duration.ofSeconds(5);

    private static final Pattern MISSING_TABLE_SQL_STATE = Pattern.compile("42(P01|S0.)");

    private final SessionPool sessionPool;
    private final ExpiredRowSweeper sweeper;
    private final int maxBatches;
    private volatile SchemaInitializer schemaInitializer = new SchemaInitializer(SchemaInitialization.NEVER);

    public JdbcStore(DataSource applicationDataSource, Duration timeout) {
        ConnectionSource connectionSource = ConnectionSource.of(applicationDataSource);
        maxBatches = Math.max(1, connectionSource.getMaxConnections() - 1);
        sessionPool = new SessionPool(connectionSource, timeout);
        sweeper = new ExpiredRowSweeper(sessionPool, timeout.plus(SWEEP_GRACE_PERIOD));
    }

    @Override
    public CompletionStage<Reply> execute(Batch batch) {
        return completedFuture(sessionPool.runInSession(session -> executeBatch(session, batch)));
    }

    private Reply executeBatch(Session session, Batch batch) throws SQLException {
        schemaInitializer.doInConnection(session.getConnection());
        List<Statements.RowOperation> operations = IntStream.range(
                        0, batch.operations().size())
                .mapToObj(i -> Statements.RowOperation.of(i, batch.operations().get(i)))
                .sorted(Comparator.comparing(Statements.RowOperation::id, Arrays::compareUnsigned))
                .toList();
        Result[] results = new Result[operations.size()];
        long deadlineMicros = Ticker.nanos(batch.deadline()) / 1000;
        long nowMicros =
                session.getStatements().executeBatch(session.getConnection(), operations, deadlineMicros, results);
        return new Reply(Ticker.instant(nowMicros * 1000), nowMicros > deadlineMicros ? List.of() : List.of(results));
    }

    /**
     * Creates the tables if {@code initialization} requires it, and performs a test write. Call this method after the
     * application's migrations. If the database is unavailable or read-only, a later batch creates the tables.
     *
     * @throws InvalidLimitException if the database rejects the login or the write, or is not supported
     */
    public void start(String keyPrefix, SchemaInitialization initialization) {
        schemaInitializer = new SchemaInitializer(initialization);
        Operation probeWrite =
                new CompareAndSet(keyPrefix + "probe:{start}", null, new byte[] {0}, Duration.ofMillis(1));
        try {
            sessionPool.runInSession(session -> {
                try {
                    return executeBatch(session, new Batch(Ticker.instant(Long.MAX_VALUE), List.of(probeWrite)));
                } catch (SQLException e) {
                    if (MISSING_TABLE_SQL_STATE
                            .matcher(String.valueOf(e.getSQLState()))
                            .matches()) {
                        throw new InvalidLimitException(
                                "The jdbc store",
                                "needs the table ratelimit_bucket, which is missing",
                                session.getDialect().getSchemaSetupHint());
                    }
                    throw e;
                }
            });
        } catch (RuntimeException e) {
            if (e.getCause() instanceof InvalidLimitException configurationError) {
                throw configurationError;
            }
            SQLException rejection = SqlErrors.findRejection(e);
            if (rejection != null) {
                throw InvalidLimitException.ofRejection("The jdbc store", rejection);
            }
        }
    }

    /** Deletes the expired rows of the whole table, without waiting for the periodic sweep. */
    void deleteExpiredRows() {
        sweeper.sweepTable();
    }

    /**
     * Returns the maximum number of concurrent batches. If there are several connections, one is reserved for the
     * heartbeat and the sweeper.
     */
    @Override
    public int getMaxBatches() {
        return maxBatches;
    }

    @Override
    public void setOpen(boolean open) {
        sessionPool.setOpen(open);
    }

    @Override
    public void close() {
        sweeper.close();
        sessionPool.setOpen(false);
    }
}

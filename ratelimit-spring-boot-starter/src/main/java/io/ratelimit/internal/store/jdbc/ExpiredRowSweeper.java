package io.ratelimit.internal.store.jdbc;

import io.ratelimit.internal.platform.thread.PeriodicTask;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.spi.RateLimitStore;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/**
 * Deletes expired rows, one page at a time. The table is scanned in primary key order, so that writes do not have to
 * maintain an index on {@code expires_at}.
 */
final class ExpiredRowSweeper implements AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(ExpiredRowSweeper.class);
    private static final int PAGE_SIZE = 1000;
    private static final long PAGE_DELAY_MILLIS = 50;
    private static final long SWEEP_INTERVAL_MILLIS = 10_000;
    private static final int FAILURES_PER_WARNING = 30;

    private final SessionPool sessionPool;
    private final long graceMicros;
    private final ScheduledExecutorService scheduler = Threads.createScheduler("jdbc-sweeper");
    private byte[] cursorId = Statements.EMPTY_BYTES;
    private int consecutiveFailureCount;

    /**
     * Starts the periodic sweep. An expired row is retained for {@code gracePeriod}, so that it is not deleted while a
     * batch that has just read it is still running.
     */
    ExpiredRowSweeper(SessionPool sessionPool, Duration gracePeriod) {
        this.sessionPool = sessionPool;
        this.graceMicros = TimeUnit.MICROSECONDS.convert(gracePeriod);
        PeriodicTask.start(
                scheduler, "SQL bucket sweep", Duration.ofMillis(SWEEP_INTERVAL_MILLIS), this::sweepPageAndGetDelay);
    }

    /**
     * Sweeps one page, and returns the delay before the next page. If more than half of the page was deleted, the delay
     * equals the time that the page took. Otherwise it is {@link #PAGE_DELAY_MILLIS}, or {@link #SWEEP_INTERVAL_MILLIS}
     * after the last page or a failure.
     */
    private Duration sweepPageAndGetDelay() {
        long startNanos = System.nanoTime();
        long delayMillis = SWEEP_INTERVAL_MILLIS;
        try {
            int deletedCount = sessionPool.runInSession(this::sweepPage);
            consecutiveFailureCount = 0;
            if (cursorId.length > 0) {
                delayMillis = deletedCount > PAGE_SIZE / 2
                        ? TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos)
                        : PAGE_DELAY_MILLIS;
            }
        } catch (RuntimeException e) {
            // The bucket store already logs outages, so only a persistent failure is logged as a warning.
            log.atLevel(++consecutiveFailureCount % FAILURES_PER_WARNING == 0 ? Level.WARN : Level.DEBUG)
                    .setCause(e)
                    .log("Failed to delete expired rows from ratelimit_bucket, so the table keeps growing");
        }
        return Duration.ofMillis(delayMillis);
    }

    /** Sweeps every page of the table on the calling thread. */
    void sweepTable() {
        synchronized (this) {
            cursorId = Statements.EMPTY_BYTES;
        }
        do {
            sessionPool.runInSession(this::sweepPage);
        } while (cursorId.length > 0);
    }

    private synchronized int sweepPage(Session session) throws SQLException {
        Connection connection = session.getConnection();
        long nowMicros = session.getStatements()
                .executeBatch(
                        connection,
                        List.of(Statements.RowOperation.of(0, new RateLimitStore.Read(""))),
                        0,
                        new RateLimitStore.Result[1]);
        List<byte[]> expiredIds = new ArrayList<>();
        byte[] lastId = Statements.EMPTY_BYTES;
        int rowCount = 0;
        try (PreparedStatement query = Statements.prepareStatement(
                        connection,
                        "SELECT id, expires_at FROM ratelimit_bucket WHERE id > ? ORDER BY id "
                                + session.getDialect().buildLimitClause(PAGE_SIZE),
                        (Object) cursorId);
                ResultSet rows = query.executeQuery()) {
            for (; rows.next(); rowCount++) {
                lastId = rows.getBytes(1);
                if (rows.getLong(2) < nowMicros - graceMicros) {
                    expiredIds.add(lastId);
                }
            }
        }
        int deletedCount = expiredIds.isEmpty()
                ? 0
                : Statements.executeUpdate(
                        connection,
                        session.getStatements().getDeleteExpiredSql(),
                        expiredIds.getFirst(),
                        expiredIds.getLast(),
                        nowMicros - graceMicros);
        if (!connection.getAutoCommit()) {
            connection.commit();
        }
        cursorId = rowCount < PAGE_SIZE ? Statements.EMPTY_BYTES : lastId;
        return deletedCount;
    }

    /** Stops the periodic sweep without interrupting its thread, because an interrupt makes H2 close its file. */
    @Override
    public void close() {
        scheduler.shutdown();
    }
}

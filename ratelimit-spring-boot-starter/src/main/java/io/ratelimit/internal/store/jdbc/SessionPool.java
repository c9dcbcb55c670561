package io.ratelimit.internal.store.jdbc;

import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.store.driver.StoreDriver;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Deque;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.core.NestedExceptionUtils;

/** The pool of the store's open connections. Statements on these connections never join an application transaction. */
final class SessionPool {

    private static final Logger log = LoggerFactory.getLogger(SessionPool.class);

    /** The maximum idle time of a connection. After that, the server or a proxy may have closed the connection. */
    private static final long MAX_IDLE_NANOS = 5_000_000_000L;

    /**
     * The time for which a connection waits for a reply after the store's timeout. A late reply still shows whether the
     * statement's writes were applied.
     */
    private static final Duration LATE_REPLY_GRACE_PERIOD = Duration.ofSeconds(5);

    private static final Duration MIN_CONNECT_TIMEOUT = Duration.ofSeconds(5);

    /** Matches the SQL states for a connection failure, a rollback such as a deadlock, and a server shutdown. */
    private static final Pattern RETRYABLE_SQL_STATE = Pattern.compile("08.*|40.*|57P0[12]");

    interface SessionCallback<T> {
        T doInSession(Session session) throws SQLException;
    }

    private record IdleSession(Session session, long idleSinceNanos) {}

    private final ConnectionSource connectionSource;
    private final Duration timeout;
    private final Semaphore connectionPermits;
    private final Deque<IdleSession> idleSessions = new ConcurrentLinkedDeque<>();
    private final LogThrottle connectFailureLogThrottle = new LogThrottle();
    private volatile boolean open = true;

    SessionPool(ConnectionSource connectionSource, Duration timeout) {
        this.connectionSource = connectionSource;
        this.timeout = timeout;
        this.connectionPermits = new Semaphore(connectionSource.getMaxConnections(), true);
    }

    /**
     * Runs {@code callback} in a pooled session, blocking the calling thread. A failure is thrown as
     * {@link StoreDriver.NotAppliedException} only if the callback did not run. After any other exception, its writes
     * may have been applied.
     */
    <T> T runInSession(SessionCallback<T> callback) {
        Session session = acquireSession();
        try {
            T result = callback.doInSession(session);
            idleSessions.push(new IdleSession(session, System.nanoTime()));
            return result;
        } catch (SQLException | RuntimeException e) {
            // Close the idle sessions too: they are probably connected to the same server, which may now be a replica.
            session.close();
            closeIdleSessions();
            boolean retryable = e instanceof SQLException sqlException
                    && RETRYABLE_SQL_STATE
                            .matcher(String.valueOf(sqlException.getSQLState()))
                            .matches();
            throw retryable ? new StoreDriver.TransientStoreException(e) : new CompletionException(e);
        } finally {
            connectionPermits.release();
            if (!open) {
                closeIdleSessions();
            }
        }
    }

    private Session acquireSession() {
        try {
            if (!open || !connectionPermits.tryAcquire(timeout.toNanos(), TimeUnit.NANOSECONDS)) {
                throw new StoreDriver.NotAppliedException(
                        new TimeoutException("no reply within " + timeout.toMillis() + " ms"));
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new StoreDriver.NotAppliedException(e);
        }
        try {
            for (IdleSession idleSession = idleSessions.poll();
                    idleSession != null;
                    idleSession = idleSessions.poll()) {
                if (System.nanoTime() - idleSession.idleSinceNanos() < MAX_IDLE_NANOS) {
                    return idleSession.session();
                }
                idleSession.session().close();
            }
            return openSession();
        } catch (SQLException | RuntimeException e) {
            connectionPermits.release();
            throw new StoreDriver.NotAppliedException(e);
        }
    }

    private Session openSession() throws SQLException {
        long startNanos = System.nanoTime();
        try {
            Connection connection = connectionSource.openConnectionWithTimeout(
                    timeout.compareTo(MIN_CONNECT_TIMEOUT) > 0 ? timeout : MIN_CONNECT_TIMEOUT);
            return new Session(connection, connectionSource.isBorrowed(), timeout.plus(LATE_REPLY_GRACE_PERIOD));
        } catch (SQLException e) {
            // A failure within the store's timeout is logged with its cause when the outage is reported. A later
            // failure has been reported only as a timeout, so its cause is logged here.
            if (System.nanoTime() - startNanos > timeout.toNanos()
                    && connectFailureLogThrottle.recordOccurrence() > 0) {
                log.warn(
                        "The jdbc store cannot connect: cause={}",
                        Json.write(NestedExceptionUtils.getMostSpecificCause(e).toString()));
            }
            throw e;
        }
    }

    private void closeIdleSessions() {
        for (IdleSession idleSession = idleSessions.poll(); idleSession != null; idleSession = idleSessions.poll()) {
            idleSession.session().close();
        }
    }

    /** Opens or closes the pool. A closed pool keeps no connections, and {@link #runInSession} fails. */
    void setOpen(boolean open) {
        this.open = open;
        if (!open) {
            closeIdleSessions();
        }
    }
}

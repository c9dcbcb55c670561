package io.ratelimit.benchmarks.overload;

import com.netflix.concurrency.limits.Limiter;
import com.netflix.concurrency.limits.limit.FixedLimit;
import com.netflix.concurrency.limits.limit.Gradient2Limit;
import com.netflix.concurrency.limits.limit.VegasLimit;
import com.netflix.concurrency.limits.limiter.SimpleLimiter;
import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;

/** The work behind the server's endpoints, and the peers' limiters. */
final class Backend {
    private static final long COMPUTE_NANOS = 5_000_000;

    private final HikariDataSource dataSource = new HikariDataSource();
    private final List<Connection> withheldConnections = new ArrayList<>();
    private volatile Map<Protection, Limiter<Void>> peerLimiters = Map.of();

    Backend(String jdbcUrl) throws SQLException {
        dataSource.setJdbcUrl(jdbcUrl);
        dataSource.setConnectionTimeout(3000);
        // An application starts its pool before it accepts requests.
        dataSource.getConnection().close();
        // Compiles the simulated work, whose start-up cost would otherwise be attributed to the server.
        for (int i = 0; i < 100; i++) {
            CpuWork.consumeCpuTime(COMPUTE_NANOS);
        }
    }

    /** Replaces the peers' limiters with new ones, which have their default settings. */
    void resetPeers(int fixedLimit) {
        peerLimiters = Map.of(
                Protection.FIXED,
                        SimpleLimiter.newBuilder()
                                .limit(FixedLimit.of(fixedLimit))
                                .build(),
                Protection.VEGAS,
                        SimpleLimiter.newBuilder()
                                .limit(VegasLimit.newDefault())
                                .build(),
                Protection.GRADIENT2,
                        SimpleLimiter.newBuilder()
                                .limit(Gradient2Limit.newDefault())
                                .build());
    }

    /** Returns the action that releases a peer's permit, or nothing if the peer rejects the call. */
    Optional<Runnable> tryAcquire(Protection protection) {
        Limiter<Void> limiter = peerLimiters.get(protection);
        return limiter == null ? Optional.of(() -> {}) : limiter.acquire(null).map(listener -> listener::onSuccess);
    }

    /** Reduces the capacity by keeping {@code connectionCount} connections out of the pool. */
    synchronized void withholdConnections(int connectionCount) throws SQLException {
        while (withheldConnections.size() < connectionCount) {
            withheldConnections.add(dataSource.getConnection());
        }
        while (withheldConnections.size() > connectionCount) {
            withheldConnections.removeLast().close();
        }
    }

    /**
     * Serves one request, and returns its status.
     *
     * @param endsAt the epoch millisecond at which the scenario ends. A later request does no work, so that the backlog of
     *     one scenario does not affect the next.
     */
    int serveRequest(String workload, long endsAt) throws InterruptedException {
        if (System.currentTimeMillis() > endsAt) {
            return 410;
        }
        try {
            switch (workload) {
                case "compute" -> CpuWork.consumeCpuTime(COMPUTE_NANOS);
                case "fast" -> runQuery(2);
                case "slow" -> runQuery(200);
                case "delayed" -> {
                    runQuery(20);
                    Thread.sleep(42);
                }
                default -> runQuery(20);
            }
            return 200;
        } catch (SQLException e) {
            return 500;
        }
    }

    /** Runs a query that takes between half and one and a half times {@code meanMillis}. */
    private void runQuery(double meanMillis) throws SQLException {
        try (Connection connection = dataSource.getConnection();
                PreparedStatement statement = connection.prepareStatement("SELECT pg_sleep(?)")) {
            statement.setDouble(
                    1, meanMillis / 1000 * ThreadLocalRandom.current().nextDouble(0.5, 1.5));
            statement.execute();
        }
    }
}

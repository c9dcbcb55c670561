package io.ratelimit.internal.store.redis;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.sentinel.api.StatefulRedisSentinelConnection;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.Threads;
import java.net.InetSocketAddress;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Tracks the address of the primary that the Sentinels announce. After a planned failover, the old primary accepts
 * writes for ten seconds or more and then discards them, so the failover cannot be detected from failed commands.
 * Sentinels learn of a failover at different times, so this monitor queries every Sentinel and uses the report with the
 * highest configuration epoch.
 */
final class SentinelMonitor implements AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(SentinelMonitor.class);

    /** The minimum interval between connection attempts. Lettuce logs a warning for each attempt that fails. */
    private static final long RECONNECT_INTERVAL_NANOS = 5_000_000_000L;

    private record PrimaryReport(long epoch, String primary) {}

    /**
     * The client of one Sentinel. It has a dedicated thread, so an unresponsive Sentinel does not block other queries.
     */
    private final class Sentinel {
        final DedicatedConnectionFactory factory;
        final ExecutorService executor = Threads.createScheduler("sentinel");
        CompletableFuture<Void> pendingQuery = Futures.COMPLETED;
        volatile @Nullable PrimaryReport latestReport;
        private @Nullable StatefulRedisSentinelConnection<String, String> connection;
        private long nextConnectNanos = System.nanoTime();

        Sentinel(DedicatedConnectionFactory factory) {
            this.factory = factory;
        }

        void queryPrimary(boolean forceConnect) {
            try {
                if (connection == null && (forceConnect || System.nanoTime() - nextConnectNanos >= 0)) {
                    nextConnectNanos = System.nanoTime() + RECONNECT_INTERVAL_NANOS;
                    connection = ((RedisClient) factory.getRequiredNativeClient()).connectSentinel();
                    nextConnectNanos = System.nanoTime();
                }
                if (connection != null) {
                    // Read the epoch before the address, so that a failover between the two reads cannot associate the
                    // old primary with the new epoch.
                    long epoch = readConfigEpoch(connection);
                    InetSocketAddress primary =
                            (InetSocketAddress) connection.sync().getMasterAddrByName(primaryName);
                    latestReport = new PrimaryReport(epoch, primary.getHostString() + ":" + primary.getPort());
                }
            } catch (RuntimeException e) {
                log.debug("A Sentinel query failed: primaryName={}", primaryName, e);
                closeConnection();
            }
            selectPrimary();
        }

        private long readConfigEpoch(StatefulRedisSentinelConnection<String, String> sentinelConnection) {
            try {
                return Long.parseLong(
                        sentinelConnection.sync().master(primaryName).getOrDefault("config-epoch", "0"));
            } catch (RedisCommandExecutionException e) {
                return 0;
            }
        }

        void closeConnection() {
            latestReport = null;
            if (connection != null) {
                connection.closeAsync();
                connection = null;
            }
        }
    }

    private final String primaryName;
    private final List<Sentinel> sentinels;
    private final Runnable primaryChangeListener;
    private long epoch;
    private volatile @Nullable String primary;

    /** Creates a monitor. Each element of {@code factories} connects to exactly one Sentinel. */
    SentinelMonitor(String primaryName, List<DedicatedConnectionFactory> factories, Runnable primaryChangeListener) {
        this.primaryName = primaryName;
        this.sentinels = factories.stream().map(Sentinel::new).toList();
        this.primaryChangeListener = primaryChangeListener;
    }

    /** Queries every Sentinel. The returned future completes when every query has succeeded or failed. */
    synchronized CompletableFuture<Void> pollSentinels(boolean forceConnect) {
        for (Sentinel sentinel : sentinels) {
            if (sentinel.pendingQuery.isDone()) {
                sentinel.pendingQuery =
                        CompletableFuture.runAsync(() -> sentinel.queryPrimary(forceConnect), sentinel.executor);
            }
        }
        return CompletableFuture.allOf(
                sentinels.stream().map(sentinel -> sentinel.pendingQuery).toArray(CompletableFuture<?>[]::new));
    }

    private synchronized void selectPrimary() {
        List<PrimaryReport> reports = sentinels.stream()
                .map(sentinel -> sentinel.latestReport)
                .filter(Objects::nonNull)
                .toList();
        PrimaryReport newestReport = reports.stream()
                .max(Comparator.comparingLong(PrimaryReport::epoch)
                        .thenComparing(report -> report.primary().equals(primary)))
                .orElse(null);
        if (newestReport != null && newestReport.epoch() >= epoch) {
            String previousPrimary = primary;
            epoch = newestReport.epoch();
            primary = newestReport.primary();
            if (previousPrimary != null && !previousPrimary.equals(newestReport.primary())) {
                primaryChangeListener.run();
            }
        }
    }

    /**
     * Resets the highest known epoch after a failure of the primary, so that reports are accepted even from Sentinels
     * that were reinstalled and have lower epochs.
     */
    synchronized void resetEpoch() {
        epoch = 0;
    }

    @Nullable
    String getPrimaryAddress() {
        return primary;
    }

    /**
     * Returns a factory whose Sentinel reports the current {@link #primary}, or null if no such Sentinel responds.
     * Blocks for up to 500 ms if no cached report matches.
     */
    @Nullable
    DedicatedConnectionFactory findFactoryForPrimary() {
        if (findFactoryInCachedReports() == null) {
            pollSentinels(true)
                    .completeOnTimeout(null, 500, TimeUnit.MILLISECONDS)
                    .join();
        }
        return findFactoryInCachedReports();
    }

    private @Nullable DedicatedConnectionFactory findFactoryInCachedReports() {
        for (Sentinel sentinel : sentinels) {
            PrimaryReport report = sentinel.latestReport;
            if (report != null && report.primary().equals(primary)) {
                return sentinel.factory;
            }
        }
        return null;
    }

    /** Closes the connections to all Sentinels. The returned future completes when each close has been initiated. */
    CompletableFuture<?> disconnect() {
        return Futures.collectResults(sentinels.stream()
                .map(sentinel -> CompletableFuture.runAsync(sentinel::closeConnection, sentinel.executor))
                .toList());
    }

    @Override
    public void close() {
        sentinels.forEach(sentinel -> Threads.stopExecutor(sentinel.executor));
        sentinels.forEach(sentinel -> sentinel.factory.destroy());
    }
}

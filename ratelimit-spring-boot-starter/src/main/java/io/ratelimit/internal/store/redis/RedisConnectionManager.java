package io.ratelimit.internal.store.redis;

import static java.util.Objects.requireNonNullElse;

import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.cluster.SlotHash;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.util.Assert;

/**
 * Keeps one connection to Redis open. Any thread may request a new connection. Connections are opened one at a time, on
 * a dedicated thread.
 */
final class RedisConnectionManager implements AutoCloseable {

    private final DedicatedConnectionFactory factory;
    private final @Nullable SentinelMonitor sentinelMonitor;
    private final StoreEventLoop eventLoop;
    private final long connectTimeoutNanos;
    private final ExecutorService connectExecutor = Threads.createScheduler("redis-connect");
    private final Set<StatefulConnection<byte[], byte[]>> openConnections = ConcurrentHashMap.newKeySet();

    private volatile @Nullable StatefulConnection<byte[], byte[]> currentConnection;
    private volatile @Nullable StatefulConnection<byte[], byte[]> brokenConnection;
    private volatile boolean stopped;

    /** The primary that the Sentinels had announced when {@link #currentConnection} was opened. */
    private volatile @Nullable String connectedPrimary;

    private CompletableFuture<Void> pendingConnect = Futures.COMPLETED;

    RedisConnectionManager(DedicatedConnectionFactory factory, StoreEventLoop eventLoop, Duration connectTimeout) {
        this.factory = factory;
        this.eventLoop = eventLoop;
        this.connectTimeoutNanos = connectTimeout.toNanos();
        this.sentinelMonitor = factory.createSentinelMonitor(this::reconnectIfPrimaryChanged);
    }

    @Nullable
    StatefulConnection<byte[], byte[]> getCurrentConnection() {
        return currentConnection;
    }

    boolean isCluster() {
        return factory.isClusterAware();
    }

    String getAddress() {
        String primary = sentinelMonitor == null ? null : sentinelMonitor.getPrimaryAddress();
        return primary != null ? primary : factory.getConfiguredAddress();
    }

    /**
     * Returns the URI of the primary that serves {@code key}, or null if there is no cluster connection or no primary
     * is assigned to the key's slot.
     */
    @Nullable
    RedisURI findPrimaryUri(byte[] key) {
        if (currentConnection instanceof StatefulRedisClusterConnection<?, ?> cluster) {
            RedisClusterNode primary = cluster.getPartitions().getMasterBySlot(SlotHash.getSlot(key));
            return primary == null ? null : primary.getUri();
        }
        return null;
    }

    /** Returns whether a command for {@code key} can be sent without reconnecting. */
    boolean isOpen(byte[] key) {
        StatefulConnection<byte[], byte[]> connection = currentConnection;
        if (connection instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster) {
            RedisURI primary = findPrimaryUri(key);
            if (primary == null) {
                return true;
            }
            CompletableFuture<StatefulRedisConnection<byte[], byte[]>> nodeConnection =
                    cluster.getConnectionAsync(primary.getHost(), primary.getPort());
            return !nodeConnection.isDone()
                    || (!nodeConnection.isCompletedExceptionally()
                            && nodeConnection.join().isOpen());
        }
        return connection != null && connection.isOpen() && !connection.equals(brokenConnection);
    }

    /**
     * Marks {@code connection} as broken. A static master/replica connection reports that it is open even if its node
     * connections have closed.
     */
    void markBroken(StatefulConnection<byte[], byte[]> connection) {
        brokenConnection = connection;
    }

    /** Opens a new connection asynchronously. Calls made while an attempt is in progress share its future. */
    synchronized CompletableFuture<Void> reopenConnection() {
        if (pendingConnect.isDone()) {
            pendingConnect = CompletableFuture.runAsync(this::replaceConnection, connectExecutor);
        }
        return pendingConnect;
    }

    /** Opens a new connection at startup or after a failure. Also clears {@link #stopped} and the Sentinel epoch. */
    CompletableFuture<Void> connect() {
        stopped = false;
        if (sentinelMonitor != null) {
            sentinelMonitor.resetEpoch();
        }
        // Lettuce closes the channel when the server rejects the handshake, and sometimes reports the closed channel
        // instead of the server's error. A second attempt obtains the error, so that wrong credentials stop startup.
        return reopenConnection()
                .exceptionallyCompose(failure ->
                        isInterruptedHandshake(failure) ? reopenConnection() : CompletableFuture.failedFuture(failure));
    }

    private static boolean isInterruptedHandshake(Throwable failure) {
        return "Connection closed prematurely"
                .equals(NestedExceptionUtils.getMostSpecificCause(failure).getMessage());
    }

    /**
     * Replaces the current connection. The old connection is closed after {@link #connectTimeoutNanos}, so that its
     * in-flight commands can complete.
     */
    private void replaceConnection() {
        StatefulConnection<byte[], byte[]> oldConnection = currentConnection;
        String announcedPrimary = sentinelMonitor == null || sentinelMonitor.findFactoryForPrimary() == null
                ? null
                : sentinelMonitor.getPrimaryAddress();
        StatefulConnection<byte[], byte[]> newConnection = openNewConnection();
        connectedPrimary = announcedPrimary;
        openConnections.add(newConnection);
        currentConnection = newConnection;
        if (oldConnection != null) {
            eventLoop.schedule(() -> closeConnection(oldConnection), connectTimeoutNanos);
        }
        if (stopped) {
            closeConnection(newConnection);
        }
    }

    /** Opens a connection, and blocks until it is established. The caller must close the connection. */
    StatefulConnection<byte[], byte[]> openNewConnection() {
        Assert.state(!stopped, "The application context is stopped");
        return (sentinelMonitor == null
                        ? factory
                        : requireNonNullElse(sentinelMonitor.findFactoryForPrimary(), factory))
                .openConnection();
    }

    void monitorPrimary() {
        if (sentinelMonitor != null) {
            sentinelMonitor.pollSentinels(false);
            reconnectIfPrimaryChanged();
        }
    }

    /**
     * Reconnects if the announced primary differs from {@link #connectedPrimary}. The old primary continues to respond
     * after a failover, so no error triggers a reconnect. Each poll therefore repeats this check.
     */
    private void reconnectIfPrimaryChanged() {
        String announcedPrimary = sentinelMonitor == null ? null : sentinelMonitor.getPrimaryAddress();
        if (announcedPrimary != null && currentConnection != null && !announcedPrimary.equals(connectedPrimary)) {
            reopenConnection();
        }
    }

    private CompletableFuture<Void> closeConnection(StatefulConnection<byte[], byte[]> connection) {
        return openConnections.remove(connection) ? connection.closeAsync() : Futures.COMPLETED;
    }

    /**
     * Closes all connections, and blocks for up to 2 seconds for each. If they were left for the Lettuce client to
     * close at shutdown, it would close each cluster node connection twice and log a warning.
     */
    void disconnect() {
        stopped = true;
        currentConnection = null;
        Stream.concat(
                        openConnections.stream().map(this::closeConnection),
                        Stream.ofNullable(sentinelMonitor).map(SentinelMonitor::disconnect))
                .toList()
                .forEach(closeFuture -> closeFuture
                        .handle((result, failure) -> true)
                        .completeOnTimeout(false, 2, TimeUnit.SECONDS)
                        .join());
    }

    @Override
    public void close() {
        Threads.stopExecutor(connectExecutor);
        disconnect();
        if (sentinelMonitor != null) {
            sentinelMonitor.close();
        }
        factory.destroy();
    }
}

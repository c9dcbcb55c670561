package io.ratelimit.internal.store.redis;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledExecutorService;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.context.Lifecycle;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.data.redis.RedisConnectionFailureException;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.ReturnType;

/**
 * Runs scripts through any {@link RedisConnectionFactory}, such as that of Jedis or Redisson. The blocking calls run on
 * a dedicated thread pool.
 */
final class SpringDataScriptClient implements ScriptClient {

    /** The size of the worker pool, which is below the default size of a Jedis pool (eight connections). */
    private static final int WORKER_THREAD_COUNT = 6;

    private static final int MAX_QUEUED_TASKS = 1024;
    private static final int MAX_STALE_CONNECTIONS = 16;
    private static final long STALE_CHECK_TIMEOUT_NANOS = 50_000_000;

    private final RedisConnectionFactory factory;
    private final @Nullable Lifecycle ownedFactory;
    private final long backgroundTimeoutNanos;
    private final ScheduledExecutorService scheduler = Threads.createEventLoop("redis-loop");
    private final StoreEventLoop eventLoop = StoreEventLoop.fromExecutor(scheduler, () -> false);
    private final ExecutorService workerPool = Threads.createFixedPool("redis", WORKER_THREAD_COUNT, MAX_QUEUED_TASKS);
    private volatile @Nullable Object connectionToken;

    /**
     * Creates a client that obtains its connections from {@code factory}.
     *
     * @param ownedFactory the same factory if this client must start and stop it, or null if the application does
     */
    SpringDataScriptClient(RedisConnectionFactory factory, @Nullable Lifecycle ownedFactory, Duration timeout) {
        this.factory = factory;
        this.ownedFactory = ownedFactory;
        this.backgroundTimeoutNanos = Math.max(timeout.toNanos(), MIN_BACKGROUND_TIMEOUT.toNanos());
    }

    @Override
    public StoreEventLoop getEventLoop() {
        return eventLoop;
    }

    @Override
    public <T> CompletableFuture<T> runWithTimeout(Supplier<CompletionStage<T>> operation) {
        return eventLoop.runWithTimeout(backgroundTimeoutNanos, operation);
    }

    @Override
    public CompletableFuture<List<Object>> runScript(Script script, byte[][] keys, byte[][] arguments) {
        byte[][] keysAndArguments =
                Stream.concat(Stream.of(keys), Stream.of(arguments)).toArray(byte[][]::new);
        return completedFuture(keysAndArguments)
                .thenApplyAsync(scriptArguments -> sendScript(script, keys.length, scriptArguments), workerPool);
    }

    private List<Object> sendScript(Script script, int keyCount, byte[][] keysAndArguments) {
        RedisConnection connection;
        try {
            connection = factory.getConnection();
        } catch (RuntimeException e) {
            throw new StoreDriver.NotAppliedException(e);
        }
        try (connection) {
            try {
                return requireNonNull(connection
                        .scriptingCommands()
                        .evalSha(script.sha1Digest, ReturnType.MULTI, keyCount, keysAndArguments));
            } catch (RuntimeException e) {
                if (!getRootCauseMessage(e).contains("NOSCRIPT")) {
                    throw e;
                }
                return requireNonNull(connection
                        .scriptingCommands()
                        .eval(script.source, ReturnType.MULTI, keyCount, keysAndArguments));
            }
        } catch (RuntimeException e) {
            throw translateFailure(e);
        }
    }

    private RuntimeException translateFailure(RuntimeException failure) {
        if (NOT_APPLIED_ERROR_PATTERN.matcher(getRootCauseMessage(failure)).find()) {
            return new StoreDriver.NotAppliedException(failure);
        }
        if (failure instanceof RedisConnectionFailureException) {
            evictStaleConnections();
            return new StoreDriver.TransientStoreException(failure);
        }
        return failure;
    }

    /**
     * Evicts closed connections from the pool by sending {@code PING} until a connection responds. A pool detects a
     * closed connection only when the connection is used, so stale connections could otherwise exhaust all retries of a
     * rate limit check.
     */
    private void evictStaleConnections() {
        long startNanos = System.nanoTime();
        for (int i = 0; i < MAX_STALE_CONNECTIONS && System.nanoTime() - startNanos < STALE_CHECK_TIMEOUT_NANOS; i++) {
            try (RedisConnection connection = factory.getConnection()) {
                connection.ping();
                return;
            } catch (RuntimeException e) {
                // The pool has evicted the broken connection. Try the next connection.
            }
        }
    }

    private static String getRootCauseMessage(Throwable failure) {
        return String.valueOf(NestedExceptionUtils.getMostSpecificCause(failure).getMessage());
    }

    @Override
    public @Nullable Object getConnectionToken() {
        return connectionToken;
    }

    /**
     * Reads the mode from {@code INFO server}, because a Redisson connection cannot send {@code HELLO}. The field is
     * {@code redis_mode} in Redis and {@code server_mode} in Valkey.
     */
    @Override
    public boolean reportsStandaloneMode() {
        try (RedisConnection connection = factory.getConnection()) {
            Properties serverInfo = requireNonNull(connection.serverCommands().info("server"));
            return "standalone".equals(serverInfo.getProperty("redis_mode", serverInfo.getProperty("server_mode")));
        }
    }

    /** Starts {@link #ownedFactory}, if any. The factory opens connections and handles failovers itself. */
    @Override
    public CompletableFuture<Void> connect() {
        if (ownedFactory != null) {
            ownedFactory.start();
        }
        connectionToken = new Object();
        return Futures.COMPLETED;
    }

    @Override
    public void disconnect() {
        connectionToken = null;
        if (ownedFactory != null) {
            ownedFactory.stop();
        }
    }

    @Override
    public void close() {
        disconnect();
        workerPool.shutdownNow();
        scheduler.shutdownNow();
    }
}

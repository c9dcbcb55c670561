package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.CompletableFuture.failedFuture;

import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisConnectionException;
import io.lettuce.core.RedisNoScriptException;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.api.async.RedisScriptingAsyncCommands;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.metrics.CommandLatencyRecorder;
import io.lettuce.core.output.NestedMultiOutput;
import io.lettuce.core.protocol.CommandType;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.DefaultEventLoopGroupProvider;
import io.lettuce.core.resource.EventLoopGroupProvider;
import io.lettuce.core.resource.NettyCustomizer;
import io.lettuce.core.resource.Transports;
import io.netty.channel.Channel;
import io.netty.channel.EventLoop;
import io.netty.handler.flush.FlushConsolidationHandler;
import io.ratelimit.internal.platform.thread.NettyThreads;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Runs scripts on a dedicated Lettuce connection. One event loop thread performs all I/O and receives every reply. */
final class LettuceScriptClient implements ScriptClient {

    private final EventLoopGroupProvider eventLoopGroupProvider =
            new DefaultEventLoopGroupProvider(1, NettyThreads::createThreadFactory);
    private final EventLoop nettyEventLoop =
            eventLoopGroupProvider.allocate(Transports.eventLoopGroupClass()).next();
    private final StoreEventLoop eventLoop = StoreEventLoop.fromExecutor(nettyEventLoop, nettyEventLoop::inEventLoop);
    private final ClientResources resources;
    private final Duration connectTimeout;
    private final RedisConnectionManager connections;

    LettuceScriptClient(LettuceConnectionFactory applicationFactory, Duration timeout) {
        connectTimeout = timeout.compareTo(MIN_BACKGROUND_TIMEOUT) > 0 ? timeout : MIN_BACKGROUND_TIMEOUT;
        resources = createClientResources(applicationFactory);
        connections = new RedisConnectionManager(
                new DedicatedConnectionFactory(applicationFactory, resources, connectTimeout),
                eventLoop,
                connectTimeout);
    }

    /**
     * Creates a factory that holds the settings of {@code url}, such as {@code rediss://user:password@host:6380/2}. The
     * returned factory is only a source of configuration, and never opens a connection.
     */
    static LettuceConnectionFactory createConnectionFactory(String url) {
        RedisURI uri = RedisURI.create(url);
        return new LettuceConnectionFactory(
                LettuceConnectionFactory.createRedisConfiguration(uri),
                LettuceClientConfiguration.builder().apply(uri).build());
    }

    /**
     * Creates client resources that use the address resolvers and the Netty customizer of {@code applicationFactory},
     * but not its threads or its tracing.
     */
    private ClientResources createClientResources(LettuceConnectionFactory applicationFactory) {
        Optional<ClientResources> applicationResources =
                applicationFactory.getClientConfiguration().getClientResources();
        ClientResources.Builder builder = ClientResources.builder()
                .eventLoopGroupProvider(eventLoopGroupProvider)
                .threadFactoryProvider(NettyThreads::createThreadFactory)
                .commandLatencyRecorder(CommandLatencyRecorder.disabled())
                .nettyCustomizer(new NettyCustomizer() {
                    @Override
                    public void afterBootstrapInitialized(io.netty.bootstrap.Bootstrap bootstrap) {
                        applicationResources.ifPresent(inheritedResources ->
                                inheritedResources.nettyCustomizer().afterBootstrapInitialized(bootstrap));
                    }

                    @Override
                    public void afterChannelInitialized(Channel channel) {
                        applicationResources.ifPresent(inheritedResources ->
                                inheritedResources.nettyCustomizer().afterChannelInitialized(channel));
                        // In a cluster, each key has a separate script call. This handler combines the calls into one
                        // socket write.
                        channel.pipeline()
                                .addFirst(new FlushConsolidationHandler(256, applicationFactory.isClusterAware()));
                        if (applicationFactory.isClusterAware()) {
                            channel.pipeline().addFirst(new InFlightCommandCanceller());
                        }
                    }
                });
        applicationResources.ifPresent(
                inheritedResources -> builder.socketAddressResolver(inheritedResources.socketAddressResolver())
                        .addressResolverGroup(inheritedResources.addressResolverGroup()));
        return builder.build();
    }

    @Override
    public StoreEventLoop getEventLoop() {
        return eventLoop;
    }

    @Override
    public boolean isCluster() {
        return connections.isCluster();
    }

    @Override
    public String getAddress() {
        return connections.getAddress();
    }

    @Override
    public boolean isOpen(String key) {
        return connections.isOpen(key.getBytes(UTF_8));
    }

    @Override
    public @Nullable Object getConnectionToken() {
        return connections.getCurrentConnection();
    }

    /** Sends {@code HELLO} on a separate connection, because a proxy may disconnect on an unknown command. */
    @Override
    public boolean reportsStandaloneMode() {
        try (StatefulRedisConnection<byte[], byte[]> probeConnection =
                (StatefulRedisConnection<byte[], byte[]>) connections.openNewConnection()) {
            return probeConnection
                    .sync()
                    .dispatch(CommandType.HELLO, new NestedMultiOutput<>(ByteArrayCodec.INSTANCE))
                    .stream()
                    .anyMatch(value -> value instanceof byte[] bytes && new String(bytes, UTF_8).equals("standalone"));
        }
    }

    @Override
    public CompletableFuture<Void> connect() {
        return connections.connect();
    }

    @Override
    public void monitorPrimary() {
        connections.monitorPrimary();
    }

    @Override
    public void disconnect() {
        connections.disconnect();
    }

    @Override
    public String getShardAddress(String key) {
        RedisURI primary = connections.isCluster() ? connections.findPrimaryUri(key.getBytes(UTF_8)) : null;
        return primary == null ? "" : primary.getHost() + ":" + primary.getPort();
    }

    @Override
    public <T> CompletableFuture<T> runWithTimeout(Supplier<CompletionStage<T>> operation) {
        return eventLoop.runWithTimeout(connectTimeout.toNanos(), operation);
    }

    /** Sends {@code script}. If the connection for the first key is closed, opens a new connection first. */
    @Override
    public CompletableFuture<List<Object>> runScript(Script script, byte[][] keys, byte[][] arguments) {
        if (connections.isOpen(keys[0])) {
            return sendScript(script, keys, arguments);
        }
        return connections
                .reopenConnection()
                .exceptionallyCompose(failure -> failedFuture(new StoreDriver.NotAppliedException(failure)))
                .thenComposeAsync(_ -> sendIfOpen(script, keys, arguments), eventLoop);
    }

    /**
     * Sends {@code script} after a reconnect, or fails immediately if the new connection to the cluster node has also
     * closed. A closed node connection would buffer the command until the timeout.
     */
    private CompletableFuture<List<Object>> sendIfOpen(Script script, byte[][] keys, byte[][] arguments) {
        return !connections.isCluster() || connections.isOpen(keys[0])
                ? sendScript(script, keys, arguments)
                : failedFuture(new StoreDriver.TransientStoreException(
                        new RedisConnectionException("The connection was closed")));
    }

    private CompletableFuture<List<Object>> sendScript(Script script, byte[][] keys, byte[][] arguments) {
        StatefulConnection<byte[], byte[]> connection = connections.getCurrentConnection();
        if (connection == null) {
            return failedFuture(new StoreDriver.NotAppliedException(new RedisConnectionException("Not connected")));
        }
        RedisScriptingAsyncCommands<byte[], byte[]> commands =
                connection instanceof StatefulRedisClusterConnection<byte[], byte[]> cluster
                        ? cluster.async()
                        : ((StatefulRedisConnection<byte[], byte[]>) connection).async();
        return commands.<List<Object>>evalsha(script.sha1Digest, ScriptOutputType.MULTI, keys, arguments)
                .exceptionallyCompose(failure -> failure instanceof RedisNoScriptException
                        ? commands.<List<Object>>eval(script.source, ScriptOutputType.MULTI, keys, arguments)
                                .exceptionallyCompose(
                                        evalFailure -> failedFuture(translateFailure(evalFailure, connection)))
                        : failedFuture(translateFailure(failure, connection)))
                .toCompletableFuture();
    }

    private Throwable translateFailure(Throwable failure, StatefulConnection<byte[], byte[]> connection) {
        if (failure instanceof RedisCommandExecutionException) {
            return NOT_APPLIED_ERROR_PATTERN
                            .matcher(String.valueOf(failure.getMessage()))
                            .find()
                    ? new StoreDriver.NotAppliedException(failure)
                    : failure;
        }
        connections.markBroken(connection);
        return new StoreDriver.TransientStoreException(failure);
    }

    @Override
    public void close() {
        connections.close();
        resources.shutdown(0, 2, TimeUnit.SECONDS).awaitUninterruptibly(3, TimeUnit.SECONDS);
        eventLoopGroupProvider.shutdown(0, 2, TimeUnit.SECONDS);
        nettyEventLoop.terminationFuture().awaitUninterruptibly(3, TimeUnit.SECONDS);
    }
}

package io.ratelimit.internal.store.redis;

import static java.util.Objects.requireNonNull;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.api.StatefulConnection;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.api.StatefulRedisClusterConnection;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.resource.ClientResources;
import io.ratelimit.internal.platform.boot.SpringInternals;
import java.time.Duration;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.RedisNode;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/**
 * Connects to the application's Redis with the limiter's own client options. This factory is not registered as a bean,
 * because Spring Boot would then not auto-configure the application's connection factory.
 *
 * <p>Lettuce's automatic reconnection is disabled, because it queues and replays commands, backs off for up to 30
 * seconds, and stays connected to a primary that has become a replica. {@link RedisConnectionManager} opens a new
 * connection instead.
 */
final class DedicatedConnectionFactory extends LettuceConnectionFactory {

    private final RedisConfiguration topology;

    DedicatedConnectionFactory(
            LettuceConnectionFactory applicationFactory, ClientResources resources, Duration connectTimeout) {
        this(
                resolveTopology(applicationFactory),
                buildClientConfiguration(applicationFactory, resources, connectTimeout));
    }

    private DedicatedConnectionFactory(RedisConfiguration topology, LettuceClientConfiguration clientConfiguration) {
        super(topology, clientConfiguration);
        this.topology = topology;
        start();
    }

    private static RedisConfiguration resolveTopology(LettuceConnectionFactory applicationFactory) {
        return Stream.of(
                        applicationFactory.getSentinelConfiguration(),
                        applicationFactory.getClusterConfiguration(),
                        applicationFactory.getSocketConfiguration())
                .filter(Objects::nonNull)
                .map(RedisConfiguration.class::cast)
                .findFirst()
                .orElseGet(() -> SpringInternals.getRedisTopology(applicationFactory)
                                instanceof RedisConfiguration staticTopology
                        ? staticTopology
                        : applicationFactory.getStandaloneConfiguration());
    }

    private static LettuceClientConfiguration buildClientConfiguration(
            LettuceConnectionFactory applicationFactory, ClientResources resources, Duration connectTimeout) {
        LettuceClientConfiguration applicationConfiguration = applicationFactory.getClientConfiguration();
        LettuceClientConfiguration.LettuceClientConfigurationBuilder builder = LettuceClientConfiguration.builder()
                .clientResources(resources)
                .clientOptions(buildClientOptions(applicationFactory, connectTimeout))
                .commandTimeout(connectTimeout)
                .shutdownQuietPeriod(Duration.ZERO);
        applicationConfiguration.getClientName().ifPresent(builder::clientName);
        applicationConfiguration
                .getRedisCredentialsProviderFactory()
                .ifPresent(builder::redisCredentialsProviderFactory);
        if (applicationConfiguration.isUseSsl()) {
            LettuceClientConfiguration.LettuceSslClientConfigurationBuilder sslBuilder =
                    builder.useSsl().verifyPeer(applicationConfiguration.getVerifyMode());
            if (applicationConfiguration.isStartTls()) {
                sslBuilder.startTls();
            }
        }
        return builder.build();
    }

    @SuppressWarnings("deprecation") // Lettuce 7 turns the triggers on by default; Spring Boot 4.0 has Lettuce 6.
    private static ClientOptions buildClientOptions(
            LettuceConnectionFactory applicationFactory, Duration connectTimeout) {
        ClientOptions applicationOptions =
                applicationFactory.getClientConfiguration().getClientOptions().orElseGet(ClientOptions::create);
        ClientOptions.Builder builder = applicationOptions.mutate();
        if (applicationFactory.isClusterAware()) {
            ClusterClientOptions.Builder clusterBuilder = ClusterClientOptions.builder(applicationOptions);
            builder = clusterBuilder
                    .topologyRefreshOptions(ClusterTopologyRefreshOptions.builder()
                            .dynamicRefreshSources(clusterBuilder
                                    .build()
                                    .getTopologyRefreshOptions()
                                    .useDynamicRefreshSources())
                            .enableAllAdaptiveRefreshTriggers()
                            .adaptiveRefreshTriggersTimeout(Duration.ofSeconds(1))
                            .build())
                    .validateClusterNodeMembership(false);
        }
        // In a cluster, commands are accepted while disconnected: Lettuce treats a node as disconnected while its
        // connection is being opened, and a redirect can open a connection at any time. Commands that are sent to an
        // unreachable node fail through the store's timeout.
        return builder.autoReconnect(false)
                .disconnectedBehavior(
                        applicationFactory.isClusterAware()
                                ? ClientOptions.DisconnectedBehavior.ACCEPT_COMMANDS
                                : ClientOptions.DisconnectedBehavior.REJECT_COMMANDS)
                .timeoutOptions(TimeoutOptions.builder().timeoutCommands(false).build())
                .socketOptions(applicationOptions
                        .getSocketOptions()
                        .mutate()
                        .connectTimeout(connectTimeout)
                        .build())
                .publishOnScheduler(false)
                .build();
    }

    /** Returns the configured node addresses, separated by commas and without credentials. */
    String getConfiguredAddress() {
        Stream<?> nodes = switch (topology) {
            case RedisConfiguration.SentinelConfiguration sentinels -> sentinels.getSentinels().stream();
            case RedisConfiguration.ClusterConfiguration cluster -> cluster.getClusterNodes().stream();
            case RedisConfiguration.StaticMasterReplicaConfiguration staticTopology ->
                staticTopology.getNodes().stream().map(node -> node.getHostName() + ":" + node.getPort());
            case RedisConfiguration.DomainSocketConfiguration socket -> Stream.of(socket.getSocket());
            default -> Stream.of(getHostName() + ":" + getPort());
        };
        return nodes.map(String::valueOf).collect(Collectors.joining(","));
    }

    /** Creates a monitor for the configured Sentinels, or returns null if Sentinel is not configured. */
    @Nullable
    SentinelMonitor createSentinelMonitor(Runnable primaryChangeListener) {
        RedisSentinelConfiguration sentinelConfiguration = getSentinelConfiguration();
        if (sentinelConfiguration == null) {
            return null;
        }
        String primaryName =
                requireNonNull(requireNonNull(sentinelConfiguration.getMaster()).getName());
        return new SentinelMonitor(
                primaryName,
                sentinelConfiguration.getSentinels().stream()
                        .map(node -> createFactoryForSentinel(node, primaryName, sentinelConfiguration))
                        .toList(),
                primaryChangeListener);
    }

    private DedicatedConnectionFactory createFactoryForSentinel(
            RedisNode sentinel, String primaryName, RedisSentinelConfiguration sentinelConfiguration) {
        RedisSentinelConfiguration singleSentinelConfiguration =
                new RedisSentinelConfiguration().master(primaryName).sentinel(sentinel);
        singleSentinelConfiguration.setDatabase(sentinelConfiguration.getDatabase());
        singleSentinelConfiguration.setUsername(sentinelConfiguration.getUsername());
        singleSentinelConfiguration.setPassword(sentinelConfiguration.getPassword());
        singleSentinelConfiguration.setSentinelUsername(sentinelConfiguration.getSentinelUsername());
        singleSentinelConfiguration.setSentinelPassword(sentinelConfiguration.getSentinelPassword());
        return new DedicatedConnectionFactory(singleSentinelConfiguration, getClientConfiguration());
    }

    /**
     * Opens a connection, and blocks until it is established. Each call resolves the primaries again, from Sentinel,
     * the cluster topology or the static node list.
     */
    @SuppressWarnings("unchecked")
    StatefulConnection<byte[], byte[]> openConnection() {
        if (getRequiredNativeClient() instanceof RedisClusterClient clusterClient) {
            clusterClient.refreshPartitions();
            StatefulRedisClusterConnection<byte[], byte[]> connection = clusterClient.connect(ByteArrayCodec.INSTANCE);
            // Connect to each node now, so that the handshakes do not count against the timeout of the first checks.
            for (RedisClusterNode node : connection.getPartitions()) {
                if (!node.hasNoSlots()) {
                    connection.getConnectionAsync(
                            node.getUri().getHost(), node.getUri().getPort());
                }
            }
            return connection;
        }
        return doCreateConnectionProvider(getRequiredNativeClient(), ByteArrayCodec.INSTANCE)
                .getConnection(StatefulConnection.class);
    }
}

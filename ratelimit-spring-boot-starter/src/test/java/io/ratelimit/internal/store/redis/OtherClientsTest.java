package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.StoreSuite;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.spring.data.connection.RedissonConnectionFactory;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;

/** Tests applications that use Jedis or Redisson as the Redis client. */
@Tag("slow")
class OtherClientsTest {

    private static final Map<String, RedisConnectionFactory> FACTORIES = new HashMap<>();
    private static final List<Runnable> SHUTDOWN_ACTIONS = new ArrayList<>();

    private static RedisConnectionFactory createConnectionFactory(String clientName, int port) {
        if (clientName.equals("jedis")) {
            JedisConnectionFactory jedis = new JedisConnectionFactory(
                    new RedisStandaloneConfiguration("127.0.0.1", port),
                    JedisClientConfiguration.builder().usePooling().build());
            jedis.start();
            SHUTDOWN_ACTIONS.add(jedis::destroy);
            return jedis;
        }
        Config config = new Config();
        config.useSingleServer().setAddress("redis://127.0.0.1:" + port);
        RedissonClient redisson = Redisson.create(config);
        SHUTDOWN_ACTIONS.add(redisson::shutdown);
        return new RedissonConnectionFactory(redisson);
    }

    private static StoreFixture createClientFixture(String clientName) {
        RedisConnectionFactory factory = FACTORIES.computeIfAbsent(
                clientName,
                ignored -> createConnectionFactory(
                        clientName, RedisServer.getShared().getPort()));
        return StoreFixture.createWithDrivers(options -> RedisStoreFactory.fromConnectionFactory(factory, options));
    }

    @AfterAll
    static void shutDownClients() {
        SHUTDOWN_ACTIONS.forEach(Runnable::run);
    }

    @Nested
    class WithJedis extends StoreSuite {
        WithJedis() {
            super(createClientFixture("jedis"));
        }
    }

    @Nested
    class WithRedisson extends StoreSuite {
        WithRedisson() {
            super(createClientFixture("redisson"));
        }
    }

    private static ApplicationContextRunner createContextRunner() {
        return Contexts.createRunnerWithYaml("ratelimit: {limits.api: {limit: 50, window: 1h}, redis.timeout: 1s}");
    }

    private static boolean tryAcquirePermit(ApplicationContext context) {
        return context.getBean(RateLimiter.class).tryAcquire("api", "a").allowed();
    }

    @ParameterizedTest
    @ValueSource(strings = {"jedis", "redisson"})
    void clientSharesBucketsWithLettuceAcrossDisconnectsAndStall(String clientName) {
        try (RedisProcess redis = RedisProcess.startWith()) {
            RedisConnectionFactory factory = createConnectionFactory(clientName, redis.getPort());
            createContextRunner()
                    .withBean(RedisConnectionFactory.class, () -> factory)
                    .run(otherClientContext -> createContextRunner()
                            .withPropertyValues("ratelimit.redis.url=redis://" + redis.getAddress())
                            .run(lettuceContext -> {
                                RoutingBucketStore routingStore = otherClientContext.getBean(RoutingBucketStore.class);
                                assertThat(((RemoteBucketStore) routingStore.getBucketStore(StoreType.REDIS))
                                                .getDriver()
                                                .isSharded())
                                        .isFalse();
                                assertThat(otherClientContext
                                                .getBean(PolicyService.class)
                                                .getStatus()
                                                .reachable())
                                        .isTrue();
                                StoreFixture.countAllowedInParallel(
                                        20, i -> tryAcquirePermit(i % 2 == 0 ? otherClientContext : lettuceContext));

                                redis.executeCommand("CLIENT", "KILL", "TYPE", "normal");
                                redis.executeCommand("SCRIPT", "FLUSH");
                                assertThat(tryAcquirePermit(otherClientContext)).isTrue();
                                redis.suspendProcess();
                                assertThat(tryAcquirePermit(otherClientContext)).isTrue();
                                assertThat(routingStore.getStatus().degraded()).isTrue();
                                redis.resumeProcess();
                                RedisTestInstances.waitUntil(
                                        () -> !routingStore.getStatus().degraded()
                                                && !lettuceContext
                                                        .getBean(BucketStore.class)
                                                        .getStatus()
                                                        .degraded());

                                assertThat(StoreFixture.countAllowedInParallel(
                                                100,
                                                i -> tryAcquirePermit(
                                                        i % 2 == 0 ? otherClientContext : lettuceContext)))
                                        .isEqualTo(28);
                            }));
        }
    }

    @Test
    void jedisFactoryUsesUserAndDatabaseFromUrl() {
        try (RedisProcess dedicatedRedis = RedisProcess.startWith("user limiter on >p@ss ~* +@all")) {
            JedisConnectionFactory factory =
                    (JedisConnectionFactory) RedisStoreFactory.JedisSupport.createConnectionFactory(
                            URI.create("redis://limiter:p%40ss@" + dedicatedRedis.getAddress() + "/2"));
            factory.start();
            try (RedisConnection connection = factory.getConnection()) {
                connection.ping();

                assertThat(dedicatedRedis.<String>runCommands(commands -> commands.clientList()))
                        .containsPattern("db=2 .*user=limiter");
            } finally {
                factory.destroy();
            }
        }
    }

    @Test
    void redisUrlOverridesApplicationRedisAndIsOmittedFromErrors() {
        try (RedisProcess dedicatedRedis = RedisProcess.startWith("user limiter on >p@ss ~* +@all")) {
            Contexts.configureStore("redis", createContextRunner())
                    .withPropertyValues(
                            "ratelimit.redis.url=redis://limiter:p%40ss@" + dedicatedRedis.getAddress() + "/2")
                    .run(context -> {
                        assertThat(tryAcquirePermit(context)).isTrue();
                        assertThat(dedicatedRedis.<String>runCommands(
                                        commands -> commands.info("keyspace") + commands.clientList()))
                                .contains("db2:", "user=limiter");
                    });
        }
        createContextRunner()
                .withPropertyValues("ratelimit.redis.url=secret@localhost:6379")
                .run(context -> assertThat(NestedExceptionUtils.getMostSpecificCause(context.getStartupFailure()))
                        .hasMessageContaining("not a Redis URL")
                        .hasMessageNotContaining("secret"));
    }
}

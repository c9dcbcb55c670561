package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisCluster;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.RedisSentinel;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/** Tests that every Redis topology produces the same decisions as a standalone server. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@Tag("slow")
class TopologyTest {
    private static RedisCluster cluster;

    @BeforeAll
    static void startCluster() {
        cluster = RedisCluster.start();
    }

    @AfterAll
    static void stopCluster() {
        if (cluster != null) {
            cluster.close();
        }
    }

    /**
     * Makes calls that each have one limit per algorithm, and returns every limit's remaining permits after each call.
     */
    private static List<String> collectOutcomes(String... properties) throws Exception {
        try (RedisTestInstances instances = new RedisTestInstances(properties)) {
            instances.apps.forEach(app -> app.defineLimit("user", Algorithm.SLIDING_WINDOW, 3, "1m")
                    .defineLimit("tenant", Algorithm.FIXED_WINDOW, 5, "1h")
                    .defineLimit("site", Algorithm.TOKEN_BUCKET, 9, "1d"));
            List<String> outcomes = new ArrayList<>();
            for (int i = 0; i < 24; i++) {
                LimiterTestApp app = instances.getApp(i);
                String user = "user" + i / 4;
                String tenant = "tenant" + i / 12;
                LimitCheck check = app.admitChecks(
                        app.createCheck("site", "all"),
                        app.createCheck("tenant", tenant),
                        app.createCheck("user", user));
                outcomes.add((check.findRejectedCheck() == null ? "passed " : "refused ")
                        + List.of(
                                app.getRemaining("site", "all"),
                                app.getRemaining("tenant", tenant),
                                app.getRemaining("user", user)));
            }
            instances.assertCountsExactly();
            return outcomes;
        }
    }

    @Test
    void stackedLimitsGiveSameDecisionsOnEveryTopology() throws Exception {
        List<String> standaloneOutcomes = collectOutcomes(RedisTestInstances.buildProperties(RedisServer.getShared()));
        assertThat(standaloneOutcomes)
                .filteredOn(outcome -> outcome.startsWith("passed"))
                .hasSize(9);
        assertThat(collectOutcomes(RedisTestInstances.buildProperties(cluster))).isEqualTo(standaloneOutcomes);
        try (RedisSentinel sentinelGroup = RedisSentinel.start()) {
            assertThat(collectOutcomes(RedisTestInstances.buildProperties(sentinelGroup)))
                    .isEqualTo(standaloneOutcomes);
        }
    }

    @Test
    void masterReplicaWritesUseCurrentPrimary() throws Exception {
        try (RedisProcess primary = RedisProcess.startWith(RedisProcess.NO_SYNC_DELAY);
                RedisProcess replica = primary.startReplica()) {
            try (RedisTestInstances instances = new RedisTestInstances(
                    "spring.data.redis.masterreplica.nodes=" + primary.getAddress() + "," + replica.getAddress())) {
                instances.assertCountsExactly();
            }
            try (RedisTestInstances instances = new RedisTestInstances(
                    "spring.data.redis.masterreplica.nodes=" + replica.getAddress() + "," + primary.getAddress(),
                    "spring.data.redis.lettuce.read-from=replica-preferred")) {
                instances.assertCountsExactly();
                primary.kill();
                replica.runCommands(redis -> redis.replicaofNoOne());
                instances.awaitAllPrimariesReachable();
                instances.assertCountsExactly();
            }
        }
    }

    @Test
    void reshardingUnderLoadLosesNoUsage() throws Exception {
        try (RedisTestInstances instances = new RedisTestInstances(RedisTestInstances.buildProperties(cluster))) {
            AtomicBoolean isResharding = new AtomicBoolean(true);
            AtomicInteger acquiredCount = new AtomicInteger();
            Runnable awaitMoreCalls = () -> {
                int targetCount = acquiredCount.get() + 50;
                RedisTestInstances.waitUntil(() -> acquiredCount.get() > targetCount);
            };
            CompletableFuture<Void> reshardingFuture = CompletableFuture.runAsync(() -> {
                        for (int i = 0; i < 3; i++) {
                            cluster.migrateSlot(instances.buildRedisKey("wide", "hot"), awaitMoreCalls);
                            awaitMoreCalls.run();
                        }
                    })
                    .whenComplete((ignored, failure) -> isResharding.set(false));
            StoreFixture.countAllowedInParallel(4, instanceIndex -> {
                while (isResharding.get()) {
                    instances.getApp(instanceIndex).limiter().tryAcquire("wide", "hot");
                    acquiredCount.incrementAndGet();
                }
                return true;
            });
            reshardingFuture.join();
            assertThat(instances.getApp(0).getRemaining("wide", "hot"))
                    .isEqualTo(RedisTestInstances.HIGH_LIMIT - acquiredCount.get());
        }
    }

    @Test
    void applicationClientOptionsAreUnchanged() {
        try (RedisTestInstances instances = new RedisTestInstances(
                "spring.data.redis.cluster.nodes=" + cluster.getNodeAddresses(),
                "spring.data.redis.timeout=17s",
                "spring.data.redis.connect-timeout=13s",
                "spring.data.redis.lettuce.cluster.refresh.period=11s")) {
            AnnotationConfigApplicationContext context = instances.contexts.get(0);
            LettuceConnectionFactory applicationFactory = context.getBean(LettuceConnectionFactory.class);
            ClusterClientOptions options = (ClusterClientOptions)
                    applicationFactory.getRequiredNativeClient().getOptions();
            assertThat(options.isAutoReconnect()).isTrue();
            assertThat(options.getDisconnectedBehavior()).isEqualTo(ClientOptions.DisconnectedBehavior.DEFAULT);
            assertThat(options.getSocketOptions().getConnectTimeout()).hasSeconds(13);
            assertThat(options.getTopologyRefreshOptions().getRefreshPeriod()).hasSeconds(11);
            assertThat(applicationFactory.getTimeout()).isEqualTo(17_000);
            assertThat(context.getBean(StringRedisTemplate.class).opsForValue().increment(instances.applicationName))
                    .isOne();
        }
    }
}

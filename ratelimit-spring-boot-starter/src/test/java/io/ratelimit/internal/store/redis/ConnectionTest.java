package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.lettuce.core.KillArgs;
import io.lettuce.core.api.sync.RedisCommands;
import io.ratelimit.fixtures.RedisCluster;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.RedisSentinel;
import io.ratelimit.internal.store.StoreFixture;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.util.ObjectUtils;

/** Tests the Redis store when connections close, the primary changes, or a process is suspended or stopped. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@ExtendWith(OutputCaptureExtension.class)
@Tag("slow")
class ConnectionTest {

    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private static String[] withDenyPolicy(String[] properties) {
        return ObjectUtils.addObjectToArray(properties, "ratelimit.on-store-failure=deny");
    }

    private static void closeClientConnections(RedisProcess server) {
        server.executeCommand("CLIENT", "KILL", "TYPE", "normal");
    }

    @Test
    void closedConnectionCausesNoOutage() throws Exception {
        try (RedisTestInstances instances =
                new RedisTestInstances(withDenyPolicy(RedisTestInstances.buildProperties(redis)))) {
            for (int i = 0; i < 5; i++) {
                closeClientConnections(redis);
                instances.assertCountsExactly();
            }
        }
    }

    @Test
    void connectionClosedUnderLoadCausesNoOutage() throws Exception {
        try (RedisTestInstances instances =
                new RedisTestInstances(1, true, withDenyPolicy(RedisTestInstances.buildProperties(redis)))) {
            StoreFixture.countAllowedInParallel(4000, i -> {
                if (i % 1000 == 500) {
                    closeClientConnections(redis);
                }
                return instances.getApp(0).countAllowed("wide", "a", 1) == 1;
            });

            assertThat(instances.getApp(0).getRemaining("wide", "a")).isEqualTo(RedisTestInstances.HIGH_LIMIT - 4000);
        }
    }

    @Test
    void closedClusterConnectionsCauseNoOutage() throws Exception {
        try (RedisCluster cluster = RedisCluster.start();
                RedisTestInstances instances =
                        new RedisTestInstances(withDenyPolicy(RedisTestInstances.buildProperties(cluster)))) {
            for (int i = 0; i < 6; i++) {
                closeClientConnections(cluster.findPrimaryForKey(instances.buildRedisKey("tight", "key" + i)));
                String key = "key" + i;
                assertThat(StoreFixture.countAllowedInParallel(
                                50,
                                instanceIndex -> instances
                                        .acquirePermit(instanceIndex, "tight", key)
                                        .isAllowed()))
                        .isEqualTo(RedisTestInstances.LOW_LIMIT);
            }
        }
    }

    @Test
    void scriptInFlightOnClosedClusterConnectionIsRetried() throws Exception {
        try (RedisCluster cluster = RedisCluster.start();
                RedisTestInstances instances =
                        new RedisTestInstances(1, true, withDenyPolicy(RedisTestInstances.buildProperties(cluster)))) {
            RedisProcess primary = cluster.findPrimaryForKey(instances.buildRedisKey("tight", "key"));
            instances.acquirePermit(0, "tight", "key");
            primary.executeCommand("CLIENT", "PAUSE", "60000", "WRITE");
            CompletableFuture<Boolean> allowedFuture = CompletableFuture.supplyAsync(
                    () -> instances.acquirePermit(0, "tight", "key").isAllowed());
            await().until(() -> primary.runCommands(commands -> commands.clientList())
                    .lines()
                    .anyMatch(client -> client.contains("flags=b") && client.contains("cmd=evalsha")));

            closeClientConnections(primary);
            primary.executeCommand("CLIENT", "UNPAUSE");

            assertThat(allowedFuture.join()).isTrue();
            assertThat(instances.getApp(0).getRemaining("tight", "key")).isEqualTo(RedisTestInstances.LOW_LIMIT - 2);
        }
    }

    @Test
    void switchesToAnnouncedPrimaryWhenOtherSentinelsAreStale() throws Exception {
        try (RedisSentinel sentinelGroup = RedisSentinel.start(3);
                RedisTestInstances instances =
                        new RedisTestInstances(RedisTestInstances.buildProperties(sentinelGroup))) {
            // Denying PUBLISH blocks Sentinel's hello messages, so the other sentinels never learn of the failover.
            // Normally they are stale only briefly.
            sentinelGroup
                    .getPrimary()
                    .executeCommand("ACL", "SETUSER", "default", "-publish", "-slaveof", "-replicaof");
            sentinelGroup.getReplica().executeCommand("ACL", "SETUSER", "default", "-publish");
            sentinelGroup
                    .getSentinels()
                    .forEach(sentinel -> sentinel.executeCommand("ACL", "SETUSER", "default", "-publish"));
            sentinelGroup.getSentinels().get(0).restart();
            RedisProcess promotedReplica = sentinelGroup.getReplica();
            sentinelGroup.triggerFailover();

            await().atMost(Duration.ofSeconds(7))
                    .until(() -> IntStream.range(0, 2).allMatch(instanceIndex -> {
                        String key = UUID.randomUUID().toString();
                        instances.acquirePermit(instanceIndex, "tight", key);
                        return promotedReplica.runCommands(
                                        commands -> commands.exists(instances.buildRedisKey("tight", key)))
                                == 1;
                    }));
            instances.assertCountsExactly();
        }
    }

    @Test
    void processPauseFailsNoCall() throws Exception {
        try (RedisTestInstances instances = new RedisTestInstances(ObjectUtils.addObjectToArray(
                RedisTestInstances.buildProperties(redis), "ratelimit.redis.timeout=1s"))) {
            long processId = ProcessHandle.current().pid();
            Process pauseProcess = new ProcessBuilder(
                            "sh", "-c", "sleep 0.3; kill -STOP " + processId + "; sleep 1.2; kill -CONT " + processId)
                    .start();
            AtomicInteger acquiredCount = new AtomicInteger();
            StoreFixture.countAllowedInParallel(16, instanceIndex -> {
                while (pauseProcess.isAlive()) {
                    acquiredCount.addAndGet(instances.getApp(instanceIndex).countAllowed("open", "a", 1));
                }
                return true;
            });

            assertThat(instances.getApp(0).getRemaining("open", "a"))
                    .isEqualTo(RedisTestInstances.HIGH_LIMIT - acquiredCount.get());
        }
    }

    @Test
    void logAndHealthReportLatestFailureCause(CapturedOutput log) {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(1, redis.getPort())) {
            redis.kill();
            assertLatestFailureCause("refused", instances, log);
            redis.restart();
            instances.awaitRecovery();
            assertThat(instances.getStoreHealth().get("cause")).isNull();

            redis.executeCommand("CONFIG", "SET", "maxmemory", "1");
            instances.getApp(0).countAllowed("five", "a", 1);
            assertLatestFailureCause("OOM", instances, log);

            redis.runCommands(commands -> commands.configSet(Map.of("maxmemory", "0", "requirepass", "unknown"))
                    + commands.clientKill(KillArgs.Builder.typeNormal()));
            assertLatestFailureCause("NOAUTH", instances, log);
        }
    }

    private void assertLatestFailureCause(String expectedCause, RedisTestInstances instances, CapturedOutput log) {
        await().atMost(Duration.ofSeconds(30)).untilAsserted(() -> {
            assertThat(log.getAll()
                            .lines()
                            .filter(line -> line.contains("breaker="))
                            .toList())
                    .last()
                    .asString()
                    .contains("unreachable", expectedCause, redis.getAddress());
            assertThat(instances.getStoreHealth().toString())
                    .contains("degraded=true", expectedCause, redis.getAddress());
        });
    }

    @Test
    void stoppedContextDisconnectsAndReconnectsOnStart() {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(1, redis.getPort())) {
            instances.getApp(0).countAllowed("five", "a", 1);
            instances.contexts.get(0).stop();
            instances.getApp(0).countAllowed("five", "a", 1);

            await().during(Duration.ofMillis(1200))
                    .until(() ->
                            redis.runCommands(RedisCommands::clientList).lines().count() == 1);

            instances.contexts.get(0).start();
            assertThat(instances.acquirePermit(0, "five", "a").isCountedByFallback())
                    .isFalse();
            assertThat(instances.getApp(0).getRemaining("five", "a")).isEqualTo(2);
        }
    }
}

package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.AclSetuserArgs;
import io.lettuce.core.protocol.CommandType;
import io.ratelimit.fixtures.RedisCluster;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.RedisSentinel;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tests Redis failures under load from two instances. {@link FailoverLoadGenerator} checks the invariants. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@Tag("slow")
class FailoverTest {
    private static final Logger log = LoggerFactory.getLogger(FailoverTest.class);

    private static void assertRecovers(RedisTestInstances instances, String eventDescription) throws Exception {
        long startNanos = System.nanoTime();
        instances.awaitAllPrimariesReachable();
        log.info(
                "All primaries reachable {} ms after {}",
                (System.nanoTime() - startNanos) / 1_000_000,
                eventDescription);
        instances.assertCountsExactly();
    }

    @Test
    void repeatedOutagesGrantOnlyOneFallbackAllowance() throws Exception {
        try (RedisProcess redis = RedisProcess.startWith();
                RedisTestInstances instances =
                        RedisTestInstances.withShortTimeout(RedisTestInstances.buildProperties(redis));
                FailoverLoadGenerator loadGenerator = new FailoverLoadGenerator(instances)) {
            for (boolean suspendsProcess : List.of(true, false, false)) {
                Runnable stopServer = suspendsProcess ? redis::suspendProcess : redis::kill;
                Runnable resumeServer = suspendsProcess ? redis::resumeProcess : redis::restart;
                stopServer.run();
                RedisTestInstances.waitUntil(instances::areAllDegraded);
                loadGenerator.awaitRounds();
                resumeServer.run();
                assertRecovers(instances, suspendsProcess ? "a thaw" : "a restart");
                loadGenerator.awaitRounds();
            }
            assertThat(loadGenerator.getFallbackAllowedCounts()).contains(RedisTestInstances.LOW_LIMIT / 2);
        }
    }

    @Test
    void sentinelReplacesAKilledPrimary() throws Exception {
        try (RedisSentinel sentinelGroup = RedisSentinel.start();
                RedisTestInstances instances =
                        RedisTestInstances.withShortTimeout(RedisTestInstances.buildProperties(sentinelGroup));
                FailoverLoadGenerator loadGenerator = new FailoverLoadGenerator(instances)) {
            RedisProcess oldPrimary = sentinelGroup.getPrimary();
            exhaustAndReplicateBucket(instances, "spent", oldPrimary);
            oldPrimary.kill();
            RedisTestInstances.waitUntil(() -> sentinelGroup.getPrimary().getPort() != oldPrimary.getPort());
            assertRecovers(instances, "Sentinel's promotion");
            assertThat(loadGenerator.getFallbackAllowedCounts()).isNotEmpty();
            assertThat(instances.getApp(1).getRemaining("tight", "spent")).isZero();
        }
    }

    @Test
    void instancesSwitchToNewPrimaryBeforeOldPrimaryIsDemoted() throws Exception {
        try (RedisSentinel sentinelGroup = RedisSentinel.start();
                RedisTestInstances instances =
                        RedisTestInstances.withShortTimeout(RedisTestInstances.buildProperties(sentinelGroup));
                FailoverLoadGenerator loadGenerator = new FailoverLoadGenerator(instances)) {
            RedisProcess oldPrimary = sentinelGroup.getPrimary();
            // Sentinel cannot demote oldPrimary, so the instances can detect the failover only by querying Sentinel.
            oldPrimary.runCommands(redis -> redis.aclSetuser(
                    "default",
                    new AclSetuserArgs().removeCommand(CommandType.SLAVEOF).removeCommand(CommandType.REPLICAOF)));
            sentinelGroup.triggerFailover();
            long startNanos = System.nanoTime();
            RedisProcess newPrimary = sentinelGroup.getPrimary();
            RedisTestInstances.waitUntil(() -> IntStream.range(0, 2).allMatch(instanceIndex -> {
                String key = UUID.randomUUID().toString();
                instances.acquirePermit(instanceIndex, "tight", key);
                return newPrimary.runCommands(redis -> redis.exists(instances.buildRedisKey("tight", key))) == 1;
            }));
            log.info(
                    "Switched to the new primary {} ms after a manual failover",
                    (System.nanoTime() - startNanos) / 1_000_000);
            instances.assertCountsExactly();

            // Sentinel is needed only to find the primary.
            sentinelGroup.getSentinel().kill();
            loadGenerator.awaitRounds();
            instances.assertCountsExactly();
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void clusterOutageAffectsOnlyFailedPrimaryKeysUntilFailover(boolean suspendsProcess) throws Exception {
        try (RedisCluster cluster = RedisCluster.start();
                RedisTestInstances instances =
                        RedisTestInstances.withShortTimeout(RedisTestInstances.buildProperties(cluster));
                FailoverLoadGenerator loadGenerator = new FailoverLoadGenerator(instances)) {
            RedisProcess oldPrimary = cluster.findPrimaryForKey(instances.buildRedisKey("tight", "key0"));
            String exhaustedKey = findKey(key -> cluster.findPrimaryForKey(instances.buildRedisKey("tight", key))
                            .getPort()
                    == oldPrimary.getPort());
            String healthyKey = findKey(key -> cluster.findPrimaryForKey(instances.buildRedisKey("wide", key))
                            .getPort()
                    != oldPrimary.getPort());
            exhaustAndReplicateBucket(instances, exhaustedKey, oldPrimary);
            Runnable stopServer = suspendsProcess ? oldPrimary::suspendProcess : oldPrimary::kill;
            stopServer.run();
            AtomicInteger acquiredCount = new AtomicInteger();
            RedisTestInstances.waitUntil(() -> {
                instances.acquirePermit(acquiredCount.getAndIncrement(), "wide", healthyKey);
                return cluster.findPrimaries().size() == 3;
            });
            assertRecovers(instances, suspendsProcess ? "a frozen node's failover" : "a killed node's failover");
            assertThat(loadGenerator.getFallbackAllowedCounts()).isNotEmpty();
            assertThat(instances.getApp(0).getRemaining("wide", healthyKey))
                    .isEqualTo(RedisTestInstances.HIGH_LIMIT - acquiredCount.get());
            assertThat(instances.getApp(1).getRemaining("tight", exhaustedKey)).isZero();
        }
    }

    private static String findKey(Predicate<String> condition) {
        return IntStream.range(0, 100)
                .mapToObj(i -> "chosen" + i)
                .filter(condition)
                .findFirst()
                .orElseThrow();
    }

    /** Exhausts the bucket of {@code key} on the first instance, and waits until the write is replicated. */
    private static void exhaustAndReplicateBucket(RedisTestInstances instances, String key, RedisProcess primary) {
        assertThat(instances
                        .getApp(0)
                        .limiter()
                        .tryAcquire("tight", key, RedisTestInstances.LOW_LIMIT)
                        .allowed())
                .isTrue();
        long replicaCount = primary.runCommands(redis -> {
            // WAIT covers only the writes up to this connection's last write, so PEXPIRE is sent first.
            redis.pexpire(instances.buildRedisKey("tight", key), 600_000);
            return redis.waitForReplication(1, 10_000);
        });
        assertThat(replicaCount).isOne();
    }
}

package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.lettuce.core.api.sync.RedisCommands;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisCommandProxy;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.Servers;
import io.ratelimit.fixtures.Twemproxy;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.RoutingBucketStore;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.remote.RemoteBucketStore;
import java.io.IOException;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/**
 * Simulates the behavior of hosted Redis services: shards behind one address, eviction, clock skew and different Lua
 * implementations.
 */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@ExtendWith(OutputCaptureExtension.class)
@Tag("server")
class HostedRedisTest {

    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private static void assertExactOnManyKeys(int port) throws Exception {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(
                2, port, "ratelimit.redis.timeout=10s", "ratelimit.on-store-failure=deny")) {
            assertThat(StoreFixture.countAllowedInParallel(
                            3200, i -> instances.getApp(i / 400).countAllowed("five", "key" + i % 400, 1) == 1))
                    .isEqualTo(2000);
        }
    }

    @Test
    void clusterBehindStandaloneAddressCountsExactly() throws Exception {
        try (RedisProcess node =
                RedisProcess.startWith("cluster-enabled yes", "cluster-port " + Servers.findFreePort())) {
            node.runCommands(commands ->
                    commands.clusterAddSlots(IntStream.range(0, 16_384).toArray()));
            RedisTestInstances.waitUntil(
                    () -> node.runCommands(RedisCommands::clusterInfo).contains("cluster_state:ok"));
            assertExactOnManyKeys(node.getPort());
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void proxyThatRoutesByFirstKeyCountsExactly(boolean reportsStandaloneMode) throws Exception {
        try (Twemproxy proxy = new Twemproxy(reportsStandaloneMode)) {
            assertExactOnManyKeys(proxy.getPort());
        }
    }

    @Test
    void singleNodeIsNotTreatedAsSharded() {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(1, redis.getPort())) {
            assertThat(((RemoteBucketStore)
                                    ((RoutingBucketStore) instances.getApp(0).store()).getBucketStore(StoreType.REDIS))
                            .getDriver()
                            .isSharded())
                    .isFalse();
        }
    }

    /** Fills Redis with cache entries until {@code key} is evicted under {@code evictionPolicy}. */
    private void forceEviction(String key, String evictionPolicy) {
        redis.runCommands(commands -> {
            commands.configSet(Map.of("maxmemory", "4mb", "maxmemory-policy", evictionPolicy));
            for (int i = 0; i < 50 || (i < 100_000 && commands.exists(key) == 1); i++) {
                commands.setex("cache:" + UUID.randomUUID(), 86_400, "x".repeat(100_000));
            }
            return assertThat(commands.exists(key)).isZero();
        });
    }

    @EveryAlgorithm
    void evictedBucketIsRestoredUnlessItWasReset(Algorithm algorithm, CapturedOutput log) {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(
                2, redis.getPort(), "ratelimit.limits.five.algorithm=" + algorithm)) {
            String key = instances.buildRedisKey("five", "a");
            instances.getApp(0).countAllowed("five", "a", 5);
            for (int round = 0; round < 2; round++) {
                forceEviction(key, "volatile-lru");
                await().untilAsserted(() ->
                        assertThat(instances.getStoreHealth().get("evicting")).isEqualTo(true));
                assertThat(instances.getApp(0).getRemaining("five", "a")).isZero();
                assertThat(instances.getApp(1).countAllowed("five", "a", 5)).isZero();
            }
            assertThat(log).contains("Redis is evicting");

            instances.getApp(1).limiter().reset("five", "a");
            forceEviction(key, "volatile-lru");
            assertThat(instances.getApp(0).getRemaining("five", "a")).isEqualTo(5);
        }
    }

    @Test
    void missingKeyIsFullBucketWhenNoEvictionIsDetected() {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(1, redis.getPort())) {
            String key = instances.buildRedisKey("five", "a");
            instances.getApp(0).countAllowed("five", "a", 5);
            redis.runCommands(commands -> commands.del(key));
            assertThat(instances.getApp(0).getRemaining("five", "a")).isEqualTo(5);

            redis.executeCommand("ACL", "SETUSER", "default", "-info");
            instances.getApp(0).countAllowed("five", "a", 5);
            forceEviction(key, "volatile-lru");
            assertThat(instances.getApp(0).getRemaining("five", "a")).isEqualTo(5);
        }
    }

    @Test
    void policyWriteWarnsWhenRedisMayEvictPolicies() {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(1, redis.getPort())) {
            PolicyService policyService = instances.contexts.get(0).getBean(PolicyService.class);
            assertThat(policyService.addResponseNote(Map.of())).isEmpty();

            redis.executeCommand("CONFIG", "SET", "maxmemory-policy", "allkeys-lru");
            await().untilAsserted(() -> assertThat(
                            policyService.addResponseNote(Map.of()).toString())
                    .contains("allkeys-lru", "repository: jdbc"));
        }
    }

    private static String buildClockOffsetScript(int offsetSeconds) {
        return """
                local real = redis
                local redis = setmetatable({call = function(name, ...)
                  local reply = real.call(name, ...)
                  return name == 'TIME' and {tostring(reply[1] + %d), reply[2]} or reply
                end}, {__index = real})""".formatted(offsetSeconds);
    }

    @EveryAlgorithm
    void backwardClockStepNeitherBlocksCallsNorAddsPermits(Algorithm algorithm) throws IOException {
        try (RedisCommandProxy proxy = new RedisCommandProxy(redis.getPort());
                RedisTestInstances instances = new RedisTestInstances(
                        2, false, "spring.data.redis.host=127.0.0.1", "spring.data.redis.port=" + proxy.getPort())) {
            instances.apps.forEach(
                    app -> app.defineLimit("second", algorithm, 10, "1s").defineLimit("long", algorithm, 10, "3650d"));
            List.of("second", "long").forEach(limitName -> instances.getApp(0).countAllowed(limitName, "a", 20));

            proxy.prefixScripts(buildClockOffsetScript(-60));
            await().until(() -> instances.getApp(1).countAllowed("second", "a", 1) == 1);
            await().until(() -> instances.getApp(0).countAllowed("second", "a", 1) == 1);
            assertThat(instances.getApp(0).limiter().peek("second", "a").resetTime())
                    .isBefore(Instant.now().minusSeconds(58));
            assertThat(instances.apps)
                    .map(app -> app.countAllowed("long", "a", 5))
                    .containsOnly(0);

            proxy.prefixScripts("");
            assertThat(instances.apps)
                    .map(app -> app.countAllowed("long", "a", 5))
                    .containsOnly(0);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"local", "allow", "deny"})
    void newerBucketFormatIsPreservedAndFailurePolicyApplies(String failurePolicy) {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(
                1, redis.getPort(), "ratelimit.on-store-failure=" + failurePolicy)) {
            String key = instances.buildRedisKey("five", "a");
            String newerFormatValue = "\2" + "\0".repeat(80);
            redis.runCommands(commands -> commands.set(key, newerFormatValue));

            assertThat(IntStream.range(0, 8)
                            .filter(i -> instances.acquirePermit(0, "five", "a").isAllowed()))
                    .hasSize(Map.of("local", 5, "allow", 8, "deny", 0).get(failurePolicy));
            assertThat(redis.<String>runCommands(commands -> commands.get(key))).isEqualTo(newerFormatValue);
            assertThat(instances.acquirePermit(0, "five", "b").getFailure()).isNull();
        }
    }

    @Test
    void scriptsFormatOnlyIntegersAsLua54Requires() throws IOException {
        try (RedisCommandProxy proxy = new RedisCommandProxy(redis.getPort());
                RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(
                        2, proxy.getPort(), "ratelimit.on-store-failure=deny")) {
            proxy.prefixScripts("""
                    local real = string
                    local string = setmetatable({format = function(pattern, number)
                      assert(number % 1 == 0, 'number has no integer representation')
                      return real.format(pattern, number)
                    end}, {__index = real})""");
            instances.apps.forEach(app -> app.defineLimit("odd", Algorithm.TOKEN_BUCKET, 7, "1h"));

            assertThat(IntStream.range(0, 10)
                            .map(i -> instances.getApp(i).countAllowed("odd", "a", 1))
                            .sum())
                    .isEqualTo(7);
            assertThat(instances.getApp(0).limiter().reset("odd", "a")).isTrue();
        }
    }
}

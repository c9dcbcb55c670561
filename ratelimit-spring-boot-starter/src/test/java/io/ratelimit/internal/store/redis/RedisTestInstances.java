package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimiter;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.fixtures.RedisCluster;
import io.ratelimit.fixtures.RedisSentinel;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.telemetry.health.RateLimitHealthIndicator;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.boot.autoconfigure.ssl.SslAutoConfiguration;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.test.util.TestPropertyValues;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;

/**
 * Instances of one application (two by default) whose Redis connection is configured only through
 * {@code spring.data.redis.*} properties.
 */
final class RedisTestInstances implements AutoCloseable {
    static final int LOW_LIMIT = 20;
    static final long HIGH_LIMIT = 1_000_000_000;

    @ImportAutoConfiguration({
        SslAutoConfiguration.class,
        DataRedisAutoConfiguration.class,
        AopAutoConfiguration.class,
        RateLimitAutoConfiguration.class
    })
    static final class Application {}

    final String applicationName = UUID.randomUUID().toString();
    final List<LimiterTestApp> apps = new ArrayList<>();
    private final ManualTicker ticker = new ManualTicker(StoreFixture.START);
    final List<AnnotationConfigApplicationContext> contexts = new ArrayList<>();

    /**
     * Starts two instances. Unless {@code properties} overrides it, the Redis timeout is long enough for a loaded
     * machine.
     */
    RedisTestInstances(String... properties) {
        this(2, true, properties);
    }

    /**
     * Starts {@code instanceCount} instances. If {@code usesManualClock} is true, only {@link #advanceClock} advances
     * their clock.
     */
    RedisTestInstances(int instanceCount, boolean usesManualClock, String... properties) {
        for (int i = 0; i < instanceCount; i++) {
            AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
            TestPropertyValues.of(
                            "spring.application.name=" + applicationName,
                            "ratelimit.redis.timeout=10s",
                            "ratelimit.limits.tight.limit=" + LOW_LIMIT,
                            "ratelimit.limits.tight.window=1h",
                            "ratelimit.limits.wide.limit=" + HIGH_LIMIT,
                            "ratelimit.limits.wide.window=1h",
                            "ratelimit.limits.open.limit=" + HIGH_LIMIT,
                            "ratelimit.limits.open.window=1h",
                            "ratelimit.limits.open.on-store-failure=allow")
                    .and(properties)
                    .applyTo(context);
            if (usesManualClock) {
                context.registerBean(ManualTicker.class, () -> ticker);
            }
            context.register(Application.class);
            context.refresh();
            contexts.add(context);
            apps.add(new LimiterTestApp(
                    context.getBean(LimitRegistry.class),
                    context.getBean(BucketStore.class),
                    context.getBean(RateLimitEngine.class),
                    context.getBean(RateLimiter.class)));
        }
    }

    static String[] buildProperties(RedisSentinel sentinelGroup) {
        return new String[] {
            "spring.data.redis.sentinel.master=" + RedisSentinel.PRIMARY_NAME,
            "spring.data.redis.sentinel.nodes=" + sentinelGroup.getNodeAddresses()
        };
    }

    static String[] buildProperties(RedisCluster cluster) {
        return new String[] {"spring.data.redis.cluster.nodes=" + cluster.getNodeAddresses()};
    }

    static String[] buildProperties(RedisServer redis) {
        return new String[] {"spring.data.redis.host=127.0.0.1", "spring.data.redis.port=" + redis.getPort()};
    }

    /** Starts two instances with a Redis timeout of 700 ms, so that a test can wait for the timeout to elapse. */
    static RedisTestInstances withShortTimeout(String... properties) {
        return new RedisTestInstances(Stream.concat(Stream.of(properties), Stream.of("ratelimit.redis.timeout=700ms"))
                .toArray(String[]::new));
    }

    /**
     * Starts {@code instanceCount} instances with a limit named {@code five} that allows 5 calls per hour, and waits
     * until the instances have discovered each other.
     */
    static RedisTestInstances startWithFivePerHourLimit(int instanceCount, int port, String... properties) {
        RedisTestInstances instances = new RedisTestInstances(
                instanceCount,
                true,
                Stream.concat(
                                Stream.of(
                                        "spring.data.redis.host=127.0.0.1",
                                        "spring.data.redis.port=" + port,
                                        "ratelimit.redis.timeout=700ms",
                                        "ratelimit.limits.five.limit=5",
                                        "ratelimit.limits.five.window=1h"),
                                Stream.of(properties))
                        .toArray(String[]::new));
        waitUntil(() ->
                instances.apps.stream().allMatch(app -> app.store().getStatus().instanceCount() == instanceCount));
        return instances;
    }

    void advanceClock(Duration duration) {
        ticker.advanceTime(duration);
    }

    /** Returns the {@code store} details of the first instance's health indicator. */
    Map<?, ?> getStoreHealth() {
        return (Map<?, ?>)
                new RateLimitHealthIndicator(getApp(0).store(), contexts.get(0).getBean(PolicyService.class))
                        .health()
                        .getDetails()
                        .get("store");
    }

    void awaitRecovery() {
        waitUntil(() -> apps.stream().noneMatch(app -> app.store().getStatus().degraded()));
    }

    /** Returns the instance at {@code instanceIndex} modulo the instance count, for round-robin selection. */
    LimiterTestApp getApp(int instanceIndex) {
        return apps.get(instanceIndex % apps.size());
    }

    LimitCheck acquirePermit(int instanceIndex, String limitName, String key) {
        return getApp(instanceIndex).admitChecks(getApp(instanceIndex).createCheck(limitName, key));
    }

    String buildRedisKey(String limitName, String key) {
        LimitCheck check = getApp(0).createCheck(limitName, key);
        return "ratelimit:" + applicationName + ":" + check.getQuota().series() + ":{" + check.getBucketId() + "}";
    }

    boolean areAllDegraded() {
        return apps.stream().allMatch(app -> app.store().getStatus().degraded());
    }

    /** Waits until both instances get replies from Redis for enough keys to cover every primary. */
    void awaitAllPrimariesReachable() {
        waitUntil(() -> IntStream.range(0, 60)
                        .noneMatch(
                                i -> acquirePermit(i, "wide", "spread" + i / 2).isCountedByFallback())
                && apps.stream().noneMatch(app -> app.store().getStatus().degraded()));
    }

    /** Asserts that concurrent calls from both instances acquire exactly {@link #LOW_LIMIT} permits of a new bucket. */
    void assertCountsExactly() throws Exception {
        String key = UUID.randomUUID().toString();
        assertThat(StoreFixture.countAllowedInParallel(
                        4 * LOW_LIMIT, i -> acquirePermit(i, "tight", key).isAllowed()))
                .isEqualTo(LOW_LIMIT);
    }

    static void waitUntil(Callable<Boolean> condition) {
        await().pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(20))
                .atMost(Duration.ofSeconds(30))
                .until(condition);
    }

    @Override
    public void close() {
        contexts.forEach(AnnotationConfigApplicationContext::close);
    }
}

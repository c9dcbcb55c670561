package io.ratelimit.benchmarks.contender;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.bucket4j.Bucket;
import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.distributed.ExpirationAfterWriteStrategy;
import io.github.bucket4j.distributed.proxy.ProxyManager;
import io.github.bucket4j.distributed.proxy.RemoteBucketBuilder;
import io.github.bucket4j.distributed.proxy.optimization.DelayParameters;
import io.github.bucket4j.distributed.proxy.optimization.Optimization;
import io.github.bucket4j.distributed.proxy.optimization.Optimizations;
import io.github.bucket4j.redis.lettuce.Bucket4jLettuce;
import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.cluster.RedisClusterClient;
import io.ratelimit.benchmarks.plan.Contender;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Bucket4j's compare-and-swap backend for Lettuce, with key expiry. The bucket proxies are cached, because an
 * optimization only combines calls on the same proxy.
 */
final class Bucket4jLimiter implements Limiter {

    private final AbstractRedisClient client;
    private final ProxyManager<byte[]> proxyManager;
    private final BucketConfiguration configuration;
    private final String keyPrefix;
    private final @Nullable Optimization optimization;
    private final Map<String, Bucket> buckets = new ConcurrentHashMap<>();

    Bucket4jLimiter(Contender contender, Workload workload, int redisPort) {
        keyPrefix = contender + ":";
        optimization = selectOptimization(contender, workload);
        String url = "redis://127.0.0.1:" + redisPort;
        client = workload.hasOption(WorkloadOption.CLUSTER) ? RedisClusterClient.create(url) : RedisClient.create(url);
        proxyManager = (client instanceof RedisClusterClient cluster
                        ? Bucket4jLettuce.casBasedBuilder(cluster)
                        : Bucket4jLettuce.casBasedBuilder((RedisClient) client))
                .expirationAfterWrite(
                        ExpirationAfterWriteStrategy.basedOnTimeForRefillingBucketUpToMax(Duration.ofSeconds(10)))
                .build();
        configuration = BucketConfiguration.builder()
                .addLimit(limit -> limit.capacity(workload.limit()).refillGreedy(workload.limit(), workload.window()))
                .build();
    }

    /**
     * Selects the optimization. With delaying, each instance may leave its share of 1% of the limit unsynchronized for
     * one second. A workload without a tolerance, such as the accuracy check, uses batching instead.
     */
    private static @Nullable Optimization selectOptimization(Contender contender, Workload workload) {
        if (contender == Contender.BUCKET4J_DELAYING && workload.hasOption(WorkloadOption.TOLERANCE)) {
            return Optimizations.delaying(
                    new DelayParameters(workload.limit() / 100 / workload.instanceCount(), Duration.ofSeconds(1)));
        }
        return contender == Contender.BUCKET4J ? null : Optimizations.batching();
    }

    @Override
    public boolean tryAcquire(String key) {
        return buckets.computeIfAbsent(key, this::createBucket).tryConsume(1);
    }

    private Bucket createBucket(String key) {
        RemoteBucketBuilder<byte[]> builder = optimization == null
                ? proxyManager.builder()
                : proxyManager.builder().withOptimization(optimization);
        return builder.build((keyPrefix + key).getBytes(UTF_8), () -> configuration);
    }

    @Override
    public void close() {
        client.shutdown();
    }
}

package io.ratelimit.benchmarks.contender;

import io.lettuce.core.RedisClient;
import io.lettuce.core.api.sync.RedisCommands;
import io.ratelimit.benchmarks.plan.Workload;

/** A limiter that sends one {@code INCR} command per check through Lettuce. */
final class IncrLimiter implements Limiter {
    private final RedisClient client;
    private final RedisCommands<String, String> redis;
    private final int limit;

    IncrLimiter(Workload workload, int redisPort) {
        client = RedisClient.create("redis://127.0.0.1:" + redisPort);
        redis = client.connect().sync();
        limit = workload.limit();
    }

    @Override
    public boolean tryAcquire(String key) {
        return redis.incr("incr:" + key) <= limit;
    }

    @Override
    public void close() {
        client.shutdown();
    }
}

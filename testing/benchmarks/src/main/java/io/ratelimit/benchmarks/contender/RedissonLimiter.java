package io.ratelimit.benchmarks.contender;

import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RRateLimiter;
import org.redisson.api.RateType;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * Redisson's {@link RRateLimiter}, which is a sliding log, or its {@link RPermitExpirableSemaphore} for a concurrency
 * workload. The rate of a key is configured on the key's first call, before the measurement starts.
 */
final class RedissonLimiter implements Limiter {

    private final Workload workload;
    private final RedissonClient client;
    private final Map<String, RRateLimiter> limiters = new ConcurrentHashMap<>();

    private final Map<String, RPermitExpirableSemaphore> semaphores = new ConcurrentHashMap<>();

    RedissonLimiter(Workload workload, int redisPort) {
        this.workload = workload;
        Config config = new Config();
        if (workload.hasOption(WorkloadOption.CLUSTER)) {
            config.useClusterServers().addNodeAddress("redis://127.0.0.1:" + redisPort);
        } else {
            config.useSingleServer().setAddress("redis://127.0.0.1:" + redisPort);
        }
        client = Redisson.create(config);
    }

    @Override
    public boolean tryAcquire(String key) {
        return workload.hasOption(WorkloadOption.CONCURRENT)
                ? acquireAndRelease(key)
                : limiters.computeIfAbsent(key, this::createLimiter).tryAcquire();
    }

    private boolean acquireAndRelease(String key) {
        RPermitExpirableSemaphore semaphore = semaphores.computeIfAbsent(key, absentKey -> {
            RPermitExpirableSemaphore newSemaphore = client.getPermitExpirableSemaphore("redisson-semaphore:" + key);
            newSemaphore.trySetPermits(workload.limit());
            return newSemaphore;
        });
        try {
            String permitId = semaphore.tryAcquire(0, 30, TimeUnit.SECONDS);
            return permitId != null && semaphore.tryRelease(permitId);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException(e);
        }
    }

    private RRateLimiter createLimiter(String key) {
        RRateLimiter limiter = client.getRateLimiter("redisson:" + key);
        Duration keepAlive = Duration.ofDays(1);
        limiter.trySetRate(RateType.OVERALL, workload.limit(), workload.window(), keepAlive);
        return limiter;
    }

    @Override
    public void close() {
        client.shutdown();
    }
}

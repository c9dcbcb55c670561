package io.ratelimit.benchmarks.contender;

import io.ratelimit.benchmarks.plan.Contender;
import io.ratelimit.benchmarks.plan.Workload;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;

/** One instance of a contender, configured with the limit of one workload. */
public interface Limiter extends AutoCloseable {

    static Limiter open(Contender contender, Workload workload, int redisPort) throws IOException {
        return switch (contender) {
            case STARTER, OTHER_BUILD -> new StarterLimiter(workload, redisPort);
            case BASELINE -> new StarterLimiter(workload.toBaseline(), redisPort);
            case NO_LIMITER ->
                throw new IllegalArgumentException(
                        "Contender NO_LIMITER is supported only in HTTP and startup workloads");
            case RESILIENCE4J -> new Resilience4jLimiter(workload);
            case BUCKET4J, BUCKET4J_BATCHING, BUCKET4J_DELAYING -> new Bucket4jLimiter(contender, workload, redisPort);
            case BUCKET4J_POSTGRES -> new Bucket4jPostgresLimiter(workload);
            case UPSERT -> new UpsertLimiter(workload);
            case INCR -> new IncrLimiter(workload, redisPort);
            case INCR_SCRIPT -> new IncrScriptLimiter(workload, redisPort);
            case GATEWAY -> new GatewayLimiter(workload, redisPort);
            case REDISSON -> new RedissonLimiter(workload, redisPort);
        };
    }

    static String formatKey(int index) {
        return "customer-" + index;
    }

    boolean tryAcquire(String key);

    /** Acquires a permit asynchronously. The default implementation blocks in {@link #tryAcquire}. */
    default CompletableFuture<Boolean> tryAcquireAsync(String key) {
        return CompletableFuture.completedFuture(tryAcquire(key));
    }

    /**
     * Throws an exception if a failure policy, instead of the store, has decided any call. An implementation whose
     * {@link #tryAcquire} throws on a store failure does not need to override this method.
     */
    default void verifyNoStoreFailures() {}

    @Override
    void close();
}

package io.ratelimit.benchmarks.plan;

import static io.ratelimit.benchmarks.plan.Contender.BASELINE;
import static io.ratelimit.benchmarks.plan.Contender.BUCKET4J;
import static io.ratelimit.benchmarks.plan.Contender.BUCKET4J_BATCHING;
import static io.ratelimit.benchmarks.plan.Contender.GATEWAY;
import static io.ratelimit.benchmarks.plan.Contender.NO_LIMITER;
import static io.ratelimit.benchmarks.plan.Contender.REDISSON;
import static io.ratelimit.benchmarks.plan.Contender.RESILIENCE4J;
import static io.ratelimit.benchmarks.plan.Metric.CALL_TIME;
import static io.ratelimit.benchmarks.plan.Metric.MEDIAN_LATENCY;
import static io.ratelimit.benchmarks.plan.Metric.P99_LATENCY;
import static io.ratelimit.benchmarks.plan.Metric.RATE;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.benchmarks.plan.Workload.Style;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;

/** The main benchmark rows, most of which have a target. {@link ToleranceRows} and {@link FeatureRows} define the other rows. */
public final class BenchmarkRows {
    static final Workload KEYED = Workload.of(Style.JMH, 10_000, 1).withDailyLimit(1_000_000);
    static final Workload ONE_BUCKET = KEYED.withKeyCount(1).withDailyLimit(2_000_000_000);
    static final Workload MANY_KEYS = createRedisWorkload(Style.THREADS, 10_000, 64);
    static final Workload HTTP = Workload.of(Style.HTTP, 10_000, 64);

    private static final Workload HTTP_ON_REDIS = HTTP.withOptions(WorkloadOption.ON_REDIS);
    private static final Workload PREFETCHED =
            HTTP_ON_REDIS.withDailyLimit(100_000_000).withOptions(WorkloadOption.PREFETCH);
    private static final Workload STARTUP = Workload.of(Style.STARTUP, 1, 1);
    private static final Workload ONE_KEY =
            MANY_KEYS.withKeyCount(1).withDailyLimit(864_000_000).withInstanceCount(3);
    private static final Workload ONE_THREAD = createRedisWorkload(Style.THREADS, 10_000, 1);
    private static final Workload ANNOTATED =
            Workload.of(Style.THREADS, 10_000, 64).withOptions(WorkloadOption.ON_REDIS);
    private static final Workload SQL =
            Workload.of(Style.THREADS, 10_000, 64).withOptions(WorkloadOption.ON_POSTGRES, WorkloadOption.PROGRAMMATIC);
    private static final Workload REMOTE_INSTANCE = createRedisWorkload(Style.REMOTE_INSTANCE, 1, 1)
            .withFixedWindow(100_000_000)
            .withInstanceCount(8);
    private static final Workload REDIS_OUTAGE = createRedisWorkload(Style.OUTAGE, 1000, 4);
    private static final Workload PENDING_WRITES =
            createRedisWorkload(Style.BACKLOG, 100_000, 4).withFixedWindow(1000);
    private static final Workload KEY_FLOOD =
            Workload.of(Style.KEY_FLOOD, 10_000_000, 512).withDailyLimit(1).withOptions(WorkloadOption.PROGRAMMATIC);
    static final Contender[] PEERS = {BUCKET4J, BUCKET4J_BATCHING, GATEWAY, REDISSON};

    private static final List<BenchmarkRow> ROWS_WITH_TARGETS = List.of(
            BenchmarkRow.of("memory-keyed", "Annotated call, SpEL key, 10,000 keys", KEYED, CALL_TIME)
                    .withMinSpeedup(8, RESILIENCE4J),
            BenchmarkRow.of("memory-allocation", "Memory allocated per annotated call", KEYED, Metric.ALLOCATION)
                    .withBound(400),
            BenchmarkRow.of("memory-one", "Annotated call, one bucket", ONE_BUCKET, CALL_TIME)
                    .withMinSpeedup(6, RESILIENCE4J),
            BenchmarkRow.of(
                            "memory-contended",
                            "Annotated call, 2 threads on one key",
                            Workload.of(Style.JMH, 1, 2).withDailyLimit(2_000_000_000),
                            CALL_TIME)
                    .withMinSpeedup(6, RESILIENCE4J),
            BenchmarkRow.of(
                            "memory-refused",
                            "Annotated call that is rejected",
                            KEYED.withAllCallsRejected(),
                            CALL_TIME)
                    .withMinSpeedup(10, RESILIENCE4J),
            BenchmarkRow.of(
                            "memory-heap",
                            "Heap used per token bucket, including its key",
                            Workload.of(Style.HEAP, 200_000, 1).withDailyLimit(1),
                            Metric.HEAP)
                    .withBound(400),
            BenchmarkRow.of("redis-rate", "Redis, 10,000 keys, 64 threads", MANY_KEYS, RATE)
                    .withMinSpeedup(3, PEERS),
            BenchmarkRow.of("redis-p99", "Redis, 64 threads, p99 latency", MANY_KEYS, P99_LATENCY)
                    .withBound(5_000),
            BenchmarkRow.of("redis-cpu", "CPU time of the Redis server per check", MANY_KEYS, Metric.REDIS_CPU)
                    .withMinSpeedup(2, PEERS),
            BenchmarkRow.of("redis-instances", "Redis, 10,000 keys, 3 instances", MANY_KEYS.withInstanceCount(3), RATE)
                    .withMinSpeedup(2.5, PEERS),
            BenchmarkRow.of(
                            "redis-skewed",
                            "Redis, 30,000 skewed keys, 96 threads",
                            createRedisWorkload(Style.THREADS, 30_000, 96)
                                    .withDailyLimit(100_000_000)
                                    .withOptions(WorkloadOption.SKEWED),
                            RATE)
                    .withMinSpeedup(3.5, BUCKET4J),
            BenchmarkRow.of(
                            "redis-virtual",
                            "Redis, 1,000 virtual threads",
                            createRedisWorkload(Style.THREADS, 10_000, 1000)
                                    .withOptions(WorkloadOption.VIRTUAL_THREADS),
                            RATE)
                    .withMinSpeedup(2, PEERS),
            BenchmarkRow.of(
                            "redis-cluster",
                            "Redis Cluster, with its six servers on the same cores",
                            MANY_KEYS.withOptions(WorkloadOption.CLUSTER),
                            RATE)
                    .withMinSpeedup(1.5, PEERS),
            BenchmarkRow.of("redis-one-stock", "Redis, one key, 3 instances", ONE_KEY, RATE)
                    .withMinSpeedup(30, BUCKET4J),
            BenchmarkRow.of("redis-one-gateway", "Redis, one key, 3 instances", ONE_KEY, RATE)
                    .withMinSpeedup(2, GATEWAY),
            BenchmarkRow.of("redis-one-batching", "Redis, one key, 3 instances", ONE_KEY, RATE)
                    .withMinSpeedup(1, BUCKET4J_BATCHING),
            BenchmarkRow.of("redis-latency-alone", "Redis, 1 thread, median latency", ONE_THREAD, MEDIAN_LATENCY)
                    .withMinSpeedup(1.5, PEERS),
            BenchmarkRow.of(
                            "redis-latency-shared",
                            "Redis, 1 thread, 3 instances, median latency",
                            ONE_THREAD.withInstanceCount(3),
                            MEDIAN_LATENCY)
                    .withMinSpeedup(1, PEERS),
            BenchmarkRow.of(
                            "redis-async",
                            "Redis, tryAcquireAsync, 512 pending calls",
                            createRedisWorkload(Style.ASYNC, 10_000, 512),
                            RATE)
                    .withBound(150_000),
            BenchmarkRow.of(
                            "redis-refused-few",
                            "Redis, all calls rejected, 100 keys",
                            MANY_KEYS.withKeyCount(100).withAllCallsRejected(),
                            RATE)
                    .withMinSpeedup(30, PEERS),
            BenchmarkRow.of(
                            "redis-refused-many",
                            "Redis, all calls rejected, 10,000 keys",
                            MANY_KEYS.withAllCallsRejected(),
                            RATE)
                    .withTarget(BenchmarkRow.TargetType.NONE, 0, PEERS),
            BenchmarkRow.of(
                            "redis-sliding-small",
                            "Redis, sliding 100 per 2 s, 10,000 keys",
                            MANY_KEYS.withSlidingWindow(100, Duration.ofSeconds(2)),
                            RATE)
                    .withMinSpeedup(3, REDISSON),
            BenchmarkRow.of(
                            "redis-sliding-large",
                            "Redis, sliding 100,000 per 10 s, 100 keys",
                            MANY_KEYS.withKeyCount(100).withSlidingWindow(100_000, Duration.ofSeconds(10)),
                            RATE)
                    .withMinSpeedup(3, REDISSON),
            BenchmarkRow.of("http-memory", "HTTP, trivial endpoint, memory store", HTTP, RATE)
                    .withMinSpeedup(0.97, NO_LIMITER),
            BenchmarkRow.of("http-redis", "HTTP, trivial endpoint, Redis", HTTP_ON_REDIS, RATE)
                    .withMinSpeedup(0.6, NO_LIMITER),
            BenchmarkRow.of("http-incr", "HTTP, trivial endpoint, Redis", HTTP_ON_REDIS, RATE)
                    .withMinSpeedup(1.05, Contender.INCR),
            BenchmarkRow.of(
                            "http-prefetch-skewed",
                            "HTTP, Redis with prefetch, skewed keys",
                            PREFETCHED.withOptions(WorkloadOption.SKEWED),
                            RATE)
                    .withMinSpeedup(0.8, NO_LIMITER),
            BenchmarkRow.of("http-prefetch-one", "HTTP, Redis with prefetch, one key", PREFETCHED.withKeyCount(1), RATE)
                    .withMinSpeedup(0.9, NO_LIMITER),
            createCpuOverheadRow(
                    "cpu-750", "CPU added per request, 750 requests/s", HTTP_ON_REDIS.withCallsPerSecond(750)),
            createCpuOverheadRow(
                    "cpu-1700", "CPU added per request, 1,700 requests/s", HTTP_ON_REDIS.withCallsPerSecond(1700)),
            createCpuOverheadRow(
                    "cpu-nearby-750",
                    "CPU added per request, 750 requests/s, 0.5 ms added per round trip",
                    HTTP_ON_REDIS.withCallsPerSecond(750).withOptions(WorkloadOption.LOW_LATENCY)),
            createCpuOverheadRow(
                    "cpu-nearby-1700",
                    "CPU added per request, 1,700 requests/s, 0.5 ms added per round trip",
                    HTTP_ON_REDIS.withCallsPerSecond(1700).withOptions(WorkloadOption.LOW_LATENCY)),
            BenchmarkRow.of(
                            "prefetch-distant",
                            "Prefetch, one key at 1,000 calls/s, 20 ms added per round trip, p99 latency",
                            createRedisWorkload(Style.ASYNC, 1, 512)
                                    .withCallsPerSecond(1000)
                                    .withQuota(Algorithm.TOKEN_BUCKET, 1_000_000, Duration.ofMinutes(1))
                                    .withOptions(WorkloadOption.PREFETCH, WorkloadOption.HIGH_LATENCY),
                            P99_LATENCY)
                    .withBound(1000),
            BenchmarkRow.of("start-memory", "Startup time added, memory store", STARTUP, Metric.ADDED_STARTUP_TIME)
                    .withBound(225),
            BenchmarkRow.of(
                            "start-redis",
                            "Startup time added, Redis",
                            STARTUP.withOptions(WorkloadOption.ON_REDIS),
                            Metric.ADDED_STARTUP_TIME)
                    .withBound(400),
            BenchmarkRow.of("sql-rate", "PostgreSQL, 10,000 keys, 64 threads", SQL, RATE)
                    .withMinSpeedup(8, Contender.BUCKET4J_POSTGRES),
            BenchmarkRow.of("sql-upsert", "PostgreSQL, 10,000 keys, 64 threads", SQL, RATE)
                    .withMinSpeedup(3, Contender.UPSERT),
            BenchmarkRow.of("sql-p99", "PostgreSQL, 64 threads, p99 latency", SQL, P99_LATENCY)
                    .withBound(20_000),
            BenchmarkRow.of("sql-instances", "PostgreSQL, 10,000 keys, 3 instances", SQL.withInstanceCount(3), RATE)
                    .withMinSpeedup(4, Contender.BUCKET4J_POSTGRES),
            BenchmarkRow.of(
                            "sql-instances-p99",
                            "PostgreSQL, 3 instances, p99 latency",
                            SQL.withInstanceCount(3),
                            P99_LATENCY)
                    .withBound(20_000),
            BenchmarkRow.of(
                            "sql-one",
                            "PostgreSQL, one key",
                            SQL.withKeyCount(1).withDailyLimit(864_000_000),
                            RATE)
                    .withMinSpeedup(25, Contender.BUCKET4J_POSTGRES),
            BenchmarkRow.of(
                            "jedis-rate",
                            "Redis through Jedis, 10,000 keys, 64 threads",
                            MANY_KEYS.withOptions(WorkloadOption.JEDIS),
                            RATE)
                    .withMinSpeedup(2, BUCKET4J),
            BenchmarkRow.of(
                            "metering-settle",
                            "Redis: reserve permits and settle the cost, compared with a plain check",
                            ANNOTATED.withOptions(WorkloadOption.SETTLED),
                            RATE)
                    .withMinSpeedup(0.45, BASELINE),
            BenchmarkRow.of(
                            "metering-month",
                            "Redis: calendar month, compared with a fixed window",
                            MANY_KEYS.withFixedWindow(100_000_000).withOptions(WorkloadOption.MONTHLY),
                            RATE)
                    .withMinSpeedup(0.8, BASELINE),
            BenchmarkRow.of(
                            "metering-leases",
                            "Redis: acquire and release a concurrency permit",
                            ANNOTATED.withOptions(WorkloadOption.CONCURRENT),
                            RATE)
                    .withMinSpeedup(2, REDISSON),
            BenchmarkRow.of(
                            "meter-month",
                            "Memory: calendar month, compared with a fixed window",
                            KEYED.withFixedWindow(100_000_000).withOptions(WorkloadOption.MONTHLY),
                            CALL_TIME)
                    .withMinSpeedup(0.8, BASELINE),
            BenchmarkRow.of(
                            "meter-settle",
                            "Memory: reserve permits and settle the cost, compared with a plain check",
                            KEYED.withOptions(WorkloadOption.SETTLED),
                            CALL_TIME)
                    .withTarget(BenchmarkRow.TargetType.NONE, 0, BASELINE),
            BenchmarkRow.of(
                            "meter-bulkhead",
                            "Memory: annotated call with a concurrency limit",
                            KEYED.withOptions(WorkloadOption.CONCURRENT),
                            CALL_TIME)
                    .withMinSpeedup(2, RESILIENCE4J),
            BenchmarkRow.of(
                            "outbound-check",
                            "Check of an outbound limit, memory store",
                            ONE_BUCKET.withOptions(WorkloadOption.OUTBOUND),
                            CALL_TIME)
                    .withBound(2000),
            BenchmarkRow.of(
                            "outbound-other",
                            "Outbound call to a host that has no limit",
                            ONE_BUCKET.withOptions(WorkloadOption.OUTBOUND, WorkloadOption.OTHER_HOST),
                            CALL_TIME)
                    .withBound(200),
            BenchmarkRow.of(
                            "metrics-cost",
                            "Annotated call with metrics",
                            KEYED.withOptions(WorkloadOption.METRICS),
                            CALL_TIME)
                    .withTarget(BenchmarkRow.TargetType.MARGIN, 100, BASELINE),
            BenchmarkRow.of(
                            "console-cost",
                            "Annotated call with the console",
                            KEYED.withOptions(WorkloadOption.CONSOLE),
                            CALL_TIME)
                    .withTarget(BenchmarkRow.TargetType.MARGIN, 100, BASELINE),
            BenchmarkRow.of(
                            "overrides-cost",
                            "Annotated call with 100,000 per-key overrides, compared with one override",
                            KEYED.withOptions(WorkloadOption.MANY_OVERRIDES),
                            CALL_TIME)
                    .withMinSpeedup(0.9, BASELINE),
            BenchmarkRow.of(
                            "listener-cost",
                            "Rejected call with a blocked event listener, compared with a fast listener",
                            KEYED.withKeyCount(1000)
                                    .withAllCallsRejected()
                                    .withOptions(WorkloadOption.BLOCKED_LISTENER),
                            CALL_TIME)
                    .withMinSpeedup(0.9, BASELINE),
            BenchmarkRow.of(
                            "fault-far-median",
                            "One key at 10,000 calls/s, 8 instances: median latency with 2 ms added per round trip",
                            REMOTE_INSTANCE,
                            MEDIAN_LATENCY)
                    .withBound(20_000),
            BenchmarkRow.of(
                            "fault-far-p99",
                            "One key at 10,000 calls/s, 8 instances: p99 latency with 2 ms added per round trip",
                            REMOTE_INSTANCE,
                            P99_LATENCY)
                    .withBound(100_000),
            BenchmarkRow.of(
                            "fault-frozen-slowest",
                            "Redis suspended: maximum latency",
                            REDIS_OUTAGE,
                            Metric.MAX_LATENCY)
                    .withBound(500),
            BenchmarkRow.of(
                            "fault-frozen-later",
                            "Redis suspended: p99 latency after the outage is detected",
                            REDIS_OUTAGE,
                            P99_LATENCY)
                    .withBound(1_000),
            BenchmarkRow.of("fault-frozen-recovery", "Redis resumed: recovery time", REDIS_OUTAGE, Metric.RECOVERY_TIME)
                    .withBound(5_000),
            BenchmarkRow.of(
                            "fault-owed-delivery",
                            "Pending writes for 100,000 buckets: time to flush",
                            PENDING_WRITES,
                            Metric.RECOVERY_TIME)
                    .withBound(5_000),
            BenchmarkRow.of(
                            "fault-owed-p99",
                            "Pending writes for 100,000 buckets: p99 latency during the flush",
                            PENDING_WRITES,
                            P99_LATENCY)
                    .withBound(20_000),
            BenchmarkRow.of(
                            "fault-flood-memory",
                            "10 million keys, memory store: live heap in a 256 MB JVM",
                            KEY_FLOOD,
                            Metric.LIVE_HEAP)
                    .withBound(128),
            BenchmarkRow.of(
                            "fault-flood-redis",
                            "10 million keys, Redis: live heap in a 256 MB JVM",
                            KEY_FLOOD.withOptions(WorkloadOption.ON_REDIS),
                            Metric.LIVE_HEAP)
                    .withBound(128));

    private BenchmarkRows() {}

    public static List<BenchmarkRow> listAllRows() {
        return Stream.of(ROWS_WITH_TARGETS, ToleranceRows.ALL, FeatureRows.ALL)
                .flatMap(List::stream)
                .toList();
    }

    /** Creates a row whose target is at most 90% of the {@code INCR} script's CPU time, which is a speedup of 1.11. */
    private static BenchmarkRow createCpuOverheadRow(String id, String title, Workload workload) {
        return BenchmarkRow.of(id, title, workload, Metric.ADDED_CPU).withMinSpeedup(1.11, Contender.INCR_SCRIPT);
    }

    private static Workload createRedisWorkload(Style style, int keyCount, int callerCount) {
        return Workload.of(style, keyCount, callerCount)
                .withOptions(WorkloadOption.ON_REDIS, WorkloadOption.PROGRAMMATIC);
    }
}

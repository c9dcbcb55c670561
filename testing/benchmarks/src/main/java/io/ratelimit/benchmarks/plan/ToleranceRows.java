package io.ratelimit.benchmarks.plan;

import io.ratelimit.annotation.Algorithm;
import java.time.Duration;
import java.util.List;

/** The rows for a limit with a tolerance of 1%. */
final class ToleranceRows {
    private static final Workload HTTP = BenchmarkRows.HTTP.withOptions(WorkloadOption.TOLERANCE);
    private static final Workload HTTP_ON_REDIS = HTTP.withOptions(WorkloadOption.ON_REDIS);
    private static final Workload THREADS = BenchmarkRows.MANY_KEYS.withOptions(WorkloadOption.TOLERANCE);
    private static final Workload THREE_INSTANCES = THREADS.withInstanceCount(3);

    static final List<BenchmarkRow> ALL = List.of(
            BenchmarkRow.of("http-tolerance-redis", "HTTP, Redis with a tolerance", HTTP_ON_REDIS, Metric.RATE)
                    .withMinSpeedup(1.5, Contender.INCR_SCRIPT),
            BenchmarkRow.of(
                            "http-tolerance-sql",
                            "HTTP, PostgreSQL with a tolerance, compared with exact checks",
                            HTTP.withOptions(WorkloadOption.ON_POSTGRES),
                            Metric.RATE)
                    .withMinSpeedup(1.6, Contender.BASELINE),
            BenchmarkRow.of(
                            "cpu-tolerance",
                            "CPU added per request with a tolerance, 1,500 requests/s",
                            HTTP_ON_REDIS.withCallsPerSecond(1500),
                            Metric.ADDED_CPU)
                    .withMinSpeedup(3.33, Contender.INCR_SCRIPT),
            BenchmarkRow.of(
                            "tolerance-distant",
                            "Tolerance, 10,000 keys at 1,500 calls/s, 20 ms added per round trip, p99 latency",
                            createWorkload(Workload.Style.ASYNC, 10_000, 512)
                                    .withCallsPerSecond(1500)
                                    .withOptions(WorkloadOption.HIGH_LATENCY),
                            Metric.P99_LATENCY)
                    .withBound(1000),
            BenchmarkRow.of("tolerance-rate", "Tolerance, 10,000 keys, 64 threads", THREADS, Metric.RATE)
                    .withMinSpeedup(10, BenchmarkRows.PEERS),
            BenchmarkRow.of("tolerance-rate-delaying", "Tolerance, 10,000 keys, 64 threads", THREADS, Metric.RATE)
                    .withMinSpeedup(2, Contender.BUCKET4J_DELAYING),
            BenchmarkRow.of("tolerance-instances", "Tolerance, 10,000 keys, 3 instances", THREE_INSTANCES, Metric.RATE)
                    .withMinSpeedup(10, BenchmarkRows.PEERS),
            BenchmarkRow.of(
                            "tolerance-instances-delaying",
                            "Tolerance, 10,000 keys, 3 instances",
                            THREE_INSTANCES,
                            Metric.RATE)
                    .withMinSpeedup(2, Contender.BUCKET4J_DELAYING),
            BenchmarkRow.of(
                            "tolerance-overshoot",
                            "Tolerance, 3 instances: calls allowed above a limit of 10,000",
                            createWorkload(Workload.Style.OVERSHOOT, 1, 64)
                                    .withQuota(Algorithm.TOKEN_BUCKET, 10_000, Duration.ofDays(3650))
                                    .withInstanceCount(3),
                            Metric.OVERSHOOT)
                    .withTarget(BenchmarkRow.TargetType.BOUND, 101, Contender.BUCKET4J_DELAYING),
            BenchmarkRow.of(
                    "tolerance-million", "Tolerance, 1,000,000 keys", THREADS.withKeyCount(1_000_000), Metric.RATE),
            BenchmarkRow.of(
                    "tolerance-sliding",
                    "Tolerance, sliding window of 100,000 per 10 s",
                    THREADS.withSlidingWindow(100_000, Duration.ofSeconds(10)),
                    Metric.RATE),
            BenchmarkRow.of(
                    "tolerance-one",
                    "Tolerance, one key, 3 instances",
                    THREE_INSTANCES.withKeyCount(1).withFixedWindow(2_000_000_000),
                    Metric.RATE));

    private ToleranceRows() {}

    private static Workload createWorkload(Workload.Style style, int keyCount, int callerCount) {
        return Workload.of(style, keyCount, callerCount)
                .withOptions(WorkloadOption.ON_REDIS, WorkloadOption.PROGRAMMATIC, WorkloadOption.TOLERANCE);
    }
}

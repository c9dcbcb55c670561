package io.ratelimit.benchmarks.plan;

import static io.ratelimit.benchmarks.plan.BenchmarkRows.HTTP;
import static io.ratelimit.benchmarks.plan.BenchmarkRows.KEYED;
import static io.ratelimit.benchmarks.plan.BenchmarkRows.MANY_KEYS;

import java.time.Duration;
import java.util.List;

/**
 * Rows that cover each algorithm, feature and interface, with small and large inputs. Few of these rows have a target. Their
 * purpose is to reveal a sharp drop in performance.
 */
final class FeatureRows {
    private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
    private static final int HIGH_LIMIT = 2_000_000_000;
    private static final Workload SQL_WORKLOAD =
            Workload.of(Workload.Style.THREADS, 10_000, 64).withOptions(WorkloadOption.ON_POSTGRES);

    static final List<BenchmarkRow> ALL = List.of(
            createCallRow("plain", "Token bucket, 10,000 keys", KEYED),
            createCallRow("fixed", "Fixed window", KEYED.withFixedWindow(HIGH_LIMIT)),
            createCallRow(
                    "sliding", "Sliding window with a limit of 100,000", KEYED.withSlidingWindow(100_000, TEN_SECONDS)),
            createCallRow("code", "Call through the RateLimiter bean", KEYED.withOptions(WorkloadOption.PROGRAMMATIC)),
            createCallRow("100k", "100,000 keys", KEYED.withKeyCount(100_000).withDailyLimit(1000)),
            createCallRow(
                    "million", "1,000,000 keys", KEYED.withKeyCount(1_000_000).withDailyLimit(1000)),
            createCallRow("long", "Keys of 4 KB", KEYED.withOptions(WorkloadOption.LONG_KEYS)),
            createCallRow(
                    "skewed", "Skewed keys", KEYED.withFixedWindow(HIGH_LIMIT).withOptions(WorkloadOption.SKEWED)),
            createCallRow("stacked", "Three stacked limits", KEYED.withOptions(WorkloadOption.STACKED))
                    .withMinSpeedup(0.33, Contender.BASELINE),
            createCallRow(
                    "expressions",
                    "Expressions for a list key, a condition and a cost",
                    KEYED.withOptions(WorkloadOption.EXPRESSIONS)),
            createCallRow("tier", "Tier that a bean returns", KEYED.withOptions(WorkloadOption.TIER))
                    .withMinSpeedup(0.5, Contender.BASELINE),
            createCallRow(
                    "limit-from",
                    "Limit that a limitFrom expression returns",
                    KEYED.withOptions(WorkloadOption.LIMIT_FROM)),
            createCallRow("lockout", "Limit with lockouts", KEYED.withOptions(WorkloadOption.LOCKOUT)),
            createCallRow(
                    "month-100k",
                    "Calendar month, 100,000 keys",
                    KEYED.withKeyCount(100_000).withFixedWindow(HIGH_LIMIT).withOptions(WorkloadOption.MONTHLY)),
            createCallRow(
                    "adaptive", "Healthy adaptive limit with shareBy", KEYED.withOptions(WorkloadOption.ADAPTIVE)),
            createCallRow(
                    "mono-leases",
                    "Method that returns a Mono, with a concurrency limit",
                    KEYED.withOptions(WorkloadOption.MONO, WorkloadOption.CONCURRENT)),
            createCallRow(
                    "count-when", "countWhen that refunds every permit", KEYED.withOptions(WorkloadOption.COUNT_WHEN)),
            createCallRow(
                    "fallback",
                    "Rejected call with a fallback method",
                    KEYED.withAllCallsRejected().withOptions(WorkloadOption.FALLBACK)),
            createCallRow(
                    "watched",
                    "Rejected call with metrics and the actuator",
                    KEYED.withAllCallsRejected().withOptions(WorkloadOption.METRICS)),
            createCallRow("mono", "Method that returns a Mono", KEYED.withOptions(WorkloadOption.MONO)),
            createCallRow(
                    "future", "Method that returns a CompletableFuture", KEYED.withOptions(WorkloadOption.FUTURE)),
            createRedisRow("plain", "Token bucket, 10,000 keys", MANY_KEYS),
            createRedisRow("fixed", "Fixed window", MANY_KEYS.withFixedWindow(HIGH_LIMIT)),
            createRedisRow(
                    "million",
                    "1,000,000 keys",
                    MANY_KEYS.withKeyCount(1_000_000).withDailyLimit(1000)),
            createRedisRow("long", "Keys of 4 KB", MANY_KEYS.withOptions(WorkloadOption.LONG_KEYS)),
            createRedisRow(
                    "skewed",
                    "Skewed keys, 3 instances",
                    MANY_KEYS
                            .withFixedWindow(HIGH_LIMIT)
                            .withOptions(WorkloadOption.SKEWED)
                            .withInstanceCount(3)),
            createRedisRow(
                    "stacked",
                    "Annotated call with three stacked limits",
                    createAnnotatedRedisWorkload(WorkloadOption.STACKED)),
            createRedisRow(
                    "count-when",
                    "countWhen that refunds every permit",
                    createAnnotatedRedisWorkload(WorkloadOption.COUNT_WHEN)),
            createRedisRow(
                    "delayed", "1 ms added to each round trip", MANY_KEYS.withOptions(WorkloadOption.MEDIUM_LATENCY)),
            createRedisRow(
                    "prefetch",
                    "Prefetch, skewed keys, 3 instances",
                    MANY_KEYS
                            .withFixedWindow(HIGH_LIMIT)
                            .withOptions(WorkloadOption.SKEWED, WorkloadOption.PREFETCH)
                            .withInstanceCount(3)),
            createSqlRow(
                    "month",
                    "Calendar month with settled costs",
                    SQL_WORKLOAD
                            .withFixedWindow(HIGH_LIMIT)
                            .withOptions(WorkloadOption.MONTHLY, WorkloadOption.SETTLED)),
            createSqlRow(
                    "leases",
                    "Acquire and release a concurrency permit",
                    SQL_WORKLOAD.withOptions(WorkloadOption.CONCURRENT)),
            createSqlRow(
                    "prefetch",
                    "Prefetch, skewed keys",
                    SQL_WORKLOAD
                            .withFixedWindow(HIGH_LIMIT)
                            .withOptions(WorkloadOption.SKEWED, WorkloadOption.PREFETCH)),
            createWebRow("servlet-path", "Spring MVC: one path limit", HTTP.withOptions(WorkloadOption.ONE_PATH)),
            createWebRow("servlet-paths", "Spring MVC: 500 path limits", HTTP.withOptions(WorkloadOption.MANY_PATHS)),
            createWebRow(
                    "servlet-metered",
                    "Spring MVC: one path limit, calendar month with settled costs",
                    HTTP.withFixedWindow(HIGH_LIMIT)
                            .withOptions(WorkloadOption.ONE_PATH, WorkloadOption.MONTHLY, WorkloadOption.SETTLED)),
            createWebRow(
                    "servlet-leases",
                    "Spring MVC: one concurrency limit on a path",
                    HTTP.withOptions(WorkloadOption.ONE_PATH, WorkloadOption.CONCURRENT)),
            createWebRow(
                    "servlet-refused",
                    "Spring MVC: one path limit, all requests rejected",
                    HTTP.withAllCallsRejected().withOptions(WorkloadOption.ONE_PATH)),
            createWebRow(
                    "servlet-actuator-read", "Actuator: read a bucket", HTTP.withOptions(WorkloadOption.ACTUATOR_READ)),
            createWebRow(
                    "servlet-actuator-write",
                    "Actuator: override the limit of a key",
                    HTTP.withOptions(WorkloadOption.ACTUATOR_WRITE)),
            createWebRow("servlet-api", "Management API: /check", HTTP.withOptions(WorkloadOption.API_CHECK)),
            createWebRow("webflux-annotated", "WebFlux: annotated handler", HTTP.withOptions(WorkloadOption.WEBFLUX))
                    .withMinSpeedup(0.9, Contender.NO_LIMITER),
            createWebRow(
                    "webflux-paths",
                    "WebFlux: 500 path limits",
                    HTTP.withOptions(WorkloadOption.WEBFLUX, WorkloadOption.MANY_PATHS)),
            createWebRow(
                    "webflux-redis",
                    "WebFlux: one path limit on Redis",
                    HTTP.withOptions(WorkloadOption.WEBFLUX, WorkloadOption.ONE_PATH, WorkloadOption.ON_REDIS)));

    private FeatureRows() {}

    private static Workload createAnnotatedRedisWorkload(WorkloadOption option) {
        return Workload.of(Workload.Style.THREADS, 10_000, 64).withOptions(WorkloadOption.ON_REDIS, option);
    }

    private static BenchmarkRow createCallRow(String id, String title, Workload workload) {
        return BenchmarkRow.of("call-" + id, title, workload, Metric.CALL_TIME);
    }

    private static BenchmarkRow createRedisRow(String id, String title, Workload workload) {
        return BenchmarkRow.of("shared-" + id, title, workload, Metric.RATE);
    }

    private static BenchmarkRow createSqlRow(String id, String title, Workload workload) {
        return BenchmarkRow.of("postgres-" + id, title, workload, Metric.RATE);
    }

    private static BenchmarkRow createWebRow(String id, String title, Workload workload) {
        return BenchmarkRow.of(id, title, workload, Metric.RATE);
    }
}

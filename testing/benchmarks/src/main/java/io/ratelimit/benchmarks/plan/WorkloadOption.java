package io.ratelimit.benchmarks.plan;

import java.util.stream.Stream;

/**
 * A deviation from the default workload, which is an allowed call to an annotated method, with short keys and the
 * memory store.
 */
public enum WorkloadOption {
    ON_REDIS,
    /** This starter uses Jedis. Requires {@link #ON_REDIS}. */
    JEDIS,
    ON_POSTGRES,
    /**
     * The buckets are exhausted before the measurement, so every call is rejected. Without this option, the limit must
     * be high enough to allow every call.
     */
    REJECTED,
    /** The calls go through the {@code RateLimiter} bean instead of an annotated method. */
    PROGRAMMATIC,
    LONG_KEYS,
    /** Each key is selected with a probability that is inversely proportional to its rank. */
    SKEWED,
    /** Adds 0.5 ms to each Redis round trip. */
    LOW_LATENCY,
    /** Adds 1 ms to each Redis round trip. */
    MEDIUM_LATENCY,
    /** Adds 20 ms to each Redis round trip. */
    HIGH_LATENCY,
    PREFETCH,
    /** The limit has a tolerance of 1%. */
    TOLERANCE,
    /** Each caller is a virtual thread. */
    VIRTUAL_THREADS,
    CLUSTER,

    STACKED,
    /** The key, the condition and the cost are expressions that require SpEL evaluation. */
    EXPRESSIONS,
    TIER,
    /** Each caller's limit comes from an expression. */
    LIMIT_FROM,
    LOCKOUT,
    /** A {@code countWhen} expression refunds every permit. */
    COUNT_WHEN,
    /** Each call reserves ten permits, and settles at an actual cost of seven. */
    SETTLED,
    /** The limit is a concurrency limit, and each call completes immediately. */
    CONCURRENT,
    /** The limit is adaptive, and is shared among the keys as the built-in overload limit is among callers. */
    ADAPTIVE,
    /** The fixed window is a calendar month. */
    MONTHLY,
    /** The calls go through the HTTP client interceptor, with a stub response. */
    OUTBOUND,
    /** The request goes to a host that has no limit. Requires {@link #OUTBOUND}. */
    OTHER_HOST,
    FALLBACK,
    MONO,
    FUTURE,

    /** Enables a Prometheus registry, and the actuator's tracking of the most rejected keys. */
    METRICS,
    /** Enables the console, which records traffic statistics for each call. */
    CONSOLE,
    NO_OP_LISTENER,
    BLOCKED_LISTENER,
    ONE_OVERRIDE,
    MANY_OVERRIDES,

    WEBFLUX,
    ONE_PATH,
    MANY_PATHS,
    ACTUATOR_READ,
    ACTUATOR_WRITE,
    API_CHECK;

    /** Returns the options that replace this option in the workload of {@link Contender#BASELINE}. */
    Stream<WorkloadOption> getBaselineOptions() {
        return switch (this) {
            case METRICS, CONSOLE, SETTLED, MONTHLY, TOLERANCE, STACKED, TIER -> Stream.empty();
            case BLOCKED_LISTENER -> Stream.of(NO_OP_LISTENER);
            case MANY_OVERRIDES -> Stream.of(ONE_OVERRIDE);
            default -> Stream.of(this);
        };
    }
}

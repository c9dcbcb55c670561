package io.ratelimit.benchmarks.plan;

import io.ratelimit.annotation.Algorithm;
import java.io.Serializable;
import java.time.Duration;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The load that is applied to every contender. Each call uses a randomly selected key.
 *
 * @param callerCount the number of concurrent calls across all instances
 * @param instanceCount the number of limiter instances that share the limit, each with its own connections, threads
 *     and caches
 * @param callsPerSecond the call rate, or 0 for an unlimited rate
 */
public record Workload(
        Style style,
        int keyCount,
        int callerCount,
        int instanceCount,
        int callsPerSecond,
        Algorithm algorithm,
        int limit,
        Duration window,
        Set<WorkloadOption> options)
        implements Serializable {
    /** The method of making and measuring the calls. */
    public enum Style {
        /** JMH makes the calls, with one thread per caller. */
        JMH,
        /** Each caller is a thread that makes blocking calls. */
        THREADS,
        /** One thread makes asynchronous calls, with one pending future per caller. */
        ASYNC,
        /** Each caller is a {@code wrk} connection. */
        HTTP,
        /** Each round starts a web application in a new JVM. */
        STARTUP,
        /** The heap usage is measured before and after one call per key. */
        HEAP,
        /** One key is called at a constant rate, and one instance has a higher latency to Redis. */
        REMOTE_INSTANCE,
        /** The calls are made while the Redis process is suspended. */
        OUTAGE,
        /** The calls are made while one pending write per key is flushed after an outage. */
        BACKLOG,
        /** Each round sends three times the limit to one key, and counts the allowed calls. */
        OVERSHOOT,
        /** A single round makes one call per key in a JVM with a 256 MB heap. */
        KEY_FLOOD
    }

    /**
     * Creates a workload with a token bucket that refills one permit per second. At that rate, a bucket in use is never
     * exhausted, and never refills completely and expires.
     */
    static Workload of(Style style, int keyCount, int callerCount) {
        return new Workload(
                style, keyCount, callerCount, 1, 0, Algorithm.TOKEN_BUCKET, 86_400, Duration.ofDays(1), Set.of());
    }

    public boolean hasOption(WorkloadOption option) {
        return options.contains(option);
    }

    /** Returns the delay that is added to each Redis round trip. */
    public Duration getNetworkDelay() {
        return Duration.ofNanos(
                hasOption(WorkloadOption.LOW_LATENCY)
                        ? 500_000
                        : hasOption(WorkloadOption.MEDIUM_LATENCY)
                                ? 1_000_000
                                : hasOption(WorkloadOption.HIGH_LATENCY) ? 20_000_000 : 0);
    }

    Workload withOptions(WorkloadOption... additionalOptions) {
        return replaceOptions(Stream.concat(options.stream(), Stream.of(additionalOptions)));
    }

    public Workload toBaseline() {
        return replaceOptions(options.stream().flatMap(WorkloadOption::getBaselineOptions));
    }

    private Workload replaceOptions(Stream<WorkloadOption> newOptions) {
        return new Workload(
                style,
                keyCount,
                callerCount,
                instanceCount,
                callsPerSecond,
                algorithm,
                limit,
                window,
                newOptions.collect(Collectors.toSet()));
    }

    Workload withKeyCount(int newKeyCount) {
        return new Workload(
                style, newKeyCount, callerCount, instanceCount, callsPerSecond, algorithm, limit, window, options);
    }

    Workload withInstanceCount(int newInstanceCount) {
        return new Workload(
                style, keyCount, callerCount, newInstanceCount, callsPerSecond, algorithm, limit, window, options);
    }

    Workload withCallsPerSecond(int newCallsPerSecond) {
        return new Workload(
                style, keyCount, callerCount, instanceCount, newCallsPerSecond, algorithm, limit, window, options);
    }

    Workload withQuota(Algorithm newAlgorithm, int permits, Duration newWindow) {
        return new Workload(
                style, keyCount, callerCount, instanceCount, callsPerSecond, newAlgorithm, permits, newWindow, options);
    }

    public Workload withDailyLimit(int permits) {
        return withQuota(algorithm, permits, Duration.ofDays(1));
    }

    Workload withSlidingWindow(int permits, Duration newWindow) {
        return withQuota(Algorithm.SLIDING_WINDOW, permits, newWindow);
    }

    /** Returns a copy with a fixed window of ten years, so that no permit is replenished during a run. */
    Workload withFixedWindow(int permits) {
        return withQuota(Algorithm.FIXED_WINDOW, permits, Duration.ofDays(3650));
    }

    Workload withAllCallsRejected() {
        return withDailyLimit(1).withOptions(WorkloadOption.REJECTED);
    }

    /**
     * Returns a workload for verifying a contender's accuracy. It has a daily limit of {@code permits}, and omits the
     * options that change how permits are counted.
     */
    public Workload toAccuracyCheck(int permits) {
        return withDailyLimit(permits)
                .withKeyCount(Math.min(2, keyCount))
                .replaceOptions(options.stream()
                        .filter(Set.of(
                                WorkloadOption.ON_REDIS,
                                WorkloadOption.JEDIS,
                                WorkloadOption.CLUSTER,
                                WorkloadOption.OUTBOUND,
                                WorkloadOption.ON_POSTGRES,
                                WorkloadOption.PROGRAMMATIC,
                                WorkloadOption.MONO,
                                WorkloadOption.FUTURE,
                                WorkloadOption.STACKED)::contains));
    }
}

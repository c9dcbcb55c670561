package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.plan.Contender;
import io.ratelimit.benchmarks.plan.Workload;
import java.io.Serializable;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** A command that is sent to a contender's JVM. */
public sealed interface Job extends Serializable {

    /**
     * Verifies that the contender enforces a limit exactly, then starts its instances and initializes their buckets.
     */
    record Open(Contender contender, Workload workload, int redisPort) implements Job {}

    /** Runs the open workload without measuring it, until the JIT compiler is idle or {@code maxDuration} has passed. */
    record WarmUp(Duration maxDuration) implements Job {}

    /**
     * Runs one round of the open workload.
     *
     * @param profilePath the output file for a flight recording of the round, or null for no recording
     */
    record Round(Duration duration, @Nullable String profilePath) implements Job {}

    /** Stops the instances, so that they use no resources while the next contender is measured. */
    record Close() implements Job {}
}

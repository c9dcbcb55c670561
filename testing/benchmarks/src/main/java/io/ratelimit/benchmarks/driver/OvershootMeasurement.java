package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.plan.Metric;
import java.time.Duration;
import java.util.Map;

/** Measures how many calls a contender allows above the limit. Each round sends three times the limit to a new key. */
final class OvershootMeasurement implements Measurement {
    private final Trial trial;
    private final int limit;
    private int roundCount;

    OvershootMeasurement(Job.Open job) throws Exception {
        trial = Trial.createInitialized(job);
        limit = job.workload().limit();
    }

    @Override
    public Sample measureRound(Duration duration) throws Exception {
        String key = "overshoot-" + roundCount++;
        int callCount = 3 * limit;
        return new Sample(
                callCount, Map.of(Metric.OVERSHOOT, (double) trial.countAllowed(callCount, _ -> key) - limit));
    }

    /** Waits for the JIT compiler, because the overshoot depends on the rate of the calls. */
    @Override
    public void warmUp(Duration maxDuration) throws Exception {
        JitCompiler.runUntilIdle(() -> measureRound(JitCompiler.WARM_UP_ROUND), maxDuration);
    }

    @Override
    public void close() {
        trial.close();
    }
}

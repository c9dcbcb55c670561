package io.ratelimit.benchmarks.driver;

import static java.util.Objects.requireNonNull;

import io.ratelimit.benchmarks.plan.Metric;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.profile.GCProfiler;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.TimeValue;
import org.openjdk.jmh.runner.options.VerboseMode;

/**
 * Runs one JMH iteration. JMH does not fork, because this JVM is dedicated to the contender and has to keep its
 * JIT-compiled code between rounds.
 */
@State(Scope.Thread)
public class CallBenchmark {

    /** The trial to measure. The field is static because JMH instantiates this class with no arguments. */
    private static @Nullable Trial currentTrial;

    private final Trial trial = requireNonNull(currentTrial);

    /** Executes one call. The trial verifies the decision, so the JIT compiler cannot eliminate the call. */
    @Benchmark
    public void call() {
        trial.executeCall();
    }

    static Sample runIteration(Trial trial, int threadCount, Duration duration) throws RunnerException {
        currentTrial = trial;
        RunResult result = new Runner(new OptionsBuilder()
                        .include(CallBenchmark.class.getName())
                        .forks(0)
                        .threads(threadCount)
                        .mode(Mode.AverageTime)
                        .timeUnit(TimeUnit.NANOSECONDS)
                        .warmupIterations(0)
                        .measurementIterations(1)
                        .measurementTime(TimeValue.milliseconds(duration.toMillis()))
                        .addProfiler(GCProfiler.class)
                        .shouldFailOnError(true)
                        .verbosity(VerboseMode.SILENT)
                        .build())
                .runSingle();
        return new Sample(
                result.getBenchmarkResults().iterator().next().getMetadata().getMeasurementOps(),
                Map.of(
                        Metric.CALL_TIME, result.getPrimaryResult().getScore(),
                        Metric.ALLOCATION,
                                requireNonNull(result.getSecondaryResults().get("gc.alloc.rate.norm"))
                                        .getScore()));
    }
}

package io.ratelimit.benchmarks.driver;

import java.io.IOException;
import java.time.Duration;

/** Measures one contender under one workload. Throws an exception if the contender counts permits incorrectly. */
interface Measurement extends AutoCloseable {
    static Measurement open(Job.Open job) throws Exception {
        return switch (job.workload().style()) {
            case HTTP -> new HttpMeasurement(job);
            case STARTUP -> new StartupMeasurement(job);
            case REMOTE_INSTANCE -> new RemoteInstanceMeasurement(job);
            case OUTAGE -> new OutageMeasurement(job);
            case BACKLOG -> new BacklogMeasurement(job);
            case KEY_FLOOD -> duration -> HeapMeasurement.measureAfterKeyFlood(job);
            case OVERSHOOT -> new OvershootMeasurement(job);
            default -> Trial.createInitialized(job);
        };
    }

    Sample measureRound(Duration duration) throws Exception;

    /** Runs one round. A measurement of steady-state speed overrides this method to wait for the JIT compiler. */
    default void warmUp(Duration maxDuration) throws Exception {
        measureRound(JitCompiler.WARM_UP_ROUND);
    }

    @Override
    default void close() throws IOException {}
}

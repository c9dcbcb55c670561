package io.ratelimit.benchmarks.driver;

import static org.awaitility.Awaitility.await;

import io.ratelimit.benchmarks.contender.Limiter;
import io.ratelimit.benchmarks.contender.StarterLimiter;
import io.ratelimit.benchmarks.plan.Metric;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.fixtures.RedisProcess;
import java.io.IOException;
import java.time.Duration;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.SynchronizedHistogram;
import org.springframework.util.Assert;

/** Suspends and resumes a dedicated Redis process under light load, and measures the latency and the recovery time. */
final class OutageMeasurement implements Measurement {
    private static final long PAUSE_NANOS = 1_000_000;
    private static final Duration RECOVERY_TIMEOUT = Duration.ofSeconds(30);

    private final RedisProcess redis = RedisProcess.startWith();
    private final Workload workload;
    private final StarterLimiter limiter;

    OutageMeasurement(Job.Open job) throws IOException {
        workload = job.workload();
        limiter = new StarterLimiter(workload, redis.getPort());
    }

    @Override
    public Sample measureRound(Duration duration) throws Exception {
        Histogram allLatencies = new SynchronizedHistogram(2);
        Histogram degradedLatencies = new SynchronizedHistogram(2);
        long deadlineNanos = System.nanoTime() + duration.toNanos();
        redis.suspendProcess();
        Trial.runOnThreads(workload.callerCount(), () -> {
            for (int callIndex = 0; System.nanoTime() - deadlineNanos < 0; callIndex++) {
                boolean degraded = limiter.isDegraded();
                long startNanos = System.nanoTime();
                Assert.state(
                        limiter.tryAcquire(Limiter.formatKey(callIndex % workload.keyCount())),
                        "Wrong count: a call was rejected during the outage");
                long latencyNanos = System.nanoTime() - startNanos;
                allLatencies.recordValue(latencyNanos);
                if (degraded) {
                    degradedLatencies.recordValue(latencyNanos);
                }
                LockSupport.parkNanos(PAUSE_NANOS);
            }
            return true;
        });
        Assert.state(
                degradedLatencies.getTotalCount() > 0, "The limiter never reported degraded=true during the outage");

        redis.resumeProcess();
        long resumedAtNanos = System.nanoTime();
        await().pollInterval(Duration.ofMillis(5)).atMost(RECOVERY_TIMEOUT).until(() -> !limiter.isDegraded());
        Map<Metric, Double> metrics = new EnumMap<>(LoadGenerator.computePercentiles(degradedLatencies));
        metrics.put(Metric.RECOVERY_TIME, (System.nanoTime() - resumedAtNanos) / 1e6);
        metrics.put(Metric.MAX_LATENCY, allLatencies.getMaxValue() / 1e6);
        return new Sample(allLatencies.getTotalCount(), metrics);
    }

    @Override
    public void close() {
        limiter.close();
        redis.close();
    }
}

package io.ratelimit.benchmarks.driver;

import static org.awaitility.Awaitility.await;

import io.lettuce.core.api.sync.RedisCommands;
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
import java.util.stream.IntStream;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.SynchronizedHistogram;
import org.springframework.util.Assert;

/**
 * Acquires a permit for each key while Redis is suspended. Then resumes Redis, and measures the latency of new checks
 * while the pending writes are flushed.
 */
final class BacklogMeasurement implements Measurement {

    private static final long PAUSE_NANOS = 1_000_000;

    private final RedisProcess redis = RedisProcess.startWith();
    private final Workload workload;
    private final StarterLimiter limiter;
    private int roundCount;

    BacklogMeasurement(Job.Open job) throws IOException {
        workload = job.workload();
        limiter = new StarterLimiter(workload, redis.getPort());
    }

    @Override
    public Sample measureRound(Duration duration) throws Exception {
        redis.suspendProcess();
        await().until(limiter::isDegraded);
        IntStream.range(0, workload.keyCount()).forEach(keyIndex -> limiter.tryAcquire(Limiter.formatKey(keyIndex)));
        roundCount++;

        Histogram liveLatencies = new SynchronizedHistogram(2);
        redis.resumeProcess();
        long resumedAtNanos = System.nanoTime();
        Trial.runOnThreads(workload.callerCount(), () -> {
            for (int callIndex = 0; limiter.isDegraded(); callIndex++) {
                long startNanos = System.nanoTime();
                limiter.tryAcquire("live-" + callIndex % 1000);
                liveLatencies.recordValue(System.nanoTime() - startNanos);
                LockSupport.parkNanos(PAUSE_NANOS);
            }
            return true;
        });
        Map<Metric, Double> metrics = new EnumMap<>(LoadGenerator.computePercentiles(liveLatencies));
        metrics.put(Metric.RECOVERY_TIME, (System.nanoTime() - resumedAtNanos) / 1e6);

        long storedKeyCount = redis.runCommands(RedisCommands::dbsize);
        long remaining = limiter.getRemaining(Limiter.formatKey(0));
        Assert.state(
                storedKeyCount > workload.keyCount() && remaining == workload.limit() - roundCount,
                () -> "Not all pending writes were flushed: storedKeyCount=%d remaining=%d roundCount=%d"
                        .formatted(storedKeyCount, remaining, roundCount));
        return new Sample(liveLatencies.getTotalCount(), metrics);
    }

    @Override
    public void close() {
        limiter.close();
        redis.close();
    }
}

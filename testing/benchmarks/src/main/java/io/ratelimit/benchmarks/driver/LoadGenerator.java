package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.plan.Metric;
import java.time.Duration;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.SynchronizedHistogram;
import org.jspecify.annotations.Nullable;

/** Generates one round of closed-loop load: each caller starts its next call when its previous call completes. */
final class LoadGenerator {

    /**
     * The initial period in which calls are not timed. It lets the threads start, and the caches warm up again after
     * the idle time between rounds.
     */
    private static final Duration RAMP_UP = Duration.ofMillis(250);

    private static final int SIGNIFICANT_DIGITS = 2;

    private final Trial trial;
    private final long measureStartNanos;
    private final long measureEndNanos;
    private final LongAdder totalCallCount = new LongAdder();

    LoadGenerator(Trial trial, Duration duration) {
        this.trial = trial;
        measureStartNanos = System.nanoTime() + RAMP_UP.toNanos();
        measureEndNanos = measureStartNanos + duration.toNanos();
    }

    Sample runBlockingLoad(int threadCount, ThreadFactory threadFactory) throws Exception {
        CountDownLatch startLatch = new CountDownLatch(threadCount);
        Histogram mergedLatencies = new Histogram(SIGNIFICANT_DIGITS);
        Trial.runOnThreads(threadCount, threadFactory, () -> {
                    startLatch.countDown();
                    startLatch.await();
                    return callUntilDone();
                })
                .forEach(mergedLatencies::add);
        return buildSample(mergedLatencies);
    }

    private Histogram callUntilDone() {
        Histogram latencies = new Histogram(SIGNIFICANT_DIGITS);
        long callCount = 0;
        for (long startNanos = System.nanoTime(); startNanos - measureEndNanos < 0; callCount++) {
            trial.executeCall();
            startNanos = recordLatency(startNanos, latencies);
        }
        totalCallCount.add(callCount);
        return latencies;
    }

    /** Runs the round with asynchronous calls. If {@code callsPerSecond} is 0, the call rate is unlimited. */
    Sample runAsyncLoad(int maxPendingCalls, int callsPerSecond) throws InterruptedException {
        Histogram latencies = new SynchronizedHistogram(SIGNIFICANT_DIGITS);
        Semaphore pendingCallPermits = new Semaphore(maxPendingCalls);
        AtomicReference<@Nullable Throwable> lastFailure = new AtomicReference<>();
        while (System.nanoTime() - measureEndNanos < 0) {
            if (callsPerSecond > 0) {
                LockSupport.parkNanos(measureStartNanos
                        - RAMP_UP.toNanos()
                        + totalCallCount.sum() * 1_000_000_000 / callsPerSecond
                        - System.nanoTime());
            }
            pendingCallPermits.acquire();
            long startNanos = System.nanoTime();
            totalCallCount.increment();
            trial.executeCallAsync().whenComplete((result, failure) -> {
                if (failure != null) {
                    lastFailure.set(failure);
                }
                recordLatency(startNanos, latencies);
                pendingCallPermits.release();
            });
        }
        pendingCallPermits.acquire(maxPendingCalls);
        if (lastFailure.get() != null) {
            throw new IllegalStateException("A call failed", lastFailure.get());
        }
        return buildSample(latencies);
    }

    /**
     * Records the latency of a call if the call completed within the measurement interval. Returns the current
     * {@link System#nanoTime()}.
     */
    private long recordLatency(long startNanos, Histogram latencies) {
        long now = System.nanoTime();
        if (now - measureStartNanos >= 0 && now - measureEndNanos < 0) {
            latencies.recordValue(now - startNanos);
        }
        return now;
    }

    private Sample buildSample(Histogram latencies) {
        if (latencies.getTotalCount() == 0) {
            throw new IllegalStateException("No call completed within the round. Increase --time");
        }
        Map<Metric, Double> metrics = new EnumMap<>(computePercentiles(latencies));
        metrics.put(Metric.RATE, latencies.getTotalCount() * 1e9 / (measureEndNanos - measureStartNanos));
        return new Sample(totalCallCount.sum(), metrics);
    }

    static Map<Metric, Double> computePercentiles(Histogram latencyNanos) {
        return Map.of(
                Metric.MEDIAN_LATENCY,
                latencyNanos.getValueAtPercentile(50) / 1e3,
                Metric.P99_LATENCY,
                latencyNanos.getValueAtPercentile(99) / 1e3);
    }
}

package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.contender.Limiter;
import io.ratelimit.benchmarks.contender.StarterLimiter;
import io.ratelimit.fixtures.LatencyProxy;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.SynchronizedHistogram;
import org.springframework.util.Assert;

/**
 * Calls the instances in round-robin order with one key, at a constant rate. Measures the latency of the one instance
 * that has 2 ms added to each Redis round trip.
 */
final class RemoteInstanceMeasurement implements Measurement {
    private static final long NANOS_PER_CALL = 100_000;
    private static final String KEY = "busy";

    private final LatencyProxy delayProxy;
    private final List<Limiter> instances = new ArrayList<>();
    private long expectedRemaining;

    RemoteInstanceMeasurement(Job.Open job) throws Exception {
        delayProxy = new LatencyProxy(job.redisPort(), Duration.ofMillis(2));
        for (int i = 0; i < job.workload().instanceCount(); i++) {
            instances.add(
                    Limiter.open(job.contender(), job.workload(), i == 0 ? delayProxy.getPort() : job.redisPort()));
        }
        expectedRemaining = job.workload().limit();
        // Warms up the JVM. A cold JVM cannot sustain the call rate, so queued calls would time out.
        for (int callIndex = 0; callIndex < 30_000; callIndex++, expectedRemaining--) {
            instances
                    .get(1 + callIndex % (instances.size() - 1))
                    .tryAcquireAsync(KEY)
                    .join();
        }
    }

    @Override
    public Sample measureRound(Duration duration) {
        Histogram remoteLatencies = new SynchronizedHistogram(2);
        List<CompletableFuture<Boolean>> calls = new ArrayList<>();
        long startNanos = System.nanoTime();
        for (int callIndex = 0; callIndex < duration.toNanos() / NANOS_PER_CALL; callIndex++) {
            // Latency is measured from the scheduled start time, so that it includes any stall of this thread.
            long scheduledNanos = startNanos + callIndex * NANOS_PER_CALL;
            while (scheduledNanos - System.nanoTime() > 0) {
                LockSupport.parkNanos(scheduledNanos - System.nanoTime());
            }
            CompletableFuture<Boolean> decision =
                    instances.get(callIndex % instances.size()).tryAcquireAsync(KEY);
            calls.add(
                    callIndex % instances.size() != 0
                            ? decision
                            : decision.whenComplete((allowed, failure) ->
                                    remoteLatencies.recordValue(System.nanoTime() - scheduledNanos)));
        }
        expectedRemaining -= calls.stream().filter(CompletableFuture::join).count();
        instances.forEach(Limiter::verifyNoStoreFailures);
        long actualRemaining = ((StarterLimiter) instances.getFirst()).getRemaining(KEY);
        Assert.state(
                actualRemaining == expectedRemaining,
                () -> "Wrong count: remaining is " + actualRemaining + ", expected " + expectedRemaining);
        return new Sample(calls.size(), LoadGenerator.computePercentiles(remoteLatencies));
    }

    @Override
    public void close() throws IOException {
        instances.forEach(Limiter::close);
        delayProxy.close();
    }
}

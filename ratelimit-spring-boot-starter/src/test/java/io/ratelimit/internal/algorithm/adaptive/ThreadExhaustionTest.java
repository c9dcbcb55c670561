package io.ratelimit.internal.algorithm.adaptive;

import static io.ratelimit.internal.algorithm.adaptive.OverloadSimulation.MILLISECOND_NANOS;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.model.CallSample;
import io.ratelimit.internal.model.ThreadUsage;
import java.util.ArrayDeque;
import java.util.Queue;
import org.junit.jupiter.api.Test;

/** Tests a service whose latency does not depend on its load, so that only its server's 200 threads limit it. */
class ThreadExhaustionTest {
    private static final CallSample SAMPLE = new CallSample("handler", CallSample.Kind.SUCCESS);

    private final LimitEstimator estimator = new LimitEstimator(0);
    private final Queue<Long> admissionTimes = new ArrayDeque<>();
    private long latencyNanos = 100 * MILLISECOND_NANOS;
    private long now;

    /** Keeps up to {@code concurrency} calls running, and returns the last limit. */
    private long runCalls(int concurrency, int threadDemand, long durationMillis) {
        long limit = 0;
        for (long endsAt = now + durationMillis * MILLISECOND_NANOS; now < endsAt; now += latencyNanos / concurrency) {
            while (!admissionTimes.isEmpty() && admissionTimes.peek() + latencyNanos <= now) {
                estimator.recordRelease(1, SAMPLE, admissionTimes.remove(), now);
            }
            limit = estimator.computeLimit(1, Integer.MAX_VALUE, new ThreadUsage(200, threadDemand), now);
            if (admissionTimes.size() < limit) {
                estimator.recordAcquisition(1, now);
                admissionTimes.add(now);
            }
        }
        return limit;
    }

    @Test
    void persistentServerQueueLeavesThreadsForRejections() {
        runCalls(100, 100, 2000);
        assertThat(runCalls(200, 500, 900)).isEqualTo(Integer.MAX_VALUE);
        assertThat(runCalls(200, 500, 3000)).isBetween(120L, 175L);
    }

    @Test
    void overloadWithIdlePermitsContinuesWhileManyCallsWait() {
        runCalls(200, 500, 3000);
        for (int i = 0; i < 50; i++) {
            estimator.recordDemand(0, 1000, now);
            runCalls(20, 20, 100);
        }
        assertThat(estimator.isOverloaded()).isTrue();

        runCalls(20, 20, 3000);

        assertThat(estimator.isOverloaded()).isFalse();
    }

    @Test
    void busyPoolWithoutLongQueueIsHealthy() {
        assertThat(runCalls(200, 210, 10_000)).isEqualTo(Integer.MAX_VALUE);
    }

    @Test
    void threadsThatOtherCallsExhaustCauseNoOverload() {
        assertThat(runCalls(10, 500, 10_000)).isEqualTo(Integer.MAX_VALUE);
    }

    @Test
    void backlogOfStallIsGivenTimeToDrain() {
        runCalls(140, 140, 2000);
        now += 600 * MILLISECOND_NANOS;
        assertThat(runCalls(200, 500, 1800)).isEqualTo(Integer.MAX_VALUE);
    }

    @Test
    void latencyUnderServerQueueDoesNotRaiseLimit() {
        latencyNanos = 10 * MILLISECOND_NANOS;
        runCalls(4, 4, 2000);
        latencyNanos = 250 * MILLISECOND_NANOS;
        runCalls(100, 1000, 2000);
        assertThat(estimator.isOverloaded()).isTrue();

        // The threads that reject the server's backlog leave the admitted calls little CPU time.
        assertThat(runCalls(100, 1000, 20_000)).isBetween(2L, 6L);
    }
}

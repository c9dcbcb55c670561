package io.ratelimit.internal.algorithm.adaptive;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.model.CallSample;
import io.ratelimit.internal.model.ThreadUsage;
import java.util.ArrayDeque;
import java.util.Deque;
import org.junit.jupiter.api.Test;

class LimitEstimatorTest {
    private static final long LATENCY_NANOS = 10_000_000;
    private static final CallSample SUCCESS = new CallSample("handler", CallSample.Kind.SUCCESS);

    private final LimitEstimator estimator = new LimitEstimator(0);
    private final Deque<Long> admissionTimes = new ArrayDeque<>();
    private long now;

    /** Offers {@code callCount} calls to a service with one slot, and then completes its oldest call. */
    private void offerCalls(int callCount) {
        for (int i = 0; i < callCount; i++) {
            if (admissionTimes.size() < estimator.computeLimit(1, Long.MAX_VALUE, ThreadUsage.UNBOUNDED, now)) {
                estimator.recordAcquisition(1, now);
                admissionTimes.add(now);
            }
        }
        now += LATENCY_NANOS;
        estimator.recordRelease(1, SUCCESS, admissionTimes.remove(), now);
    }

    private void drainLongBacklog() {
        for (int i = 0; i < 100; i++) {
            offerCalls(1);
        }
        offerCalls(400);
        while (admissionTimes.size() > 5) {
            offerCalls(3);
        }
        assertThat(estimator.isOverloaded()).isTrue();
    }

    @Test
    void minLimitRaisesTheEstimateUpToTheCeiling() {
        drainLongBacklog();

        assertThat(estimator.computeLimit(20, 100, ThreadUsage.UNBOUNDED, now)).isEqualTo(20);
        assertThat(estimator.computeLimit(20, 10, ThreadUsage.UNBOUNDED, now)).isEqualTo(10);
    }

    @Test
    void overloadContinuesIfEveryCallIsRejectedWhileLongBacklogDrains() {
        drainLongBacklog();

        admissionTimes.forEach(admittedAt -> estimator.recordRelease(1, SUCCESS, admittedAt, now));

        assertThat(estimator.computeLimit(1, Long.MAX_VALUE, ThreadUsage.UNBOUNDED, now))
                .isLessThan(5);
    }
}

package io.ratelimit.internal.algorithm.adaptive;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class RecoveryDetectorTest {
    private static final long MILLISECOND_NANOS = 1_000_000;
    private static final double TYPICAL_NANOS = 20 * MILLISECOND_NANOS;

    private final RecoveryDetector detector = new RecoveryDetector();
    private long now;

    /** Returns whether the detector reported a recovery at any time in the interval. */
    private boolean recordUtilization(double utilization, int durationMillis) {
        boolean hasRecovered = false;
        for (int i = 0; i < durationMillis; i++) {
            now += MILLISECOND_NANOS;
            detector.recordUtilization(utilization, TYPICAL_NANOS, now);
            hasRecovered |= detector.isDemandBelowLimit(TYPICAL_NANOS);
        }
        return hasRecovered;
    }

    @Test
    void briefIdlePeriodIsNoRecovery() {
        assertThat(recordUtilization(0, 1000)).isFalse();
        assertThat(recordUtilization(1, 5000)).isFalse();
    }

    @Test
    void briefBurstDoesNotDelayTheRecovery() {
        assertThat(recordUtilization(0.5, 1000)).isFalse();
        assertThat(recordUtilization(1, 50)).isFalse();
        assertThat(recordUtilization(0.5, 1000)).isTrue();
    }
}

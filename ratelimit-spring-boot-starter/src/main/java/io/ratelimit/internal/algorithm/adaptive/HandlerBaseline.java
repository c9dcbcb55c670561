package io.ratelimit.internal.algorithm.adaptive;

/** One handler's baseline latency, which is its mean latency when no call has to queue. Not thread-safe. */
final class HandlerBaseline {
    private static final int COHORT_SIZE = 32;
    private static final double SMOOTHING_FACTOR = 1.0 / 64;

    /** The factor by which the recent latency must be below the baseline to replace it, which exceeds the noise. */
    private static final double REPLACEMENT_RATIO = 1.4;

    private double baselineNanos;
    private double recentNanos;

    // The first baseline is the mean of all calls that were admitted by cohortEnd. The calls that complete first would
    // give too low a mean.
    private long cohortEnd = Long.MIN_VALUE;
    private long cohortCount;
    private double cohortNanos;

    private long probeCount;
    private double probeNanos;

    double getNanos() {
        return baselineNanos;
    }

    void recordLatency(long admittedAt, long latencyNanos) {
        if (cohortCount < COHORT_SIZE) {
            cohortEnd = Math.max(cohortEnd, admittedAt);
        }
        if (admittedAt <= cohortEnd) {
            cohortNanos += latencyNanos;
            baselineNanos = cohortNanos / ++cohortCount;
            recentNanos = baselineNanos;
        } else {
            recentNanos += SMOOTHING_FACTOR * (latencyNanos - recentNanos);
        }
    }

    /** Lowers the baseline if the handler has become faster, for example after the JIT has compiled it. */
    void adoptLowerLatency() {
        if (recentNanos * REPLACEMENT_RATIO < baselineNanos) {
            baselineNanos = recentNanos;
        }
    }

    void scaleBy(double factor) {
        baselineNanos *= factor;
        cohortNanos *= factor;
    }

    void recordProbeLatency(long latencyNanos) {
        probeCount++;
        probeNanos += latencyNanos;
    }

    /** Returns the work of the calls in the current probe, at the current baseline. */
    double getProbeWork() {
        return probeCount * baselineNanos;
    }

    /** Moves the baseline towards the probe's mean latency. The old baseline has the weight of {@code priorCount} calls. */
    void applyProbe(int priorCount) {
        if (probeCount > 0) {
            baselineNanos = (priorCount * baselineNanos + probeNanos) / (priorCount + probeCount);
            recentNanos = baselineNanos;
            cohortEnd = Long.MIN_VALUE;
            cohortCount = COHORT_SIZE;
        }
    }

    void clearProbe() {
        probeCount = 0;
        probeNanos = 0;
    }
}

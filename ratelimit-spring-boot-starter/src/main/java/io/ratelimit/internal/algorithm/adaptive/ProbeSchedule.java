package io.ratelimit.internal.algorithm.adaptive;

/** Decides when the next probe is due. The interval grows while the probes confirm the baselines. Not thread-safe. */
final class ProbeSchedule {
    /** The time between two probes that confirm the baselines, as a multiple of a probe's duration. */
    private static final int MAX_INTERVAL_FACTOR = 12;

    /** The largest relative difference between a probe's latency and the baselines that confirms the baselines. */
    private static final double MAX_CONFIRMING_DIFFERENCE = 0.2;

    private int intervalFactor;
    private long nextProbeAt;

    boolean isProbeDue(long now) {
        return now >= nextProbeAt;
    }

    void scheduleProbeAt(long time) {
        nextProbeAt = time;
    }

    void resetInterval() {
        intervalFactor = 0;
    }

    /** Schedules the next probe after one that measured {@code slowdown} and took {@code durationNanos}. */
    void recordProbe(double slowdown, long durationNanos, long now) {
        intervalFactor = Math.abs(slowdown - 1) < MAX_CONFIRMING_DIFFERENCE
                ? Math.min(MAX_INTERVAL_FACTOR, 3 * intervalFactor + 1)
                : 1;
        nextProbeAt = now + intervalFactor * durationNanos;
    }
}

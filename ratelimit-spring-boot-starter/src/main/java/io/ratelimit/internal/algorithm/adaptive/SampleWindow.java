package io.ratelimit.internal.algorithm.adaptive;

/**
 * The calls that completed in one measurement interval. A call's <em>work</em> is its baseline latency, multiplied by its
 * permits. Not thread-safe.
 */
final class SampleWindow {
    private final long startedAt;
    private final long initialPermits;

    private long updatedAt;
    private double permitNanos;
    private long completedPermits;
    private double workNanos;
    private double squaredWork;
    private double weightedBaselineNanos;
    private double latencyNanos;
    private boolean hasServerQueue;

    SampleWindow(long startedAt, long activePermits) {
        this.startedAt = startedAt;
        this.initialPermits = activePermits;
        this.updatedAt = startedAt;
    }

    /** Records that {@code activePermits} were in use from the previous update until {@code now}. */
    void advanceTo(long now, long activePermits) {
        permitNanos += (double) activePermits * (now - updatedAt);
        updatedAt = now;
    }

    void addSample(double baselineNanos, long callLatencyNanos, long permits) {
        double work = baselineNanos * permits;
        completedPermits += permits;
        workNanos += work;
        squaredWork += work * work;
        weightedBaselineNanos += work * baselineNanos;
        latencyNanos += (double) callLatencyNanos * permits;
    }

    void recordServerQueue() {
        hasServerQueue = true;
    }

    /** Returns whether many requests waited for a server thread at some time in this window. */
    boolean hasServerQueue() {
        return hasServerQueue;
    }

    long getDurationNanos() {
        return updatedAt - startedAt;
    }

    long getInitialPermits() {
        return initialPermits;
    }

    boolean isEmpty() {
        return workNanos == 0;
    }

    /**
     * Returns whether the samples are as precise as {@code sampleCount} samples of equal work, and are not all much
     * shorter than {@code typicalNanos}.
     */
    boolean hasEffectiveSamples(int sampleCount, double typicalNanos) {
        return workNanos * workNanos >= sampleCount * squaredWork && 2 * workNanos > sampleCount * typicalNanos;
    }

    /** Returns the work-weighted mean baseline of this window and of {@code priorCount} calls of {@code priorNanos}. */
    double computeWeightedBaselineNanos(double priorNanos, int priorCount) {
        double priorWork = priorCount * priorNanos;
        return (weightedBaselineNanos + priorWork * priorNanos) / (workNanos + priorWork);
    }

    /** Returns the latency divided by the baseline latency. */
    double getSlowdown() {
        return isEmpty() ? 1 : latencyNanos / workNanos;
    }

    /** Returns the concurrency at which the same throughput would be reached without a queue, by Little's law. */
    double getUsefulConcurrency() {
        return workNanos / getDurationNanos();
    }

    /** Returns the completed permits per nanosecond. */
    double getThroughput() {
        return (double) completedPermits / getDurationNanos();
    }

    /** Returns the mean time by which a call exceeded its baseline. The window must not be empty. */
    double getQueueDelayNanos() {
        return (latencyNanos - workNanos) / completedPermits;
    }

    double getMeanPermits() {
        return permitNanos / getDurationNanos();
    }

    /** Returns the mean permits of the calls that gave no sample. The value is valid only under a steady load. */
    double getUnsampledPermits() {
        return (permitNanos - latencyNanos) / getDurationNanos();
    }
}

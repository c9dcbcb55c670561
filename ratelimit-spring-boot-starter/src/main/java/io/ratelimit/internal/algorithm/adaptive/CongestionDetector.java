package io.ratelimit.internal.algorithm.adaptive;

import io.ratelimit.internal.model.ThreadUsage;

/**
 * Decides when a service without a limit is overloaded. A high latency is not enough, because a pause or a cold start
 * also causes a backlog. The service is overloaded only if the backlog persists and does not shrink. Not thread-safe.
 */
final class CongestionDetector {
    private static final long SECOND_NANOS = 1_000_000_000;

    /** The slowdown from which the backlog is bounded. */
    private static final double BACKLOG_BOUND_SLOWDOWN = 2;

    /** The slowdown from which a service is congested. A dependency that becomes three times slower stays below it. */
    private static final double CONGESTED_SLOWDOWN = 5;

    private static final long MIN_QUEUE_DELAY_NANOS = 10_000_000;

    /** A fast call may wait behind a few slow calls at any load. */
    private static final int MIN_QUEUE_DELAY_LATENCIES = 3;

    private static final int MIN_CONGESTED_PERMITS = 8;
    private static final int MIN_CONGESTED_WINDOWS = 3;
    private static final long MIN_CONGESTION_NANOS = SECOND_NANOS;

    private static final int MIN_EXHAUSTION_LATENCIES = 5;

    private static final long MIN_STALL_NANOS = 100_000_000;

    /** The time that the backlog of a stall may take to drain, as a multiple of the stall. At a load of 80%, it takes 4. */
    private static final int DRAIN_FACTOR = 4;

    private static final long MAX_DRAIN_NANOS = 10 * SECOND_NANOS;

    private static final int MIN_BACKLOG_LATENCIES = 10;
    private static final int MIN_BACKLOG_BOUND = 32;

    private double backlogBound = Double.POSITIVE_INFINITY;
    private boolean boundReached;
    private double recentThroughput;

    private int congestedWindowCount;
    private long congestedSince;
    private double initialBacklog;
    private double initialUsefulConcurrency;

    private boolean threadsExhausted;
    private long threadsExhaustedSince;
    private long drainDeadline = Long.MIN_VALUE;

    /**
     * Returns the permits that may be in use while calls are slow, and otherwise infinity. The bound lets the
     * service clear its backlog within a second, or within ten latencies.
     */
    double getBacklogBound() {
        return backlogBound;
    }

    /** Returns true if the server's threads have been exhausted for a second and for several latencies, or if its queue exceeds the backlog bound. */
    boolean recordThreadUsage(ThreadUsage threadUsage, double typicalNanos, long now) {
        if (!threadsExhausted) {
            threadsExhaustedSince = now;
        }
        threadsExhausted = threadUsage.isExhausted();
        return threadsExhausted
                && now >= drainDeadline
                && (threadUsage.demand() > Math.max(backlogBound, threadUsage.threadCount())
                        || now - threadsExhaustedSince
                                >= Math.max(MIN_CONGESTION_NANOS, MIN_EXHAUSTION_LATENCIES * typicalNanos));
    }

    /**
     * Records that no call completed for {@code stallNanos} longer than expected. The resulting backlog may exhaust the
     * server's threads for some time, although the load is healthy.
     */
    void recordStall(long stallNanos, long now) {
        if (stallNanos > MIN_STALL_NANOS && now >= drainDeadline) {
            drainDeadline = now + Math.min(MAX_DRAIN_NANOS, DRAIN_FACTOR * stallNanos);
        }
    }

    /**
     * Returns whether {@code backlog} has neither reached its bound nor grown since the congestion began. The service then
     * keeps up with its load, and its latency may be that of a slower dependency.
     */
    boolean isStable(double backlog) {
        return !boundReached && backlog < 1.5 * initialBacklog + MIN_CONGESTED_PERMITS;
    }

    void recordBacklog(double backlog) {
        boundReached |= backlog >= backlogBound - 1;
    }

    /** Discards the earlier windows, after a window in which no call completed. */
    void resetCongestionState() {
        backlogBound = Double.POSITIVE_INFINITY;
        boundReached = false;
        congestedWindowCount = 0;
    }

    /** Returns true if {@code window}, which is not empty, confirms an overload. */
    boolean recordWindow(SampleWindow window, double backlog, double typicalNanos, long now) {
        double slowdown = window.getSlowdown();
        double usefulConcurrency = window.getUsefulConcurrency();
        // A window that contains a stall understates the capacity, so the earlier throughput decays gradually.
        recentThroughput = Math.max(window.getThroughput(), 0.9 * recentThroughput);
        double backlogNanos = Math.max(SECOND_NANOS, MIN_BACKLOG_LATENCIES * typicalNanos);
        // After a stall, the backlog is expected to be large, and the recent throughput is below the capacity.
        backlogNanos *= now < drainDeadline ? DRAIN_FACTOR : 1;
        backlogBound = slowdown > BACKLOG_BOUND_SLOWDOWN
                ? Math.max(MIN_BACKLOG_BOUND, recentThroughput * backlogNanos)
                : Double.POSITIVE_INFINITY;
        boundReached &= Double.isFinite(backlogBound);
        recordBacklog(backlog);
        if (slowdown < CONGESTED_SLOWDOWN
                || window.getQueueDelayNanos()
                        < Math.max(MIN_QUEUE_DELAY_NANOS, MIN_QUEUE_DELAY_LATENCIES * typicalNanos)
                || backlog < MIN_CONGESTED_PERMITS) {
            congestedWindowCount = 0;
            return false;
        }
        boolean isRecovering = backlog < 0.75 * Math.min(initialBacklog, backlogBound)
                || usefulConcurrency > 2 * initialUsefulConcurrency;
        if (congestedWindowCount == 0 || (isRecovering && !boundReached)) {
            congestedWindowCount = 0;
            congestedSince = now;
            initialBacklog = backlog;
            initialUsefulConcurrency = usefulConcurrency;
        }
        // If the bound is already rejecting calls, waiting longer would protect no healthy traffic.
        return ++congestedWindowCount >= MIN_CONGESTED_WINDOWS
                && (now - congestedSince >= MIN_CONGESTION_NANOS || boundReached)
                && !threadsExhausted;
    }
}

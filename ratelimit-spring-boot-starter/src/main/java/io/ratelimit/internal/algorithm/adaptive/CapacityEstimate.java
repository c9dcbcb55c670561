package io.ratelimit.internal.algorithm.adaptive;

/**
 * The service's <em>useful concurrency</em>, which is the baseline latency that completes per second (Little's law). It
 * rises with the load until the service is saturated, and then stays at the service's capacity, however long the queue
 * becomes. Not thread-safe.
 */
final class CapacityEstimate {
    private static final double HEADROOM = 1.25;
    private static final double SMOOTHING_FACTOR = 0.4;

    private static final double MAX_QUEUELESS_SLOWDOWN = 1.1;
    private static final int MIN_QUEUELESS_WINDOWS = 2;
    private static final double GROWTH_FACTOR = 1.3;

    /** The fraction of the useful concurrency below which a measurement is a drop, and not noise. */
    private static final double DROP_FRACTION = 0.6;

    /** With a lower latency, a window is so short that one pause, such as a garbage collection, looks like a drop. */
    private static final long MIN_PAUSE_TOLERANT_LATENCY_NANOS = 500_000_000;

    private double usefulConcurrency;
    private int queuelessWindowCount;
    private boolean hasUnconfirmedDrop;

    double getUsefulConcurrency() {
        return usefulConcurrency;
    }

    void setUsefulConcurrency(double usefulConcurrency) {
        this.usefulConcurrency = usefulConcurrency;
        hasUnconfirmedDrop = false;
    }

    /** Returns the limit that keeps the service busy with a short queue. It raises a limit that is below the capacity. */
    double computeLimit() {
        return HEADROOM * usefulConcurrency + 1;
    }

    void recordHealthyWindow(SampleWindow window) {
        double measuredConcurrency = window.getUsefulConcurrency();
        setUsefulConcurrency(Math.max(measuredConcurrency, (usefulConcurrency + measuredConcurrency) / 2));
    }

    /** Records a window in which the limit was full. Returns true if the useful concurrency has dropped sharply. */
    boolean recordSaturatedWindow(SampleWindow window, double typicalNanos) {
        double measuredConcurrency = window.getUsefulConcurrency();
        if (measuredConcurrency < DROP_FRACTION * usefulConcurrency) {
            if (!hasUnconfirmedDrop && typicalNanos < MIN_PAUSE_TOLERANT_LATENCY_NANOS) {
                hasUnconfirmedDrop = true;
                return false;
            }
            setUsefulConcurrency(measuredConcurrency);
            return true;
        }
        // A full limit that causes no queue is below the capacity, possibly far below.
        queuelessWindowCount = window.getSlowdown() < MAX_QUEUELESS_SLOWDOWN ? queuelessWindowCount + 1 : 0;
        setUsefulConcurrency(
                queuelessWindowCount >= MIN_QUEUELESS_WINDOWS
                        ? GROWTH_FACTOR * measuredConcurrency
                        : usefulConcurrency + SMOOTHING_FACTOR * (measuredConcurrency - usefulConcurrency));
        return false;
    }
}

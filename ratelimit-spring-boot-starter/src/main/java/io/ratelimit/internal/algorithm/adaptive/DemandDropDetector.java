package io.ratelimit.internal.algorithm.adaptive;

import org.jspecify.annotations.Nullable;

/**
 * Detects that the demand has dropped after a heavy overload. It counts the arrivals, including those that are shed,
 * because the permits of a small service with slow calls stay in use long after the demand has fallen. Not thread-safe.
 *
 * <p>The detector is a CUSUM test of two Poisson rates: the mean arrival rate of the overload, and the service's capacity.
 */
final class DemandDropDetector {
    /** With a lower latency, {@link RecoveryDetector} is fast enough, and a pause could be mistaken for a drop. */
    private static final long MIN_LATENCY_NANOS = 500_000_000;

    /** The load from which an overload is heavy. The arrivals of a lighter overload resemble a healthy load. */
    private static final double MIN_LOAD = 2;

    /** The arrivals from which the rate of the overload is known precisely enough. */
    private static final int MIN_OVERLOAD_ARRIVALS = 50;

    /** The required log-likelihood ratio. A constant overload rarely reaches it, and only for a few arrivals. */
    private static final double THRESHOLD = 8;

    /** The standard deviations by which the arrivals after the drop may exceed the capacity. */
    private static final double MAX_DEVIATIONS = 1.5;

    /** The total number of calls that had arrived at {@code time}. */
    private record ArrivalCount(long count, long time) {}

    private @Nullable ArrivalCount overloadStart;

    /** The most likely time of the drop, which is the last time at which the log-likelihood ratio was not positive. */
    private ArrivalCount dropStart = new ArrivalCount(0, 0);

    private boolean hasDemandDropped;

    boolean hasDemandDropped() {
        return hasDemandDropped;
    }

    /**
     * Records the total number of calls that have arrived.
     *
     * @param capacity the calls that the service can complete per nanosecond
     */
    void recordArrivals(long totalCount, double capacity, double typicalNanos, long now) {
        if (overloadStart == null || now < dropStart.time()) {
            overloadStart = new ArrivalCount(totalCount, now);
            dropStart = overloadStart;
        }
        long overloadCount = dropStart.count() - overloadStart.count();
        long overloadNanos = dropStart.time() - overloadStart.time();
        double overloadRate = (double) overloadCount / overloadNanos;
        boolean isHeavyOverload = overloadCount >= MIN_OVERLOAD_ARRIVALS
                && overloadNanos >= RecoveryDetector.MIN_RECOVERY_NANOS
                && overloadRate >= MIN_LOAD * capacity;
        long arrivalCount = totalCount - dropStart.count();
        long durationNanos = now - dropStart.time();
        double logLikelihoodRatio =
                (overloadRate - capacity) * durationNanos - arrivalCount * Math.log(overloadRate / capacity);
        if (typicalNanos < MIN_LATENCY_NANOS || !isHeavyOverload || logLikelihoodRatio <= 0) {
            dropStart = new ArrivalCount(totalCount, now);
            hasDemandDropped = false;
            return;
        }
        double capacityCount = capacity * durationNanos;
        hasDemandDropped = logLikelihoodRatio >= THRESHOLD
                && durationNanos >= RecoveryDetector.MIN_RECOVERY_NANOS
                && arrivalCount <= capacityCount + MAX_DEVIATIONS * Math.sqrt(capacityCount);
    }
}

package io.ratelimit.internal.store;

import io.ratelimit.annotation.Algorithm;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.List;

/** A reference implementation of the algorithms that records every acquisition and uses no approximation. */
final class ReferenceModel {

    private record Acquisition(long timeNanos, long cost) {}

    private final Algorithm algorithm;
    private final long limit;
    private final long capacity;
    private final long windowNanos;
    private final List<Acquisition> acquisitions = new ArrayList<>();

    ReferenceModel(Algorithm algorithm, long limit, long capacity, long windowNanos) {
        this.algorithm = algorithm;
        this.limit = limit;
        this.capacity = capacity;
        this.windowNanos = windowNanos;
    }

    void recordAcquisition(long timeNanos, long cost) {
        acquisitions.add(new Acquisition(timeNanos, cost));
    }

    long computeRemaining(long now) {
        return switch (algorithm) {
            case FIXED_WINDOW -> limit - sumCostsBetween(now - now % windowNanos, now);
            case SLIDING_WINDOW -> limit - sumCostsBetween(now - windowNanos + 1, now);
            // Token bucket: the usage in any interval that ends at now must not exceed the capacity plus the refill
            // during that interval.
            default ->
                acquisitions.stream()
                        .mapToLong(firstAcquisition -> capacity
                                + computeRefill(now - firstAcquisition.timeNanos())
                                - sumCostsBetween(firstAcquisition.timeNanos(), now))
                        .reduce(capacity, Math::min);
        };
    }

    /**
     * Returns the remaining permits of a sliding window at {@code now}, assuming that each acquisition expires late by
     * 1% of the window.
     */
    long computeRemainingWithLateExpiry(long now) {
        return limit - sumCostsBetween(now - windowNanos - windowNanos / 100 + 1, now);
    }

    private long computeRefill(long elapsedNanos) {
        return BigInteger.valueOf(elapsedNanos)
                .multiply(BigInteger.valueOf(limit))
                .divide(BigInteger.valueOf(windowNanos))
                .longValueExact();
    }

    private long sumCostsBetween(long startNanos, long endNanos) {
        return acquisitions.stream()
                .filter(acquisition -> acquisition.timeNanos() >= startNanos && acquisition.timeNanos() <= endNanos)
                .mapToLong(Acquisition::cost)
                .sum();
    }

    long computeMaxWindowUsage() {
        return acquisitions.stream()
                .mapToLong(firstAcquisition ->
                        sumCostsBetween(firstAcquisition.timeNanos(), firstAcquisition.timeNanos() + windowNanos - 1))
                .max()
                .orElse(0);
    }

    long computeWorstCaseBound() {
        return switch (algorithm) {
            case FIXED_WINDOW -> 2 * limit;
            case SLIDING_WINDOW -> limit;
            default -> capacity + limit;
        };
    }
}

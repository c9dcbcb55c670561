package io.ratelimit.internal.telemetry.sizing;

import io.ratelimit.internal.telemetry.calltrace.TraceEvent;
import java.util.Arrays;
import java.util.List;
import java.util.random.RandomGenerator;
import java.util.stream.Stream;

/**
 * The ratios of settled cost to requested permits for admitted calls. A rejected call never ran, so its cost is
 * estimated from these ratios.
 */
final class SettledCostRatios {
    private final double[] ratios;
    private final double meanRatio;

    SettledCostRatios(Stream<TraceEvent> calls) {
        List<TraceEvent> admittedCalls = calls.filter(call -> call.kind() != TraceEvent.Kind.REJECTED
                        && call.kind() != TraceEvent.Kind.CHARGED
                        && call.cost() > 0)
                .toList();
        double reservedPermits = admittedCalls.stream()
                .mapToDouble(call -> (double) call.cost() * call.callCount())
                .sum();
        this.meanRatio = admittedCalls.isEmpty()
                ? 1
                : admittedCalls.stream().mapToDouble(TraceEvent::settledPermits).sum() / reservedPermits;
        this.ratios = admittedCalls.stream()
                .mapToDouble(call -> (double) call.settledPermits() / call.callCount() / call.cost())
                .toArray();
    }

    double getMeanRatio() {
        return meanRatio;
    }

    /** Returns the highest ratio, or 1 if no ratio is greater than 1. */
    double findMaxRatio() {
        return Arrays.stream(ratios).reduce(1, Math::max);
    }

    boolean isEmpty() {
        return ratios.length == 0;
    }

    boolean isConstant() {
        return Arrays.stream(ratios).allMatch(ratio -> ratio == ratios[0]);
    }

    /** Returns the ratio of a random admitted call. Must not be called if {@link #isEmpty()} is true. */
    double sampleRatio(RandomGenerator random) {
        return ratios[random.nextInt(ratios.length)];
    }
}

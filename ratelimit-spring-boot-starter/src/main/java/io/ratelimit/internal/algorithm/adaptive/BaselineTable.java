package io.ratelimit.internal.algorithm.adaptive;

import java.util.HashMap;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The baseline latency of each handler. The number of entries is bounded. Not thread-safe. */
final class BaselineTable {
    private static final int MAX_HANDLERS = 1000;

    /** The weight of the old baseline, in calls, after a probe that confirms it and after a probe that contradicts it. */
    private static final int CONFIRMED_PRIOR_COUNT = 100;

    private static final int CONTRADICTED_PRIOR_COUNT = 2;
    private static final double CONTRADICTION_RATIO = 1.25;

    /** The ratio from which a probe replaces the old baselines, however few calls it has. */
    private static final double REPLACEMENT_RATIO = 3;

    private final Map<Object, HandlerBaseline> baselinesByHandler = new HashMap<>();
    private final Map<HandlerBaseline, Double> savedNanos = new HashMap<>();
    private final HandlerBaseline overflowBaseline = new HandlerBaseline();

    @Nullable
    HandlerBaseline findBaseline(Object handler) {
        return baselinesByHandler.get(handler);
    }

    HandlerBaseline getOrCreateBaseline(Object handler) {
        HandlerBaseline baseline = baselinesByHandler.get(handler);
        if (baseline == null) {
            baseline = baselinesByHandler.size() < MAX_HANDLERS ? new HandlerBaseline() : overflowBaseline;
            if (baselinesByHandler.size() < MAX_HANDLERS) {
                baselinesByHandler.put(handler, baseline);
            }
        }
        return baseline;
    }

    /**
     * Updates the baselines from a probe, and returns the factor by which they changed.
     *
     * @param slowdown the probe's latency divided by the old baseline latency
     */
    double applyProbe(double slowdown) {
        double ratio = Math.max(slowdown, 1 / slowdown);
        int priorCount = ratio > REPLACEMENT_RATIO
                ? 0
                : ratio > CONTRADICTION_RATIO ? CONTRADICTED_PRIOR_COUNT : CONFIRMED_PRIOR_COUNT;
        double workBefore = sumProbeWork();
        streamBaselines().forEach(baseline -> baseline.applyProbe(priorCount));
        double workAfter = sumProbeWork();
        discardProbe();
        return workBefore == 0 ? 1 : workAfter / workBefore;
    }

    void scaleBaselines(double factor) {
        streamBaselines().forEach(baseline -> baseline.scaleBy(factor));
    }

    /** Saves the baselines, unless they are already saved. */
    void saveBaselines() {
        if (savedNanos.isEmpty()) {
            streamBaselines().forEach(baseline -> savedNanos.put(baseline, baseline.getNanos()));
        }
    }

    /** Lowers each baseline to its saved value. Returns false if the baselines were not saved. */
    boolean restoreBaselines() {
        boolean wereSaved = !savedNanos.isEmpty();
        savedNanos.forEach(
                (baseline, nanos) -> baseline.scaleBy(nanos > 0 ? Math.min(1, nanos / baseline.getNanos()) : 1));
        savedNanos.clear();
        return wereSaved;
    }

    void discardProbe() {
        streamBaselines().forEach(HandlerBaseline::clearProbe);
    }

    private double sumProbeWork() {
        return streamBaselines().mapToDouble(HandlerBaseline::getProbeWork).sum();
    }

    private Stream<HandlerBaseline> streamBaselines() {
        return Stream.concat(baselinesByHandler.values().stream(), Stream.of(overflowBaseline));
    }
}

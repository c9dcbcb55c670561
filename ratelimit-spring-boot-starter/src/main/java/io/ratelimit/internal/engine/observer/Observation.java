package io.ratelimit.internal.engine.observer;

import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Tracks one admission for the observers, from before the store request until the call is decided. */
public final class Observation {
    private final ObserverDispatcher dispatcher;

    /** The number of admissions that this sample's duration represents, or 0 if this admission is not timed. */
    private final int sampleWeight;

    private final long startNanos;

    /** The combined callbacks that the observers returned from {@link DecisionObserver#onAcquireStarted}. */
    private final @Nullable Consumer<List<LimitResult>> resultsCallback;

    Observation(
            ObserverDispatcher dispatcher, int sampleWeight, @Nullable Consumer<List<LimitResult>> resultsCallback) {
        this.dispatcher = dispatcher;
        this.sampleWeight = sampleWeight;
        this.startNanos = sampleWeight == 0 ? 0 : System.nanoTime();
        this.resultsCallback = resultsCallback;
    }

    /**
     * Reports the decision. {@code waitedNanos} is how long the call waited for permits, which is not part of the
     * measured duration.
     */
    public void reportResults(List<LimitResult> results, long waitedNanos) {
        long elapsedNanos = 0;
        if (sampleWeight > 0) {
            elapsedNanos = Math.max(0, System.nanoTime() - startNanos - waitedNanos);
            dispatcher.updateSampling(elapsedNanos);
        }
        for (int i = 0; i < results.size(); i++) {
            dispatcher.notifyDecided(results.get(i), elapsedNanos * sampleWeight, waitedNanos);
        }
        endWithoutReport(results);
    }

    /**
     * Passes {@code results} to the result callbacks, without recording them in statistics, logs or events. It is
     * called directly for an admission that the caller will retry.
     */
    public void endWithoutReport(List<LimitResult> results) {
        try {
            if (resultsCallback != null) {
                resultsCallback.accept(results);
            }
        } catch (RuntimeException e) {
            ObserverDispatcher.logObserverFailure(e);
        }
    }
}

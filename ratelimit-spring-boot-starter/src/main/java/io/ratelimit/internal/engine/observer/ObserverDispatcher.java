package io.ratelimit.internal.engine.observer;

import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Peek;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;
import org.springframework.util.ObjectUtils;

/** Counts each result in its limit's statistics, and notifies the observers. */
public final class ObserverDispatcher {

    /**
     * While checks are faster than this threshold, only a sample of them is timed, because reading the clock twice
     * would add about 20% to such a check.
     */
    private static final long SAMPLING_THRESHOLD_NANOS = 2000;

    private static final int SAMPLING_INTERVAL = 8;

    private final Observation untimedObservation = new Observation(this, 0, null);
    private volatile boolean sampling;
    private volatile DecisionObserver[] observers = {};
    private volatile boolean timingEnabled;

    public synchronized void addObserver(DecisionObserver observer) {
        observers = ObjectUtils.addObjectToArray(observers, observer);
        timingEnabled |= observer.requiresTiming();
    }

    public Observation beginObservation(List<LimitRequest> requests) {
        Consumer<List<LimitResult>> resultsCallback = notifyAcquireStarted(requests);
        int sampleWeight = chooseSampleWeight();
        return resultsCallback == null && sampleWeight == 0
                ? untimedObservation
                : new Observation(this, sampleWeight, resultsCallback);
    }

    private int chooseSampleWeight() {
        if (!timingEnabled || !sampling) {
            return timingEnabled ? 1 : 0;
        }
        return ThreadLocalRandom.current().nextInt(SAMPLING_INTERVAL) == 0 ? SAMPLING_INTERVAL : 0;
    }

    void updateSampling(long elapsedNanos) {
        if (sampling != (elapsedNanos < SAMPLING_THRESHOLD_NANOS)) {
            sampling = elapsedNanos < SAMPLING_THRESHOLD_NANOS;
        }
    }

    /** Returns the callback for the results, or null if no observer returned one. */
    private @Nullable Consumer<List<LimitResult>> notifyAcquireStarted(List<LimitRequest> requests) {
        Consumer<List<LimitResult>> resultsCallback = null;
        for (DecisionObserver observer : observers) {
            for (int i = 0; i < requests.size(); i++) {
                int index = i;
                try {
                    Consumer<LimitResult> resultCallback = observer.onAcquireStarted(requests.get(i));
                    if (resultCallback != null) {
                        Consumer<List<LimitResult>> indexedCallback =
                                results -> resultCallback.accept(results.get(index));
                        resultsCallback =
                                resultsCallback == null ? indexedCallback : resultsCallback.andThen(indexedCallback);
                    }
                } catch (RuntimeException e) {
                    logObserverFailure(e);
                }
            }
        }
        return resultsCallback;
    }

    void notifyDecided(LimitResult result, long elapsedNanos, long waitedNanos) {
        if (result.request().command() instanceof Peek) {
            return;
        }
        LimitStatistics statistics = result.request().getLimit().getStatistics();
        Outcome.of(result).selectCounter(statistics).increment();
        if (result.failure() != null) {
            statistics.storeErrorCount.increment();
        }
        for (DecisionObserver observer : observers) {
            try {
                observer.onDecision(result, elapsedNanos, waitedNanos);
            } catch (RuntimeException e) {
                logObserverFailure(e);
            }
        }
    }

    public void notifyPaused(LimitRequest request) {
        for (DecisionObserver observer : observers) {
            try {
                observer.onPause(request);
            } catch (RuntimeException e) {
                logObserverFailure(e);
            }
        }
    }

    public void notifySettled(LimitResult acquisition, long finalCost, boolean clearsBucket) {
        for (DecisionObserver observer : observers) {
            try {
                observer.onSettlement(acquisition, finalCost, clearsBucket);
            } catch (RuntimeException e) {
                logObserverFailure(e);
            }
        }
    }

    public void notifyLockedOut(LimitResult result) {
        result.request().getLimit().getStatistics().lockoutCount.increment();
        for (DecisionObserver observer : observers) {
            try {
                observer.onLockout(result);
            } catch (RuntimeException e) {
                logObserverFailure(e);
            }
        }
    }

    static void logObserverFailure(RuntimeException cause) {
        LoggerFactory.getLogger(ObserverDispatcher.class).debug("Ignored an exception from a DecisionObserver", cause);
    }
}

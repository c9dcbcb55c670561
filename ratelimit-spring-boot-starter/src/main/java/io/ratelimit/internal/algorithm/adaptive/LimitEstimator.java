package io.ratelimit.internal.algorithm.adaptive;

import io.ratelimit.internal.model.CallSample;
import io.ratelimit.internal.model.ThreadUsage;

/**
 * Finds the concurrency limit of an adaptive limit. It never reads a clock, and is not thread-safe.
 *
 * <p>Each handler has a <em>baseline</em> latency, at which no call queues. {@link CapacityEstimate} derives the service's
 * useful concurrency from the baselines.
 *
 * <p>A healthy service has no limit. When {@link CongestionDetector} reports an overload, the limit becomes the useful
 * concurrency plus some headroom. That rule raises a limit that is below the capacity, and lowers a limit that is above it.
 *
 * <p>The rule is only as good as the baselines, and a latency that was measured under load may include a queue. The
 * estimator therefore <em>probes</em>: it briefly lowers the limit below the useful concurrency, and measures the
 * baselines again. Probes prevent drift, correct a start under overload, and distinguish a slower dependency from a queue.
 *
 * <p>Streams and long polls hold permits but use no capacity. These <em>background permits</em> are added to the limit.
 */
public final class LimitEstimator {
    private enum Phase {
        HEALTHY,
        /** The limit is lowered for a probe, and more permits than that are still in use. */
        DRAINING,
        /** The calls that were admitted before the probe are completing. */
        SETTLING,
        PROBING,
        LIMITING
    }

    private static final long MILLISECOND_NANOS = 1_000_000;
    private static final long SECOND_NANOS = 1000 * MILLISECOND_NANOS;

    private static final double PROBE_FRACTION = 0.75;

    /** The fraction for a probe whose baselines are probably too high. */
    private static final double DEEP_PROBE_FRACTION = 0.6;

    /** At a lower concurrency, a deep probe would leave too few permits for the tenants that are within their shares. */
    private static final int MIN_DEEP_PROBE_CONCURRENCY = 12;

    private static final int WINDOW_SAMPLES = 20;
    private static final int TYPICAL_PRIOR_COUNT = 10;
    private static final int PROBE_SAMPLES = 50;
    private static final long MIN_WINDOW_NANOS = 100 * MILLISECOND_NANOS;
    private static final int MAX_WINDOW_LATENCIES = 30;

    private static final int LONG_QUEUE_LENGTH = 32;

    /** A call with a baseline above this value is a background call, if the service also has short calls. */
    private static final long LONG_CALL_NANOS = 25 * SECOND_NANOS;

    private static final long SHORT_CALL_NANOS = SECOND_NANOS;
    private static final long SHORT_CALL_TTL_NANOS = 10 * SECOND_NANOS;

    private final BaselineTable baselines = new BaselineTable();
    private CongestionDetector detector = new CongestionDetector();
    private final RecoveryDetector recoveryDetector = new RecoveryDetector();
    private DemandDropDetector demandDropDetector = new DemandDropDetector();
    private final CapacityEstimate capacity = new CapacityEstimate();
    private final ProbeSchedule probeSchedule = new ProbeSchedule();
    private SampleWindow window;
    private Phase phase = Phase.HEALTHY;

    private long activePermits;
    private double backgroundPermits;

    /** The mean baseline latency, weighted by work, so that it describes the calls that occupy the service. */
    private double typicalNanos;

    private long shortCallsSeenUntil = Long.MIN_VALUE;

    /** The limit without background permits and bounds. It has no meaning in the phase {@code HEALTHY}. */
    private double estimate;

    private long effectiveLimit = Long.MAX_VALUE;
    private boolean isEnforced = true;

    private long settlingStartedAt;
    private long lastArrivedAt;
    private long lastReleasedAt;

    public LimitEstimator(long now) {
        window = new SampleWindow(now, 0);
    }

    /**
     * Returns the limit for a call that would otherwise be rejected although recent calls had a lower rank. If calls
     * are slow, no permit may be released within the maximum wait. Later releases reduce the usage to the limit again.
     */
    public static long addOverdraft(long limit, ThreadUsage threadUsage) {
        return threadUsage.hasSpareThread() ? 2 * limit + 4 : limit;
    }

    /**
     * Sets whether calls above the limit are rejected. If they are not, a probe cannot remove the queue, and measures too
     * high a baseline. When enforcement begins, the baselines from before the first overload are therefore restored.
     */
    public void setEnforced(boolean enforced, long now) {
        if (enforced && !isEnforced && baselines.restoreBaselines()) {
            typicalNanos = 0;
            capacity.setUsefulConcurrency(0);
            backgroundPermits = 0;
            endOverload(now);
        }
        isEnforced = enforced;
    }

    public boolean isOverloaded() {
        return phase != Phase.HEALTHY;
    }

    /** Returns the limit for display. It is {@link Long#MAX_VALUE} if the estimator does not restrict the calls. */
    public long getLimit(long now) {
        advanceTo(now);
        return phase == Phase.HEALTHY && Double.isInfinite(detector.getBacklogBound())
                ? Long.MAX_VALUE
                : effectiveLimit;
    }

    /** Returns the limit for a call that arrives at {@code now}. {@code maxLimit} takes precedence over {@code minLimit}. */
    public long computeLimit(long minLimit, long maxLimit, ThreadUsage threadUsage, long now) {
        advanceTo(now);
        lastArrivedAt = now;
        if (threadUsage.isExhausted()) {
            window.recordServerQueue();
        }
        // Other calls may have exhausted the threads. Rejecting the calls of this limit would then not help.
        if (phase == Phase.HEALTHY
                && detector.recordThreadUsage(threadUsage, typicalNanos, now)
                && activePermits >= threadUsage.threadCount() / 4) {
            if (capacity.getUsefulConcurrency() == 0) {
                capacity.setUsefulConcurrency((double) activePermits);
            }
            beginOverload(now);
        }
        double limit =
                backgroundPermits + (phase == Phase.HEALTHY ? detector.getBacklogBound() : Math.max(1, estimate));
        if (phase != Phase.HEALTHY) {
            // Asynchronous calls hold permits without a thread.
            limit = Math.min(
                    limit,
                    (double) threadUsage.getUsableThreadCount() + Math.max(0, activePermits - threadUsage.demand()));
        }
        effectiveLimit = Math.min(maxLimit, Math.max(minLimit, Math.round(limit)));
        if (demandDropDetector.hasDemandDropped() && threadUsage.hasSpareThread()) {
            // The overload has probably ended. Its state is kept, because a slow service needs long to detect it again.
            long raisedLimit = addOverdraft(Math.round(backgroundPermits + capacity.computeLimit()), threadUsage);
            return Math.clamp(raisedLimit, effectiveLimit, maxLimit);
        }
        return effectiveLimit;
    }

    /**
     * Records the demand during an overload. A long queue shows that the overload continues, even if permits are idle
     * because the waiting threads get little CPU time.
     *
     * @param arrivalCount the total number of calls that have arrived, including those that were shed or are waiting
     */
    public void recordDemand(long arrivalCount, long waiterCount, long now) {
        recoveryDetector.recordQueue(waiterCount > Math.min(effectiveLimit, LONG_QUEUE_LENGTH), now);
        demandDropDetector.recordArrivals(
                arrivalCount, capacity.getUsefulConcurrency() / typicalNanos, typicalNanos, now);
    }

    public void recordAcquisition(long permits, long now) {
        advanceTo(now);
        activePermits += permits;
        detector.recordBacklog(activePermits - backgroundPermits);
    }

    public void recordRelease(long permits, CallSample sample, long admittedAt, long now) {
        advanceTo(now);
        activePermits -= permits;
        long latencyNanos = Math.max(1, now - admittedAt);
        if (phase == Phase.HEALTHY && sample.kind() != CallSample.Kind.IGNORED) {
            detector.recordStall(Math.min(latencyNanos, now - lastReleasedAt) - (long) typicalNanos, now);
        }
        lastReleasedAt = now;
        // A call from the earlier backlog would distort the probe.
        boolean predatesProbe = phase == Phase.PROBING && admittedAt < settlingStartedAt - 2 * typicalNanos;
        switch (predatesProbe ? CallSample.Kind.IGNORED : sample.kind()) {
            case SUCCESS -> addSample(updateBaseline(sample, admittedAt, latencyNanos), latencyNanos, permits, now);
            case FAILURE -> {
                HandlerBaseline baseline = baselines.findBaseline(sample.handler());
                if (baseline != null && baseline.getNanos() > 0) {
                    addSample(Math.min((double) latencyNanos, baseline.getNanos()), latencyNanos, permits, now);
                }
            }
            case IGNORED -> {}
        }
        if (phase == Phase.DRAINING && activePermits <= effectiveLimit) {
            startPhase(Phase.SETTLING, now);
        }
    }

    private double updateBaseline(CallSample sample, long admittedAt, long latencyNanos) {
        HandlerBaseline baseline = baselines.getOrCreateBaseline(sample.handler());
        baseline.recordLatency(admittedAt, latencyNanos);
        if (phase == Phase.HEALTHY) {
            baseline.adoptLowerLatency();
        } else if (phase == Phase.PROBING && baseline.getNanos() < LONG_CALL_NANOS + 2 * typicalNanos) {
            baseline.recordProbeLatency(latencyNanos);
        }
        return baseline.getNanos();
    }

    private void addSample(double baselineNanos, long latencyNanos, long permits, long now) {
        if (baselineNanos < SHORT_CALL_NANOS) {
            shortCallsSeenUntil = now + SHORT_CALL_TTL_NANOS;
        }
        if (baselineNanos < LONG_CALL_NANOS || now > shortCallsSeenUntil) {
            window.addSample(baselineNanos, latencyNanos, permits);
        }
    }

    private void advanceTo(long now) {
        window.advanceTo(now, activePermits);
        if (phase != Phase.HEALTHY) {
            recoveryDetector.recordUtilization(computeUtilization((double) activePermits), typicalNanos, now);
        }
        if (window.getDurationNanos() < 0) {
            // The clock was set back.
            startPhase(phase, now);
            probeSchedule.scheduleProbeAt(now);
        } else if (phase != Phase.HEALTHY
                && activePermits == 0
                && now - lastArrivedAt > RecoveryDetector.MIN_RECOVERY_NANOS + 2 * typicalNanos) {
            endOverload(now);
        } else if (phase != Phase.HEALTHY && recoveryDetector.isDemandBelowLimit(typicalNanos)) {
            endOverloadOrCancelProbe(now);
        } else if (isWindowComplete()) {
            SampleWindow completedWindow = window;
            window = new SampleWindow(now, activePermits);
            evaluateWindow(completedWindow, now);
        }
    }

    /** Returns {@code permits} as a fraction of the limit, without the background permits. */
    private double computeUtilization(double permits) {
        return Math.max(0, permits - backgroundPermits) / Math.max(1, effectiveLimit - backgroundPermits);
    }

    /** Ends the overload. A probe has a lower limit and gives weaker evidence, so it is only cancelled. */
    private void endOverloadOrCancelProbe(long now) {
        if (phase == Phase.LIMITING) {
            endOverload(now);
            return;
        }
        baselines.discardProbe();
        estimate = capacity.computeLimit();
        probeSchedule.scheduleProbeAt(now);
        recoveryDetector.recordSaturation(now);
        startPhase(Phase.LIMITING, now);
    }

    private boolean isWindowComplete() {
        long durationNanos = window.getDurationNanos();
        if (phase == Phase.SETTLING) {
            return durationNanos > 2 * typicalNanos;
        }
        if (durationNanos < Math.max(MIN_WINDOW_NANOS, (phase == Phase.LIMITING ? 1 : 2) * typicalNanos)) {
            return false;
        }
        return window.hasEffectiveSamples(phase == Phase.PROBING ? PROBE_SAMPLES : WINDOW_SAMPLES, typicalNanos)
                || durationNanos > Math.max(SECOND_NANOS, MAX_WINDOW_LATENCIES * typicalNanos);
    }

    private void evaluateWindow(SampleWindow completedWindow, long now) {
        if (phase != Phase.SETTLING) {
            updateCallEstimates(completedWindow);
        }
        switch (phase) {
            case HEALTHY -> detectOverload(completedWindow, now);
            case PROBING -> finishProbe(completedWindow, now);
            case LIMITING -> adjustLimit(completedWindow, now);
            case SETTLING -> phase = Phase.PROBING;
            case DRAINING -> {
                if (activePermits <= effectiveLimit) {
                    startPhase(Phase.SETTLING, now);
                }
            }
        }
    }

    private void updateCallEstimates(SampleWindow completedWindow) {
        if (!completedWindow.isEmpty()) {
            typicalNanos = completedWindow.computeWeightedBaselineNanos(typicalNanos, TYPICAL_PRIOR_COUNT);
        } else if (phase != Phase.HEALTHY) {
            // No call completes, so the permits belong to streams or stuck calls, which must not block all others.
            backgroundPermits = activePermits;
        }
    }

    private void detectOverload(SampleWindow completedWindow, long now) {
        if (completedWindow.isEmpty()) {
            detector.resetCongestionState();
            return;
        }
        updateBackgroundPermits(completedWindow);
        capacity.recordHealthyWindow(completedWindow);
        if (detector.recordWindow(completedWindow, activePermits - backgroundPermits, typicalNanos, now)) {
            if (isEnforced && detector.isStable(activePermits - backgroundPermits)) {
                // Assume that there is no queue. The probes lower the limit step by step if the latency falls with it.
                baselines.scaleBaselines(completedWindow.getSlowdown());
                typicalNanos *= completedWindow.getSlowdown();
                capacity.setUsefulConcurrency(completedWindow.getUsefulConcurrency() * completedWindow.getSlowdown());
            }
            beginOverload(now);
        }
    }

    private void updateBackgroundPermits(SampleWindow completedWindow) {
        boolean isSteady = completedWindow.getSlowdown() < 2
                && Math.abs(activePermits - completedWindow.getInitialPermits()) <= 2 + activePermits / 4;
        if (isSteady) {
            backgroundPermits += 0.2 * (completedWindow.getUnsampledPermits() - backgroundPermits);
        }
        backgroundPermits = Math.min(backgroundPermits, (double) activePermits);
    }

    private void beginOverload(long now) {
        if (!isEnforced) {
            baselines.saveBaselines();
        }
        recoveryDetector.recordSaturation(now);
        probeSchedule.resetInterval();
        beginProbe(PROBE_FRACTION, now);
    }

    private void endOverload(long now) {
        baselines.discardProbe();
        detector = new CongestionDetector();
        demandDropDetector = new DemandDropDetector();
        startPhase(Phase.HEALTHY, now);
    }

    private void beginProbe(double fraction, long now) {
        // The quarter permit rounds a small limit upwards, where one permit is a large part of the capacity.
        estimate = fraction * capacity.getUsefulConcurrency() + 0.25;
        effectiveLimit = Math.min(effectiveLimit, Math.round(backgroundPermits + Math.max(1, estimate)));
        startPhase(Phase.DRAINING, now);
    }

    private void startPhase(Phase nextPhase, long now) {
        phase = nextPhase;
        settlingStartedAt = now;
        window = new SampleWindow(now, activePermits);
    }

    private void finishProbe(SampleWindow probeWindow, long now) {
        if (probeWindow.hasServerQueue()) {
            // The threads that reject the server's backlog compete for the CPU, so these latencies are no baselines.
            baselines.discardProbe();
            phase = Phase.LIMITING;
            probeSchedule.scheduleProbeAt(now);
            return;
        }
        // If a lower limit reduced the latency and not the throughput, calls may still have queued.
        boolean mayHaveQueued = probeWindow.getSlowdown() < 0.85
                && probeWindow.getUsefulConcurrency() > 0.9 * capacity.getUsefulConcurrency();
        double baselineFactor = baselines.applyProbe(probeWindow.getSlowdown());
        capacity.setUsefulConcurrency(capacity.getUsefulConcurrency() * baselineFactor);
        typicalNanos *= baselineFactor;
        if (mayHaveQueued) {
            probeSchedule.resetInterval();
            beginProbe(
                    capacity.getUsefulConcurrency() > MIN_DEEP_PROBE_CONCURRENCY ? DEEP_PROBE_FRACTION : PROBE_FRACTION,
                    now);
            return;
        }
        phase = Phase.LIMITING;
        estimate = capacity.computeLimit();
        probeSchedule.recordProbe(probeWindow.getSlowdown(), now - settlingStartedAt, now);
    }

    private void adjustLimit(SampleWindow completedWindow, long now) {
        updateBackgroundPermits(completedWindow);
        // Without enough demand, the useful concurrency does not measure the capacity.
        if (computeUtilization(completedWindow.getMeanPermits()) < RecoveryDetector.SATURATED_FRACTION
                || completedWindow.hasServerQueue()) {
            return;
        }
        // After a drop, only a probe can distinguish a lower capacity from a slower dependency.
        boolean hasDropped = capacity.recordSaturatedWindow(completedWindow, typicalNanos);
        estimate = capacity.computeLimit();
        if (hasDropped || probeSchedule.isProbeDue(now)) {
            beginProbe(PROBE_FRACTION, now);
        }
    }
}

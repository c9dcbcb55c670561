package io.ratelimit.internal.algorithm.adaptive;

import io.ratelimit.internal.engine.waiting.FairQueue;
import io.ratelimit.internal.model.CallSample;
import io.ratelimit.internal.model.Share;
import io.ratelimit.internal.model.ThreadUsage;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/**
 * A discrete-event model of a service behind an adaptive limit. Calls arrive as a Poisson process, and queue for a pool
 * of slots. The model uses the product's estimator and fair queue. Times are in nanoseconds.
 */
final class OverloadSimulation {
    static final long MILLISECOND_NANOS = 1_000_000;
    static final long SECOND_NANOS = 1000 * MILLISECOND_NANOS;

    /** The load of the quiet tenants, or of the higher priority, as a fraction of the initial capacity. */
    static final double PROTECTED_LOAD = 0.45;

    private static final long MAX_WAIT_NANOS = 250 * MILLISECOND_NANOS;
    private static final int MAX_WAITERS = 1000;
    private static final double LATENCY_SIGMA = 0.5;

    enum Traffic {
        QUIET_TENANTS,
        PRIORITIES,
        ONE_TENANT
    }

    /** The results of the calls that arrived in one interval. */
    static final class Results {
        long arrivalCount;
        long shedCount;
        long timelyCount;
        long protectedCount;
        long durationNanos;
        final List<Long> protectedLatencies = new ArrayList<>();

        double getShedFraction() {
            return (double) shedCount / arrivalCount;
        }

        double getProtectedSuccess() {
            return (double) protectedLatencies.size() / protectedCount;
        }

        long getProtectedLatency(double quantile) {
            Collections.sort(protectedLatencies);
            return protectedLatencies.get((int) (quantile * (protectedLatencies.size() - 1)));
        }
    }

    private static final class Call {
        Share share;
        boolean isProtected;
        boolean isSlow;
        boolean isUncounted;
        boolean isWaiting;
        long arrivedAt;
        long admittedAt;
        long completesAt;
        Results results;
    }

    /** The offered load, as a multiple of the initial capacity. */
    double load;

    boolean isShadow;
    int slotCount;
    double latencyFactor = 1;
    Traffic traffic = Traffic.QUIET_TENANTS;

    /** If true, a tenth of the calls takes 100 times as long as the others. */
    boolean mixesHandlers;

    /** The fraction of additional calls that fail at once. */
    double failureFraction;

    /** If true, each completed call is replaced at once, as by a client that waits for its answer. */
    private boolean isClosedLoop;

    private final SplittableRandom random;
    private final int capacity;
    private final long latencyNanos;
    private final LimitEstimator estimator = new LimitEstimator(0);
    private final FairQueue<Call> fairQueue = new FairQueue<>();
    private final Queue<Call> waitersByDeadline = new ArrayDeque<>();
    private final Queue<Call> poolQueue = new ArrayDeque<>();
    private final Queue<Call> runningCalls = new PriorityQueue<>(Comparator.comparingLong(call -> call.completesAt));

    private long now;
    private long stalledUntil;
    private long activePermits;
    private long arrivalCount;

    OverloadSimulation(long seed, int capacity, long latencyNanos) {
        this.random = new SplittableRandom(seed);
        this.capacity = capacity;
        this.slotCount = capacity;
        this.latencyNanos = latencyNanos;
    }

    long getActivePermits() {
        return activePermits;
    }

    boolean isOverloaded() {
        return estimator.isOverloaded();
    }

    /** Returns the timely answers of {@code results}, as a fraction of what the current slots can serve. */
    double computeGoodput(Results results) {
        return results.timelyCount * latencyFactor * latencyNanos / results.durationNanos / slotCount;
    }

    /** Completes no call for {@code durationNanos}, while calls continue to arrive. */
    void stallFor(long durationNanos) {
        stalledUntil = now + durationNanos;
    }

    /** Opens streams, which hold permits and use no slot. */
    void openStreams(int streamCount) {
        estimator.recordAcquisition(streamCount, now);
        activePermits += streamCount;
    }

    /** Runs the model. The results continue to change until the calls of this interval have completed. */
    Results runFor(long durationNanos) {
        Results results = new Results();
        results.durationNanos = durationNanos;
        long endsAt = now + durationNanos;
        for (long arrivalTime = drawArrivalTime(); arrivalTime < endsAt; arrivalTime = drawArrivalTime()) {
            runUntil(arrivalTime);
            if (failureFraction > 0 && random.nextDouble() < failureFraction && activePermits < computeLimit()) {
                estimator.recordAcquisition(1, now);
                estimator.recordRelease(
                        1, new CallSample("fast", CallSample.Kind.FAILURE), now - latencyNanos / 100, now);
            }
            handleArrival(createCall(results));
        }
        runUntil(endsAt);
        return results;
    }

    /** Runs the model with {@code clientCount} clients that each send their next call when the previous one completes. */
    void runClosedLoop(int clientCount, long durationNanos) {
        isClosedLoop = true;
        Results results = new Results();
        IntStream.range(0, clientCount).forEach(_ -> handleArrival(createCall(results)));
        runUntil(now + durationNanos);
    }

    private long drawArrivalTime() {
        return now + (long) (random.nextExponential() * latencyNanos / (load * capacity));
    }

    private Call createCall(Results results) {
        Call call = new Call();
        call.results = results;
        call.arrivedAt = now;
        call.isProtected = traffic != Traffic.ONE_TENANT && random.nextDouble() < PROTECTED_LOAD / load;
        call.isSlow = mixesHandlers && random.nextInt(10) == 0;
        call.share = !call.isProtected
                ? Share.DEFAULT
                : traffic == Traffic.PRIORITIES ? new Share(1, "") : new Share(0, "quiet-" + random.nextInt(9));
        results.arrivalCount++;
        results.protectedCount += call.isProtected ? 1 : 0;
        return call;
    }

    private void runUntil(long time) {
        while (true) {
            long completionTime =
                    runningCalls.isEmpty() ? Long.MAX_VALUE : Math.max(stalledUntil, runningCalls.peek().completesAt);
            long deadline =
                    waitersByDeadline.isEmpty() ? Long.MAX_VALUE : waitersByDeadline.peek().arrivedAt + MAX_WAIT_NANOS;
            now = Math.min(time, Math.min(completionTime, deadline));
            if (now == completionTime) {
                completeCall(runningCalls.remove());
            } else if (now == deadline) {
                Call call = waitersByDeadline.remove();
                if (call.isWaiting) {
                    fairQueue.recordTimeout(call.share);
                }
                if (fairQueue.removeWaiter(call.share, call)) {
                    admitOrShed(call);
                }
            } else {
                return;
            }
        }
    }

    private long computeLimit() {
        if (estimator.isOverloaded()) {
            estimator.recordDemand(arrivalCount, fairQueue.getWaiterCount(), now);
        }
        return estimator.computeLimit(1, Integer.MAX_VALUE, ThreadUsage.UNBOUNDED, now);
    }

    private void handleArrival(Call call) {
        arrivalCount++;
        estimator.setEnforced(!isShadow, now);
        admitWaiters();
        if (fairQueue.getWaiterCount() == 0 && activePermits < computeLimit()) {
            admitCall(call);
            return;
        }
        if (isShadow) {
            call.isUncounted = true;
            poolQueue.add(call);
            fillSlots();
            return;
        }
        if (fairQueue.isBacklogLimitReached(call.share)) {
            call.results.shedCount++;
            return;
        }
        if (fairQueue.getWaiterCount() == MAX_WAITERS) {
            Call displacedCall = fairQueue.findDisplaceableWaiter(call.share);
            (displacedCall == null ? call : displacedCall).results.shedCount++;
            if (displacedCall == null) {
                return;
            }
            displacedCall.isWaiting = false;
            fairQueue.removeWaiter(displacedCall.share, displacedCall);
        }
        fairQueue.addWaiter(call.share, call, MAX_WAIT_NANOS, now);
        call.isWaiting = true;
        waitersByDeadline.add(call);
    }

    private void admitOrShed(Call call) {
        if (fairQueue.outranksRecentCalls(call.share)
                && activePermits < LimitEstimator.addOverdraft(computeLimit(), ThreadUsage.UNBOUNDED)) {
            admitCall(call);
        } else {
            call.results.shedCount++;
        }
    }

    private void admitCall(Call call) {
        call.isWaiting = false;
        call.admittedAt = now;
        activePermits++;
        estimator.recordAcquisition(1, now);
        fairQueue.recordAcquisition(call.share, 1);
        poolQueue.add(call);
        fillSlots();
    }

    private void fillSlots() {
        while (runningCalls.size() < slotCount && !poolQueue.isEmpty()) {
            Call call = poolQueue.remove();
            double handlerFactor = mixesHandlers ? (call.isSlow ? 100 : 1) / 10.9 : 1;
            double randomFactor = Math.exp(LATENCY_SIGMA * random.nextGaussian() - LATENCY_SIGMA * LATENCY_SIGMA / 2);
            call.completesAt = now + (long) (latencyNanos * latencyFactor * handlerFactor * randomFactor);
            runningCalls.add(call);
        }
    }

    private void completeCall(Call call) {
        if (call.isUncounted) {
            fillSlots();
            return;
        }
        activePermits--;
        estimator.recordRelease(
                1, new CallSample(call.isSlow ? "slow" : "fast", CallSample.Kind.SUCCESS), call.admittedAt, now);
        fairQueue.recordRelease(call.share, 1);
        // A service whose latency is near or above a second has a deadline of ten latencies.
        if (now - call.arrivedAt <= Math.max(SECOND_NANOS, 10 * latencyNanos)) {
            call.results.timelyCount++;
            if (call.isProtected) {
                call.results.protectedLatencies.add(now - call.arrivedAt);
            }
        }
        fillSlots();
        admitWaiters();
        if (isClosedLoop) {
            handleArrival(createCall(call.results));
        }
    }

    private void admitWaiters() {
        while (fairQueue.getWaiterCount() > 0 && activePermits < computeLimit()) {
            Call waiter = fairQueue.findNextWaiter(now);
            admitCall(waiter);
            fairQueue.removeWaiter(waiter.share, waiter);
        }
    }
}

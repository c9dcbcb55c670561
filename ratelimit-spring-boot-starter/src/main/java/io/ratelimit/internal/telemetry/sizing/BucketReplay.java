package io.ratelimit.internal.telemetry.sizing;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.telemetry.calltrace.TraceEvent;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.function.DoubleSupplier;
import java.util.function.Function;

/** Replays the recorded calls of one bucket against a new bucket with the same algorithm and a different quota. */
final class BucketReplay {
    /** The maximum number of steps for one merged event, which bounds the replay time of a high-traffic caller. */
    private static final int MAX_STEPS_PER_EVENT = 64;

    /**
     * The parameters of a replay.
     *
     * @param tier the tier whose rejected calls are counted
     * @param quotaResolver returns the quota for a call's profile
     * @param startNanos the start time of the trace
     * @param costRatioSupplier estimates the settled cost of a call that was recorded as rejected, as a fraction of its
     *     requested permits
     * @param pessimistic whether to resolve each uncertainty in favor of more rejections
     */
    record Scenario(
            BucketRules rules,
            String tier,
            Function<TraceEvent.Profile, Quota> quotaResolver,
            long startNanos,
            DoubleSupplier costRatioSupplier,
            boolean pessimistic) {

        Scenario withCostRatioSupplier(DoubleSupplier newSupplier) {
            return new Scenario(rules, tier, quotaResolver, startNanos, newSupplier, pessimistic);
        }
    }

    /** One or more calls that are replayed at the same time. */
    private record Step(long timeNanos, TraceEvent event, long callCount, long settledPermits) {}

    private record Settlement(long timeNanos, Quota quota, BucketCommand command) {}

    private final Scenario scenario;
    private final Bucket bucket;
    private final Queue<Settlement> settlements = new PriorityQueue<>(Comparator.comparingLong(Settlement::timeNanos));

    private BucketReplay(Scenario scenario, Bucket bucket) {
        this.scenario = scenario;
        this.bucket = bucket;
    }

    /**
     * Returns the number of rejected permits, counting at least one permit for each rejected call. A pessimistic replay
     * stops at its first rejection.
     */
    static long countRejectedPermits(List<TraceEvent> calls, Scenario scenario) {
        BucketReplay replay = new BucketReplay(scenario, createInitialBucket(calls, scenario));
        long rejectedPermits = 0;
        for (Step step : listSteps(calls, scenario)) {
            long rejectedCount = replay.applyStep(step);
            rejectedPermits += step.event().profile().tier().equals(scenario.tier())
                    ? rejectedCount * Math.max(1, step.event().cost())
                    : 0;
            if (rejectedPermits > 0 && scenario.pessimistic()) {
                break;
            }
        }
        return rejectedPermits;
    }

    /**
     * Returns the bucket's usage before the first recorded call. Calls with the same timestamp may be in any order, so
     * the result is the minimum {@code priorUsage} among the earliest calls.
     */
    static long getInitialUsage(List<TraceEvent> calls) {
        return calls.stream()
                .takeWhile(call -> call.timeNanos() == calls.getFirst().timeNanos())
                .mapToLong(TraceEvent::priorUsage)
                .min()
                .orElse(0);
    }

    private static Bucket createInitialBucket(List<TraceEvent> calls, Scenario scenario) {
        TraceEvent firstCall = calls.getFirst();
        Quota quota = scenario.quotaResolver().apply(firstCall.profile());
        long windowNanos = quota.window().nanos();
        // For a sliding window, the initial usage was acquired at unknown times in the window before the trace.
        long timeNanos = quota.algorithm() != Algorithm.SLIDING_WINDOW || scenario.pessimistic()
                ? firstCall.timeNanos()
                : Math.min(
                        firstCall.timeNanos(),
                        Math.max(scenario.startNanos(), firstCall.timeNanos() - windowNanos / 2) / 2
                                + (firstCall.timeNanos() - windowNanos) / 2);
        Bucket bucket = Bucket.create(quota, timeNanos);
        long usage = Math.min(getInitialUsage(calls), quota.getCapacity());
        if (usage > 0) {
            bucket.applyCommand(new Charge(usage), quota, scenario.rules(), timeNanos);
        }
        return bucket;
    }

    /**
     * Converts {@code calls} to steps in chronological order. The calls of a merged event are spread evenly over the
     * event's duration. In a pessimistic replay, they all occur at the start of the event.
     */
    private static List<Step> listSteps(List<TraceEvent> calls, Scenario scenario) {
        List<Step> steps = new ArrayList<>(calls.size());
        // The rounding remainder is carried over to the next step.
        double fractionalPermits = 0;
        for (TraceEvent call : calls) {
            int stepCount = Math.min(call.callCount(), MAX_STEPS_PER_EVENT);
            long intervalNanos = stepCount == 1 || scenario.pessimistic() ? 0 : call.durationNanos() / (stepCount - 1);
            for (long i = 0; i < stepCount; i++) {
                long callCount = call.callCount() * (i + 1) / stepCount - call.callCount() * i / stepCount;
                double settledPerCall = call.kind() == TraceEvent.Kind.REJECTED
                        ? call.cost() * scenario.costRatioSupplier().getAsDouble()
                        : (double) call.settledPermits() / call.callCount();
                double permits = fractionalPermits + callCount * settledPerCall;
                fractionalPermits = permits - Math.round(permits);
                steps.add(new Step(call.timeNanos() + i * intervalNanos, call, callCount, Math.round(permits)));
            }
        }
        steps.sort(Comparator.comparingLong(Step::timeNanos));
        return steps;
    }

    /** Returns how many of the step's calls were rejected. */
    private long applyStep(Step step) {
        while (!settlements.isEmpty() && settlements.element().timeNanos() <= step.timeNanos()) {
            applySettlement(settlements.remove());
        }
        TraceEvent event = step.event();
        Quota quota = scenario.quotaResolver().apply(event.profile());
        boolean isCharged = event.kind() == TraceEvent.Kind.CHARGED;
        long attemptedCount = isCharged || step.callCount() == 1 || event.cost() == 0
                ? step.callCount()
                : Math.clamp(bucket.getAvailablePermits(quota, step.timeNanos()) / event.cost(), 1, step.callCount());
        long permits = attemptedCount * event.cost();
        BucketCommand command = isCharged
                ? new Charge(permits)
                : Acquire.of(permits, event.profile().maxWaitNanos());
        BucketOutcome outcome = bucket.applyCommand(command, quota, scenario.rules(), step.timeNanos());
        if (!outcome.isAllowed()) {
            return step.callCount();
        }
        long settledPermits = (long) ((double) step.settledPermits() * attemptedCount / step.callCount());
        boolean clearsBucket = event.kind() == TraceEvent.Kind.CLEARED;
        if (clearsBucket || settledPermits != permits) {
            Receipt receipt =
                    outcome instanceof Granted granted ? granted.receipt() : Grant.createEmpty(outcome.level());
            BucketCommand adjustment = settledPermits > permits
                    ? new Charge(settledPermits - permits)
                    : new Refund(receipt, permits - settledPermits, true);
            settlements.add(new Settlement(
                    step.timeNanos() + event.settlementDelayNanos(),
                    quota,
                    clearsBucket ? new Clear(receipt) : adjustment));
        }
        return step.callCount() - attemptedCount;
    }

    private void applySettlement(Settlement settlement) {
        bucket.applyCommand(settlement.command(), settlement.quota(), scenario.rules(), settlement.timeNanos());
    }
}

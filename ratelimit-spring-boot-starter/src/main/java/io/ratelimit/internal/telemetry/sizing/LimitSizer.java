package io.ratelimit.internal.telemetry.sizing;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.telemetry.calltrace.ClusterTrace;
import io.ratelimit.internal.telemetry.calltrace.TraceCompactor;
import io.ratelimit.internal.telemetry.calltrace.TraceEvent;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.random.RandomGenerator;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Replays a {@link ClusterTrace} to estimate how a different limit would have affected the callers of one tier. */
public final class LimitSizer {
    /** The minimum number of rejected callers in a sample. With fewer, an estimate's standard error exceeds 10%. */
    private static final int MIN_SAMPLED_REJECTIONS = 100;

    /**
     * The minimum sample size for a suggestion. If no caller in a sample of this size is rejected, then fewer than 0.1%
     * of all callers are rejected, with a confidence above 99.99%.
     */
    private static final int MIN_SAMPLE_FOR_SUGGESTION = 10_000;

    /** The number of replays with random costs that test whether the unknown costs of rejected calls matter. */
    private static final int RESAMPLE_COUNT = 20;

    /** The number of callers whose peak usage in one window was between {@code from} and {@code to} permits. */
    public record HistogramBin(long from, long to, long callers) implements Json.Value {}

    /**
     * The estimated rejections under a candidate limit.
     *
     * @param calls the number of rejected permits, or null for a sampled trace, which may lack the few callers that
     *     cause most rejections
     */
    public record RejectionEstimate(long callers, @Nullable Long calls) implements Json.Value {}

    /**
     * The result of a replay: either the estimate in {@code refused}, or the {@code reason} why the data is
     * insufficient.
     */
    public record ReplayResult(
            long limit,
            @Nullable RejectionEstimate refused,
            @Nullable String reason) implements Json.Value {}

    /**
     * A suggested limit. It has either {@code suggested} and {@code suggestedRefuses}, which is the maximum number of
     * callers that the limit would have rejected, or the {@code reason} why no limit is suggested.
     */
    public record Suggestion(
            @Nullable Long suggested,
            @Nullable Long suggestedRefuses,
            @Nullable String reason) implements Json.Value {}

    private final Limit limit;
    private final Function<String, Quota> tierQuotas;
    private final Quota quota;
    private final ClusterTrace trace;
    private final long startNanos;
    private final List<List<List<TraceEvent>>> callsPerCaller;
    private final SettledCostRatios costRatios;
    private final double maxCostRatio;
    private final boolean hasMergedCalls;

    /** @param tierQuotas returns the effective quota for a tier name */
    public LimitSizer(Limit limit, String tier, Function<String, Quota> tierQuotas, ClusterTrace trace) {
        this.limit = limit;
        this.tierQuotas = tierQuotas;
        this.quota = tierQuotas.apply(tier);
        this.trace = trace;
        // Calls that were recorded with a different window are excluded, so the span starts after the last of them.
        this.startNanos = trace.callsPerCaller().stream()
                .flatMap(List::stream)
                .flatMap(List::stream)
                .filter(call -> !isOverridden(call)
                        && call.profile().windowNanos() != quota.window().nanos())
                .mapToLong(TraceEvent::timeNanos)
                .reduce(trace.startNanos(), Math::max);
        this.callsPerCaller = trace.callsPerCaller().stream()
                .map(buckets -> buckets.stream()
                        .filter(calls -> !isOverridden(calls.getLast()))
                        .map(calls -> calls.stream()
                                .filter(call -> !isOverridden(call)
                                        && call.profile().windowNanos()
                                                == quota.window().nanos())
                                .toList())
                        .filter(calls -> calls.stream()
                                .anyMatch(call -> call.profile().tier().equals(tier)))
                        .toList())
                .filter(buckets -> !buckets.isEmpty())
                .toList();
        this.costRatios = new SettledCostRatios(streamCalls());
        this.maxCostRatio = costRatios.findMaxRatio();
        this.hasMergedCalls = streamCalls().anyMatch(call -> call.durationNanos() > 0);
    }

    private static boolean isOverridden(TraceEvent call) {
        return call.profile().tier().equals(TraceEvent.OVERRIDDEN_TIER);
    }

    /** Returns the start of the span that the replay covers. */
    public long getStartNanos() {
        return startNanos;
    }

    private Stream<TraceEvent> streamCalls() {
        return callsPerCaller.stream().flatMap(List::stream).flatMap(List::stream);
    }

    public boolean isSampled() {
        return trace.sampleLevel() > 0;
    }

    public long countCallers() {
        return extrapolateSample(callsPerCaller.size());
    }

    /** Returns the total settled permits, including an estimated cost for each rejected call. */
    public long countPermits() {
        return extrapolateSample(
                Math.round(streamCalls().mapToDouble(this::estimatePermits).sum()));
    }

    private double estimatePermits(TraceEvent call) {
        return call.settledPermits() * (call.kind() == TraceEvent.Kind.REJECTED ? costRatios.getMeanRatio() : 1);
    }

    private long extrapolateSample(long sampledCount) {
        return Math.round(Math.scalb((double) sampledCount, trace.sampleLevel()));
    }

    public ReplayResult evaluateLimit(long candidateLimit) {
        BucketReplay.Scenario scenario = createScenario(candidateLimit, false);
        long[] rejectedPermits = callsPerCaller.stream()
                .mapToLong(buckets -> countRejectedPermits(buckets, scenario))
                .filter(permits -> permits > 0)
                .toArray();
        if (isSampled() && rejectedPermits.length < MIN_SAMPLED_REJECTIONS) {
            return new ReplayResult(
                    candidateLimit,
                    null,
                    "This limit rejects %d of the %d sampled callers, which is too few to estimate from."
                            .formatted(rejectedPermits.length, callsPerCaller.size()));
        }
        LongSummaryStatistics rejectedCallerRange = resampleRejectedCallers(scenario, rejectedPermits.length);
        if (!isWithinTolerance(rejectedPermits.length, rejectedCallerRange.getMin())
                || !isWithinTolerance(rejectedPermits.length, rejectedCallerRange.getMax())) {
            return new ReplayResult(
                    candidateLimit,
                    null,
                    "This limit would have rejected from about %d to %d callers, depending on the unknown cost of the rejected calls."
                            .formatted(
                                    extrapolateSample(rejectedCallerRange.getMin()),
                                    extrapolateSample(rejectedCallerRange.getMax())));
        }
        return new ReplayResult(
                candidateLimit,
                new RejectionEstimate(
                        extrapolateSample(rejectedPermits.length),
                        isSampled() ? null : LongStream.of(rejectedPermits).sum()),
                null);
    }

    private static boolean isWithinTolerance(long estimate, long actual) {
        return Math.abs(estimate - actual) <= Math.max(1, actual / 10);
    }

    /**
     * Returns the range of the rejected caller count over {@code estimate} and {@link #RESAMPLE_COUNT} replays. Each
     * replay assigns the cost ratio of a random admitted call to every call that was recorded as rejected. Half of the
     * replays sample from the same caller's calls, because costs differ between callers.
     */
    private LongSummaryStatistics resampleRejectedCallers(BucketReplay.Scenario scenario, long estimate) {
        if (costRatios.isConstant()) {
            return LongStream.of(estimate).summaryStatistics();
        }
        RandomGenerator random = new SplittableRandom(0);
        long[] rejectedCallerCounts = new long[RESAMPLE_COUNT];
        Arrays.fill(rejectedCallerCounts, estimate);
        for (List<List<TraceEvent>> buckets : callsPerCaller) {
            if (buckets.stream().flatMap(List::stream).noneMatch(call -> call.kind() == TraceEvent.Kind.REJECTED)) {
                continue;
            }
            SettledCostRatios callerRatios =
                    new SettledCostRatios(buckets.stream().flatMap(List::stream));
            int baselineRejection = Long.signum(countRejectedPermits(buckets, scenario));
            for (int i = 0; i < rejectedCallerCounts.length; i++) {
                SettledCostRatios selectedRatios = i % 2 == 0 || callerRatios.isEmpty() ? costRatios : callerRatios;
                rejectedCallerCounts[i] += Long.signum(countRejectedPermits(
                                buckets, scenario.withCostRatioSupplier(() -> selectedRatios.sampleRatio(random))))
                        - baselineRejection;
            }
        }
        return LongStream.concat(LongStream.of(estimate), Arrays.stream(rejectedCallerCounts))
                .summaryStatistics();
    }

    /** Finds the lowest limit that rejects under 0.1% of the callers in a pessimistic replay. */
    public Suggestion suggestLimit(long now) {
        String reason = findInsufficientDataReason(now);
        if (reason != null) {
            return new Suggestion(null, null, reason);
        }
        int toleratedCount = isSampled() ? 0 : (callsPerCaller.size() - 1) / 1000;
        // A caller that is not rejected at one limit is not rejected at a higher limit, so the candidates list shrinks
        // as lowerBound rises.
        List<List<List<TraceEvent>>> candidates = callsPerCaller;
        long lowerBound = 0;
        long upperBound = ConfigValue.MAX_PERMITS;
        while (upperBound - lowerBound > 1) {
            long candidateLimit = Math.min(2 * lowerBound + 1, lowerBound + (upperBound - lowerBound) / 2);
            List<List<List<TraceEvent>>> rejectedCallers = findRejectedCallers(candidates, candidateLimit);
            if (rejectedCallers.size() > toleratedCount) {
                lowerBound = candidateLimit;
                candidates = rejectedCallers;
            } else {
                upperBound = candidateLimit;
            }
        }
        long suggestedLimit = hasMergedCalls && quota.algorithm() == Algorithm.TOKEN_BUCKET
                ? upperBound + Math.ceilDiv(upperBound, TraceCompactor.QUANTA_PER_WINDOW)
                : upperBound;
        return new Suggestion(
                suggestedLimit,
                isSampled()
                        ? countCallers() / 1000
                        : findRejectedCallers(callsPerCaller, upperBound).size(),
                null);
    }

    private @Nullable String findInsufficientDataReason(long now) {
        if (callsPerCaller.isEmpty()) {
            return "No calls were recorded.";
        }
        if (isSampled() && callsPerCaller.size() < MIN_SAMPLE_FOR_SUGGESTION) {
            return "The sample has %d callers, which is too few to suggest a limit from."
                    .formatted(callsPerCaller.size());
        }
        boolean isLongWindow = quota.window().isCalendar() || quota.window().nanos() >= TimeUnit.DAYS.toNanos(1);
        return isLongWindow
                        && Math.min(now, trace.endNanos()) - startNanos
                                < quota.window().nanos()
                ? "The calls cover less than one window, which is too little to suggest a limit from."
                : null;
    }

    private List<List<List<TraceEvent>>> findRejectedCallers(
            List<List<List<TraceEvent>>> candidates, long candidateLimit) {
        BucketReplay.Scenario scenario = createScenario(candidateLimit, true);
        return candidates.stream()
                .filter(buckets -> countRejectedPermits(buckets, scenario) > 0)
                .toList();
    }

    private static long countRejectedPermits(List<List<TraceEvent>> buckets, BucketReplay.Scenario scenario) {
        return buckets.stream()
                .mapToLong(calls -> BucketReplay.countRejectedPermits(calls, scenario))
                .sum();
    }

    /**
     * Creates the replay scenario for {@code candidateLimit}. The burst is scaled in proportion to the limit. Calls in
     * other tiers use the unchanged quota of their tier.
     */
    private BucketReplay.Scenario createScenario(long candidateLimit, boolean pessimistic) {
        long burst = quota.burst() == 0 || quota.limit() == 0
                ? 0
                : Math.clamp(
                        Math.round((double) quota.burst() * candidateLimit / quota.limit()),
                        1,
                        ConfigValue.MAX_PERMITS);
        // Merging moves a call up to one quantum earlier. Extending a sliding window by one quantum compensates for
        // that shift.
        Window window = pessimistic && hasMergedCalls && quota.algorithm() == Algorithm.SLIDING_WINDOW
                ? new Window(quota.window().nanos() + quota.window().nanos() / TraceCompactor.QUANTA_PER_WINDOW)
                : quota.window();
        Map<TraceEvent.Profile, Quota> quotas = new HashMap<>();
        Function<TraceEvent.Profile, Quota> quotaFactory = profile -> {
            Quota resizedQuota = profile.tier().equals(quota.getTier())
                    ? quota.withLimitAndBurst(candidateLimit, burst)
                    : tierQuotas.apply(profile.tier());
            return new Quota(
                    resizedQuota.series(),
                    resizedQuota.algorithm(),
                    resizedQuota.limit(),
                    resizedQuota.burst(),
                    window,
                    Mode.ENFORCE,
                    CallerQuotaParameters.of(
                            profile.tier(),
                            null,
                            profile.anchor() == null ? resizedQuota.parameters().anchor() : profile.anchor()));
        };
        return new BucketReplay.Scenario(
                limit.getBucketRules(),
                quota.getTier(),
                profile -> quotas.computeIfAbsent(profile, quotaFactory),
                trace.startNanos(),
                pessimistic ? () -> maxCostRatio : costRatios::getMeanRatio,
                pessimistic);
    }

    /** Builds a histogram of the callers' peak usage per window. The upper bounds of the bins are powers of two. */
    public List<HistogramBin> buildHistogram() {
        long[] callerCounts = new long[Long.SIZE];
        int lastIndex = -1;
        for (List<List<TraceEvent>> buckets : callsPerCaller) {
            long peakPermits =
                    buckets.stream().mapToLong(this::findPeakPermits).max().orElseThrow();
            int index = Long.SIZE - Long.numberOfLeadingZeros(Math.max(1, peakPermits) - 1);
            callerCounts[index]++;
            lastIndex = Math.max(lastIndex, index);
        }
        return IntStream.rangeClosed(0, lastIndex)
                .mapToObj(index ->
                        new HistogramBin((1L << index >> 1) + 1, 1L << index, extrapolateSample(callerCounts[index])))
                .toList();
    }

    private long findPeakPermits(List<TraceEvent> calls) {
        double peakPermits = 0;
        double permits = 0;
        int firstIndex = 0;
        for (TraceEvent call : calls) {
            permits += estimatePermits(call);
            for (long windowStart = getWindowStart(call);
                    calls.get(firstIndex).timeNanos() < windowStart;
                    firstIndex++) {
                permits -= estimatePermits(calls.get(firstIndex));
            }
            peakPermits = Math.max(peakPermits, permits);
        }
        return Math.round(peakPermits);
    }

    private long getWindowStart(TraceEvent call) {
        Window window = quota.window();
        if (window.isCalendar()) {
            return requireNonNullElse(call.profile().anchor(), quota.getAnchor())
                    .getPeriodAt(call.timeNanos(), window)
                    .start();
        }
        return (quota.algorithm() == Algorithm.FIXED_WINDOW
                        ? window.computeWindowEnd(call.timeNanos())
                        : call.timeNanos() + 1)
                - window.nanos();
    }
}

package io.ratelimit.internal.telemetry.traffic;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.telemetry.calltrace.ClusterTrace;
import io.ratelimit.internal.telemetry.calltrace.MemoryBudget;
import io.ratelimit.internal.telemetry.sizing.LimitSizer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Compares sizing estimates from a trace that was reduced to fit a small memory budget with the decisions of real
 * limits for the same seeded calls.
 */
@Tag("slow")
class ReducedTraceTest {
    private static final int DURATION_MILLIS = 120_000;

    private record GeneratedCall(long timeMillis, String key) {}

    private record Rejections(Set<String> keys, AtomicLong callCount) {}

    /** The result of a simulation. {@code rejections} maps each limit value to its actual rejections. */
    private record SimulationResult(ClusterTrace trace, LimitSizer sizer, Map<Integer, Rejections> rejections) {}

    @ParameterizedTest
    @ValueSource(strings = {"token-bucket", "fixed-window", "sliding-window"})
    void estimateFromMergedCallsMatchesRealLimits(String algorithm) {
        List<GeneratedCall> calls = generateCalls(60, 8000);
        SimulationResult simulation = sendCalls(calls, algorithm, 3_000_000, List.of(1000, 500, 1500));
        assertThat(simulation.sizer().isSampled()).isFalse();
        assertThat(simulation.trace().callsPerCaller().stream()
                        .flatMap(List::stream)
                        .mapToInt(List::size)
                        .sum())
                .isLessThan(calls.size() / 2);

        simulation.rejections().forEach((limit, actualRejections) -> {
            LimitSizer.RejectionEstimate estimate =
                    simulation.sizer().evaluateLimit(limit).refused();
            assertThat(estimate.callers()).isCloseTo(actualRejections.keys().size(), within(1L));
            assertThat(estimate.calls()).isCloseTo(actualRejections.callCount().get(), withinPercentage(10));
        });
        LimitSizer.Suggestion suggestion = simulation.sizer().suggestLimit(Long.MAX_VALUE);
        int suggestedLimit = Math.toIntExact(suggestion.suggested());
        assertThat(sendCalls(calls, algorithm, 3_000_000, List.of(suggestedLimit))
                        .rejections()
                        .get(suggestedLimit)
                        .keys())
                .hasSizeLessThanOrEqualTo(Math.toIntExact(suggestion.suggestedRefuses()));
    }

    @ParameterizedTest
    @ValueSource(strings = {"token-bucket", "fixed-window", "sliding-window"})
    void estimateFromSampledCallersMatchesRealLimits(String algorithm) {
        SimulationResult simulation = sendCalls(generateCalls(20_000, 20), algorithm, 6_000_000, List.of(4, 2, 6));
        assertThat(simulation.sizer().isSampled()).isTrue();

        simulation
                .rejections()
                .forEach((limit, actualRejections) -> assertThat(simulation
                                .sizer()
                                .evaluateLimit(limit)
                                .refused()
                                .callers())
                        .isCloseTo(actualRejections.keys().size(), withinPercentage(10)));
        assertThat(simulation.sizer().evaluateLimit(100).reason()).contains("too few to estimate from");
        assertThat(simulation.sizer().suggestLimit(Long.MAX_VALUE).reason()).contains("too few to suggest");
    }

    /** Generates calls. Half of the callers send at random times, and the other half in one burst of two seconds. */
    private static List<GeneratedCall> generateCalls(int callerCount, int maxCallCount) {
        Random random = new Random(1);
        List<GeneratedCall> calls = new ArrayList<>();
        for (int callerIndex = 0; callerIndex < callerCount; callerIndex++) {
            int durationMillis = random.nextBoolean() ? 2000 : DURATION_MILLIS - 1;
            int startMillis = random.nextInt(DURATION_MILLIS - durationMillis);
            for (int remainingCallCount = (int) Math.pow(maxCallCount, random.nextDouble());
                    remainingCallCount > 0;
                    remainingCallCount--) {
                calls.add(new GeneratedCall(startMillis + random.nextInt(durationMillis), "c" + callerIndex));
            }
        }
        calls.sort(Comparator.comparingLong(GeneratedCall::timeMillis));
        return calls;
    }

    /** Sends each call to each of {@code limits}, and records the traffic of the first limit. */
    private static SimulationResult sendCalls(
            List<GeneratedCall> calls, String algorithm, long budgetBytes, List<Integer> limits) {
        String limitProperties = limits.stream()
                .map(limit ->
                        TestCluster.defineLimit("at" + limit, "window=1m", "algorithm=" + algorithm, "limit=" + limit))
                .collect(Collectors.joining("\n"));
        try (TestApp app = TestApp.startWithoutServer(List.of(), "ratelimit.store=memory", limitProperties)) {
            LimitRegistry registry = app.getBean(LimitRegistry.class);
            Limit recordedLimit = registry.findLimit("at" + limits.getFirst());
            AtomicBoolean maintenanceRequested = new AtomicBoolean();
            TrafficRecorder recorder = new TrafficRecorder(
                    registry, app.getClock(), new MemoryBudget(budgetBytes, () -> maintenanceRequested.set(true)));
            app.getBean(RateLimitEngine.class).addObserver(new DecisionObserver() {
                @Override
                public void onDecision(LimitResult result, long elapsedNanos, long waitedNanos) {
                    if (result.getKey().getLimit().equals(recordedLimit)) {
                        recorder.onDecision(result, elapsedNanos, waitedNanos);
                    }
                }
            });

            Map<Integer, Rejections> rejections = new HashMap<>();
            limits.forEach(limit -> rejections.put(limit, new Rejections(new HashSet<>(), new AtomicLong())));
            long startNanos = app.getClock().now();
            long elapsedMillis = 0;
            for (GeneratedCall call : calls) {
                app.getClock().advanceTime(Duration.ofMillis(call.timeMillis() - elapsedMillis));
                elapsedMillis = call.timeMillis();
                rejections.forEach((limit, limitRejections) -> {
                    if (!app.createRequest("at" + limit, call.key())
                            .tryAcquire()
                            .allowed()) {
                        limitRejections.keys().add(call.key());
                        limitRejections.callCount().incrementAndGet();
                    }
                });
                if (maintenanceRequested.getAndSet(false)) {
                    recorder.runMaintenance();
                }
            }
            LimitTraffic traffic = recorder.getTraffic(recordedLimit);
            ClusterTrace trace = ClusterTrace.of(
                    List.of(traffic.getTrace().createSnapshot(app.getClock().now())),
                    startNanos,
                    Long.MAX_VALUE,
                    false);
            return new SimulationResult(
                    trace,
                    new LimitSizer(recordedLimit, "", tier -> traffic.getTierQuota(tier, null), trace),
                    rejections);
        }
    }
}

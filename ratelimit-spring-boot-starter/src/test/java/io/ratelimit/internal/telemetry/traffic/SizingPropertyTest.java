package io.ratelimit.internal.telemetry.traffic;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.jayway.jsonpath.DocumentContext;
import io.ratelimit.Permit;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Generates seeded traffic on three instances, and compares the console's sizing estimates with the decisions of real
 * limits for the same calls.
 */
@Tag("slow")
class SizingPropertyTest {
    private static final int CALLER_COUNT = 60;
    private static final int DURATION_MILLIS = 240_000;
    private static final int BASE_LIMIT = 60;
    private static final int PRO_LIMIT = 200;
    private static final int SEED_COUNT = Integer.getInteger("sizing.seeds", 2);

    enum CostModel {
        UNIT,
        SETTLED,
        REFUNDED
    }

    private record GeneratedCall(long timeMillis, int instanceIndex, int callerIndex, long cost, long settledCost) {
        String getTier() {
            return callerIndex % 4 == 0 ? "pro" : null;
        }
    }

    private record Rejections(long callerCount, long permitCount) {}

    @ParameterizedTest
    @ValueSource(strings = {"token-bucket", "fixed-window", "sliding-window"})
    void estimateMatchesRealLimitsWithinTenPercentOrOneCaller(String algorithm) {
        List<String> limitNames = IntStream.range(0, SEED_COUNT * CostModel.values().length)
                .mapToObj(index -> "api" + index)
                .toList();
        try (TestCluster cluster = new TestCluster(
                3,
                limitNames.stream()
                        .map(limitName -> defineLimit(limitName, algorithm, BASE_LIMIT, PRO_LIMIT))
                        .toArray(String[]::new))) {
            for (int seed = 0; seed < limitNames.size(); seed++) {
                List<GeneratedCall> calls =
                        generateCalls(new Random(seed), CostModel.values()[seed % CostModel.values().length]);
                List<GeneratedCall> rejectedCalls = sendCalls(calls, cluster.getInstances(), limitNames.get(seed));
                for (String tier : new String[] {null, "pro"}) {
                    assertSizingMatchesRealLimits(cluster, limitNames.get(seed), algorithm, tier, calls, rejectedCalls);
                }
            }
        }
    }

    private static void assertSizingMatchesRealLimits(
            TestCluster cluster,
            String limitName,
            String algorithm,
            String tier,
            List<GeneratedCall> calls,
            List<GeneratedCall> rejectedCalls) {
        String sizingPath = limitName + "/sizing?" + (tier == null ? "" : "tier=pro&") + "limit=";
        int effectiveLimit = tier == null ? BASE_LIMIT : PRO_LIMIT;
        DocumentContext sizing = cluster.readJson(sizingPath + effectiveLimit);
        assertEstimateIsClose(sizing, countRejections(rejectedCalls, tier), sizingPath + effectiveLimit);

        int suggestedLimit = sizing.read("$.suggested");
        List<Integer> candidateLimits = List.of(effectiveLimit / 2, effectiveLimit * 3 / 2, suggestedLimit);
        try (TestApp replayApp = TestApp.startWithoutServer(
                List.of(),
                "ratelimit.store=memory",
                candidateLimits.stream()
                        .distinct()
                        .map(limit -> defineLimit("at" + limit, algorithm, limit, limit))
                        .collect(Collectors.joining("\n")))) {
            for (int limit : candidateLimits.stream().distinct().toList()) {
                Rejections actualRejections = countRejections(sendCalls(calls, List.of(replayApp), "at" + limit), tier);
                if (limit == suggestedLimit) {
                    assertThat(actualRejections.callerCount())
                            .as("%s: callers rejected at the suggested %d", sizingPath, limit)
                            .isLessThanOrEqualTo(sizing.<Integer>read("$.suggestedRefuses"));
                } else {
                    DocumentContext candidateSizing = cluster.readJson(sizingPath + limit);
                    String reason =
                            candidateSizing.<Map<String, String>>read("$.tried").get("reason");
                    if (reason == null) {
                        assertEstimateIsClose(candidateSizing, actualRejections, sizingPath + limit);
                    } else {
                        assertThat(limit).as(reason).isGreaterThan(effectiveLimit);
                        assertThat(calls).as(reason).anyMatch(call -> call.cost() != call.settledCost());
                        assertCallerCountInRange(reason, actualRejections);
                    }
                }
            }
        }
    }

    private static void assertEstimateIsClose(DocumentContext sizing, Rejections actualRejections, String description) {
        assertThat(sizing.read("$.tried.refused.callers", Long.class))
                .as("%s: callers", description)
                .isCloseTo(actualRejections.callerCount(), within(Math.max(1, actualRejections.callerCount() / 10)));
        assertThat(sizing.read("$.tried.refused.calls", Long.class))
                .as("%s: permits", description)
                .isCloseTo(
                        actualRejections.permitCount(),
                        within(Math.max(
                                actualRejections.permitCount() / Math.max(1, actualRejections.callerCount()),
                                actualRejections.permitCount() / 10)));
    }

    /**
     * Asserts that the number of rejected callers is within the range in {@code reason}. The console may report a range
     * instead of a number, because a higher limit allows calls whose cost is unknown.
     */
    private static void assertCallerCountInRange(String reason, Rejections actualRejections) {

        Matcher rangeMatcher =
                Pattern.compile("from about (\\d+) to (\\d+) callers").matcher(reason);
        assertThat(rangeMatcher.find()).as(reason).isTrue();
        assertThat(actualRejections.callerCount())
                .as(reason)
                .isBetween(Long.parseLong(rangeMatcher.group(1)), Long.parseLong(rangeMatcher.group(2)));
    }

    private static String defineLimit(String limitName, String algorithm, int limit, int proLimit) {
        return TestCluster.defineLimit(
                limitName, "window=1m", "algorithm=" + algorithm, "limit=" + limit, "tiers.pro=" + proLimit);
    }

    /** Generates calls. Half of the callers send at random times, and the other half in bursts of two seconds. */
    private static List<GeneratedCall> generateCalls(Random random, CostModel costModel) {
        List<GeneratedCall> calls = new ArrayList<>();
        for (int callerIndex = 0; callerIndex < CALLER_COUNT; callerIndex++) {
            int callCount = (int) Math.pow(
                    (costModel == CostModel.SETTLED ? 100 : 400) * (callerIndex % 4 == 0 ? 3 : 1), random.nextDouble());
            int[] burstStartsMillis =
                    random.ints(random.nextInt(1, 4), 0, DURATION_MILLIS - 2000).toArray();
            boolean bursty = random.nextBoolean();
            for (int i = 0; i < callCount; i++) {
                long timeMillis = bursty
                        ? burstStartsMillis[i % burstStartsMillis.length] + random.nextInt(2000)
                        : random.nextInt(DURATION_MILLIS);
                long settledCost = switch (costModel) {
                    case UNIT -> 1;
                    case SETTLED -> random.nextInt(1, 9);
                    case REFUNDED -> random.nextInt(4) == 0 ? 0 : 1;
                };
                calls.add(new GeneratedCall(
                        timeMillis,
                        random.nextInt(3),
                        callerIndex,
                        costModel == CostModel.SETTLED ? 10 : 1,
                        settledCost));
            }
        }
        calls.sort(Comparator.comparingLong(GeneratedCall::timeMillis));
        return calls;
    }

    /**
     * Sends {@code calls}, and returns the rejected calls. The clocks advance by a whole number of windows, so each run
     * starts at a window boundary.
     */
    private static List<GeneratedCall> sendCalls(List<GeneratedCall> calls, List<TestApp> instances, String limitName) {
        List<GeneratedCall> rejectedCalls = new ArrayList<>();
        long elapsedMillis = 0;
        for (GeneratedCall call : calls) {
            advanceClocks(instances, call.timeMillis() - elapsedMillis);
            elapsedMillis = call.timeMillis();
            Permit permit = instances
                    .get(call.instanceIndex() % instances.size())
                    .createRequest(limitName, "c" + call.callerIndex())
                    .tier(call.getTier())
                    .cost(call.cost())
                    .tryReserve();
            if (!permit.decision().allowed()) {
                rejectedCalls.add(call);
            } else if (call.settledCost() == 0) {
                permit.cancel();
            } else {
                permit.settle(call.settledCost());
            }
        }
        advanceClocks(instances, DURATION_MILLIS - elapsedMillis);
        return rejectedCalls;
    }

    private static void advanceClocks(List<TestApp> instances, long durationMillis) {
        instances.forEach(app -> app.getClock().advanceTime(Duration.ofMillis(durationMillis)));
    }

    private static Rejections countRejections(List<GeneratedCall> rejectedCalls, String tier) {
        List<GeneratedCall> tierCalls = rejectedCalls.stream()
                .filter(call -> Objects.equals(call.getTier(), tier))
                .toList();
        return new Rejections(
                tierCalls.stream().map(GeneratedCall::callerIndex).distinct().count(),
                tierCalls.stream().mapToLong(GeneratedCall::cost).sum());
    }
}

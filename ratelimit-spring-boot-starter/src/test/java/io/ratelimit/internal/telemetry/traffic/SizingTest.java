package io.ratelimit.internal.telemetry.traffic;

import static io.ratelimit.internal.telemetry.traffic.TestCluster.defineLimit;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Permit;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Tests the sizing endpoint when the recorded calls are incomplete or their costs are unknown. */
class SizingTest {
    private static TestCluster cluster;

    @BeforeAll
    static void startCluster() {
        cluster = new TestCluster(
                2,
                defineLimit("metered", "limit=15", "window=1h"),
                defineLimit("bursts", "limit=100", "burst=10", "window=1m", "mode=shadow"));
    }

    @AfterAll
    static void stopCluster() {
        cluster.close();
    }

    private static void sendCalls(int callCount, String limitName, String key) {
        IntStream.range(0, callCount)
                .forEach(index -> cluster.getInstance(index % 2)
                        .createRequest(limitName, key)
                        .tryAcquire());
    }

    @Test
    void rejectsUnknownTier() {
        assertThat(cluster.getInstance(0)
                        .getHttpClient()
                        .get("/actuator/ratelimits/bursts/sizing?tier=gold")
                        .status())
                .isEqualTo(400);
    }

    @Test
    void returnsRangeWhenCostsOfRejectedCallsAreUnknown() {
        for (int callerIndex = 0; callerIndex < 40; callerIndex++) {
            // Each caller is admitted for 2 calls that cost 1 and 9, and is then rejected twice.
            for (int settledCost : new int[] {1, 9, 0, 0}) {
                Permit permit = cluster.getInstance(0)
                        .createRequest("metered", "c" + callerIndex)
                        .cost(10)
                        .tryReserve();
                if (permit.decision().allowed()) {
                    permit.settle(settledCost);
                }
            }
        }
        assertThat(cluster.readJson("metered/sizing?limit=15").<Integer>read("$.tried.refused.callers"))
                .isEqualTo(40);
        Map<String, Object> simulationResult =
                cluster.readJson("metered/sizing?limit=24").read("$.tried");
        assertThat(simulationResult).doesNotContainKey("refused");
        assertThat(simulationResult.get("reason"))
                .asString()
                .matches("This limit would have rejected from about 1\\d to 40 callers.*");
    }

    @Test
    void suggestsNothingWhileAnInstanceIsNotReporting() {
        try (TestCluster isolatedCluster = new TestCluster(2, defineLimit("api", "limit=100", "window=1m"))) {
            isolatedCluster.getInstance(1).countAllowed(25, "api", "alice");
            assertThat(isolatedCluster.readJson("api/sizing").<Integer>read("$.suggested"))
                    .isEqualTo(25);
            // Only the clock of instance 0 advances, so the reports of instance 1 appear to be one minute old.
            isolatedCluster.getInstance(0).getClock().advanceTime(Duration.ofMinutes(1));
            Map<String, Object> sizing = isolatedCluster.readJson("api/sizing").read("$");
            assertThat(sizing).doesNotContainKey("suggested");
            assertThat(sizing.get("reason")).asString().contains("is not reporting");
        }
    }

    @Test
    void scalesBurstWithSuggestedLimit() {
        sendCalls(20, "bursts", "alice");
        assertThat(cluster.readJson("bursts/sizing").<Integer>read("$.suggested"))
                .isBetween(195, 200);
    }

    @Test
    void includesCallsOfInstanceWhoseClockIsAhead() {
        try (TestCluster isolatedCluster = new TestCluster(2, defineLimit("api", "limit=100", "window=1m"))) {
            isolatedCluster.getInstance(1).getClock().advanceTime(Duration.ofSeconds(3));
            isolatedCluster.getInstance(1).countAllowed(25, "api", "alice");
            assertThat(isolatedCluster.readJson("api/sizing").<Integer>read("$.suggested"))
                    .isEqualTo(25);
        }
    }

    @Test
    void timeRangeEndsAtOldestInstancePublication() {
        List<String> limitNames =
                IntStream.range(0, 50).mapToObj(index -> "api" + index).toList();
        try (TestCluster isolatedCluster = new TestCluster(
                2,
                limitNames.stream()
                        .map(limitName -> defineLimit(limitName, "limit=100", "window=1m"))
                        .toArray(String[]::new))) {
            TrafficAggregator publisher = isolatedCluster.getInstance(1).getBean(TrafficAggregator.class);
            // Holding the monitor blocks the periodic publication. One publication covers 40 of the 50 limits.
            synchronized (publisher) {
                publisher.publishSnapshots();
                isolatedCluster.advanceClocks(Duration.ofSeconds(5));
                limitNames.forEach(limitName -> isolatedCluster.getInstance(1).countAllowed(1, limitName, "alice"));
                publisher.publishSnapshots();
                assertThat(TestCluster.readJson(isolatedCluster.getInstance(0), "api0/sizing")
                                .<String>read("$.until"))
                        .isEqualTo(TestApp.START_TIME.toString());
            }
            assertThat(isolatedCluster.readJson("api0/sizing").<String>read("$.until"))
                    .isEqualTo(TestApp.START_TIME.plusSeconds(5).toString());
        }
    }
}

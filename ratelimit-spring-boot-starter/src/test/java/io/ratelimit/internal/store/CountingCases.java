package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Decision;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.config.ConfigValue;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Store test cases for a single limit and calls that do not wait. */
interface CountingCases {

    StoreFixture getFixture();

    /** Runs {@code callSchedule}, in which each {@code count@millis} element is a call count and a time offset. */
    @ParameterizedTest
    @CsvSource(textBlock = """
            TOKEN_BUCKET,     3,   60s, 1@0 1@10000 1@20000 1@30000 1@40000 1@50000,   5
            FIXED_WINDOW,     3,   60s, 1@0 1@10000 1@20000 1@30000 1@40000 1@50000,   3
            SLIDING_WINDOW,   3,   60s, 1@0 1@10000 1@20000 1@30000 1@40000 1@50000,   3
            FIXED_WINDOW,     3,   60s, 1@0 2@59000 3@61000,                           6
            SLIDING_WINDOW,   3,   60s, 1@0 2@59000 3@61000,                           4
            FIXED_WINDOW,   100,    1s, 100@990 100@1010,                            200
            SLIDING_WINDOW, 100,    1s, 100@990 100@1010,                            100
            TOKEN_BUCKET,   100,    1s, 100@990 100@1010,                            102
            """)
    default void allowsExpectedCallCountForEachAlgorithm(
            Algorithm algorithm, int limit, String window, String callSchedule, int expectedAllowedCount) {
        LimiterTestApp app = getFixture().startInstance(algorithm, limit, window);
        int allowedCount = 0;
        for (String callGroup : callSchedule.split(" ")) {
            String[] countAndTime = callGroup.split("@");
            getFixture().advanceClockTo(Long.parseLong(countAndTime[1]));
            allowedCount += app.countAllowed("api", "a", Integer.parseInt(countAndTime[0]));
        }
        assertThat(allowedCount).isEqualTo(expectedAllowedCount);
    }

    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET, 40000, 70000", "FIXED_WINDOW, 60000, 60000", "SLIDING_WINDOW, 70000, 70000"})
    default void decisionReportsRemainingRetryAfterAndResetTime(
            Algorithm algorithm, long retryAtMillis, long resetAtMillis) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        getFixture().advanceClockTo(10_000);
        assertThat(app.limiter().tryAcquire("api", "a").remaining()).isEqualTo(1);
        Instant resetTime = StoreFixture.START.plusMillis(resetAtMillis);
        assertThat(app.limiter().tryAcquire("api", "a")).isEqualTo(new Decision(true, 2, 0, Duration.ZERO, resetTime));
        assertThat(app.limiter().tryAcquire("api", "a"))
                .isEqualTo(new Decision(false, 2, 0, Duration.ofMillis(retryAtMillis - 10_000), resetTime));
        assertThat(app.getRemaining("api", "b")).isEqualTo(2);
    }

    @Test
    default void retryAfterDecreasesAsTimeAdvances() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 1, "10s");
        app.countAllowed("api", "a", 1);
        getFixture().advanceClockTo(2500);
        assertThat(app.limiter().tryAcquire("api", "a").retryAfter()).hasMillis(7500);
        getFixture().advanceClockTo(9600);
        assertThat(app.limiter().tryAcquire("api", "a").retryAfter()).hasMillis(400);
    }

    @EveryAlgorithm
    default void allowsCallExactlyWhenRetryAfterElapses(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 7, "1s");
        app.countAllowed("api", "a", 7);
        Duration retryAfter = app.limiter().tryAcquire("api", "a").retryAfter();
        getFixture().ticker.advanceTime(retryAfter.minusNanos(1));
        assertThat(app.countAllowed("api", "a", 1)).isZero();
        getFixture().ticker.advanceTime(Duration.ofNanos(1));
        assertThat(app.countAllowed("api", "a", 1)).isOne();
    }

    @Test
    default void retryAfterIsCorrectWhenArithmeticOverflowsLong() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 1_000_000, "1d");
        for (int cost = 125_000; cost < 125_100; cost++) {
            app.limiter().tryAcquire("api", cost, 1_000_000);
            getFixture()
                    .ticker
                    .advanceTime(app.limiter().tryAcquire("api", cost, cost).retryAfter());
            assertThat(app.limiter().tryAcquire("api", cost, cost).allowed()).isTrue();
        }
    }

    @EveryAlgorithm
    default void rejectsCostAboveCapacityAsNotRetryable(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 5, "1m").defineLimit("closed", algorithm, 0, "1m");
        assertThat(List.of(
                        app.limiter().tryAcquire("api", "a", 6),
                        app.limiter().acquire("api", "a", Long.MAX_VALUE, Duration.ofDays(1)),
                        app.limiter().tryAcquire("closed", "a")))
                .noneMatch(Decision::allowed)
                .noneMatch(Decision::retryable);
        assertThat(app.getRemaining("api", "a")).isEqualTo(5);
    }

    @EveryAlgorithm
    default void acquiresEntireCostAtomically(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 5, "1m");
        assertThat(app.limiter().tryAcquire("api", "a", 0).remaining()).isEqualTo(5);
        assertThat(app.limiter().tryAcquire("api", "a", 3).remaining()).isEqualTo(2);
        assertThat(app.limiter().tryAcquire("api", "a", 3).allowed()).isFalse();
        assertThat(app.limiter().tryAcquire("api", "a", 2).allowed()).isTrue();
        assertThat(app.limiter().tryAcquire("api", "a", 0).allowed()).isTrue();
    }

    @ParameterizedTest
    @CsvSource({"2", "25"})
    default void tokenBucketCapacityIsLimitedToBurst(int burst) {
        LimiterTestApp app = getFixture().startInstance().defineLimit("api", Algorithm.TOKEN_BUCKET, 10, "10s", burst);
        assertThat(app.countAllowed("api", "a", 30)).isEqualTo(burst);
        getFixture().advanceClockTo(1000);
        assertThat(app.countAllowed("api", "a", 30)).isOne();
        getFixture().advanceClockTo(3_600_000);
        assertThat(app.limiter().tryAcquire("api", "a", burst + 1).retryable()).isFalse();
        assertThat(app.countAllowed("api", "a", 30)).isEqualTo(burst);
    }

    @EveryAlgorithm
    default void enforcesVeryLongAndVeryShortWindows(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1d").defineLimit("short", algorithm, 1, "200ms");
        assertThat(app.countAllowed("api", "a", 1)).isOne();
        assertThat(app.countAllowed("short", "a", 2)).isOne();
        getFixture().ticker.advanceTime(Duration.ofHours(23));
        assertThat(app.countAllowed("api", "a", 1)).isZero();
        getFixture().ticker.advanceTime(Duration.ofHours(1));
        assertThat(app.countAllowed("api", "a", 2)).isOne();
    }

    @EveryAlgorithm
    default void enforcesMaximumLimitOverMaximumWindow(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, ConfigValue.MAX_PERMITS, "3650d");
        assertThat(app.limiter()
                        .tryAcquire("api", "a", ConfigValue.MAX_PERMITS - 1)
                        .remaining())
                .isOne();
        assertThat(getFixture()
                        .startInstance(algorithm, ConfigValue.MAX_PERMITS, "3650d")
                        .countAllowed("api", "a", 2))
                .isOne();
    }

    @EveryAlgorithm
    default void peekAcquiresNothingAndReadsUsageOfOtherInstances(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        assertThat(app.limiter().peek("api", "a"))
                .isEqualTo(new Decision(true, 2, 2, Duration.ZERO, StoreFixture.START));
        assertThat(app.peekBucket(app.createCheck("api", "a")).hasStoredBucket())
                .isFalse();
        assertThat(getFixture().startInstance(algorithm, 2, "1m").countAllowed("api", "a", 3))
                .isEqualTo(2);
        assertThat(app.limiter().peek("api", "a").allowed()).isFalse();
    }

    @EveryAlgorithm
    default void resetRefillsOneBucketOnEveryInstance(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        LimiterTestApp otherApp = getFixture().startInstance(algorithm, 2, "1m");
        app.countAllowed("api", "a", 3);
        app.countAllowed("api", "b", 3);
        assertThat(otherApp.limiter().reset("api", "a")).isTrue();
        assertThat(otherApp.limiter().reset("api", "a")).isFalse();
        assertThat(app.getRemaining("api", "a")).isEqualTo(2);
        assertThat(app.countAllowed("api", "a", 3)).isEqualTo(2);
        assertThat(app.getRemaining("api", "b")).isZero();
    }

    @EveryAlgorithm
    default void peeksAndResetsBucketById(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        for (String key : List.of("a", "long".repeat(100))) {
            LimitCheck admittedCheck = app.admitChecks(app.createCheck("api", key));
            assertThat(app.peekBucket(LimitCheck.of(
                                    admittedCheck.getLimit(), admittedCheck.getBucketId(), getFixture().ticker))
                            .getRemaining())
                    .isOne();
            app.resetBucket(LimitCheck.of(admittedCheck.getLimit(), admittedCheck.getBucketId(), getFixture().ticker));
            assertThat(app.getRemaining("api", key)).isEqualTo(2);
        }
    }

    @EveryAlgorithm
    default void countsExactlyWith400AsyncCallsOnTwoInstances(Algorithm algorithm) {
        List<LimiterTestApp> apps = List.of(
                getFixture().startInstance(algorithm, 100, "1h"), getFixture().startInstance(algorithm, 100, "1h"));
        List<CompletableFuture<Decision>> decisionFutures = IntStream.range(0, 400)
                .mapToObj(i -> apps.get(i % 2).limiter().tryAcquireAsync("api", "a", 1))
                .toList();
        assertThat(decisionFutures.stream()
                        .map(CompletableFuture::join)
                        .filter(Decision::allowed)
                        .map(Decision::remaining))
                .hasSize(100)
                .doesNotHaveDuplicates();
        assertThat(apps).noneMatch(app -> app.store().getStatus().degraded());
    }

    @EveryAlgorithm
    default void countsExactlyWithConcurrentThreads(Algorithm algorithm) throws Exception {
        List<LimiterTestApp> apps = List.of(
                getFixture().startInstance(algorithm, 150, "1h"), getFixture().startInstance(algorithm, 150, "1h"));
        assertThat(StoreFixture.countAllowedInParallel(
                        1500, i -> apps.get(i % 2).countAllowed("api", "key" + i % 5, 1) == 1))
                .isEqualTo(750);
    }

    @Test
    default void monthlyTokenBucketPreservesFractionalPermits() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 10_000, "30d");
        Instant resetTime = app.limiter().tryAcquire("api", "a", 10_000).resetTime();
        getFixture().advanceClockTo(Duration.ofDays(15).toMillis() + 100_000);

        assertThat(app.limiter().peek("api", "a").resetTime()).isEqualTo(resetTime);
        assertThat(app.limiter().tryAcquire("api", "a").resetTime()).isEqualTo(resetTime.plusMillis(259_200));
    }
}

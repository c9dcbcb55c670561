package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Decision;
import io.ratelimit.annotation.Algorithm;
import java.time.Duration;
import org.junit.jupiter.api.Test;

/** Store test cases for a quota that changes while the limit's buckets are in use. */
interface QuotaChangeCases {

    StoreFixture getFixture();

    @EveryAlgorithm
    default void usagePersistsAcrossRestartLimitIncreaseAndRollback(Algorithm algorithm) {
        getFixture().startInstance(algorithm, 2, "1h").countAllowed("api", "a", 2);
        assertThat(getFixture().startInstance(algorithm, 2, "1h").getRemaining("api", "a"))
                .isZero();
        LimiterTestApp higherLimitApp = getFixture().startInstance(algorithm, 5, "1h");
        assertThat(higherLimitApp.getRemaining("api", "a")).isEqualTo(3);
        assertThat(higherLimitApp.countAllowed("api", "a", 1)).isOne();
        assertThat(getFixture().startInstance(algorithm, 2, "1h").countAllowed("api", "a", 5))
                .isZero();
        assertThat(higherLimitApp.countAllowed("api", "a", 5)).isEqualTo(2);
    }

    @EveryAlgorithm
    default void instancesWithDifferentLimitsAllowTheLargerLimitInTotal(Algorithm algorithm) {
        LimiterTestApp lowerLimitApp = getFixture().startInstance(algorithm, 2, "1h");
        LimiterTestApp higherLimitApp = getFixture().startInstance(algorithm, 5, "1h");
        int allowedCount = 0;
        for (int round = 0; round < 10; round++) {
            allowedCount += higherLimitApp.countAllowed("api", "a", 1) + lowerLimitApp.countAllowed("api", "a", 1);
        }
        assertThat(allowedCount).isEqualTo(5);
    }

    @EveryAlgorithm
    default void limitDecreaseRejectsCallsForAtMostOneWindow(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 10_000, "1h");
        app.limiter().tryAcquire("api", "a", 5000);
        app.defineLimit("api", algorithm, 100, "1h");
        Decision rejection = app.limiter().tryAcquire("api", "a");
        assertThat(rejection.allowed()).isFalse();
        assertThat(rejection.retryAfter()).isLessThanOrEqualTo(Duration.ofHours(1));
        getFixture().ticker.advanceTime(rejection.retryAfter());
        assertThat(app.countAllowed("api", "a", 101)).isBetween(1, 100);
    }

    @Test
    default void burstRemovalRejectsCallsForAtMostOneWindow() {
        LimiterTestApp app = getFixture().startInstance().defineLimit("api", Algorithm.TOKEN_BUCKET, 1, "1m", 100);
        app.limiter().tryAcquire("api", "a", 100);
        app.defineLimit("api", Algorithm.TOKEN_BUCKET, 2, "1m");
        assertThat(app.limiter().tryAcquire("api", "a").retryAfter()).hasMinutes(1);
        getFixture().advanceClockTo(60_000);
        assertThat(app.countAllowed("api", "a", 5)).isEqualTo(2);
    }

    @EveryAlgorithm
    default void temporaryZeroLimitPreservesUsage(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 3, "1h");
        app.countAllowed("api", "a", 2);
        assertThat(app.defineLimit("api", algorithm, 0, "1h").countAllowed("api", "a", 1))
                .isZero();
        assertThat(app.defineLimit("api", algorithm, 3, "1h").countAllowed("api", "a", 3))
                .isOne();
    }

    @EveryAlgorithm
    default void changingWindowOrAlgorithmCreatesNewBuckets(Algorithm algorithm) {
        Algorithm otherAlgorithm =
                algorithm == Algorithm.FIXED_WINDOW ? Algorithm.SLIDING_WINDOW : Algorithm.FIXED_WINDOW;
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1h");
        app.countAllowed("api", "a", 2);
        assertThat(app.defineLimit("api", algorithm, 2, "2h").countAllowed("api", "a", 3))
                .isEqualTo(2);
        assertThat(app.defineLimit("api", otherAlgorithm, 2, "1h").countAllowed("api", "a", 3))
                .isEqualTo(2);
        assertThat(app.defineLimit("api", algorithm, 2, "60m").countAllowed("api", "a", 3))
                .isZero();
    }

    @Test
    default void partialRefillIsPreservedWhenLimitChanges() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 2, "60s");
        app.countAllowed("api", "a", 2);
        getFixture().advanceClockTo(15_000);
        app.defineLimit("api", Algorithm.TOKEN_BUCKET, 3, "60s");

        assertThat(app.countAllowed("api", "a", 2)).isOne();
        assertThat(app.limiter().tryAcquire("api", "a").retryAfter()).hasSeconds(10);
    }
}

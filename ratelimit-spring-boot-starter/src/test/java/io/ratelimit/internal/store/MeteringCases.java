package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Decision;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.Usage;
import io.ratelimit.annotation.Algorithm;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Store test cases for cost settlement and calendar windows. */
interface MeteringCases {

    StoreFixture getFixture();

    private static RateLimitRequest createRequest(LimiterTestApp app) {
        return app.limiter().request("api", "a");
    }

    @EveryAlgorithm
    default void settleRefundsDifferenceOnceEvenAfterClose(Algorithm algorithm) {
        RateLimitRequest request = createRequest(getFixture().startInstance(algorithm, 100, "1h"));
        Permit permit = request.cost(60).reserve();
        assertThat(request.cost(60).tryAcquire().allowed()).isFalse();

        permit.close();
        permit.settle(25);
        permit.settle(90);
        permit.cancel();

        assertThat(createRequest(getFixture().startInstance(algorithm, 100, "1h"))
                        .usage()
                        .used())
                .isEqualTo(25);
        assertThat(permit.decision().remaining()).isEqualTo(40);
    }

    @ParameterizedTest
    @CsvSource({
        "TOKEN_BUCKET, 1h, 5436",
        "FIXED_WINDOW, 1h, 3600",
        "SLIDING_WINDOW, 1h, 3600",
        "FIXED_WINDOW, day, 86400"
    })
    default void overdrawnBucketRejectsUntilRetryAfterElapses(
            Algorithm algorithm, String window, long expectedRetryAfterSeconds) {
        createRequest(getFixture().startInstance(algorithm, 100, window))
                .cost(10)
                .reserve()
                .settle(250);
        RateLimitRequest request = createRequest(getFixture().startInstance(algorithm, 100, window));

        assertThat(request.usage()).extracting(Usage::used, Usage::remaining).containsExactly(250L, 0L);
        assertThat(request.cost(0).tryAcquire().allowed()).isFalse();
        assertThat(request.tryAcquire().retryAfter()).hasSeconds(expectedRetryAfterSeconds);
        getFixture().advanceClockTo(expectedRetryAfterSeconds * 1000 - 1);
        assertThat(request.tryAcquire().allowed()).isFalse();
        getFixture().advanceClockTo(expectedRetryAfterSeconds * 1000);
        assertThat(request.tryAcquire().remaining()).isEqualTo(algorithm == Algorithm.TOKEN_BUCKET ? 0 : 99);
    }

    @EveryAlgorithm
    default void refundAppliesToOverdrawnBucket(Algorithm algorithm) {
        RateLimitRequest request = createRequest(getFixture().startInstance(algorithm, 100, "1h"));
        Permit firstPermit = request.cost(80).reserve();
        getFixture().advanceClockTo(1);
        request.cost(0).reserve().settle(50);

        firstPermit.settle(20);

        assertThat(request.usage().used()).isEqualTo(70);
    }

    @EveryAlgorithm
    default void bucketRemainsReadableAfterManyCharges(Algorithm algorithm) {
        RateLimitRequest request = createRequest(getFixture().startInstance(algorithm, 2, "3650d"));
        for (int i = 1; i <= 700; i++) {
            getFixture().advanceClockTo(i);
            assertThat(request.charge().allowed()).isTrue();
        }

        assertThat(createRequest(getFixture().startInstance(algorithm, 2, "3650d"))
                        .usage()
                        .used())
                .isEqualTo(700);
    }

    @Test
    default void waiterIsAllowedWhenOverageExpiresWithWindow() {
        RateLimitRequest request = createRequest(getFixture().startInstance(Algorithm.FIXED_WINDOW, 10, "1m"));
        request.cost(45).charge();

        CompletableFuture<Decision> waitingCall =
                request.maxWait(Duration.ofMinutes(1)).tryAcquireAsync();
        getFixture().awaitWaiterCount(1);
        getFixture().advanceClockTo(60_000);

        assertThat(waitingCall.join().allowed()).isTrue();
        assertThat(request.usage().used()).isOne();
    }

    @ParameterizedTest
    @EnumSource(names = {"TOKEN_BUCKET", "FIXED_WINDOW", "SLIDING_WINDOW"})
    default void estimateIsRefundedWhileAnotherCallWaits(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 100, "1m");
        if (algorithm == Algorithm.FIXED_WINDOW) {
            app.limits().getDeclaredLimit("api").markMetered();
        }
        RateLimitRequest request = createRequest(app);
        Permit firstPermit = request.cost(80).reserve();
        request.cost(80).maxWait(Duration.ofMinutes(2)).tryAcquireAsync();
        getFixture().awaitWaiterCount(1);

        firstPermit.settle(1);

        assertThat(request.usage().used()).isEqualTo(algorithm == Algorithm.FIXED_WINDOW ? 1 : 81);
    }

    @Test
    default void overagePersistsWhenLimitChanges() {
        createRequest(getFixture().startInstance(Algorithm.TOKEN_BUCKET, 100, "1m"))
                .cost(1000)
                .charge();
        getFixture().advanceClockTo(120_000);

        assertThat(createRequest(getFixture().startInstance(Algorithm.TOKEN_BUCKET, 101, "1m"))
                        .usage()
                        .used())
                .isEqualTo(800);
    }

    @Test
    default void invalidActualCostThrowsAndKeepsReservation() {
        RateLimitRequest request = createRequest(getFixture().startInstance(Algorithm.FIXED_WINDOW, 100, "month"));
        Permit permit = request.cost(40).reserve();

        for (long cost : new long[] {-1, Long.MAX_VALUE}) {
            assertThatThrownBy(() -> permit.settle(cost))
                    .isInstanceOf(InvalidRateLimitRequestException.class)
                    .hasMessageContaining("actualCost");
        }
        assertThat(request.usage().used()).isEqualTo(40);
        permit.settle(7);
        assertThat(request.usage().used()).isEqualTo(7);
    }

    @Test
    default void monthlyLimitOfOneTrillionCountsExactly() {
        long trillion = 1_000_000_000_000L;
        RateLimitRequest request = createRequest(getFixture().startInstance(Algorithm.FIXED_WINDOW, trillion, "month"));
        Permit firstPermit = request.cost(3).reserve();
        for (int i = 0; i < 3; i++) {
            request.cost(trillion / 2).reserve().settle(1);
        }
        firstPermit.settle(2);
        request.cost(trillion - 6).tryAcquire();

        assertThat(request.usage())
                .isEqualTo(new Usage(
                        trillion, trillion - 1, 1, StoreFixture.START, Instant.parse("2030-02-01T00:00:00Z")));
        assertThat(request.cost(2).tryAcquire().retryAfter()).hasDays(31);
    }

    @Test
    default void settleInNextPeriodDiscardsRefundAndChargesOverage() {
        RateLimitRequest request = createRequest(getFixture().startInstance(Algorithm.FIXED_WINDOW, 100, "month"));
        Permit overestimatedPermit = request.cost(40).reserve();
        Permit underestimatedPermit = request.cost(40).reserve();
        getFixture().advanceClockTo(Duration.ofDays(31).toMillis());
        request.cost(30).tryAcquire();

        overestimatedPermit.settle(1);
        underestimatedPermit.settle(45);

        assertThat(request.usage().used()).isEqualTo(35);
    }

    @Test
    default void callCanWaitForNextCalendarPeriod() {
        RateLimitRequest request = createRequest(getFixture().startInstance(Algorithm.FIXED_WINDOW, 1, "day"));
        request.tryAcquire();
        getFixture().advanceClockTo(86_399_000);
        assertThat(request.maxWait(Duration.ofMillis(999)).tryAcquire().allowed())
                .isFalse();

        CompletableFuture<Decision> waitingCall =
                request.maxWait(Duration.ofSeconds(1)).tryAcquireAsync();
        getFixture().awaitWaiterCount(1);
        getFixture().advanceClockTo(86_400_000);

        assertThat(waitingCall.join().allowed()).isTrue();
    }

    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET, 3650d", "SLIDING_WINDOW, 1h", "FIXED_WINDOW, month"})
    default void usageEqualsSettledAndEstimatedCostsOfThreeInstances(Algorithm algorithm, String window)
            throws Exception {
        List<LimiterTestApp> apps = Stream.generate(() -> getFixture().startInstance(algorithm, 2_000_000, window))
                .limit(3)
                .toList();
        AtomicLong expectedUsage = new AtomicLong();

        int allowedCount = StoreFixture.countAllowedInParallel(10_000, callIndex -> {
            SplittableRandom random = new SplittableRandom(callIndex);
            long estimatedCost = random.nextLong(1000);
            long actualCost = random.nextLong(1000);
            try (Permit permit =
                    createRequest(apps.get(callIndex % 3)).cost(estimatedCost).tryReserve()) {
                switch (permit.decision().allowed() ? random.nextInt(6) : -1) {
                    case -1 -> permit.settle(actualCost);
                    case 0 -> permit.cancel();
                    case 1 -> expectedUsage.addAndGet(estimatedCost);
                    default -> {
                        permit.settle(actualCost);
                        expectedUsage.addAndGet(actualCost);
                    }
                }
                return permit.decision().allowed();
            }
        });

        assertThat(allowedCount).isBetween(4000, 9000);
        assertThat(apps).map(app -> createRequest(app).usage().used()).containsOnly(expectedUsage.get());
    }
}

package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Store test cases for calls that wait for permits. */
interface WaitingCases {

    StoreFixture getFixture();

    private static LimitCheck createWaitingCheck(LimiterTestApp app, String limitName, int maxWaitSeconds) {
        return app.createCheck(limitName, "a")
                .withCostAndMaxWait(1, Duration.ofSeconds(maxWaitSeconds).toNanos());
    }

    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET, 5 10 15 20", "FIXED_WINDOW, 10 10 20 20", "SLIDING_WINDOW, 10 10 20 20"})
    default void waitingCallsAreAllowedAtLimitRate(Algorithm algorithm, String expectedSchedule) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "10s");
        app.countAllowed("api", "a", 2);
        List<CompletableFuture<Long>> calls = new ArrayList<>();
        for (int i = 1; i <= 4; i++) {
            LimitCheck check = createWaitingCheck(app, "api", 20);
            calls.add(app.admitChecksAsync(check)
                    .thenApply(
                            ignored -> check.isAllowed() ? getFixture().ticker.now() : -1));
            getFixture().awaitWaiterCount(i);
        }
        assertThat(app.admitChecks(createWaitingCheck(app, "api", 20)).isAllowed())
                .isFalse();
        long[] expectedSeconds = Stream.of(expectedSchedule.split(" "))
                .mapToLong(Long::parseLong)
                .toArray();
        for (int second = 1; second <= 20; second++) {
            getFixture().advanceClockTo(second * 1000L);
            for (int i = 0; i < 4 && expectedSeconds[i] <= second; i++) {
                calls.get(i).join();
            }
            assertThat(app.countAllowed("api", "a", 1))
                    .as("allowed count of a non-waiting call at %d s", second)
                    .isZero();
        }
        for (int i = 0; i < 4; i++) {
            assertThat(Ticker.instant(calls.get(i).join()))
                    .isEqualTo(StoreFixture.START.plusSeconds(expectedSeconds[i]));
        }
    }

    @EveryAlgorithm
    default void callIsRejectedImmediatelyWhenDelayExceedsMaxWait(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "10s");
        app.countAllowed("api", "a", 1);
        Decision decision =
                app.limiter().acquire("api", "a", 1, Duration.ofSeconds(10).minusNanos(1));
        assertThat(decision.allowed()).isFalse();
        assertThat(decision.retryAfter()).hasSeconds(10);
        getFixture().advanceClockTo(10_000);
        assertThat(app.countAllowed("api", "a", 1)).isOne();
    }

    @EveryAlgorithm
    default void acquireBlocksUntilPermitIsAvailable(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "10s");
        assertThat(app.limiter().acquire("api", "a", 1, Duration.ofSeconds(10)).allowed())
                .isTrue();
        CompletableFuture<Decision> call =
                CompletableFuture.supplyAsync(() -> app.limiter().acquire("api", "a", 1, Duration.ofSeconds(10)));
        getFixture().awaitWaiterCount(1);
        assertThat(call).isNotDone();
        getFixture().advanceClockTo(10_000);
        assertThat(call.join().allowed()).isTrue();
        assertThat(app.countAllowed("api", "a", 1)).isZero();
    }

    @EveryAlgorithm
    default void interruptEndsWaitAndReleasesReservationImmediately(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "10s");
        app.countAllowed("api", "a", 1);
        CompletableFuture<Throwable> failureFuture = new CompletableFuture<>();
        Thread callerThread = new Thread(() -> {
            Throwable failure = catchThrowable(() -> app.limiter().acquire("api", "a", 1, Duration.ofMinutes(1)));
            failureFuture.complete(Thread.interrupted() ? failure : null);
        });
        callerThread.start();
        getFixture().awaitWaiterCount(1);
        callerThread.interrupt();
        assertThat(failureFuture.join())
                .isInstanceOf(RateLimitUnavailableException.class)
                .hasMessageContaining("interrupted");
        await().untilAsserted(() ->
                assertThat(app.limiter().peek("api", "a").retryAfter()).hasSeconds(10));
        getFixture().advanceClockTo(10_000);
        assertThat(app.countAllowed("api", "a", 2)).isOne();
    }

    @EveryAlgorithm
    default void cancellingHighCostWaiterRestoresRemainingPermits(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 10, "10s");
        app.countAllowed("api", "a", 5);
        LimitCheck highCostCheck = app.createCheck("api", "a")
                .withCostAndMaxWait(10, Duration.ofSeconds(10).toNanos());
        CompletableFuture<Void> admission = app.admitChecksAsync(highCostCheck);
        getFixture().awaitWaiterCount(1);
        assertThat(app.countAllowed("api", "a", 1)).isZero();
        highCostCheck.permitFuture.cancel(false);
        admission.join();
        assertThat(highCostCheck.getException()).hasMessageContaining("stopped waiting");
        assertThat(app.countAllowed("api", "a", 10)).isEqualTo(5);
    }

    @EveryAlgorithm
    default void longReservationQueueStaysWithinLimitRate(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1s");
        ReferenceModel model = new ReferenceModel(algorithm, 2, 2, 1_000_000_000);
        for (int i = 0; i < 600; i++) {
            LimitCheck check = createWaitingCheck(app, "api", 299);
            app.applyToStore(check);
            assertThat(check.isAllowed()).isTrue();
            model.recordAcquisition(check.getUsableAt(), 1);
        }
        assertThat(model.computeMaxWindowUsage()).isLessThanOrEqualTo(model.computeWorstCaseBound());
        assertThat(getFixture()
                        .startInstance(algorithm, 2, "1s")
                        .admitChecks(createWaitingCheck(app, "api", 299))
                        .isAllowed())
                .isFalse();
    }

    @EveryAlgorithm
    default void stackedPermitIsTimestampedWhenWaitEnds(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "10s").defineLimit("fast", algorithm, 1, "1s");
        app.countAllowed("api", "a", 1);
        LimitCheck chainedCheck =
                LimitCheck.chainChecks(app.createCheck("fast", "a"), createWaitingCheck(app, "api", 10));
        CompletableFuture<Void> admission = app.admitChecksAsync(chainedCheck);
        getFixture().awaitWaiterCount(1);
        getFixture().advanceClockTo(10_000);
        admission.join();
        assertThat(chainedCheck.findRejectedCheck()).isNull();
        assertThat(app.countAllowed("fast", "a", 1)).isZero();
    }

    @EveryAlgorithm
    default void callDoesNotWaitWhenAnotherLimitRejectsIt(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "10s").defineLimit("closed", algorithm, 0, "1s");
        app.countAllowed("api", "a", 1);
        assertThat(app.admitChecks(createWaitingCheck(app, "api", 60), app.createCheck("closed", "a"))
                        .findRejectedCheck())
                .isNotNull();
        assertThat(app.limiter().peek("api", "a").retryAfter()).hasSeconds(10);
    }

    @EveryAlgorithm
    default void closingEngineFailsWaitingCalls(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "10s");
        app.countAllowed("api", "a", 1);
        LimitCheck check = createWaitingCheck(app, "api", 10);
        CompletableFuture<Void> admission = app.admitChecksAsync(check);
        getFixture().awaitWaiterCount(1);
        app.engine().close();
        admission.join();
        assertThat(check.findRejectedCheck().getException()).hasMessageContaining("shutting down");
        assertThat(app.limiter().peek("api", "a").retryAfter()).hasSeconds(10);
    }

    /** Starts {@code callCount} calls with a maximum wait of 20 s, and returns when each call has a reservation. */
    private List<CompletableFuture<Permit>> enqueueWaiters(LimiterTestApp app, int callCount) {
        List<CompletableFuture<Permit>> permitFutures = new ArrayList<>();
        for (int i = 0; i < callCount; i++) {
            int previousWaiterCount = app.engine().getWaiterCount();
            permitFutures.add(app.limiter()
                    .request("api", "a")
                    .maxWait(Duration.ofSeconds(20))
                    .reserveAsync());
            awaitWaiterCount(app, previousWaiterCount + 1);
        }
        return permitFutures;
    }

    private static void awaitWaiterCount(LimiterTestApp app, int expectedCount) {
        await().pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(2))
                .until(() -> app.engine().getWaiterCount() == expectedCount);
    }

    @EveryAlgorithm
    default void reservationsCancelledInAnyOrderAreRefunded(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1s");
        app.countAllowed("api", "a", 1);
        List<CompletableFuture<Permit>> calls = enqueueWaiters(app, 15);
        getFixture().advanceClockTo(700);
        Collections.shuffle(calls, new Random(1));
        calls.forEach(call -> call.cancel(false));
        awaitWaiterCount(app, 0);
        assertThat(app.limiter().peek("api", "a").retryAfter()).hasMillis(300);
    }

    @ParameterizedTest
    @CsvSource({"3, 1s", "7, 10s", "9973, 3650d"})
    default void cancelledReservationsAtFractionalNanosecondsAreRefunded(int limit, String window) {
        LimiterTestApp app = getFixture().startInstance().defineLimit("api", Algorithm.TOKEN_BUCKET, limit, window, 1);
        app.countAllowed("api", "a", 1);
        Duration retryAfter = app.limiter().peek("api", "a").retryAfter();
        List<CompletableFuture<Permit>> calls = Stream.generate(() -> app.limiter()
                        .request("api", "a")
                        .maxWait(Duration.ofDays(100))
                        .reserveAsync())
                .limit(10)
                .toList();
        awaitWaiterCount(app, 10);
        calls.forEach(call -> call.cancel(false));
        awaitWaiterCount(app, 0);
        assertThat(app.limiter().peek("api", "a").retryAfter()).isEqualTo(retryAfter);
    }

    @EveryAlgorithm
    default void cancelledReservationIsReassignedToNextWaiter(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1s");
        app.countAllowed("api", "a", 1);
        List<CompletableFuture<Permit>> calls = enqueueWaiters(app, 3);
        calls.get(0).cancel(false);
        awaitWaiterCount(app, 2);
        getFixture().advanceClockTo(1000);
        assertThat(calls.get(1).join().decision().allowed()).isTrue();
        assertThat(calls.get(2)).isNotDone();
        getFixture().advanceClockTo(2000);
        assertThat(calls.get(2).join().decision().allowed()).isTrue();
        assertThat(app.limiter().peek("api", "a").retryAfter()).hasSeconds(1);
    }

    /** Omits the sliding window algorithm, which can refund any reservation regardless of later reservations. */
    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET", "FIXED_WINDOW"})
    default void cancelledReservationIsReusedWhenAnotherInstanceHasLaterWaiter(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1s");
        LimiterTestApp otherApp = getFixture().startInstance(algorithm, 1, "1s");
        app.countAllowed("api", "a", 1);
        CompletableFuture<Permit> cancelledCall = enqueueWaiters(app, 1).get(0);
        CompletableFuture<Permit> laterCall = enqueueWaiters(otherApp, 1).get(0);
        cancelledCall.cancel(false);
        awaitWaiterCount(app, 0);
        CompletableFuture<Permit> nextCall = enqueueWaiters(app, 1).get(0);
        getFixture().advanceClockTo(1000);
        assertThat(nextCall).succeedsWithin(Duration.ofSeconds(5));
        assertThat(laterCall).isNotDone();
    }

    @EveryAlgorithm
    default void allPermitsAreUsedWhenClientsCancelAfterTwoSeconds(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1s");
        List<CompletableFuture<Permit>> calls = new ArrayList<>();
        LimitStatistics statistics = app.limits().getDeclaredLimit("api").getStatistics();
        for (int i = 0; i < 40; i++) {
            getFixture().advanceClockTo(i * 500L);
            await().pollDelay(Duration.ZERO)
                    .pollInterval(Duration.ofMillis(2))
                    .until(() -> calls.stream().filter(call -> !call.isDone()).count()
                            == app.engine().getWaiterCount());
            if (i >= 4) {
                calls.get(i - 4).cancel(false);
            }
            calls.add(app.limiter()
                    .request("api", "a")
                    .maxWait(Duration.ofSeconds(20))
                    .reserveAsync());
            await().pollDelay(Duration.ZERO)
                    .pollInterval(Duration.ofMillis(2))
                    .until(() -> calls.stream().filter(call -> !call.isDone()).count()
                                    == app.engine().getWaiterCount()
                            && statistics.getCheckCount() + app.engine().getWaiterCount() == calls.size());
        }
        assertThat(calls)
                .filteredOn(call -> call.isDone() && !call.isCancelled())
                .hasSize(20);
    }
}

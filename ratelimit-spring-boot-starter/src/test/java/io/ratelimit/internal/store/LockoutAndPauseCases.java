package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.annotation.Algorithm;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Store test cases for lockouts and pauses. On a shared store, consecutive steps run on different instances. */
interface LockoutAndPauseCases {
    StoreFixture getFixture();

    private List<RateLimitRequest> createRequestsOnTwoInstances(Algorithm algorithm, String... attributes) {
        return Stream.generate(() -> getFixture()
                        .startInstance()
                        .defineLimit(algorithm, attributes)
                        .limiter()
                        .request("api", "a"))
                .limit(2)
                .toList();
    }

    private void advanceClock(Duration duration) {
        getFixture().ticker.advanceTime(duration);
    }

    private static Duration exhaustAndGetRetryAfter(List<RateLimitRequest> requests) {
        assertThat(requests.get(0).tryAcquire().remaining()).isOne();
        assertThat(requests.get(1).tryAcquire().remaining()).isZero();
        return requests.get(0).tryAcquire().retryAfter();
    }

    @EveryAlgorithm
    default void lockoutsEscalateExpireAndResetAfterIdlePeriod(Algorithm algorithm) {
        List<RateLimitRequest> requests =
                createRequestsOnTwoInstances(algorithm, "limit=2", "window=10s", "lockout=1m, 15m, 1d");
        for (long lockoutMinutes : List.of(1, 15, 1440, 1440)) {
            assertThat(exhaustAndGetRetryAfter(requests)).hasMinutes(lockoutMinutes);
            advanceClock(Duration.ofMinutes(lockoutMinutes).minusSeconds(1));
            assertThat(requests.get(1).tryAcquire().retryAfter()).hasSeconds(1);
            advanceClock(Duration.ofSeconds(1));
        }
        advanceClock(Duration.ofDays(1).minusSeconds(10));
        assertThat(exhaustAndGetRetryAfter(requests)).hasDays(1);
        advanceClock(Duration.ofDays(2));
        assertThat(exhaustAndGetRetryAfter(requests)).hasMinutes(1);
    }

    @Test
    default void retryAfterIsMaximumOfLockoutAndBucketDelay() {
        assertThat(exhaustAndGetRetryAfter(
                        createRequestsOnTwoInstances(Algorithm.FIXED_WINDOW, "limit=2", "window=day", "lockout=1m")))
                .hasDays(1);
    }

    @EveryAlgorithm
    default void resetClearsLockoutAndEscalationLevel(Algorithm algorithm) {
        List<RateLimitRequest> requests =
                createRequestsOnTwoInstances(algorithm, "limit=2", "window=10s", "lockout=1m, 15m");
        exhaustAndGetRetryAfter(requests);
        advanceClock(Duration.ofSeconds(30));
        assertThat(getFixture().startInstance(algorithm, 2, "10s").limiter().reset("api", "a"))
                .isTrue();
        requests.forEach(RateLimitRequest::peek);
        assertThat(exhaustAndGetRetryAfter(requests)).hasMinutes(1);
    }

    @EveryAlgorithm
    default void refundedCallNeitherTriggersNorEscalatesLockout(Algorithm algorithm) {
        List<RateLimitRequest> requests =
                createRequestsOnTwoInstances(algorithm, "limit=2", "window=10s", "lockout=1m, 15m, 1d");
        exhaustAndGetRetryAfter(requests);
        advanceClock(Duration.ofMinutes(1));
        Permit firstPermit = requests.get(0).reserve();
        requests.get(1).reserve().cancel();
        requests.get(1).reserve();
        firstPermit.cancel();
        assertThat(requests.get(0).tryAcquire().allowed()).isTrue();
        assertThat(requests.get(0).tryAcquire().retryAfter()).hasMinutes(15);
    }

    @EveryAlgorithm
    default void twoRefundsRevertOneLockoutOnlyOnce(Algorithm algorithm) {
        List<RateLimitRequest> requests =
                createRequestsOnTwoInstances(algorithm, "limit=2", "window=10s", "lockout=1m, 1h");
        exhaustAndGetRetryAfter(requests);
        advanceClock(Duration.ofMinutes(1));
        List.of(requests.get(0).reserve(), requests.get(0).reserve()).forEach(Permit::cancel);
        requests.forEach(RateLimitRequest::peek);
        assertThat(exhaustAndGetRetryAfter(requests)).hasHours(1);
    }

    @EveryAlgorithm
    default void idleTimeAfterPauseAccumulatesNoBurst(Algorithm algorithm) {
        RateLimitRequest request =
                createRequestsOnTwoInstances(algorithm, "limit=60", "window=1m").get(0);
        request.pause(Duration.ofSeconds(5));
        advanceClock(Duration.ofSeconds(45));
        assertThat(Stream.generate(request::tryAcquire).takeWhile(Decision::allowed))
                .hasSize(2);
    }

    @EveryAlgorithm
    default void cancellingSlowCallClearsLockoutThatItTriggered(Algorithm algorithm) {
        RateLimitRequest request = createRequestsOnTwoInstances(algorithm, "limit=1", "window=1s", "lockout=1h")
                .get(0);
        Permit slowCallPermit = request.reserve();
        advanceClock(Duration.ofSeconds(5));
        slowCallPermit.cancel();
        assertThat(request.tryAcquire().allowed()).isTrue();
    }

    @EveryAlgorithm
    default void pauseBlocksEveryInstanceAndCallsResumeAtLimitRate(Algorithm algorithm) {
        List<RateLimitRequest> requests = createRequestsOnTwoInstances(algorithm, "limit=10", "window=1s");
        requests.get(1).tryAcquire();
        requests.get(0).pause(Duration.ofSeconds(30));
        requests.get(0).pause(Duration.ofSeconds(2));
        assertThat(requests.get(1).tryAcquire().retryAfter()).hasSeconds(30);
        assertThat(requests.get(1).usage().used()).isOne();
        for (int callIndex = 0; callIndex < 5; callIndex++) {
            getFixture().advanceClockTo(30_000 + 100 * callIndex);
            assertThat(requests.get(callIndex % 2).tryAcquire().allowed()).isTrue();
            assertThat(requests.get(1 - callIndex % 2).tryAcquire().retryAfter())
                    .hasMillis(100);
        }
        getFixture().advanceClockTo(32_000);
        assertThat(requests.get(0).cost(10).tryAcquire().allowed()).isTrue();
    }

    @EveryAlgorithm
    default void pauseAppliesToCallsThatAreAlreadyWaiting(Algorithm algorithm) {
        List<RateLimitRequest> requests = createRequestsOnTwoInstances(algorithm, "limit=1", "window=1s");
        requests.get(0).tryAcquire();
        CompletableFuture<Decision> longWaitCall =
                requests.get(0).maxWait(Duration.ofMinutes(1)).tryAcquireAsync();
        getFixture().awaitWaiterCount(1);
        CompletableFuture<Decision> shortWaitCall =
                requests.get(0).maxWait(Duration.ofSeconds(5)).tryAcquireAsync();
        getFixture().awaitWaiterCount(2);
        requests.get(1).pause(Duration.ofSeconds(10));
        getFixture().advanceClockTo(2000);
        assertThat(shortWaitCall.join().retryAfter()).hasSeconds(8);
        getFixture().awaitWaiterCount(1);
        assertThat(longWaitCall).isNotDone();
        getFixture().advanceClockTo(10_000);
        assertThat(longWaitCall.join().allowed()).isTrue();
    }

    @Test
    default void pauseIsCappedByMaxPauseAndKeepsMonthlyUsage() {
        List<RateLimitRequest> requests =
                createRequestsOnTwoInstances(Algorithm.FIXED_WINDOW, "limit=100", "window=month", "max-pause=2m");
        requests.get(0).pause(Duration.ofSeconds(-5));
        assertThat(requests.get(1).peek().allowed()).isTrue();
        requests.get(0).pause(Duration.ofSeconds(Long.MAX_VALUE));
        assertThat(requests.get(1).tryAcquire().retryAfter()).hasMinutes(2);
        advanceClock(Duration.ofMinutes(3));
        assertThat(requests.get(1).cost(100).tryAcquire().allowed()).isTrue();
    }

    @Test
    default void pauseBlocksConcurrencyLimit() {
        List<RateLimitRequest> requests = createRequestsOnTwoInstances(Algorithm.CONCURRENCY, "limit=2");
        Permit activePermit = requests.get(0).reserve();
        requests.get(0).pause(Duration.ofSeconds(10));
        activePermit.close();
        assertThat(requests.get(1).tryReserve().decision().retryAfter()).hasSeconds(10);
        advanceClock(Duration.ofSeconds(10));
        assertThat(requests.get(1).cost(2).tryReserve().decision().allowed()).isTrue();
    }
}

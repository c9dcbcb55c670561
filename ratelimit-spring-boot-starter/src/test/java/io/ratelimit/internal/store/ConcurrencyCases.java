package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Decision;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.annotation.Algorithm;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

/** Store test cases for concurrency limits. */
interface ConcurrencyCases {

    StoreFixture getFixture();

    private RateLimitRequest startInstanceAndCreateRequest(long limit) {
        return getFixture()
                .startInstance(Algorithm.CONCURRENCY, limit, "")
                .limiter()
                .request("api", "a");
    }

    @Test
    default void concurrencyPermitIsHeldUntilClosedOrCancelled() {
        RateLimitRequest firstRequest = startInstanceAndCreateRequest(2);
        RateLimitRequest secondRequest = startInstanceAndCreateRequest(2);
        Permit closedPermit = firstRequest.reserve();
        Permit cancelledPermit = secondRequest.reserve();
        assertThat(secondRequest.tryReserve().decision())
                .extracting(Decision::allowed, Decision::retryAfter)
                .containsExactly(false, Duration.ofSeconds(1));

        closedPermit.close();
        closedPermit.close();
        assertThat(secondRequest.usage().used()).isOne();
        cancelledPermit.cancel();
        assertThat(firstRequest.usage().used()).isZero();
    }

    @Test
    default void tryAcquireAndChargeThrowOnConcurrencyLimit() {
        RateLimitRequest request = startInstanceAndCreateRequest(1);

        assertThatThrownBy(request::tryAcquire).hasMessageContaining("reserve()");
        assertThatThrownBy(request::charge).hasMessageContaining("reserve()");
        assertThatThrownBy(request.tryAcquireAsync()::join).hasMessageContaining("reserve()");
        assertThat(request.peek().remaining()).isOne();
    }

    @Test
    default void threeInstancesNeverExceedConcurrencyLimit() throws Exception {
        List<RateLimitRequest> requests = List.of(
                startInstanceAndCreateRequest(3), startInstanceAndCreateRequest(3), startInstanceAndCreateRequest(3));
        AtomicInteger activeCallCount = new AtomicInteger();
        AtomicInteger maxActiveCallCount = new AtomicInteger();

        StoreFixture.countAllowedInParallel(3000, callIndex -> {
            try (Permit permit = requests.get(callIndex % 3).tryReserve()) {
                if (permit.decision().allowed()) {
                    maxActiveCallCount.accumulateAndGet(activeCallCount.incrementAndGet(), Math::max);
                    requests.get(0).peek();
                    activeCallCount.decrementAndGet();
                }
                return true;
            }
        });

        assertThat(maxActiveCallCount.get()).isBetween(1, 3);
        assertThat(requests.get(0).usage().used()).isZero();
    }

    @Test
    default void waitersAcquireInOrderAndCancelledWaiterHoldsNoPermit() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.CONCURRENCY, 1, "");
        RateLimitRequest request = app.limiter().request("api", "a").maxWait(Duration.ofSeconds(10));
        Permit activePermit = request.reserve();
        List<CompletableFuture<Permit>> waiters = new ArrayList<>();
        for (int i = 0; i < 5; i++) {
            waiters.add(request.reserveAsync());
            await().pollInterval(Duration.ofMillis(2)).until(() -> app.engine().getWaiterCount() == waiters.size());
        }

        waiters.get(1).cancel(false);
        for (int waiterIndex : new int[] {0, 2, 3}) {
            activePermit.close();
            activePermit = waiters.get(waiterIndex).join();
            assertThat(waiters.get(4)).isNotDone();
        }
        await().until(() -> {
            getFixture().ticker.advanceTime(Duration.ofSeconds(10));
            return waiters.get(4).isDone();
        });

        assertThatThrownBy(waiters.get(4)::join).hasCauseInstanceOf(RateLimitExceededException.class);
        activePermit.close();
        assertThat(request.usage().used()).isZero();
    }

    @Test
    default void waiterAcquiresPermitReleasedOnAnotherInstance() {
        Permit activePermit = startInstanceAndCreateRequest(1).reserve();
        CompletableFuture<Permit> waiter =
                startInstanceAndCreateRequest(1).maxWait(Duration.ofSeconds(10)).reserveAsync();
        getFixture().awaitWaiterCount(1);

        activePermit.close();
        getFixture().advanceClockTo(50);

        assertThat(waiter.join().decision().allowed()).isTrue();
    }

    @Test
    default void closingPermitAcquiredBeforeResetReleasesNothing() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.CONCURRENCY, 1, "");
        RateLimitRequest request = app.limiter().request("api", "a");
        Permit leakedPermit = request.reserve();

        assertThat(app.limiter().reset("api", "a")).isTrue();
        request.reserve();
        leakedPermit.close();

        assertThat(request.usage().used()).isOne();
    }
}

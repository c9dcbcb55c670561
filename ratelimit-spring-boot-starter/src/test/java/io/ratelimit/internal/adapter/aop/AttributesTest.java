package io.ratelimit.internal.adapter.aop;

import static io.ratelimit.Contexts.countAllowedCalls;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.core.context.SecurityContextHolder;

class AttributesTest {

    static class Service {
        @RateLimited(name = "keyed", key = "#key", limit = 1, window = "1h")
        public void callWithKey(Object key) {}

        @RateLimited(name = "total", limit = 5, window = "1h")
        @RateLimited(name = "costly", cost = "#cost", condition = "#counted", limit = 5, window = "1h")
        public void callWithCost(Object cost, boolean counted) {}

        @RateLimited(limit = 1, window = "${pace:1s}", maxWait = "1s")
        public void callWithMaxWait() {}

        @RateLimited(limit = 1, window = "1h", key = "user")
        public void callAsUser() {}
    }

    private final ApplicationContextRunner runner = Contexts.createRunner(Service.class);

    @Test
    void keysAreComparedByStringValue() {
        runner.run(context -> {
            Service service = context.getBean(Service.class);

            assertThat(Stream.of(42, "42", 42L, List.of("a", "b"), "a,b", List.of("a,b"), null, " ")
                            .map(key -> countAllowedCalls(1, () -> service.callWithKey(key))))
                    .containsExactly(1, 0, 0, 1, 1, 1, 1, 0);
            assertThat(context.getBean(RateLimiter.class).peek("keyed", 42).allowed())
                    .isFalse();
            assertThatThrownBy(() -> service.callWithKey(new Object()))
                    .isInstanceOf(InvalidRateLimitRequestException.class)
                    .hasMessageContainingAll("keyed", "key");
        });
    }

    @Test
    void rejectionHasDecisionButNoKeyOrStackTrace() {
        runner.run(context -> {
            context.getBean(Service.class).callWithKey("secret");

            assertThatThrownBy(() -> context.getBean(Service.class).callWithKey("secret"))
                    .isInstanceOfSatisfying(RateLimitExceededException.class, rejection -> {
                        assertThat(rejection.decision())
                                .isEqualTo(new Decision(
                                        false, 1, 0, Duration.ofHours(1), Contexts.START_TIME.plusSeconds(3600)));
                        assertThat(rejection.bucketId()).matches("[0-9a-f]{32}");
                        assertThat(rejection).hasMessageNotContaining("secret");
                        assertThat(rejection.getStackTrace()).isEmpty();
                    });
        });
    }

    @Test
    void invalidCostConsumesNoPermitsFromAnyLimit() {
        runner.run(context -> {
            Service service = context.getBean(Service.class);
            RateLimiter limiter = context.getBean(RateLimiter.class);
            for (Object cost : Arrays.asList("abc", -5, 1.5, null)) {
                assertThatThrownBy(() -> service.callWithCost(cost, true))
                        .isInstanceOf(InvalidRateLimitRequestException.class);
            }
            service.callWithCost("3", true);
            service.callWithCost(0, true);
            service.callWithCost(99, false);

            assertThat(limiter.peek("costly", "all").remaining()).isEqualTo(2);
            assertThat(limiter.peek("total", "all").remaining()).isEqualTo(2);
        });
    }

    @Test
    void callWaitsForPermitUnlessWaitExceedsMaxWait() {
        runner.run(context -> {
            Service service = context.getBean(Service.class);
            ManualTicker clock = context.getBean(ManualTicker.class);
            service.callWithMaxWait();
            CompletableFuture<Void> secondCall = CompletableFuture.runAsync(service::callWithMaxWait);
            await().until(() -> clock.getPendingTimerCount() == 1);

            assertThat(countAllowedCalls(1, service::callWithMaxWait)).isZero();
            assertThat(secondCall).isNotDone();
            clock.advanceTime(Duration.ofSeconds(1));
            assertThat(secondCall).succeedsWithin(Duration.ofSeconds(10));
        });
    }

    @Test
    void resolvesUserOutsideHttpRequest() {
        runner.run(context -> {
            try {
                assertThat(Stream.of("a", "b", "a").map(username -> {
                            SecurityContextHolder.getContext()
                                    .setAuthentication(new TestingAuthenticationToken(username, "", "ROLE_USER"));
                            return countAllowedCalls(1, context.getBean(Service.class)::callAsUser);
                        }))
                        .containsExactly(1, 1, 0);
            } finally {
                SecurityContextHolder.clearContext();
            }
        });
    }
}

package io.ratelimit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.annotation.RateLimited;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests programmatic requests and permits, using only the public API. */
@ParameterizedClass
@ValueSource(strings = {"memory", "redis"})
@Timeout(60)
class PermitTest {
    @Parameter
    private String storeType;

    private void runWithRequest(Consumer<RateLimitRequest> test, String... properties) {
        Contexts.configureStore(
                        storeType, Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 5, window: 1h}"))
                .withPropertyValues(properties)
                .run(context -> test.accept(context.getBean(RateLimiter.class).request("api", "a")));
    }

    @Test
    void derivingRequestDoesNotModifyOriginal() {
        runWithRequest(request -> {
            RateLimitRequest costThreeRequest = request.cost(3);
            assertThat(request.tryAcquire().remaining()).isEqualTo(4);
            assertThat(costThreeRequest.tryAcquireAsync().join().remaining()).isOne();
            assertThat(List.of(costThreeRequest.peek().allowed(), request.peek().allowed()))
                    .containsExactly(false, true);
        });
    }

    @Test
    void onlyFirstCloseOrCancelTakesEffect() {
        runWithRequest(request -> {
            Permit committedPermit = request.cost(2).reserve();
            Permit cancelledPermit = request.cost(3).reserveAsync().join();
            committedPermit.close();
            committedPermit.cancel();
            assertThat(request.peek().remaining()).isZero();
            cancelledPermit.cancel();
            cancelledPermit.close();
            cancelledPermit.cancel();
            assertThat(request.cost(3).tryAcquire().remaining()).isZero();
            assertThat(cancelledPermit.decision())
                    .extracting(Decision::allowed, Decision::remaining)
                    .containsExactly(true, 0L);
        });
    }

    @Test
    void concurrentCancelRefundsPermitOnce() {
        runWithRequest(request -> {
            request.cost(3).tryAcquire();
            for (int round = 0; round < 50; round++) {
                Permit permit = request.reserve();
                IntStream.range(0, 8).parallel().forEach(i -> permit.cancel());
            }
            assertThat(request.peek().remaining()).isEqualTo(2);
        });
    }

    @Test
    void reserveThrowsAndTryMethodsReturnRejectionWhenExhausted() {
        runWithRequest(request -> {
            request.cost(5).reserve();
            assertThatThrownBy(request::reserve).isInstanceOf(RateLimitExceededException.class);
            assertThatThrownBy(request.reserveAsync()::join).hasCauseInstanceOf(RateLimitExceededException.class);
            Permit rejectedPermit = request.tryReserve();
            rejectedPermit.cancel();
            assertThat(rejectedPermit.decision().retryAfter()).hasMinutes(12);
            assertThat(request.tryAcquire().allowed()).isFalse();
        });
    }

    @Test
    void invalidArgumentIsNamedAndConsumesNoPermits() {
        runWithRequest(request -> {
            assertThatThrownBy(request.cost(-1)::reserve)
                    .isInstanceOf(InvalidRateLimitRequestException.class)
                    .hasMessageContaining("cost");
            assertThatThrownBy(request.maxWait(Duration.ofSeconds(-1)).reserveAsync()::join)
                    .hasMessageContaining("maxWait");
            assertThat(request.peek().remaining()).isEqualTo(5);
        });
    }

    @ParameterizedTest
    @ValueSource(
            strings = {"ratelimit.enabled=false", "ratelimit.limits.api.mode=off", "ratelimit.limits.api.mode=shadow"})
    void unenforcedLimitAlwaysGrantsPermit(String property) {
        runWithRequest(
                request -> {
                    try (Permit permit = request.cost(9)
                            .tier("pro")
                            .maxWait(Duration.ofDays(1))
                            .reserve()) {
                        assertThat(permit.decision().allowed()).isTrue();
                        permit.cancel();
                    }
                    assertThat(request.cost(9).reserveAsync().join().decision().allowed())
                            .isTrue();
                },
                property);
    }

    static class JobService {
        static volatile CompletableFuture<String> pendingResult;

        @RateLimited(name = "api", key = "'a'", countWhen = "#result == 'charged'")
        public CompletableFuture<String> runJob() {
            return pendingResult;
        }
    }

    @Test
    void cancelledFutureStaysCountedRegardlessOfResult() {
        Contexts.configureStore(
                        storeType,
                        Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 5, window: 1h}", JobService.class))
                .run(context -> {
                    for (boolean shouldCancel : List.of(false, true)) {
                        JobService.pendingResult = new CompletableFuture<>();
                        CompletableFuture<String> resultFuture =
                                context.getBean(JobService.class).runJob();
                        if (shouldCancel) {
                            resultFuture.cancel(false);
                        }
                        JobService.pendingResult.complete("free");
                        resultFuture.exceptionally(cancellation -> "").join();
                        assertThat(context.getBean(RateLimiter.class)
                                        .peek("api", "a")
                                        .remaining())
                                .isEqualTo(shouldCancel ? 4 : 5);
                    }
                });
    }
}

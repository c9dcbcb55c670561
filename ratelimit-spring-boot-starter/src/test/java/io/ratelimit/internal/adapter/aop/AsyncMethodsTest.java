package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.InvalidRateLimitRequestException;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.core.context.ReactiveSecurityContextHolder;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.test.StepVerifier;

/**
 * Tests methods that return a publisher or a future, on the memory store (which responds synchronously) and on the
 * Redis store (which responds asynchronously).
 */
@ParameterizedClass
@ValueSource(booleans = {false, true})
@Timeout(60)
class AsyncMethodsTest {
    private final ApplicationContextRunner runner;

    AsyncMethodsTest(boolean useRedis) {
        runner = useRedis
                ? Contexts.createRunner(Service.class)
                        .withConfiguration(AutoConfigurations.of(DataRedisAutoConfiguration.class))
                        .withPropertyValues(
                                "spring.data.redis.url=redis://127.0.0.1:"
                                        + RedisServer.getShared().getPort(),
                                "ratelimit.redis.timeout=10s",
                                "ratelimit.redis.key-prefix=" + UUID.randomUUID())
                : Contexts.createRunner(Service.class);
    }

    static class Service {
        private final AtomicInteger invocationCount = new AtomicInteger();

        public int getInvocationCount() {
            return invocationCount.get();
        }

        @RateLimited(name = "flux", limit = 1, window = "1h")
        public Flux<Integer> streamNumbers() {
            invocationCount.incrementAndGet();
            return Flux.range(0, 10);
        }

        @RateLimited(key = "user", limit = 1, window = "1h", fallbackMethod = "stale")
        public Mono<String> getFreshValue() {
            return Mono.just("fresh");
        }

        Mono<String> stale(RateLimitExceededException rejection) {
            return Mono.just("stale");
        }

        @RateLimited(
                name = "login",
                limit = 2,
                window = "1h",
                countWhen = "#exception instanceof T(SecurityException) or #result == 'no'")
        public Mono<String> login(String loginResult) {
            return loginResult.isEmpty() ? Mono.error(new SecurityException()) : Mono.just(loginResult);
        }

        @RateLimited(name = "login", countWhen = "#exception instanceof T(SecurityException) or #result == 'no'")
        public CompletableFuture<String> loginAsync(String loginResult) {
            return login(loginResult).toFuture().thenApply(result -> result);
        }

        @RateLimited(name = "paced", limit = 1, window = "1m", maxWait = "5m")
        public Mono<Integer> getPacedMono() {
            return Mono.just(invocationCount.incrementAndGet());
        }

        @RateLimited(name = "paced", maxWait = "5m")
        public CompletableFuture<Integer> getPacedFuture() {
            return getPacedMono().toFuture();
        }

        @RateLimited(cost = "#cost", limit = 1, window = "1h")
        public CompletionStage<Thread> getExecutingThread(int cost) {
            return CompletableFuture.completedFuture(Thread.currentThread());
        }
    }

    @Test
    void fluxIsChargedOnEachSubscription() {
        runner.run(context -> {
            Service service = context.getBean(Service.class);
            Flux<Integer> flux = service.streamNumbers();
            assertThat(context.getBean(RateLimiter.class).peek("flux", "all").remaining())
                    .isOne();

            StepVerifier.create(flux).expectNextCount(10).verifyComplete();
            StepVerifier.create(flux).verifyError(RateLimitExceededException.class);
            assertThat(service.getInvocationCount()).isOne();
        });
    }

    @Test
    void resolvesUserFromReactorContextAndUsesFallbackOnRejection() {
        runner.run(context -> assertThat(Stream.of("alice", "bob", "alice")
                        .map(user -> context.getBean(Service.class)
                                .getFreshValue()
                                .contextWrite(ReactiveSecurityContextHolder.withAuthentication(
                                        new TestingAuthenticationToken(user, "", "USER")))
                                .block()))
                .containsExactly("fresh", "fresh", "stale"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void countWhenEvaluatesAsyncResult(boolean useFuture) {
        runner.run(context -> {
            Service service = context.getBean(Service.class);

            assertThat(Stream.of("yes", "yes", "yes", "no", "yes", "", "yes")
                            .map(loginResult -> (useFuture
                                            ? Mono.fromFuture(service.loginAsync(loginResult))
                                            : service.login(loginResult))
                                    .onErrorResume(thrown ->
                                            Mono.just(thrown.getClass().getSimpleName()))
                                    .block()))
                    .containsExactly(
                            "yes", "yes", "yes", "no", "yes", "SecurityException", "RateLimitExceededException");
        });
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void cancelledWaitReleasesReservationAndSkipsMethod(boolean useFuture) {
        runner.run(context -> {
            Service service = context.getBean(Service.class);
            ManualTicker clock = context.getBean(ManualTicker.class);
            Supplier<CompletableFuture<Integer>> callSupplier = () -> useFuture
                    ? service.getPacedFuture()
                    : service.getPacedMono().toFuture();
            callSupplier.get().join();
            CompletableFuture<Integer> cancelledCall = callSupplier.get();
            await().until(() -> clock.getPendingTimerCount() == 1);

            cancelledCall.cancel(false);
            await().until(() -> context.getBean(RateLimiter.class)
                            .peek("paced", "all")
                            .retryAfter()
                            .toMinutes()
                    == 1);
            CompletableFuture<Integer> nextCall = callSupplier.get();
            await().until(() -> clock.getPendingTimerCount() == 2);
            clock.advanceTime(Duration.ofMinutes(1));

            assertThat(nextCall.join()).isEqualTo(2);
        });
    }

    @Test
    void futureMethodRunsOnCallerThreadAndFailsInsteadOfThrowing() {
        runner.run(context -> {
            Service service = context.getBean(Service.class);

            assertThat(service.getExecutingThread(1)).isCompletedWithValue(Thread.currentThread());
            assertThat(service.getExecutingThread(1))
                    .failsWithin(Duration.ZERO)
                    .withThrowableThat()
                    .withCauseInstanceOf(RateLimitExceededException.class);
            assertThat(service.getExecutingThread(-1))
                    .failsWithin(Duration.ZERO)
                    .withThrowableThat()
                    .withCauseInstanceOf(InvalidRateLimitRequestException.class);
        });
    }
}

package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;

/** Tests the attributes {@code countWhen}, {@code fallbackMethod} and {@code mode}. */
class OutcomesTest {
    static class LoginService {
        @RateLimited(limit = 3, window = "1h", countWhen = "!#result")
        public boolean login(BooleanSupplier passwordCheck) {
            return passwordCheck.getAsBoolean();
        }

        @Async
        @RateLimited(limit = 3, window = "1h", countWhen = "#result == false")
        public CompletableFuture<Boolean> loginAsync(boolean isCorrect) {
            return CompletableFuture.completedFuture(isCorrect);
        }
    }

    @EnableAsync
    static class AsyncConfiguration {}

    static class QuoteService {
        @RateLimited(name = "quotes", limit = 2, window = "1h", fallbackMethod = "cached")
        public String getQuote(Supplier<String> source) {
            return source.get();
        }

        String cached(Supplier<String> source, RateLimitExceededException rejection) {
            return "cached " + rejection.decision().limit();
        }

        @RateLimited(limit = 0, window = "1h")
        public String closed() {
            return "open";
        }

        @RateLimited(limit = 1, window = "1h", countWhen = "#result == 'live'", fallbackMethod = "stale")
        public String getQuoteWithCountWhen() {
            return "live";
        }

        String stale() {
            return "stale";
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void countWhenLimitsParallelFailedLoginsAndRefundsSuccessfulOnes(String storeType) {
        Contexts.configureStore(storeType, Contexts.createRunner(LoginService.class))
                .run(context -> {
                    LoginService loginService = context.getBean(LoginService.class);
                    assertThat(Contexts.countAllowedCalls(10, () -> loginService.login(() -> true)))
                            .isEqualTo(10);

                    AtomicInteger invocationCount = new AtomicInteger();
                    CompletableFuture<Boolean> passwordResult = new CompletableFuture<>();
                    Runnable attempt = () -> loginService.login(() -> {
                        invocationCount.incrementAndGet();
                        return passwordResult.join();
                    });
                    List<CompletableFuture<Integer>> attempts = Stream.generate(() -> CompletableFuture.supplyAsync(
                                    () -> Contexts.countAllowedCalls(1, attempt), task -> new Thread(task).start()))
                            .limit(50)
                            .toList();
                    try {
                        await().until(() -> invocationCount.get()
                                        + attempts.stream()
                                                .filter(CompletableFuture::isDone)
                                                .count()
                                == 50);
                    } finally {
                        passwordResult.complete(false);
                    }

                    assertThat(attempts.stream()
                                    .mapToInt(CompletableFuture::join)
                                    .sum())
                            .isEqualTo(3);
                    assertThat(invocationCount).hasValue(3);
                    assertThat(Contexts.countAllowedCalls(1, () -> loginService.login(() -> true)))
                            .isZero();
                });
    }

    @Test
    void countWhenEvaluatesResultOfAsyncMethod() {
        Contexts.createRunner(LoginService.class)
                .withUserConfiguration(AsyncConfiguration.class)
                .run(context -> {
                    LoginService loginService = context.getBean(LoginService.class);

                    assertThat(Stream.of(true, true, false, false, false, false)
                                    .map(isCorrect -> loginService
                                            .loginAsync(isCorrect)
                                            .handle((result, rejection) -> rejection == null)
                                            .join()))
                            .containsExactly(true, true, true, true, true, false);
                });
    }

    @Test
    void fallbackHandlesOnlyRejectionOfAnnotatedMethod() {
        Contexts.createRunner(QuoteService.class).run(context -> {
            QuoteService quoteService = context.getBean(QuoteService.class);

            assertThatThrownBy(() -> quoteService.getQuote(() -> {
                        throw new IllegalStateException("own");
                    }))
                    .hasMessage("own");
            assertThatThrownBy(() -> quoteService.getQuote(quoteService::closed))
                    .isInstanceOf(RateLimitExceededException.class)
                    .hasMessageContaining("closed");
            assertThat(quoteService.getQuote(() -> "live")).isEqualTo("cached 2");
        });
    }

    @Test
    void fallbackResultDoesNotRefundPermit() {
        Contexts.createRunner(QuoteService.class)
                .run(context -> assertThat(Stream.generate(context.getBean(QuoteService.class)::getQuoteWithCountWhen)
                                .limit(3))
                        .containsExactly("live", "stale", "stale"));
    }

    @ParameterizedTest
    @CsvSource({"shadow,0", "off,2"})
    void shadowModeCountsWithoutRejectingAndOffModeDoesNotCount(String mode, long expectedRemaining) {
        Contexts.createRunnerWithYaml("ratelimit.limits.quotes.mode: " + mode, QuoteService.class)
                .run(context -> {
                    assertThat(Stream.generate(() ->
                                            context.getBean(QuoteService.class).getQuote(() -> "live"))
                                    .limit(5))
                            .containsOnly("live");
                    assertThat(context.getBean(RateLimiter.class)
                                    .peek("quotes", "all")
                                    .remaining())
                            .isEqualTo(expectedRemaining);
                });
    }

    static class InvalidFallbackService {
        @RateLimited(name = "a", limit = 1, window = "1h")
        public String get(String id) {
            return id;
        }

        int fallBackWithWrongReturnType(String id) {
            return 0;
        }

        String fallBackWithWrongParameters(int id) {
            return "";
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            a: {tier: '#id'}                              | has no tiers
            a: {tiers: {pro: 5}}                          | no tier expression to select one
            a: {tier: '#plan', tiers: {pro: 5}}           | no variable #plan
            a: {tier: '#id', tiers: {pro: -5}}            | negative
            a: {count-when: '#reslt == null'}             | no variable #reslt
            a: {count-when: 'status == 401'}              | status
            a: {count-when: '5'}                          | countWhen
            a: {fallback-method: missing}                 | Declare String missing(String)
            a: {fallback-method: fallBackWithWrongReturnType}             | Declare String fallBackWithWrongReturnType(String)
            a: {fallback-method: fallBackWithWrongParameters}          | Declare String fallBackWithWrongParameters(String)
            a: {fallback-method: get}                     | no such method
            a: {mode: dry}                                | shadow
            b: {limit: 1, window: 1h, fallback-method: x} | fallback-method
            b: {limit: 1, window: 1h, count-when: 'true'} | count-when
            b: {limit: 1, window: 1h, paths: [/b], fallback-method: x} | fallback-method
            """)
    void invalidTierCountWhenFallbackOrModeFailsStartup(String limitYaml, String expectedMessage) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml("ratelimit.limits." + limitYaml, InvalidFallbackService.class),
                expectedMessage);
    }
}

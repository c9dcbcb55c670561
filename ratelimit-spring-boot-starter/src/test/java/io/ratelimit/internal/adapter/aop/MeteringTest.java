package io.ratelimit.internal.adapter.aop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.Permit;
import io.ratelimit.RateLimiter;
import io.ratelimit.Usage;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import reactor.core.Disposable;
import reactor.core.publisher.Flux;

/** Tests metering that is configured with the annotation and with YAML. */
class MeteringTest {

    private static final String LIMITS_YAML = """
            ratelimit.limits:
              tokens:
                key: "#org"
                limit: 1000
                limit-from: "@contracts.tokens(#key)"
                window: Month
                anchor: "@contracts.billingDay(#key)"
                cost: "#estimate"
                actual-cost: "#result"
              requests: {key: "#org", limit: 9, limit-from: "@contracts.tokens(#key)", window: 1m}
              streams: {key: "#org", algorithm: concurrency, limit: 1}
            """;

    @Retention(RetentionPolicy.RUNTIME)
    @RateLimited(name = "tokens")
    @RateLimited(name = "requests")
    @RateLimited(name = "streams")
    @interface Metered {}

    public static class Contracts {
        final Map<String, Object> tokenLimitByOrg = new HashMap<>(Map.of("acme", 5000));
        final Map<String, Object> billingDayByOrg = new HashMap<>(Map.of("acme", 15));
        int lookupCount;

        public Object tokens(String org) {
            lookupCount++;
            return tokenLimitByOrg.get(org);
        }

        public Object billingDay(String org) {
            return billingDayByOrg.get(org);
        }
    }

    static class ModelService {
        @Metered
        public Object callModel(String org, long estimate, Supplier<Object> body) {
            return body.get();
        }

        @Metered
        public CompletableFuture<Object> callModelAsync(
                String org, long estimate, CompletableFuture<Object> resultFuture) {
            return resultFuture;
        }

        @Metered
        public Flux<Object> streamTokens(String org, long estimate, Flux<Object> tokens) {
            return tokens;
        }
    }

    private final Contracts contracts = new Contracts();
    private ModelService model;
    private RateLimiter limiter;
    private ManualTicker clock;

    private void runWithStore(String storeType, Runnable test) {
        Contexts.configureStore(
                        storeType,
                        Contexts.createRunnerWithYaml(LIMITS_YAML, ModelService.class)
                                .withBean("contracts", Contracts.class, () -> contracts))
                .withPropertyValues("ratelimit.store=" + storeType)
                .run(context -> {
                    model = context.getBean(ModelService.class);
                    limiter = context.getBean(RateLimiter.class);
                    clock = context.getBean(ManualTicker.class);
                    test.run();
                });
    }

    private Usage getUsage(String limitName) {
        return limiter.request(limitName, "acme").usage();
    }

    private void assertUsedPermits(long expectedTokenCount, long expectedStreamCount) {
        await().untilAsserted(() -> assertThat(
                        List.of(getUsage("tokens").used(), getUsage("streams").used()))
                .containsExactly(expectedTokenCount, expectedStreamCount));
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void perCallerLimitAndAnchorApplyToAnnotationAndRateLimiter(String storeType) {
        runWithStore(storeType, () -> {
            model.callModel("acme", 2000, () -> 2500);
            assertThat(contracts.lookupCount).isOne();
            assertThat(getUsage("tokens"))
                    .isEqualTo(new Usage(
                            5000,
                            2500,
                            2500,
                            Instant.parse("2026-12-15T00:00:00Z"),
                            Instant.parse("2027-01-15T00:00:00Z")));
            assertThat(limiter.request("tokens", "other").usage())
                    .isEqualTo(new Usage(1000, 0, 1000, Contexts.START_TIME, Instant.parse("2027-02-01T00:00:00Z")));

            contracts.tokenLimitByOrg.put("acme", 3000L);
            assertThat(limiter.tryAcquire("tokens", "acme", 1).remaining()).isEqualTo(499);
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void changingAnchorDoesNotResetUsage(String storeType) {
        runWithStore(storeType, () -> {
            model.callModel("acme", 5000, () -> null);
            contracts.billingDayByOrg.put("acme", 17);
            assertThat(limiter.tryAcquire("tokens", "acme").retryAfter()).hasDays(14);

            clock.advanceTime(Duration.ofDays(15));
            model.callModel("acme", 5000, () -> null);
            assertThat(getUsage("tokens"))
                    .extracting(Usage::windowStart, Usage::resetTime)
                    .map(Object::toString)
                    .containsExactly("2027-01-15T00:00:00Z", "2027-02-17T00:00:00Z");
        });
    }

    @Test
    @ExtendWith(OutputCaptureExtension.class)
    void nullOrInvalidActualCostKeepsReservedCost(CapturedOutput output) {
        runWithStore("memory", () -> {
            Stream.of(null, -1, 2.5, "many", 1e16).forEach(cost -> model.callModel("acme", 10, () -> cost));
            assertThatThrownBy(() -> model.callModel("acme", 10, () -> {
                        throw new IllegalStateException();
                    }))
                    .isInstanceOf(IllegalStateException.class);

            assertUsedPermits(60, 0);
            assertThat(output).contains("actualCost failed", "not a whole number");
        });
    }

    @Test
    void invalidLimitFromOrAnchorIsNamedAndConsumesNoPermits() {
        runWithStore("memory", () -> {
            contracts.billingDayByOrg.put("acme", true);
            assertThatThrownBy(() -> model.callModel("acme", 1, () -> 1))
                    .hasMessageContainingAll("anchor", "LocalDate");
            contracts.billingDayByOrg.put("acme", 32);
            assertThatThrownBy(() -> limiter.tryAcquire("tokens", "acme")).hasMessageContaining("1 to 31");
            contracts.tokenLimitByOrg.put("acme", -5);
            assertThatThrownBy(() -> model.callModel("acme", 1, () -> 1)).hasMessageContaining("limitFrom");
            assertThatThrownBy(() -> getUsage("tokens")).hasMessageContaining("limitFrom");
            contracts.tokenLimitByOrg.clear();
            contracts.billingDayByOrg.clear();
            assertUsedPermits(0, 0);
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void currentPermitCanBeRetainedAndIsSettledOnce(String storeType) {
        runWithStore(storeType, () -> {
            List<Permit> retainedPermits = new ArrayList<>();
            model.callModel("acme", 100, () -> {
                retainedPermits.add(limiter.current("tokens"));
                return null;
            });
            CompletableFuture.runAsync(() -> retainedPermits.get(0).settle(30)).join();
            model.callModel("acme", 100, () -> {
                limiter.current("tokens").settle(5);
                return 999;
            });

            assertUsedPermits(35, 0);
            assertThat(getUsage("requests").used()).isEqualTo(2);
            assertThatThrownBy(() -> limiter.current("tokens")).hasMessageContaining("no method or request");
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void futureHoldsConcurrencyPermitUntilCompletedFailedOrCancelled(String storeType) {
        runWithStore(storeType, () -> {
            CompletableFuture<Object> pendingResult = new CompletableFuture<>();
            CompletableFuture<Object> resultFuture = model.callModelAsync("acme", 100, pendingResult);
            assertThatThrownBy(model.callModelAsync("acme", 100, new CompletableFuture<>())::join)
                    .hasMessageContaining("'streams'");
            pendingResult.complete(7);
            resultFuture.join();
            assertUsedPermits(7, 0);

            CompletableFuture<Object> cancelledResult = new CompletableFuture<>();
            model.callModelAsync("acme", 100, cancelledResult).cancel(false);
            assertThat(cancelledResult).isCancelled();
            assertUsedPermits(107, 0);

            model.callModelAsync("acme", 100, new CompletableFuture<>()).orTimeout(1, TimeUnit.MILLISECONDS);
            assertUsedPermits(207, 0);
        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void publisherHoldsPermitUntilTerminatedAndExposesItInContext(String storeType) {
        runWithStore(storeType, () -> {
            Disposable subscription =
                    model.streamTokens("acme", 100, Flux.never()).subscribe();
            assertUsedPermits(100, 1);
            subscription.dispose();
            assertUsedPermits(100, 0);

            model.streamTokens("acme", 100, Flux.deferContextual(context -> {
                        context.<Permit>get(Permit.contextKey("tokens")).settle(3);
                        return Flux.error(new IllegalStateException());
                    }))
                    .onErrorComplete()
                    .blockLast();
            assertUsedPermits(103, 0);
        });
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            window: 1M                                     | 1m for minutes    | month
            window: monthly                                | not a duration    | day, week, month or year
            window: month, algorithm: sliding-window       | algorithm         | calendar
            window: month, burst: 5                        | burst             | token bucket
            window: month, zone: Mars/Base                 | Mars/Base         | time zone
            window: 30d, zone: UTC                         | zone              | calendar
            window: 30d, anchor: 15                        | anchor            | calendar
            window: week, anchor: 15                       | anchor            | not a month
            window: month, anchor: 32                      | anchor            | 1 to 31
            window: month, anchor: true                    | anchor            | LocalDate
            window: month, anchor: "#flag"                 | boolean           | LocalDate
            window: month, actual-cost: 1.5                | actual-cost       | whole number
            window: month, limit-from: 10000000000000000L  | limit-from        | more than
            window: month, cost: "#result"                 | #result           | actualCost
            window: 1m, algorithm: concurrency             | window            | concurrency
            algorithm: concurrency, burst: 2               | burst             | token bucket
            algorithm: concurrency, actual-cost: 1         | actual-cost       | concurrency
            """)
    void invalidMeteringAttributesFailStartup(String attributes, String firstMessagePart, String secondMessagePart) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml(
                        "ratelimit.limits.plain: {limit: 5, " + attributes + "}", PlainService.class),
                firstMessagePart,
                secondMessagePart);
    }

    @Test
    void missingBeanMethodInLimitFromFailsStartup() {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml(
                                "ratelimit.limits.plain: {limit: 5, window: 1m, limit-from: '@contracts.token(#key)'}",
                                PlainService.class)
                        .withBean("contracts", Contracts.class),
                "has no method token");
    }

    static class PlainService {
        @RateLimited(name = "plain")
        public void callLimitedMethod(boolean flag) {}
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            window: P1M, anchor: 2026-03-20               | 2027-01-20T00:00:00Z
            window: DAY, zone: america/new_york           | 2027-01-01T05:00:00Z
            window: week                                  | 2027-01-04T00:00:00Z
            window: year, anchor: Asia/Tokyo              | 2027-12-31T15:00:00Z
            window: day, anchor: "2020-05-05T09:30+02:00" | 2027-01-01T07:30:00Z
            """)
    void programmaticLimitUsesCalendarWindow(String attributes, Instant expectedResetTime) {
        Contexts.createRunnerWithYaml("ratelimit.limits.plain: {limit: 5, store: memory, " + attributes + "}")
                .run(context -> assertThat(context.getBean(RateLimiter.class)
                                .tryAcquire("plain", "a")
                                .resetTime())
                        .isEqualTo(expectedResetTime));
    }
}

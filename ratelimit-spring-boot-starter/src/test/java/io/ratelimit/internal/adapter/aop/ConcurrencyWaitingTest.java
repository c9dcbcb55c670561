package io.ratelimit.internal.adapter.aop;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Contexts;
import io.ratelimit.Permit;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;

/** Tests which waiting calls a concurrency limit admits, and in which order. */
class ConcurrencyWaitingTest {

    static class ReportService {
        final Queue<CompletableFuture<Void>> runningReports = new ConcurrentLinkedQueue<>();

        @RateLimited(name = "running", algorithm = Algorithm.CONCURRENCY, limit = 1, maxWait = "5s")
        @RateLimited(name = "paced", limit = 1, window = "350ms", maxWait = "5s")
        public CompletableFuture<Void> generateReport() {
            CompletableFuture<Void> report = new CompletableFuture<>();
            runningReports.add(report);
            return report;
        }

        public Queue<CompletableFuture<Void>> getRunningReports() {
            return runningReports;
        }
    }

    @ParameterizedTest
    @CsvSource({"memory, token-bucket", "memory, sliding-window", "redis, token-bucket"})
    void waitersUnderConcurrencyAndRateLimitsUseEveryPermit(String storeType, String algorithm) {
        Contexts.configureStore(storeType, Contexts.createRunner(ReportService.class))
                .withPropertyValues("ratelimit.limits.paced.algorithm=" + algorithm)
                .run(context -> {
                    ReportService reportService = context.getBean(ReportService.class);
                    ManualTicker clock = context.getBean(ManualTicker.class);
                    RateLimitEngine engine = context.getBean(RateLimitEngine.class);
                    List<CompletableFuture<Void>> calls = Stream.generate(reportService::generateReport)
                            .limit(13)
                            .toList();

                    // One call starts every 350 ms and takes 20 ms, so the last one ends at 4,220 ms.
                    for (int waiterCount = 12; waiterCount >= 0; waiterCount--) {
                        int expectedWaiterCount = waiterCount;
                        waitUntil(() -> reportService.getRunningReports().size() == 1
                                && engine.getWaiterCount() == expectedWaiterCount);
                        clock.advanceTime(Duration.ofMillis(20));
                        reportService.getRunningReports().remove().complete(null);
                        waitUntil(() ->
                                calls.stream().filter(CompletableFuture::isDone).count() == 13 - expectedWaiterCount
                                        && engine.getWaiterCount() == expectedWaiterCount);
                        clock.advanceTime(Duration.ofMillis(330));
                    }

                    assertThat(calls).allSatisfy(call -> assertThat(call).isCompleted());
                });
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void callWithinCapacityDoesNotWaitBehindBlockedWaiter(String storeType) {
        Contexts.configureStore(
                        storeType,
                        Contexts.createRunnerWithYaml(
                                "ratelimit.limits.pool: {algorithm: concurrency, limit: 20, tiers: {checkout: 20, export: 8}}"))
                .run(context -> {
                    RateLimitRequest request = context.getBean(RateLimiter.class)
                            .request("pool", "all")
                            .maxWait(Duration.ofSeconds(2));
                    request.tier("export").cost(8).reserve();
                    CompletableFuture<Permit> exportPermitFuture =
                            request.tier("export").reserveAsync();
                    CompletableFuture<Permit> largePermitFuture =
                            request.tier("checkout").cost(15).reserveAsync();
                    waitUntil(() -> context.getBean(RateLimitEngine.class).getWaiterCount() == 2);

                    Permit firstPermit =
                            request.tier("checkout").cost(12).reserveAsync().get(10, TimeUnit.SECONDS);
                    CompletableFuture<Permit> secondPermitFuture =
                            request.tier("checkout").reserveAsync();
                    firstPermit.close();

                    assertThat(secondPermitFuture).succeedsWithin(Duration.ofSeconds(10));
                    assertThat(List.of(exportPermitFuture, largePermitFuture)).noneMatch(CompletableFuture::isDone);
                });
    }

    static class PlainFutures {
        @RateLimited(algorithm = Algorithm.CONCURRENCY, limit = 1)
        public Future<String> submit() {
            return new FutureTask<>(() -> "done");
        }
    }

    static class AsyncFutures {
        @Async
        @RateLimited(algorithm = Algorithm.CONCURRENCY, limit = 1)
        public Future<String> submit(CountDownLatch startedLatch, CompletableFuture<String> result) {
            startedLatch.countDown();
            return CompletableFuture.completedFuture(result.join());
        }
    }

    @Async
    static class AsyncSubclass extends PlainFutures {}

    @EnableAsync
    static class AsyncConfiguration {}

    @Test
    void asyncOnBeanClassCoversInheritedMethod() {
        Contexts.createRunner(AsyncSubclass.class)
                .withUserConfiguration(AsyncConfiguration.class)
                .run(context -> assertThat(context).hasNotFailed());
    }

    @Test
    void concurrencyLimitOnPlainFutureFailsStartupUnlessMethodIsAsync() {
        Contexts.assertStartupFails(Contexts.createRunner(PlainFutures.class), "submit", "CompletableFuture", "@Async");
        Contexts.assertStartupFails(Contexts.createRunner(AsyncFutures.class), "submit", "@EnableAsync");
        Contexts.createRunner(AsyncFutures.class)
                .withUserConfiguration(AsyncConfiguration.class)
                .run(context -> {
                    CountDownLatch startedLatch = new CountDownLatch(1);
                    CompletableFuture<String> result = new CompletableFuture<>();
                    Future<String> firstResult =
                            context.getBean(AsyncFutures.class).submit(startedLatch, result);
                    startedLatch.await();

                    assertThatThrownBy(context.getBean(AsyncFutures.class).submit(startedLatch, result)::get)
                            .hasCauseInstanceOf(RateLimitExceededException.class);
                    result.complete("done");
                    assertThat(firstResult.get()).isEqualTo("done");
                });
    }
}

package io.ratelimit.internal.engine.waiting;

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
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.ApplicationContext;

/** Tests priorities and tenants through the {@code RateLimiter} bean and annotations. */
class FairWaitingTest {
    private static final String LIMITS_AND_STORES = """
        concurrency, memory
        concurrency, redis
        adaptive, redis
        """;

    private static ApplicationContextRunner createRunner(String algorithm, String storeType, int limit) {
        return Contexts.configureStore(
                storeType,
                Contexts.createRunnerWithYaml(
                        "ratelimit.limits.pool: {algorithm: " + algorithm + ", limit: " + limit + "}"));
    }

    private static RateLimitRequest createRequest(ApplicationContext context) {
        return context.getBean(RateLimiter.class).request("pool", "all").maxWait(Duration.ofSeconds(10));
    }

    private static LimitStatistics getStatistics(ApplicationContext context) {
        return context.getBean(LimitRegistry.class).getDeclaredLimit("pool").getStatistics();
    }

    /** Starts {@code request}, and returns when it is parked in the queue. */
    private static CompletableFuture<Permit> enqueueRequest(ApplicationContext context, RateLimitRequest request) {
        long expectedCount = getStatistics(context).waitingCount.sum() + 1;
        CompletableFuture<Permit> permitFuture = request.reserveAsync();
        waitUntil(() -> getStatistics(context).waitingCount.sum() == expectedCount
                && context.getBean(RateLimitEngine.class).getWaiterCount() == expectedCount);
        return permitFuture;
    }

    @ParameterizedTest
    @CsvSource(textBlock = LIMITS_AND_STORES)
    void higherPriorityGoesFirst(String algorithm, String storeType) {
        createRunner(algorithm, storeType, 1).run(context -> {
            RateLimitRequest request = createRequest(context);
            Permit permit = request.reserve();
            CompletableFuture<Permit> lowFuture = enqueueRequest(context, request.priority(-1));
            CompletableFuture<Permit> defaultFuture = enqueueRequest(context, request);
            CompletableFuture<Permit> highFuture = enqueueRequest(context, request.priority(5));

            for (CompletableFuture<Permit> nextFuture : List.of(highFuture, defaultFuture, lowFuture)) {
                waitUntil(() -> context.getBean(RateLimitEngine.class).getWaiterCount()
                        == getStatistics(context).waitingCount.sum());
                assertThat(nextFuture).isNotDone();
                permit.close();
                permit = nextFuture.get(10, TimeUnit.SECONDS);
            }
        });
    }

    @ParameterizedTest
    @CsvSource(textBlock = LIMITS_AND_STORES)
    void loneTenantUsesAllPermitsAndReleasedPermitGoesToTenantWithFewest(String algorithm, String storeType) {
        createRunner(algorithm, storeType, 3).run(context -> {
            RateLimitRequest noisyRequest = createRequest(context).shareBy("noisy");
            List<Permit> permits =
                    Stream.generate(noisyRequest::reserve).limit(3).toList();
            CompletableFuture<Permit> noisyFuture = enqueueRequest(context, noisyRequest);
            CompletableFuture<Permit> quietFuture =
                    enqueueRequest(context, createRequest(context).shareBy("quiet"));

            permits.getFirst().close();

            assertThat(quietFuture).succeedsWithin(Duration.ofSeconds(10));
            assertThat(noisyFuture).isNotDone();
        });
    }

    @ParameterizedTest
    @CsvSource(textBlock = LIMITS_AND_STORES)
    void newcomerDisplacesLowerRankWhenNoMoreCallsMayWait(String algorithm, String storeType) {
        createRunner(algorithm, storeType, 1)
                .withPropertyValues("ratelimit.max-waiting-requests=4")
                .run(context -> {
                    RateLimitRequest noisyRequest = createRequest(context).shareBy("noisy");
                    Permit permit = noisyRequest.reserve();
                    CompletableFuture<Permit> oldestFuture = enqueueRequest(context, noisyRequest);
                    enqueueRequest(context, noisyRequest);
                    assertThat(noisyRequest.tryReserve().decision().allowed()).isFalse();

                    CompletableFuture<Permit> urgentFuture =
                            createRequest(context).priority(1).reserveAsync();

                    assertThat(oldestFuture)
                            .failsWithin(Duration.ofSeconds(10))
                            .withThrowableThat()
                            .withCauseInstanceOf(RateLimitExceededException.class);
                    // The other waiter may have begun a retry before the newcomer was queued.
                    waitUntil(() -> context.getBean(RateLimitEngine.class).getWaiterCount() == 2);
                    permit.close();
                    assertThat(urgentFuture).succeedsWithin(Duration.ofSeconds(10));
                });
    }

    @ParameterizedTest
    @CsvSource(textBlock = LIMITS_AND_STORES)
    void randomCancellationsTimeoutsAndDisplacementsLeakNoPermit(String algorithm, String storeType) {
        createRunner(algorithm, storeType, 4)
                .withPropertyValues("ratelimit.max-waiting-requests=16")
                .run(context -> {
                    Random random = new Random(25);
                    ManualTicker clock = context.getBean(ManualTicker.class);
                    List<CompletableFuture<Permit>> openFutures = new ArrayList<>();
                    for (int step = 0; step < 3000; step++) {
                        openFutures.add(createRequest(context)
                                .priority(random.nextInt(3))
                                .shareBy(random.nextInt(5))
                                .cost(1 + random.nextInt(2))
                                .maxWait(Duration.ofMillis(random.nextInt(30)))
                                .reserveAsync());
                        clock.advanceTime(Duration.ofMillis(random.nextInt(3)));
                        if (openFutures.size() > 20) {
                            endCall(openFutures.remove(random.nextInt(openFutures.size())), random);
                        }
                    }
                    openFutures.forEach(permitFuture -> endCall(permitFuture, random));

                    waitUntil(() -> createRequest(context).usage().used() == 0
                            && getStatistics(context).activePermits.sum() == 0
                            && getStatistics(context).waitingCount.sum() == 0
                            && context.getBean(RateLimitEngine.class).getWaiterCount() == 0);
                    assertThat(getStatistics(context).allowedCount.sum()).isPositive();
                    assertThat(createRequest(context).cost(4).reserveAsync()).succeedsWithin(Duration.ofSeconds(10));
                });
    }

    private static void endCall(CompletableFuture<Permit> permitFuture, Random random) {
        permitFuture.cancel(false);
        permitFuture.thenAccept(random.nextBoolean() ? Permit::close : Permit::cancel);
    }

    static class ReportService {
        @RateLimited(name = "pool", algorithm = Algorithm.ADAPTIVE, priority = "#rank", shareBy = "#tenant.strip()")
        public String generateReport(Object rank, String tenant) {
            return "report";
        }
    }

    @Test
    @ExtendWith(OutputCaptureExtension.class)
    void failingExpressionGivesTheDefaultAndIsLogged(CapturedOutput output) {
        Contexts.createRunner(ReportService.class).run(context -> {
            ReportService reportService = context.getBean(ReportService.class);

            assertThat(reportService.generateReport("urgent", "acme")).isEqualTo("report");
            assertThat(reportService.generateReport(1, null)).isEqualTo("report");
            assertThat(reportService.generateReport("-3", "acme")).isEqualTo("report");

            assertThat(getStatistics(context).expressionErrorCount.sum()).isEqualTo(2);
            assertThat(getStatistics(context).activePermits.sum()).isZero();
            assertThat(output).contains("priority failed, so the call gets the default");
        });
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        limit: 5, window: 1m, priority: '1'                 | only an adaptive or a concurrency limit
        limit: 5, algorithm: concurrency, share-by: user    | no call may wait
        limit: 5, window: 1m, min-limit: 2                  | only an adaptive limit
        algorithm: adaptive, limit: 5, min-limit: 6         | more than the limit of 5
        algorithm: adaptive, window: 1m                     | no window
        algorithm: adaptive, key: user                      | use shareBy
        algorithm: adaptive, store: redis                   | always in memory
        algorithm: adaptive, namespace: shop                | each instance
        algorithm: adaptive, tolerance: 1%                  | concurrency
        algorithm: adaptive, lockout: 1m                    | lockouts
        algorithm: adaptive, tiers: {pro: 5}                | one bucket
        algorithm: adaptive, priority: '1.5'                | integer
        algorithm: adaptive, priority: "pathIn('a') ? 1 : 0" | not a path pattern
        """)
    void startupFailsIfLimitCannotWork(String attributes, String expectedCause) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml("ratelimit.limits.pool: {" + attributes + "}")
                        .withUserConfiguration(NamedService.class),
                expectedCause);
    }

    static class NamedService {
        @RateLimited(name = "pool")
        public void runTask() {}
    }

    @Test
    void priorityOnRateLimitIsAnError() {
        Contexts.createRunnerWithYaml("ratelimit.limits.pool: {limit: 5, window: 1m}")
                .run(context -> assertThatThrownBy(createRequest(context).priority(1)::tryAcquire)
                        .hasMessageContaining("priority()"));
    }
}

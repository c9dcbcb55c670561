package io.ratelimit.internal.store.remote;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Reset;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

/** Tests prefetching on several instances in simulated time. Set {@code -Dsimulation.seeds=10000} to run more seeds. */
@ExtendWith(SuppressStoreWarnings.class)
class PrefetchTest {
    private static final long MILLISECOND_NANOS = SimulatedTime.MILLISECOND_NANOS;
    private static final long SECOND_NANOS = 1000 * MILLISECOND_NANOS;

    /** A cluster with prefetch that records its allowed calls. */
    private static final class PrefetchCluster extends SimulatedCluster {
        final List<LimitResult> allowedResults = new ArrayList<>();
        int prefetchHitCount;

        PrefetchCluster(Random random, int instanceCount, Algorithm algorithm, long limit, String window) {
            super(random, 1000, algorithm, "limit=" + limit, "window=" + window, "prefetch=true");
            addInstances(instanceCount);
            time.runFor(SECOND_NANOS);
        }

        void scheduleCall(int instanceIndex, long cost, long delayNanos) {
            eventLoops.get(instanceIndex).schedule(() -> makeCall(instanceIndex, cost), delayNanos);
        }

        private void makeCall(int instanceIndex, long cost) {
            CompletableFuture<LimitResult> resultFuture =
                    sendRequest(instanceIndex, createRequest(instanceIndex, "busy", cost));
            prefetchHitCount += resultFuture.isDone() && resultFuture.join().isAllowed() ? 1 : 0;
            resultFuture.thenAccept(result -> {
                if (result.isAllowed()) {
                    allowedResults.add(result);
                }
            });
        }

        /** Generates one call per millisecond for {@code durationNanos}, distributed over the instances. */
        void generateCallsFor(long durationNanos) {
            LongStream.range(0, durationNanos / MILLISECOND_NANOS)
                    .forEach(i -> scheduleCall((int) (i % apps.size()), 1, i * MILLISECOND_NANOS));
            time.runFor(durationNanos);
        }

        LimitRequest createAcquireRequest() {
            return apps.getFirst().createCheck("api", "busy").getRequest();
        }

        /** Returns the usage in the store minus the number of allowed calls. */
        long countUnusedPrefetchedPermits() {
            return readStoredUsage("busy") - allowedResults.size();
        }
    }

    private PrefetchCluster cluster;

    @AfterEach
    void closeCluster() {
        if (cluster != null) {
            cluster.close();
        }
    }

    /**
     * Combines steady traffic, which keeps the prefetch buffers filled, with bursts that exhaust the bucket. Injects
     * store stalls, message loss, process pauses and crashes.
     */
    @ParameterizedTest
    @EnumSource(names = {"TOKEN_BUCKET", "FIXED_WINDOW"})
    void neverAdmitsMoreThanTheLimit(Algorithm algorithm) {
        long limit = 10_000;
        long windowNanos = 4 * SECOND_NANOS;
        int totalPrefetchHitCount = 0;
        for (int seed = 0; seed < Integer.getInteger("simulation.seeds", 50); seed++) {
            Random random = new Random(new SplittableRandom(seed).nextLong());
            PrefetchCluster cluster = new PrefetchCluster(random, 1 + random.nextInt(3), algorithm, limit, "4s");
            for (int i = 0; i < 4000; i++) {
                cluster.scheduleCall(
                        random.nextInt(cluster.apps.size()), 1 + random.nextInt(2), random.nextLong(6 * SECOND_NANOS));
            }
            long burstStartNanos = random.nextBoolean()
                    ? 3 * SECOND_NANOS + random.nextLong(5 * MILLISECOND_NANOS)
                    : random.nextLong(6 * SECOND_NANOS);
            // The burst consumes the prefetched permits of one instance, causes the remaining prefetched permits to be
            // refunded, and then exhausts the bucket.
            for (int i = 0; i < 300; i++) {
                int instanceIndex = i < 180 ? 0 : random.nextInt(cluster.apps.size());
                cluster.scheduleCall(
                        instanceIndex,
                        i >= 40 && i < 160 ? 100 : 1,
                        burstStartNanos + i + (i < 160 ? 0 : random.nextLong(2 * MILLISECOND_NANOS)));
            }
            IntStream.range(0, random.nextInt(4))
                    .forEach(_ -> cluster.time.scheduleTask(
                            random.nextLong(6 * SECOND_NANOS), () -> injectFault(cluster, random)));
            cluster.time.runFor(12 * SECOND_NANOS);
            cluster.close();
            totalPrefetchHitCount += cluster.prefetchHitCount;

            // A reference bucket that is charged at the decision time of each allowed call must never be overdrawn.
            double remainingPermits = limit;
            long previousDecisionNanos = 0;
            cluster.allowedResults.sort(Comparator.comparingLong(LimitResult::getDecidedAt));
            for (LimitResult allowedResult : cluster.allowedResults) {
                long now = allowedResult.getDecidedAt();
                double refilledPermits = algorithm == Algorithm.TOKEN_BUCKET
                        ? (double) (now - previousDecisionNanos) * limit / windowNanos
                        : (double) (now / windowNanos - previousDecisionNanos / windowNanos) * limit;
                remainingPermits = Math.min(limit, remainingPermits + refilledPermits)
                        - allowedResult.request().getPermits();
                previousDecisionNanos = now;
                assertThat(remainingPermits).as("seed %d", seed).isGreaterThan(-1);
            }
        }
        assertThat(totalPrefetchHitCount).isPositive();
    }

    private static void injectFault(PrefetchCluster cluster, Random random) {
        long durationNanos = random.nextLong(1500 * MILLISECOND_NANOS);
        SimulatedTime.SimulatedEventLoop targetEventLoop =
                cluster.eventLoops.get(random.nextInt(cluster.eventLoops.size()));
        switch (random.nextInt(5)) {
            case 0 -> cluster.store.stalledUntilNanos = cluster.time.now() + durationNanos;
            case 1 -> cluster.store.downUntilNanos = cluster.time.now() + durationNanos;
            case 2 -> targetEventLoop.pauseFor(durationNanos);
            // Simulates a crash: the pause outlasts the simulation.
            case 3 -> targetEventLoop.pauseFor(1000 * SECOND_NANOS);
            default -> {
                cluster.store.lossRate = random.nextDouble();
                cluster.time.scheduleTask(durationNanos, () -> cluster.store.lossRate = 0);
            }
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOKEN_BUCKET", "FIXED_WINDOW"})
    void hotKeyIsServedLocallyWhenStoreLatencyIsHigh(Algorithm algorithm) {
        cluster = new PrefetchCluster(new Random(1), 1, algorithm, 1_000_000, "1m");
        cluster.store.maxDelayNanos = 20 * MILLISECOND_NANOS;
        cluster.generateCallsFor(SECOND_NANOS);
        cluster.prefetchHitCount = 0;
        cluster.generateCallsFor(10 * SECOND_NANOS);
        assertThat(cluster.prefetchHitCount).isGreaterThan(9900);
    }

    @Test
    void prefetchesOnePercentWhileHalfRemainsAndReleasesWithinOneSecond() {
        cluster = new PrefetchCluster(new Random(1), 1, Algorithm.FIXED_WINDOW, 10_000, "1d");
        long maxUnusedPermits = 0;
        for (int i = 0; i < 400; i++) {
            cluster.generateCallsFor(10 * MILLISECOND_NANOS);
            maxUnusedPermits = Math.max(maxUnusedPermits, cluster.countUnusedPrefetchedPermits());
        }
        assertThat(maxUnusedPermits).isBetween(50L, 100L);
        cluster.time.runFor(SECOND_NANOS);
        assertThat(cluster.countUnusedPrefetchedPermits()).isZero();

        cluster.generateCallsFor(1100 * MILLISECOND_NANOS);
        cluster.prefetchHitCount = 0;
        cluster.generateCallsFor(4000 * MILLISECOND_NANOS);
        assertThat(cluster.prefetchHitCount).isZero();
        cluster.generateCallsFor(2 * SECOND_NANOS);
        assertThat(cluster.allowedResults).hasSize(10_000);
    }

    /** Varies {@code callCount}, so that the stale prefetched block has a different number of unused permits. */
    @ParameterizedTest
    @ValueSource(ints = {0, 10, 25, 50})
    void staleBlockIsNotUsedInAdditionToFullBucket(int callCount) {
        cluster = new PrefetchCluster(new Random(1), 1, Algorithm.TOKEN_BUCKET, 1_000_000, "1m");
        cluster.store.maxDelayNanos = 1;
        cluster.generateCallsFor(40 * MILLISECOND_NANOS);
        cluster.time.runFor(130 * MILLISECOND_NANOS);
        cluster.allowedResults.clear();
        IntStream.range(0, callCount).forEach(_ -> cluster.scheduleCall(0, 100, 0));
        cluster.scheduleCall(0, 980_000, 0);
        IntStream.range(0, 300).forEach(_ -> cluster.scheduleCall(0, 100, 0));
        cluster.time.runFor(1000);
        assertThat(cluster.allowedResults.stream()
                        .mapToLong(allowedResult -> allowedResult.request().getPermits())
                        .sum())
                .isBetween(980_000L, 1_000_000L);
    }

    @Test
    void overageOrPauseInvalidatesPrefetchBuffer() {
        cluster = new PrefetchCluster(new Random(1), 1, Algorithm.FIXED_WINDOW, 100_000, "1d");
        cluster.generateCallsFor(100 * MILLISECOND_NANOS);
        cluster.executeRequest(cluster.createAcquireRequest().withCommand(new Charge(200_000)));
        assertThat(cluster.executeRequest(cluster.createAcquireRequest()).isAllowed())
                .isFalse();

        cluster.executeRequest(cluster.createAcquireRequest().withCommand(new Reset()));
        IntStream.range(0, 20).forEach(_ -> cluster.sendRequest(0, cluster.createAcquireRequest()));
        cluster.executeRequest(cluster.createAcquireRequest().toPauseRequest(Duration.ofMinutes(1)));
        assertThat(cluster.executeRequest(cluster.createAcquireRequest()).isAllowed())
                .isFalse();
    }

    @Test
    void lowTrafficKeyPrefetchesNoPermits() {
        cluster = new PrefetchCluster(new Random(1), 1, Algorithm.FIXED_WINDOW, 10_000, "1d");
        IntStream.range(0, 50).forEach(i -> cluster.scheduleCall(0, 1, i * 200 * MILLISECOND_NANOS));
        cluster.time.runFor(49 * 200 * MILLISECOND_NANOS + 10 * MILLISECOND_NANOS);
        assertThat(cluster.prefetchHitCount).isZero();
        assertThat(cluster.countUnusedPrefetchedPermits()).isZero();
    }

    @Test
    void peekRefundZeroLimitAndResetAreExactWithPrefetch() {
        cluster = new PrefetchCluster(new Random(1), 1, Algorithm.FIXED_WINDOW, 100_000, "1d");
        cluster.generateCallsFor(100 * MILLISECOND_NANOS);
        cluster.time.runFor(10 * MILLISECOND_NANOS);
        LimitResult prefetchedResult =
                cluster.sendRequest(0, cluster.createAcquireRequest()).getNow(null);
        assertThat(prefetchedResult.getRemaining()).isEqualTo(100_000 - 101);
        cluster.executeRequest(prefetchedResult.toRefundRequest());
        assertThat(cluster.executeRequest(cluster.createAcquireRequest().toCheck(Peek::new))
                        .getRemaining())
                .isEqualTo(100_000 - 100);

        cluster.generateCallsFor(100 * MILLISECOND_NANOS);
        assertThat(cluster.executeRequest(LimitRequest.of(
                                prefetchedResult.getKey(),
                                prefetchedResult.getQuota().withLimitAndBurst(0, 0),
                                1,
                                CallContext.NONE))
                        .isAllowed())
                .isFalse();

        cluster.generateCallsFor(100 * MILLISECOND_NANOS);
        cluster.executeRequest(cluster.createAcquireRequest().withCommand(new Reset()));
        cluster.executeRequest(cluster.createAcquireRequest());
        assertThat(cluster.executeRequest(cluster.createAcquireRequest().toCheck(Peek::new))
                        .getRemaining())
                .isEqualTo(100_000 - 1);
    }

    private static long countAllowed(ApplicationContext context, int callCount) {
        return Stream.generate(() -> context.getBean(RateLimiter.class).tryAcquire("api", "busy"))
                .limit(callCount)
                .filter(Decision::allowed)
                .count();
    }

    @Test
    void redisInstancesAdmitExactLimitAndShutdownLosesNoPermits() {
        ApplicationContextRunner runner = Contexts.configureStore(
                "redis",
                Contexts.createRunnerWithYaml(
                        "ratelimit.limits.api: {limit: 5000, window: 1d, prefetch: true, algorithm: fixed-window}"));
        runner.run(firstContext -> {
            runner.run(secondContext ->
                    assertThat(countAllowed(secondContext, 777)).isEqualTo(777));
            assertThat(countAllowed(firstContext, 5000)).isEqualTo(5000 - 777);
        });
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        window: 1m, algorithm: sliding-window | sliding-window
        algorithm: concurrency                | concurrency
        window: 1m, hosts: [api.example]      | hosts
        window: 1m, lockout: 5m               | lockout
        """)
    void startupFailsWhenPrefetchIsUnsupported(String extraAttributes, String expectedCause) {
        Contexts.assertStartupFails(
                Contexts.createRunnerWithYaml(
                        "ratelimit.limits.api: {limit: 5000, prefetch: true, " + extraAttributes + "}"),
                "api.prefetch",
                expectedCause);
    }
}

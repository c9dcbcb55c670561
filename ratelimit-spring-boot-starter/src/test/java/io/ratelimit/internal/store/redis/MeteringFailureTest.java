package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Permit;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.store.StoreFixture;
import java.time.Duration;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** Tests concurrency leases and cost settlement when Redis or an instance fails. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@ExtendWith(OutputCaptureExtension.class)
@Tag("slow")
class MeteringFailureTest {

    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private RedisTestInstances startInstances(int instanceCount, String... properties) {
        return RedisTestInstances.startWithFivePerHourLimit(
                instanceCount,
                redis.getPort(),
                Stream.concat(
                                Stream.of(properties),
                                Stream.of(
                                        "ratelimit.limits.streams.algorithm=concurrency",
                                                "ratelimit.limits.streams.limit=4",
                                        "ratelimit.limits.tokens.window=month", "ratelimit.limits.tokens.limit=1000"))
                        .toArray(String[]::new));
    }

    private static RateLimitRequest createRequest(RedisTestInstances instances, int instanceIndex, String limitName) {
        return instances.getApp(instanceIndex).limiter().request(limitName, "a");
    }

    private void suspendRedis(RedisTestInstances instances) {
        redis.suspendProcess();
        RedisTestInstances.waitUntil(instances::areAllDegraded);
    }

    private void resumeRedis(RedisTestInstances instances) {
        redis.resumeProcess();
        instances.awaitRecovery();
    }

    private String readStoredLeases(RedisTestInstances instances) {
        return redis.runCommands(commands -> commands.get(instances.buildRedisKey("streams", "a")));
    }

    @Test
    void leaseIsRenewedAndExpiresWithin30SecondsAfterInstanceStops(CapturedOutput log) {
        try (RedisTestInstances instances = startInstances(2)) {
            Permit activePermit = createRequest(instances, 0, "streams").cost(4).reserve();
            for (int i = 0; i < 6; i++) {
                String previousLeases = readStoredLeases(instances);
                instances.advanceClock(Duration.ofSeconds(15));
                RedisTestInstances.waitUntil(() -> !readStoredLeases(instances).equals(previousLeases));
                assertThat(createRequest(instances, 1, "streams")
                                .tryReserve()
                                .decision()
                                .allowed())
                        .isFalse();
            }

            // Simulates a crash: the stopped instance neither renews nor releases its leases.
            instances.contexts.get(0).stop();
            instances.advanceClock(Duration.ofSeconds(20));
            createRequest(instances, 1, "streams").reserve();

            instances.contexts.get(0).start();
            await().until(() -> createRequest(instances, 1, "streams").usage().used() == 5);
            assertThat(log).contains("A lease was lost");
            assertThat(instances
                            .getApp(0)
                            .limits()
                            .getDeclaredLimit("streams")
                            .getStatistics()
                            .lostLeaseCount
                            .sum())
                    .isOne();
            activePermit.close();
            // An instance that is still recovering from its restart writes the release in the background.
            await().until(() -> createRequest(instances, 1, "streams").usage().used() == 1);
        }
    }

    @Test
    void outageSplitsConcurrencyLimitAndRecoveryWritesActiveLeases() {
        try (RedisTestInstances instances = startInstances(2)) {
            Permit permitBeforeOutage = createRequest(instances, 0, "streams").reserve();
            suspendRedis(instances);
            Permit permitDuringOutage = createRequest(instances, 0, "streams").reserve();
            assertThat(createRequest(instances, 0, "streams")
                            .tryReserve()
                            .decision()
                            .allowed())
                    .isFalse();
            permitBeforeOutage.close();
            createRequest(instances, 1, "streams").reserve();

            resumeRedis(instances);
            await().until(() -> createRequest(instances, 1, "streams").usage().used() == 2);
            permitDuringOutage.close();
            assertThat(createRequest(instances, 1, "streams").usage().used()).isOne();
        }
    }

    @Test
    void activeLeasesAreRestoredAfterRedisRestartsEmpty() {
        try (RedisTestInstances instances = startInstances(2)) {
            createRequest(instances, 0, "streams").cost(3).reserve();
            redis.restart();
            instances.advanceClock(Duration.ofSeconds(5));

            await().ignoreExceptions()
                    .until(() -> !instances.areAllDegraded()
                            && createRequest(instances, 1, "streams").usage().used() == 3);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"deny", "allow"})
    void settlementAndReleaseAreFlushedUnderAnyFailurePolicy(String failurePolicy) {
        try (RedisTestInstances instances = startInstances(2, "ratelimit.on-store-failure=" + failurePolicy)) {
            Permit overestimatedPermit =
                    createRequest(instances, 0, "tokens").cost(500).reserve();
            Permit underestimatedPermit =
                    createRequest(instances, 0, "tokens").cost(500).reserve();
            Permit streamPermit = createRequest(instances, 0, "streams").reserve();
            redis.suspendProcess();

            underestimatedPermit.settle(1400);
            overestimatedPermit.settle(100);
            streamPermit.close();
            assertThat(instances.acquirePermit(0, "streams", "a").isAllowed()).isEqualTo(failurePolicy.equals("allow"));

            resumeRedis(instances);
            await().untilAsserted(() -> assertThat(Stream.of("tokens", "streams")
                            .map(limitName -> createRequest(instances, 1, limitName)
                                    .usage()
                                    .used()))
                    .containsExactly(1500L, 0L));
        }
    }

    @Test
    void usageEqualsSumOfSettledCostsAfterStall() throws Exception {
        try (RedisTestInstances instances = startInstances(3)) {
            instances.apps.forEach(app -> app.defineLimit("tokens", Algorithm.FIXED_WINDOW, 2_000_000, "month"));
            AtomicLong expectedUsage = new AtomicLong();
            CompletableFuture<Void> stallTrigger = new CompletableFuture<>();
            CompletableFuture<Void> stallCompletion = stallTrigger.thenRunAsync(() -> {
                suspendRedis(instances);
                redis.resumeProcess();
            });

            StoreFixture.countAllowedInParallel(10_000, callIndex -> {
                if (callIndex == 2000) {
                    stallTrigger.complete(null);
                }
                SplittableRandom random = new SplittableRandom(callIndex);
                Permit permit = createRequest(instances, callIndex, "tokens")
                        .cost(random.nextLong(1000))
                        .tryReserve();
                long actualCost = random.nextInt(4) == 0 ? 0 : random.nextLong(1000);
                permit.settle(actualCost);
                return expectedUsage.addAndGet(permit.decision().allowed() ? actualCost : 0) > 0;
            });

            stallCompletion.join();
            instances.awaitRecovery();
            await().untilAsserted(() -> assertThat(
                            createRequest(instances, 0, "tokens").usage().used())
                    .isEqualTo(expectedUsage.get()));
        }
    }
}

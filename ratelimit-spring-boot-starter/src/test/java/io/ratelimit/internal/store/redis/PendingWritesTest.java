package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Permit;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisCommandProxy;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.definition.KeyKind;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.LimiterTestApp;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/** Tests the pending writes that an instance flushes to Redis after a stall or an outage. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
@ExtendWith(OutputCaptureExtension.class)
@Tag("slow")
class PendingWritesTest {

    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private RedisTestInstances startInstances(int instanceCount, Algorithm algorithm) {
        return RedisTestInstances.startWithFivePerHourLimit(
                instanceCount, redis.getPort(), "ratelimit.limits.five.algorithm=" + algorithm);
    }

    private void suspendRedis(RedisTestInstances instances) {
        redis.suspendProcess();
        RedisTestInstances.waitUntil(instances::areAllDegraded);
    }

    private void resumeRedis(RedisTestInstances instances) {
        redis.resumeProcess();
        instances.awaitRecovery();
    }

    private static List<Permit> reservePermits(LimiterTestApp app, int permitCount) {
        return Stream.generate(() -> app.limiter().request("five", "a").reserve())
                .limit(permitCount)
                .toList();
    }

    private static void assertRemaining(RedisTestInstances instances, long expectedRemaining) {
        await().untilAsserted(() -> assertThat(instances.apps)
                .map(app -> app.getRemaining("five", "a"))
                .containsOnly(expectedRemaining));
    }

    @EveryAlgorithm
    void refundsDuringStallAreFlushedAfterRecovery(Algorithm algorithm) {
        try (RedisTestInstances instances = startInstances(2, algorithm)) {
            List<Permit> permits = reservePermits(instances.getApp(0), 5);
            redis.suspendProcess();
            permits.forEach(Permit::cancel);

            assertThat(instances.getApp(0).limiter().peek("five", "a").allowed())
                    .isTrue();
            resumeRedis(instances);
            assertRemaining(instances, 5);
        }
    }

    @EveryAlgorithm
    void stallGrantsOneSharePerInstanceAndNoPermitsAfterRecovery(Algorithm algorithm) {
        try (RedisTestInstances instances = startInstances(3, algorithm)) {
            suspendRedis(instances);

            assertThat(instances.apps)
                    .map(app -> app.countAllowed("five", "a", 10))
                    .containsExactly(2, 2, 2);
            assertThat(instances.getApp(0).limiter().tryAcquire("five", "a").retryAfter())
                    .hasSeconds(1);

            resumeRedis(instances);
            assertThat(instances.apps)
                    .map(app -> app.countAllowed("five", "a", 10))
                    .containsOnly(0);
        }
    }

    @EveryAlgorithm
    void fallbackGrantsAllRemainingPermitsAfterFiveSeconds(Algorithm algorithm) {
        try (RedisTestInstances instances = startInstances(3, algorithm)) {
            suspendRedis(instances);
            assertThat(instances.getApp(0).countAllowed("five", "a", 10)).isEqualTo(2);

            instances.advanceClock(Duration.ofSeconds(5));
            assertThat(instances.getApp(0).countAllowed("five", "a", 10)).isEqualTo(3);
            assertThat(instances.getApp(0).limiter().tryAcquire("five", "a").retryAfter())
                    .isGreaterThan(Duration.ofMinutes(11));
            redis.resumeProcess();
        }
    }

    @EveryAlgorithm
    void fallbackUsageIsFlushedOnceAndRemainsRefundable(Algorithm algorithm) {
        try (RedisTestInstances instances = startInstances(2, algorithm)) {
            suspendRedis(instances);
            instances.advanceClock(Duration.ofSeconds(10));
            List<Permit> permits = reservePermits(instances.getApp(0), 5);
            permits.get(0).cancel();
            instances.advanceClock(Duration.ofSeconds(10));

            resumeRedis(instances);
            assertRemaining(instances, 1);
            suspendRedis(instances);
            resumeRedis(instances);
            assertRemaining(instances, 1);

            permits.get(1).cancel();
            assertRemaining(instances, 2);
        }
    }

    @EveryAlgorithm
    void expiredFallbackUsageIsNotChargedToNextWindow(Algorithm algorithm) {
        try (RedisTestInstances instances = startInstances(1, algorithm)) {
            suspendRedis(instances);
            instances.getApp(0).countAllowed("five", "a", 4);
            instances.advanceClock(Duration.ofMinutes(61));
            instances.getApp(0).countAllowed("five", "a", 1);

            resumeRedis(instances);
            assertThat(redis.<Long>runCommands(commands -> commands.exists(instances.buildRedisKey("five", "a"))))
                    .isOne();
            assertRemaining(instances, 4);
        }
    }

    @Test
    void flushStopsAtEmptyBucketAndRefundAddsNoExtraPermits() {
        try (RedisTestInstances instances = startInstances(2, Algorithm.TOKEN_BUCKET)) {
            instances.getApp(1).countAllowed("five", "a", 4);
            suspendRedis(instances);
            List<Permit> permits = reservePermits(instances.getApp(0), 3);
            resumeRedis(instances);

            assertThat(instances.getApp(1).limiter().peek("five", "a").retryAfter())
                    .hasMinutes(12);
            permits.get(0).cancel();
            permits.get(1).cancel();
            assertRemaining(instances, 0);
            permits.get(2).cancel();
            assertRemaining(instances, 1);
        }
    }

    @ParameterizedTest
    @CsvSource({"true, true", "true, false", "false, true", "false, false"})
    void writeWithoutReplyIsCountedOnce(boolean writeIsApplied, boolean isRefund) throws IOException {
        try (RedisCommandProxy proxy = new RedisCommandProxy(redis.getPort());
                RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(1, proxy.getPort())) {
            List<Permit> permits = reservePermits(instances.getApp(0), 3);
            String key = instances.buildRedisKey("five", "a");
            proxy.setCommandRewriter(command -> {
                proxy.setDiscardReplies(command.contains(key) || instances.areAllDegraded());
                return writeIsApplied || !command.contains(key) ? command : List.of();
            });
            if (isRefund) {
                permits.get(0).cancel();
            } else {
                reservePermits(instances.getApp(0), 1);
            }

            proxy.setCommandRewriter(command -> command);
            proxy.closeConnections();
            proxy.setDiscardReplies(false);
            instances.awaitRecovery();
            assertRemaining(instances, isRefund ? 3 : 1);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void writeWithoutReplyFromStaleInstanceIsCountedOnce(boolean isRefund) throws IOException {
        try (RedisCommandProxy proxy = new RedisCommandProxy(redis.getPort());
                RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(2, proxy.getPort())) {
            List<Permit> permits = reservePermits(instances.getApp(0), isRefund ? 1 : 0);
            reservePermits(instances.getApp(1), 1);
            instances.advanceClock(Duration.ofSeconds(1));
            String key = instances.buildRedisKey("five", "a");
            proxy.setCommandRewriter(command -> {
                if (command.contains(key)) {
                    proxy.setDiscardReplies(true);
                }
                return isRefund && command.contains(key) ? List.of() : command;
            });
            if (isRefund) {
                permits.get(0).cancel();
            } else {
                reservePermits(instances.getApp(0), 1);
            }

            proxy.setCommandRewriter(command -> command);
            proxy.closeConnections();
            proxy.setDiscardReplies(false);
            instances.awaitRecovery();
            assertRemaining(instances, isRefund ? 4 : 3);
        }
    }

    @Test
    void pendingWritesBeyondMaxKeysAreDiscardedCountedAndLogged(CapturedOutput log) {
        try (RedisTestInstances instances =
                RedisTestInstances.startWithFivePerHourLimit(1, redis.getPort(), "ratelimit.memory.max-keys=100")) {
            suspendRedis(instances);
            IntStream.range(0, 250).forEach(keyIndex -> instances.getApp(0).countAllowed("five", "key" + keyIndex, 1));
            assertThat(log).contains("Discarded pending bucket writes", "max-keys");
            BucketStore.RemoteStatus remoteStatus =
                    instances.getApp(0).store().getStatus().remote();

            resumeRedis(instances);
            assertThat(List.of(remoteStatus.pendingBucketCount(), remoteStatus.discardedBucketCount()))
                    .containsExactly(100L, 150L);
            assertThat(redis.<List<String>>runCommands(commands -> commands.keys("*:five:*")))
                    .hasSize(100);
        }
    }

    @Test
    void remainingPermitsOfConstantKeyAreSplitAmongInstances() {
        try (RedisTestInstances instances = RedisTestInstances.startWithFivePerHourLimit(2, redis.getPort())) {
            instances.apps.forEach(app -> {
                app.limits()
                        .getDeclaredLimit("tight")
                        .addBinding(new Limit.BindingDescriptor("pay", "'stripe'", KeyKind.GLOBAL, "stripe", Map.of()));
                app.limits()
                        .getDeclaredLimit("tight")
                        .addBinding(new Limit.BindingDescriptor("other", "#key", KeyKind.OTHER, null, Map.of()));
            });
            instances.getApp(0).countAllowed("tight", "stripe", RedisTestInstances.LOW_LIMIT - 6);
            AtomicInteger roundTripCount = new AtomicInteger();
            instances.getApp(1).store().onRoundTrip(elapsedNanos -> roundTripCount.incrementAndGet());
            RedisTestInstances.waitUntil(() -> roundTripCount.get() > 1);

            suspendRedis(instances);
            instances.advanceClock(Duration.ofSeconds(10));
            assertThat(instances.apps)
                    .map(app -> app.countAllowed("tight", "stripe", 20))
                    .containsExactly(3, 3);
            redis.resumeProcess();
        }
    }
}

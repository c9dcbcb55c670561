package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.RateLimiter;
import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.store.BucketStore;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.core.task.VirtualThreadTaskExecutor;

/** Tests the Redis store with a full request queue, during shutdown and on virtual threads. */
@Timeout(120)
class LifecycleTest {
    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private final ApplicationContextRunner runner = new ApplicationContextRunner()
            .withConfiguration(
                    AutoConfigurations.of(DataRedisAutoConfiguration.class, RateLimitAutoConfiguration.class))
            .withPropertyValues(
                    "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort(),
                    "ratelimit.redis.timeout=60s",
                    "ratelimit.limits.api.limit=100",
                    "ratelimit.limits.api.window=3650d");

    private static Set<Thread> findLimiterThreads() {
        return Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> thread.getName().startsWith("ratelimit-"))
                .collect(Collectors.toSet());
    }

    @Test
    void closingContextStopsThreadsAndFailsWaitingCalls() {
        Set<Thread> threadsBefore = findLimiterThreads();
        runner.run(context -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            limiter.tryAcquireAsync("api", "a", 100).join();
            CompletableFuture<Decision> waitingCall =
                    CompletableFuture.supplyAsync(() -> limiter.acquire("api", "a", 1, Duration.ofDays(50)));
            await().until(() -> limiter.peek("api", "a").retryAfter().toDays() > 50);

            context.close();

            assertThatThrownBy(waitingCall::join)
                    .hasCauseInstanceOf(RateLimitUnavailableException.class)
                    .hasMessageContaining("shutting down");
            await().untilAsserted(() -> assertThat(findLimiterThreads()).isSubsetOf(threadsBefore));
        });
    }

    @Test
    void fullQueueRejectsImmediatelyWithoutOutage() {
        runner.run(context -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            redis.suspendProcess();
            // Reaches the maximum number of in-flight batches, so later requests stay queued until Redis replies.
            IntStream.range(0, 200).forEach(i -> limiter.tryAcquireAsync("api", i, 1));
            List<CompletableFuture<Decision>> calls = IntStream.range(0, 70_000)
                    .mapToObj(i -> limiter.tryAcquireAsync("api", "a", 1))
                    .toList();

            assertThat(calls.getLast()).isCompletedExceptionally();
            assertThatThrownBy(calls.getLast()::join).hasMessageContaining("overloaded");

            redis.resumeProcess();
            long allowedCount = calls.stream()
                    .filter(call -> call.thenApply(Decision::allowed)
                            .exceptionally(overloadFailure -> false)
                            .join())
                    .count();
            assertThat(allowedCount).isEqualTo(100 - limiter.peek("api", "a").remaining());
            assertThat(context.getBean(BucketStore.class).getStatus().degraded())
                    .isFalse();
        });
    }

    @Test
    void virtualThreadsCountExactly() {
        runner.run(context -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            VirtualThreadTaskExecutor executor = new VirtualThreadTaskExecutor();
            List<CompletableFuture<Decision>> calls = IntStream.range(0, 5000)
                    .mapToObj(i -> executor.submitCompletable(() -> limiter.tryAcquire("api", i % 10)))
                    .toList();

            assertThat(calls.stream()
                            .map(CompletableFuture::join)
                            .filter(Decision::allowed)
                            .count())
                    .isEqualTo(1000);
        });
    }
}

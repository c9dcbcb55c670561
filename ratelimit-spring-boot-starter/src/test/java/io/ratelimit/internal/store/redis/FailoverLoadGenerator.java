package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFailure;
import java.util.Collection;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Generates calls on both instances from several threads, for at most one minute. {@link #close} asserts the invariants
 * that must hold during any outage.
 */
final class FailoverLoadGenerator implements AutoCloseable {
    private static final int THREAD_COUNT = 6;
    private static final int KEY_COUNT = 8;

    private final RedisTestInstances instances;
    private final ScheduledExecutorService executor = Executors.newScheduledThreadPool(THREAD_COUNT);
    private final AtomicInteger roundCount = new AtomicInteger();
    private final Queue<Throwable> failures = new ConcurrentLinkedQueue<>();
    private final Map<String, Integer> fallbackAllowedCounts = new ConcurrentHashMap<>();

    FailoverLoadGenerator(RedisTestInstances instances) {
        this.instances = instances;
        instances.awaitAllPrimariesReachable();
        for (int i = 0; i < THREAD_COUNT; i++) {
            executor.scheduleWithFixedDelay(this::runRound, 0, 5, TimeUnit.MILLISECONDS);
        }
        CompletableFuture.delayedExecutor(1, TimeUnit.MINUTES).execute(executor::shutdown);
        awaitRounds();
    }

    private void runRound() {
        int roundIndex = roundCount.getAndIncrement();
        LimiterTestApp app = instances.getApp(roundIndex);
        String key = "key" + roundIndex / 2 % KEY_COUNT;
        try {
            assertThat(app.limiter().tryAcquire("wide", key).allowed()).isTrue();
            assertThat(app.limiter().tryAcquire("open", key).allowed()).isTrue();
            // Between outages, a peek finds available permits in Redis. That result must not refill the fallback
            // bucket.
            app.limiter().peek("tight", key);
            if (app.store().getStatus().degraded()) {
                LimitCheck check = instances.acquirePermit(roundIndex, "tight", key);
                assertThat(check.getFailure()).isIn(null, StoreFailure.OUTAGE);
                if (check.isCountedByFallback() && check.isAllowed()) {
                    fallbackAllowedCounts.merge(key + " on " + roundIndex % 2, 1, Integer::sum);
                }
            }
        } catch (RuntimeException | AssertionError e) {
            failures.add(e);
        }
    }

    /** Waits until enough calls have been made to exhaust every bucket of the limit {@code tight}. */
    void awaitRounds() {
        int targetRoundCount = roundCount.get() + 2 * KEY_COUNT * (RedisTestInstances.LOW_LIMIT + 2);
        RedisTestInstances.waitUntil(() -> roundCount.get() > targetRoundCount);
    }

    /** Returns the number of calls that each instance allowed from each fallback bucket of the limit {@code tight}. */
    Collection<Integer> getFallbackAllowedCounts() {
        return fallbackAllowedCounts.values();
    }

    @Override
    public void close() {
        executor.shutdown();
        RedisTestInstances.waitUntil(executor::isTerminated);
        assertThat(failures.stream().limit(3)).isEmpty();
        assertThat(getFallbackAllowedCounts()).allMatch(allowedCount -> allowedCount <= RedisTestInstances.LOW_LIMIT);
    }
}

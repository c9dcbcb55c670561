package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.api.sync.RedisCommands;
import io.ratelimit.Decision;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.platform.clock.SystemTicker;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;

/** Tests the Redis store with the Redis server's clock, as in production, instead of a manual clock. */
@Timeout(60)
class RealClockTest {

    private final String keyPrefix = "test:" + UUID.randomUUID() + ":";
    private final SystemTicker ticker = new SystemTicker();
    private final LimiterTestApp firstApp =
            LimiterTestApp.create(ticker, StoreFixture.createRedisStoreFactory(keyPrefix, ticker));
    private final LimiterTestApp secondApp =
            LimiterTestApp.create(ticker, StoreFixture.createRedisStoreFactory(keyPrefix, ticker));

    @AfterEach
    void stopInstances() {
        firstApp.close();
        secondApp.close();
        ticker.close();
    }

    private static Instant readServerTime(RedisCommands<String, String> redis) {
        List<String> secondsAndMicros = redis.time();
        return Instant.ofEpochSecond(
                Long.parseLong(secondsAndMicros.get(0)), Long.parseLong(secondsAndMicros.get(1)) * 1000);
    }

    @EveryAlgorithm
    void keyExpiresShortlyAfterResetTimeAndNeverBefore(Algorithm algorithm) {
        firstApp.defineLimit("api", algorithm, 5, "3650d");
        secondApp.defineLimit("api", algorithm, 5, "3650d");
        for (LimiterTestApp app : List.of(firstApp, secondApp, firstApp, firstApp)) {
            assertExpiresSoonAfter(app.limiter().tryAcquire("api", "a").resetTime());
        }
    }

    private void assertExpiresSoonAfter(Instant resetTime) {
        RedisServer.getShared().runCommands(redis -> {
            String key = redis.keys(keyPrefix + "api:*").get(0);
            Instant serverTimeBefore = readServerTime(redis);
            long ttlMillis = redis.pttl(key);
            assertThat(serverTimeBefore.plusMillis(ttlMillis)).isBefore(resetTime.plusSeconds(5));
            return assertThat(readServerTime(redis).plusMillis(ttlMillis)).isAfter(resetTime);
        });
    }

    @EveryAlgorithm
    void twoInstancesCountExactly(Algorithm algorithm) throws Exception {
        List<LimiterTestApp> apps = List.of(
                firstApp.defineLimit("api", algorithm, 100, "3650d"),
                secondApp.defineLimit("api", algorithm, 100, "3650d"));
        assertThat(StoreFixture.countAllowedInParallel(400, i -> apps.get(i % 2).countAllowed("api", "a", 1) == 1))
                .isEqualTo(100);
    }

    @EveryAlgorithm
    void waitingCallsAreAllAllowedWithinLimitRate(Algorithm algorithm) throws Exception {
        List<LimiterTestApp> apps = List.of(
                firstApp.defineLimit("api", algorithm, 2, "100ms"),
                secondApp.defineLimit("api", algorithm, 2, "100ms"));
        long startNanos = System.nanoTime();
        int allowedCount = StoreFixture.countAllowedInParallel(
                10,
                i -> apps.get(i % 2)
                        .limiter()
                        .acquire("api", "a", 1, Duration.ofSeconds(30))
                        .allowed());
        assertThat(allowedCount).isEqualTo(10);
        // The calls span five windows. For a fixed window, the first and last windows may be partial.
        assertThat(Duration.ofNanos(System.nanoTime() - startNanos)).isGreaterThan(Duration.ofMillis(299));
    }

    @EveryAlgorithm
    void callIsAllowedAfterRetryAfterElapses(Algorithm algorithm) {
        firstApp.defineLimit("api", algorithm, 1, "200ms");
        Decision rejection = Stream.generate(() -> firstApp.limiter().tryAcquire("api", "a"))
                .limit(1000)
                .filter(decision -> !decision.allowed())
                .findFirst()
                .orElseThrow();
        ticker.after(rejection.retryAfter().toNanos()).join();
        assertThat(firstApp.countAllowed("api", "a", 1)).isOne();
    }

    @EveryAlgorithm
    void instancesWithClockSkewShareOneLimit(Algorithm algorithm) {
        // Scales up a limit of 10 per minute and a clock skew of 30 s, so that no permit is refilled even if the test
        // runs slowly.
        try (SystemTicker skewedTicker = new SystemTicker(Clock.offset(Clock.systemUTC(), Duration.ofDays(1825)));
                LimiterTestApp skewedApp = LimiterTestApp.create(
                        skewedTicker, StoreFixture.createRedisStoreFactory(keyPrefix, skewedTicker))) {
            List<LimiterTestApp> apps = List.of(
                    firstApp.defineLimit("api", algorithm, 10, "3650d"),
                    skewedApp.defineLimit("api", algorithm, 10, "3650d"));

            assertThat(IntStream.range(0, 40)
                            .map(i -> apps.get(i % 2).countAllowed("api", "a", 1))
                            .sum())
                    .isEqualTo(10);
        }
    }
}

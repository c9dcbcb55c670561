package io.ratelimit.internal.store.redis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.StoreSuite;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RedisStoreTest extends StoreSuite {

    RedisStoreTest() {
        super(StoreFixture.createOnRedis());
    }

    private List<String> findBucketKeys() {
        return RedisServer.getShared().runCommands(redis -> redis.keys(getFixture().keyPrefix + "api:*"));
    }

    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET, token-bucket", "FIXED_WINDOW, fixed-window", "SLIDING_WINDOW, sliding-window"})
    void redisKeyContainsBucketIdInsteadOfCallerKey(Algorithm algorithm, String algorithmName) throws Exception {
        getFixture().startInstance(algorithm, 2, "60s").countAllowed("api", "alice", 1);
        byte[] hash = MessageDigest.getInstance("SHA-256").digest("api\0alice".getBytes(UTF_8));
        assertThat(findBucketKeys())
                .containsExactly(getFixture().keyPrefix + "api:" + algorithmName + ":1m:{"
                        + HexFormat.of().formatHex(hash, 0, 16) + "}");
    }

    @EveryAlgorithm
    void bucketWithoutUsageStoresNoKey(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 2, "1m");
        app.limiter().peek("api", "peeked");
        app.limiter().tryAcquire("api", "free", 0);
        app.limiter().tryAcquire("api", "dear", 3);
        app.limiter().reset("api", "unused");
        app.refundPermit(app.admitChecks(app.createCheck("api", "returned")));
        assertThat(findBucketKeys()).isEmpty();
    }

    @EveryAlgorithm
    void applicationsWithDifferentPrefixesShareNoBuckets(Algorithm algorithm) {
        getFixture().startInstance(algorithm, 2, "1m").countAllowed("api", "a", 2);
        try (StoreFixture otherFixture = StoreFixture.createOnRedis()) {
            assertThat(otherFixture.startInstance(algorithm, 2, "1m").countAllowed("api", "a", 3))
                    .isEqualTo(2);
        }
    }

    @ParameterizedTest
    @CsvSource({"128, 1d", "129, 1s", "1000000, 1h", "1000000000000000, 3650d"})
    void slidingWindowValueStaysUnderOneKilobyte(long limit, String window) {
        List<LimiterTestApp> apps = List.of(
                getFixture().startInstance(Algorithm.SLIDING_WINDOW, limit, window),
                getFixture().startInstance(Algorithm.SLIDING_WINDOW, limit, window));
        Duration step =
                new ConfigValue(window, "window").parseWindow().dividedBy(300).plusNanos(1);
        int maxByteCount = 0;
        for (int i = 0; i < 700; i++) {
            apps.get(i % 2).limiter().tryAcquire("api", "a", Math.max(1, limit / 300));
            getFixture().ticker.advanceTime(step);
        }
        for (int i = 0; i < 9; i++) {
            apps.get(i % 2).limiter().tryAcquire("api", "a");
            maxByteCount = Math.max(maxByteCount, getFixture().readStoredBytes().length);
        }
        // A window longer than a day adds a write log of up to 255 bytes.
        assertThat(maxByteCount).isBetween(100, window.equals("3650d") ? 1023 + 255 : 1023);
    }

    @EveryAlgorithm
    void unreadableValueIsReplacedWithNewBucket(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 5, "1m");
        app.countAllowed("api", "a", 1);
        String key = findBucketKeys().get(0);
        for (String invalidValue : List.of("", "junk", "\1" + "z".repeat(200))) {
            RedisServer.getShared().runCommands(redis -> redis.set(key, invalidValue));
            assertThat(app.limiter().tryAcquire("api", "a").remaining()).isEqualTo(4);
        }
        RedisServer.getShared().runCommands(redis -> redis.del(key) + redis.lpush(key, "another type"));
        assertThat(app.countAllowed("api", "a", 6)).isEqualTo(5);
    }

    @Test
    void uncontendedCheckNeedsOneRoundTrip() {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 10, "1m");
        AtomicInteger roundTripCount = new AtomicInteger();
        app.store().onRoundTrip(elapsedNanos -> roundTripCount.incrementAndGet());
        app.countAllowed("api", "a", 10);
        assertThat(roundTripCount).hasValue(10);
        assertThat(app.store().getStatus().singleRoundTripRatio()).isOne();
    }

    @Test
    void closeCompletesEveryConcurrentCall() throws Exception {
        for (int round = 0; round < 5; round++) {
            LimiterTestApp app = LimiterTestApp.create(
                    getFixture().ticker,
                    StoreFixture.createRedisStoreFactory(getFixture().keyPrefix, getFixture().ticker));
            app.defineLimit("api", Algorithm.TOKEN_BUCKET, 1_000_000, "1h");
            int completedCount = StoreFixture.countAllowedInParallel(600, i -> {
                if (i == 100) {
                    app.close();
                }
                LimitCheck check = app.admitChecks(app.createCheck("api", "key" + i % 7));
                return check.isAllowed() || check.getFailure() == StoreFailure.SHUTDOWN;
            });
            assertThat(completedCount).isEqualTo(600);
        }
    }
}

package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.StorePropertyCases;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.random.RandomGenerator;
import org.junit.jupiter.api.Test;

class RedisStorePropertyTest extends StorePropertyCases {

    @Override
    protected StoreFixture createFixture() {
        return StoreFixture.createOnRedis();
    }

    /** Uses three instances, so that most calls start from stale cached state and are stored as acquire deltas. */
    @Test
    void decisionsMatchMemoryStore() {
        forEachSeed(40, random -> assertRedisMatchesMemory(generateCommonParameters(random), random));
    }

    private static void assertRedisMatchesMemory(QuotaParameters parameters, RandomGenerator random) {
        try (StoreFixture redisFixture = StoreFixture.createOnRedis();
                StoreFixture memoryFixture = StoreFixture.createInMemory(100)) {
            List<LimiterTestApp> apps = List.of(
                    redisFixture.startInstance(),
                    redisFixture.startInstance(),
                    redisFixture.startInstance(),
                    memoryFixture.startInstance());
            List<List<LimitCheck>> acquiredPairs = new ArrayList<>();
            for (int step = 0; step < 150; step++) {
                if (step % 50 == 0) {
                    long limit = parameters.limit() + step / 50;
                    apps.forEach(app -> app.defineLimit(
                            "api",
                            parameters.algorithm(),
                            limit,
                            parameters.windowMillis() + "ms",
                            parameters.burst()));
                }
                Duration delay =
                        Duration.ofNanos(random.nextBoolean() ? 0 : random.nextLong(parameters.getWindowNanos() / 10));
                List.of(redisFixture, memoryFixture).forEach(fixture -> fixture.ticker.advanceTime(delay));
                List<LimiterTestApp> appPair = List.of(apps.get(random.nextInt(3)), apps.get(3));
                List<LimitCheck> checkPair =
                        appPair.stream().map(app -> app.createCheck("api", "a")).toList();
                int actionSelector = random.nextInt(20);
                if (actionSelector < 3 && !acquiredPairs.isEmpty()) {
                    checkPair = acquiredPairs.remove(acquiredPairs.size() - 1);
                    checkPair.forEach(LimitCheck::toRefund);
                } else {
                    long cost = 1 + random.nextLong(1 + parameters.getCapacity() / 10);
                    checkPair.forEach(check ->
                            check.withCostAndMaxWait(cost, actionSelector == 4 ? parameters.getWindowNanos() : 0));
                    if (actionSelector == 3) {
                        checkPair.forEach(check -> check.withCommand(new Reset()));
                    }
                }
                assertSameDecision(appPair, checkPair);
                if (checkPair.get(0).getCommand() instanceof Acquire
                        && checkPair.get(0).holdsPermit()) {
                    acquiredPairs.add(checkPair);
                }
            }
        }
    }

    private static void assertSameDecision(List<LimiterTestApp> apps, List<LimitCheck> checks) {
        BucketStore redisStore = apps.get(0).store();
        if (redisStore.predictsRejection(checks.get(0).getRequest())) {
            // A cached rejection may be stale, so a peek refreshes the cached state first.
            apps.get(0).limiter().peek("api", "a");
        }
        apps.get(0).applyToStore(checks.get(0));
        apps.get(1).applyToStore(checks.get(1));
        assertThat(checks.get(0).getDecision()).isEqualTo(checks.get(1).getDecision());
    }
}

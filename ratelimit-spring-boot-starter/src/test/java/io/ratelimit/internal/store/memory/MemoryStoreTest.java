package io.ratelimit.internal.store.memory;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.StoreSuite;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MemoryStoreTest extends StoreSuite {

    MemoryStoreTest() {
        super(StoreFixture.createInMemory(1000));
    }

    @EveryAlgorithm
    void peekAndResetCreateNoBucket(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1m");
        app.limiter().peek("api", "a");
        app.limiter().reset("api", "b");
        assertThat(app.store().getStatus().bucketCount()).isZero();
    }

    @EveryAlgorithm
    void bucketIsRemovedOnlyWhenFullyRefilled(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 1, "1m");
        app.countAllowed("api", "a", 1);
        getFixture().advanceClockTo(59_999);
        ((InMemoryBucketStore) app.store()).removeExpiredEntries();
        assertThat(app.store().getStatus().bucketCount()).isOne();
        getFixture().advanceClockTo(60_000);
        await().until(() -> app.store().getStatus().bucketCount() == 0);
        assertThat(app.store().getStatus().evictionCount()).isZero();
    }

    @EveryAlgorithm
    void keyFloodEvictsNeitherRejectedCallerNorOtherLimit(Algorithm algorithm) {
        LimiterTestApp app = getFixture()
                .startInstance(algorithm, 1, "1h")
                .defineLimit("other", algorithm, 1, "1h")
                .defineLimit("quiet", algorithm, 2, "1h");
        assertThat(app.countAllowed("api", "refused", 2)).isOne();
        app.countAllowed("quiet", "a", 1);
        for (String floodedLimitName : List.of("api", "other")) {
            for (int keyIndex = 1; keyIndex <= 100_000; keyIndex++) {
                app.countAllowed(floodedLimitName, "key" + keyIndex, 1);
                if (keyIndex % 20_000 == 0) {
                    assertThat(app.countAllowed("api", "refused", 1)).isZero();
                    assertThat(app.store().getStatus().bucketCount()).isBetween(900L, 1100L);
                }
            }
        }
        assertThat(app.getRemaining("quiet", "a")).isOne();
        assertThat(app.store().getStatus().evictionCount())
                .isEqualTo(200_002 - app.store().getStatus().bucketCount());
    }

    @Test
    void bucketCountIsBoundedWhenAllCallersAreRejected() throws Exception {
        LimiterTestApp app = getFixture().startInstance(Algorithm.TOKEN_BUCKET, 1, "1h");
        StoreFixture.countAllowedInParallel(20_000, keyIndex -> app.countAllowed("api", "key" + keyIndex, 2) == 1);
        assertThat(app.store().getStatus().bucketCount()).isBetween(900L, 1100L);
    }

    @Test
    void evictsFromLimitWithMostBuckets() {
        LimiterTestApp app = getFixture()
                .startInstance(Algorithm.TOKEN_BUCKET, 100, "1h")
                .defineLimit("other", Algorithm.TOKEN_BUCKET, 5, "1h");
        IntStream.range(0, 1200).forEach(keyIndex -> app.countAllowed("api", "key" + keyIndex, 1));

        assertThat(IntStream.range(0, 4000)
                        .map(i -> app.countAllowed("other", "key" + i % 400, 1))
                        .sum())
                .isEqualTo(2000);
    }

    @EveryAlgorithm
    void evictsBucketWithLowestUsageFirst(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance(algorithm, 5, "1h");
        int allowedCount = 0;
        for (int round = 0; round < 8; round++) {
            allowedCount += app.getRemaining("api", "victim") > 0 ? app.countAllowed("api", "victim", 5) : 0;
            for (int keyIndex = 0; keyIndex < 3000; keyIndex++) {
                app.countAllowed("api", round + "key" + keyIndex, 1 + keyIndex % 2);
            }
        }

        assertThat(allowedCount).isEqualTo(5);
    }

    @EveryAlgorithm
    void floodOfRejectedKeysEvictsNoLockout(Algorithm algorithm) {
        LimiterTestApp app = getFixture().startInstance().defineLimit(algorithm, "limit=3", "window=1m", "lockout=1d");
        app.countAllowed("api", "locked", 3);
        getFixture().advanceClockTo(120_000);
        for (int keyIndex = 0; keyIndex < 50_000; keyIndex++) {
            app.limiter().tryAcquire("api", "key" + keyIndex, 2);
            app.limiter().tryAcquire("api", "key" + keyIndex, 2);
        }
        assertThat(app.store().getStatus().bucketCount()).isBetween(900L, 1100L);
        assertThat(app.countAllowed("api", "locked", 1)).isZero();
    }
}

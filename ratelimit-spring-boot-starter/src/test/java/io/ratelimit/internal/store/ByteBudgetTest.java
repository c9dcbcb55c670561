package io.ratelimit.internal.store;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.cache.CacheBudget;
import io.ratelimit.internal.store.memory.InMemoryBucketStore;
import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Tests that when the byte budget is exceeded, buckets are evicted from the limit that uses the most bytes. */
class ByteBudgetTest {

    @Test
    void largeBucketsDoNotEvictSmallBucketsOfAnotherLimit() {
        ManualTicker clock = new ManualTicker(TestApp.START_TIME);
        try (LimiterTestApp app = LimiterTestApp.create(
                        clock, _ -> new InMemoryBucketStore(CacheBudget.ofBytes(100_000), clock))
                .defineLimit("small", Algorithm.TOKEN_BUCKET, 1, "1h")
                .defineLimit("large", Algorithm.SLIDING_WINDOW, 100, "1h")) {
            IntStream.range(0, 100).forEach(keyIndex -> app.countAllowed("small", "key" + keyIndex, 1));

            for (int keyIndex = 0; keyIndex < 90; keyIndex++) {
                for (int callIndex = 0; callIndex < 95; callIndex++) {
                    clock.advanceTime(Duration.ofMillis(1));
                    app.countAllowed("large", "key" + keyIndex, 1);
                }
            }

            assertThat(IntStream.range(0, 90).mapToLong(keyIndex -> app.getRemaining("large", "key" + keyIndex)))
                    .contains(100L);
            assertThat(IntStream.range(0, 100).mapToLong(keyIndex -> app.getRemaining("small", "key" + keyIndex)))
                    .containsOnly(0L);
        }
    }
}

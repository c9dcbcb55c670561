package io.ratelimit.internal.store;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.JavaProcess;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Tests that with the default {@code max-keys}, buckets use about 10% of the heap. The measurement runs in a forked JVM
 * with a 64 MB heap.
 */
@Tag("slow")
class HeapBudgetTest {
    private static final int KEY_COUNT = 20_000;

    @ParameterizedTest
    @CsvSource({
        "memory, sliding-window, 1h, 95",
        "memory, token-bucket, 1h, 1",
        "memory, fixed-window, month, 1",
        "redis, sliding-window, 1h, 10",
        "redis, token-bucket, 1h, 1",
        "redis, fixed-window, month, 1"
    })
    void bucketsUseAboutTenPercentOfHeap(String storeType, String algorithm, String window, int callsPerKey)
            throws Exception {
        Process process = new ProcessBuilder(JavaProcess.buildCommand(List.of(
                        "-Xmx64m",
                        "-cp",
                        System.getProperty("java.class.path"),
                        "-DcallsPerKey=" + callsPerKey,
                        HeapBudgetTest.class.getName(),
                        "ratelimit.store=" + storeType,
                        "ratelimit.redis.url=redis://127.0.0.1:"
                                + RedisServer.getShared().getPort(),
                        "ratelimit.redis.key-prefix=" + UUID.randomUUID() + ":",
                        "ratelimit.redis.timeout=10s",
                        "ratelimit.limits.api.limit=100",
                        "ratelimit.limits.api.algorithm=" + algorithm,
                        "ratelimit.limits.api.window=" + window)))
                .redirectErrorStream(true)
                .start();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8);

        assertThat(output).contains("heapShare=");
        assertThat(Double.parseDouble(output.replaceFirst("(?s).*heapShare=(\\S+).*", "$1")))
                .isBetween(0.04, 0.105);
    }

    static void main(String[] properties) {
        Contexts.createRunner().withPropertyValues(properties).run(context -> {
            RateLimiter limiter = context.getBean(RateLimiter.class);
            ManualTicker ticker = context.getBean(ManualTicker.class);
            acquireForKeys(limiter, ticker, 0, 100);
            long bytesBefore = measureUsedHeap();
            for (int firstKey = 100; firstKey < KEY_COUNT; firstKey += 100) {
                acquireForKeys(limiter, ticker, firstKey, firstKey + 100);
            }
            System.out.println("heapShare="
                    + (double) (measureUsedHeap() - bytesBefore)
                            / Runtime.getRuntime().maxMemory());
        });
    }

    private static void acquireForKeys(RateLimiter limiter, ManualTicker ticker, int firstKey, int endKey) {
        for (int callIndex = 0; callIndex < Integer.getInteger("callsPerKey"); callIndex++) {
            ticker.advanceTime(Duration.ofNanos(1000));
            IntStream.range(firstKey, endKey)
                    .mapToObj(keyIndex -> limiter.request("api", "user:customer-" + keyIndex + "@example.test")
                            .tryAcquireAsync())
                    .toList()
                    .forEach(CompletableFuture::join);
        }
    }

    private static long measureUsedHeap() {
        // Serial GC fully compacts the heap only in every fourth full collection.
        IntStream.range(0, 4).forEach(_ -> System.gc());
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getType() == MemoryType.HEAP)
                .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                .sum();
    }
}

package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.contender.Limiter;
import io.ratelimit.benchmarks.plan.Metric;
import io.ratelimit.benchmarks.plan.Workload;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.springframework.util.Assert;

/**
 * Measures the heap that buckets use in a new limiter instance. Only the limiter references the key strings, so the
 * result includes their size.
 */
final class HeapMeasurement {

    private HeapMeasurement() {}

    /**
     * Measures the heap bytes per bucket. The workload's limit must be 1, so that the rejection of a key's second call
     * proves that the bucket was retained.
     */
    static Sample measurePerBucket(Job.Open job) throws IOException {
        int keyCount = job.workload().keyCount();
        try (Limiter limiter = Limiter.open(job.contender(), job.workload(), job.redisPort())) {
            limiter.tryAcquire("first");
            long heapBytesBefore = measureLiveHeapBytes();
            long firstPassAllowedCount = countAllowed(limiter, keyCount);
            long heapBytesAfter = measureLiveHeapBytes();
            long secondPassAllowedCount = countAllowed(limiter, keyCount);
            limiter.verifyNoStoreFailures();
            if (firstPassAllowedCount != keyCount || secondPassAllowedCount != 0) {
                throw new IllegalStateException("Wrong count: of %d keys, %d were allowed once and %d twice"
                        .formatted(keyCount, firstPassAllowedCount, secondPassAllowedCount));
            }
            return new Sample(
                    2L * keyCount, Map.of(Metric.HEAP, (double) (heapBytesAfter - heapBytesBefore) / keyCount));
        }
    }

    /**
     * Measures the live heap after one call for each of the workload's keys. Also verifies that a key that was rejected
     * before those calls is still rejected afterwards.
     */
    static Sample measureAfterKeyFlood(Job.Open job) throws IOException {
        Workload workload = job.workload();
        try (Limiter limiter = Limiter.open(job.contender(), workload, job.redisPort())) {
            Assert.state(
                    limiter.tryAcquire("first") && !limiter.tryAcquire("first"),
                    "Before the key flood, key 'first' must be allowed once and then rejected");
            for (int startIndex = 0; startIndex < workload.keyCount(); startIndex += workload.callerCount()) {
                List<CompletableFuture<Boolean>> calls = IntStream.range(
                                startIndex, startIndex + workload.callerCount())
                        .mapToObj(index -> limiter.tryAcquireAsync(Limiter.formatKey(index)))
                        .toList();
                Assert.state(
                        calls.stream().allMatch(CompletableFuture::join), "The first call of a new key was rejected");
            }
            Assert.state(
                    !limiter.tryAcquire("first"),
                    "Key 'first' was rejected before the key flood, but allowed after it");
            limiter.verifyNoStoreFailures();
            return new Sample(workload.keyCount(), Map.of(Metric.LIVE_HEAP, measureLiveHeapBytes() / 1048576.0));
        }
    }

    private static long countAllowed(Limiter limiter, int keyCount) {
        return IntStream.range(0, keyCount)
                .filter(index -> limiter.tryAcquire(Limiter.formatKey(index)))
                .count();
    }

    /**
     * Returns the used heap in bytes. Runs the garbage collector until the usage stops decreasing, so that the result
     * excludes the garbage of earlier rounds.
     */
    private static long measureLiveHeapBytes() {
        long usedBytes = Long.MAX_VALUE;
        long previousUsedBytes;
        do {
            previousUsedBytes = usedBytes;
            ManagementFactory.getMemoryMXBean().gc();
            usedBytes = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
        } while (usedBytes < previousUsedBytes);
        return previousUsedBytes;
    }
}

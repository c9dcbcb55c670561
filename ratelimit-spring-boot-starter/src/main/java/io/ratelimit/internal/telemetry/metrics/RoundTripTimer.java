package io.ratelimit.internal.telemetry.metrics;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import java.time.Duration;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.LongStream;

/**
 * Queues round-trip durations from a store's event loop for a Micrometer timer, so that meter registry code never runs
 * on the event loop.
 */
final class RoundTripTimer {
    /** The capacity of the queue, which is drained at each decision and each scrape. */
    private static final int MAX_QUEUED_DURATIONS = 10_000;

    private final Queue<Long> queuedDurations = new ConcurrentLinkedQueue<>();
    private final AtomicInteger queuedCount = new AtomicInteger();
    private final Timer timer;

    RoundTripTimer(String name, MeterRegistry registry) {
        this.timer = Timer.builder(name)
                .description("Duration of round trips to the store")
                .serviceLevelObjectives(LongStream.of(1, 2, 5, 10, 25, 50, 100, 250)
                        .mapToObj(Duration::ofMillis)
                        .toArray(Duration[]::new))
                .register(registry);
    }

    void enqueueDuration(long durationNanos) {
        if (queuedCount.get() < MAX_QUEUED_DURATIONS) {
            queuedCount.incrementAndGet();
            queuedDurations.add(durationNanos);
        }
    }

    void recordQueuedDurations() {
        for (Long duration = queuedDurations.poll(); duration != null; duration = queuedDurations.poll()) {
            queuedCount.decrementAndGet();
            timer.record(duration, TimeUnit.NANOSECONDS);
        }
    }
}

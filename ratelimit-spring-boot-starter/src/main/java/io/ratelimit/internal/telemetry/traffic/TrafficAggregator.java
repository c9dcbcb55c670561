package io.ratelimit.internal.telemetry.traffic;

import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.platform.thread.PeriodicTask;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.internal.telemetry.calltrace.MemoryBudget;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;
import org.springframework.context.SmartLifecycle;

/** Records this instance's traffic for the console, and periodically publishes it to the other instances. */
public final class TrafficAggregator implements SmartLifecycle, AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(TrafficAggregator.class);
    private static final long PUBLISH_INTERVAL_SECONDS = 5;

    private static final long LAST_PUBLICATION_TIMEOUT_SECONDS = 3;
    private final BucketStore bucketStore;
    private final TrafficRecorder recorder;
    private final TrafficPublisher publisher;
    private final TrafficViews views;
    private final ScheduledExecutorService publishExecutor = Threads.createScheduler("console");
    /**
     * Runs maintenance on a separate thread, because an unresponsive store blocks {@code publishExecutor}, and traces
     * must still be shrunk during that time.
     */
    private final ScheduledExecutorService maintenanceExecutor = Threads.createScheduler("console-maintenance");

    private final AtomicBoolean maintenanceRequested = new AtomicBoolean();
    private final LogThrottle failureLogThrottle = new LogThrottle();
    private volatile boolean running = true;

    /** Creates the aggregator, and immediately starts recording calls and publishing snapshots. */
    public TrafficAggregator(LimitRegistry limits, RateLimitEngine engine) {
        bucketStore = engine.getBucketStore();
        Ticker ticker = engine.getTicker();
        recorder = new TrafficRecorder(
                limits, ticker, new MemoryBudget(MemoryBudget.computeDefaultBytes(), this::requestMaintenance));
        publisher = new TrafficPublisher(recorder, ticker);
        views = new TrafficViews(bucketStore, ticker, recorder);
        engine.addObserver(recorder);
        Duration publishInterval = Duration.ofSeconds(PUBLISH_INTERVAL_SECONDS);
        PeriodicTask.start(publishExecutor, "console publishing", publishInterval, () -> {
            requestMaintenance();
            if (running) {
                publishSnapshots();
            }
            return publishInterval;
        });
    }

    public TrafficViews getViews() {
        return views;
    }

    private void requestMaintenance() {
        if (!maintenanceRequested.get() && !maintenanceRequested.getAndSet(true)) {
            maintenanceExecutor.execute(() -> {
                maintenanceRequested.set(false);
                recorder.runMaintenance();
            });
        }
    }

    public synchronized void publishSnapshots() {
        try {
            // Creating the snapshot assigns new counts to the current minute, so it is needed even without a shared
            // store.
            TrafficSnapshotCodec.HourSnapshot hourSnapshot = recorder.createHourSnapshot();
            SharedKeyValueStore sharedStore = bucketStore.getKeyValueStore();
            if (sharedStore != null) {
                publisher.publishSnapshots(sharedStore, hourSnapshot, !running);
            }
        } catch (RuntimeException e) {
            log.atLevel(
                            !bucketStore.getStatus().degraded() && failureLogThrottle.recordOccurrence() > 1
                                    ? Level.WARN
                                    : Level.DEBUG)
                    .log("Failed to publish the console's traffic statistics: cause={}", Json.write(e.toString()));
        }
    }

    @Override
    public void start() {
        running = true;
    }

    /**
     * Publishes the calls since the last publication, waiting at most {@code LAST_PUBLICATION_TIMEOUT_SECONDS} seconds
     * for the store.
     */
    @Override
    public void stop() {
        running = false;
        if (!bucketStore.getStatus().degraded()) {
            CompletableFuture.runAsync(this::publishSnapshots, publishExecutor)
                    .completeOnTimeout(null, LAST_PUBLICATION_TIMEOUT_SECONDS, TimeUnit.SECONDS)
                    .join();
        }
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    /** Returns 2, so that this bean stops after the web servers and listeners, and before the stores (phase 1). */
    @Override
    public int getPhase() {
        return 2;
    }

    @Override
    public void close() {
        Threads.stopExecutor(publishExecutor);
        Threads.stopExecutor(maintenanceExecutor);
    }
}

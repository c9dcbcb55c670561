package io.ratelimit.internal.telemetry.traffic;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.cache.CacheBudget;
import io.ratelimit.internal.store.memory.InMemoryBucketStore;
import io.ratelimit.internal.telemetry.calltrace.MemoryBudget;
import io.ratelimit.internal.telemetry.calltrace.TraceSnapshot;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.openjdk.jol.info.GraphLayout;

/**
 * Tests that the console's traffic data stays within its memory budget under a load that would otherwise fill the heap.
 */
@Tag("slow")
class MemoryBudgetTest {
    private static final int LIMIT_COUNT = 500;
    private static final int CALLERS_PER_MINUTE = 1_000_000;
    private static final long BUDGET_BYTES = (256L << 20) / 20;

    private final ManualTicker clock = new ManualTicker(TestApp.START_TIME);

    @Test
    void staysWithinFivePercentOfA256MegabyteHeapForTwoHours() {
        // JOL needs this property to read the field offsets of records.
        System.setProperty("jol.magicFieldOffset", "true");
        try (LimiterTestApp app = defineLimits()) {
            AtomicBoolean maintenanceRequested = new AtomicBoolean();
            TrafficRecorder recorder = new TrafficRecorder(
                    app.limits(), clock, new MemoryBudget(BUDGET_BYTES, () -> maintenanceRequested.set(true)));
            List<Limit> limits = List.copyOf(app.limits().getLimits());
            List<Quota> quotas = limits.stream()
                    .map(limit -> limit.getEffectiveQuota(null, clock))
                    .toList();
            long baselineBytes = GraphLayout.parseInstance(recorder).totalSize();
            for (int minute = 0; minute < 120; minute++) {
                for (int callerIndex = 0; callerIndex < CALLERS_PER_MINUTE; callerIndex++) {
                    int limitIndex = callerIndex % LIMIT_COUNT;
                    recorder.onDecision(
                            createResult(
                                    limits.get(limitIndex),
                                    quotas.get(limitIndex),
                                    Integer.toString(minute * CALLERS_PER_MINUTE + callerIndex)),
                            0,
                            0);
                    if (callerIndex % 10_000 == 9999) {
                        clock.advanceTime(Duration.ofMillis(600));
                        if (maintenanceRequested.getAndSet(false)) {
                            recorder.runMaintenance();
                        }
                    }
                }
                recorder.createHourSnapshot();
                if (minute % 60 == 59 || minute == 0 || minute == 15) {
                    assertThat(GraphLayout.parseInstance(recorder).totalSize() - baselineBytes)
                            .as("bytes after minute %d", minute)
                            .isBetween(BUDGET_BYTES / 10, BUDGET_BYTES);
                }
            }
            TraceSnapshot trace =
                    recorder.getTraffic(limits.getFirst()).getTrace().createSnapshot(clock.now());
            assertThat(trace.calls()).isNotEmpty();
        }
    }

    /**
     * Holds the trace's monitor while another thread records calls. Sorting requires that monitor, so the test fails if
     * the recording thread sorts the trace.
     */
    @Test
    void recordingDoesNotBlockOnTraceSortMonitor() {
        try (LimiterTestApp app = defineLimits()) {
            AtomicBoolean maintenanceRequested = new AtomicBoolean();
            TrafficRecorder recorder = new TrafficRecorder(
                    app.limits(), clock, new MemoryBudget(BUDGET_BYTES, () -> maintenanceRequested.set(true)));
            Limit limit = app.limits().findLimit("api0");
            Quota quota = limit.getEffectiveQuota(null, clock);
            synchronized (recorder.getTraffic(limit).getTrace()) {
                assertThat(CompletableFuture.runAsync(() -> {
                            for (int callerIndex = 0; callerIndex < 200_000; callerIndex++) {
                                clock.advanceTime(Duration.ofMillis(1));
                                recorder.onDecision(createResult(limit, quota, "c" + callerIndex), 0, 0);
                            }
                        }))
                        .succeedsWithin(Duration.ofMinutes(1));
            }
            assertThat(maintenanceRequested).isTrue();
            assertThat(recorder.getBudget().getTraceUsage()).isBetween(0.5, 1.0);
        }
    }

    private LimiterTestApp defineLimits() {
        LimiterTestApp app = LimiterTestApp.create(clock, _ -> new InMemoryBucketStore(CacheBudget.ofKeys(1), clock));
        IntStream.range(0, LIMIT_COUNT)
                .forEach(limitIndex -> app.defineLimit("api" + limitIndex, Algorithm.TOKEN_BUCKET, 5, "1m"));
        return app;
    }

    private LimitResult createResult(Limit limit, Quota quota, String key) {
        LimitRequest request = LimitRequest.of(BucketKey.of(limit, key, CallContext.NONE), quota, 1, CallContext.NONE);
        BucketLevel level = BucketLevel.createFull(quota, clock.now());
        return new LimitResult(
                request,
                key.endsWith("77")
                        ? new Rejected(level)
                        : new Granted(new Grant(Acquire.of(1, 0), level, clock.now(), 0, false)),
                null);
    }
}

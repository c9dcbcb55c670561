package io.ratelimit.internal.telemetry.events;

import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitBinding;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.ThresholdCrossing;
import io.ratelimit.spi.Ticker;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAdder;

/**
 * Publishes limit decisions as events. The first event of each type for a bucket is published immediately, and further
 * events within the next second are aggregated into one event.
 */
public final class EventPublisher implements DecisionObserver, AutoCloseable {
    private static final int MAX_SOURCES = 10_000;
    private static final long AGGREGATION_WINDOW_NANOS = 1_000_000_000;

    private record EventSource(Limit limit, Object handle, RateLimitEvent.Type type) {}

    /** The number of calls since a source's last published event, and the result of the latest call. */
    private record EventAggregate(LimitResult lastResult, long callCount) {}

    private final Map<EventSource, EventAggregate> pendingAggregates = new ConcurrentHashMap<>();
    private final LongAdder droppedCount = new LongAdder();
    private final LongAdder deadLetterCount = new LongAdder();
    private final Ticker ticker;
    private volatile List<ListenerQueue> queues = List.of();

    public EventPublisher(Ticker ticker) {
        this.ticker = ticker;
    }

    /**
     * Creates a queue for each listener. If {@code listeners} is empty, the publisher does not observe {@code engine},
     * so it adds no overhead to checks.
     */
    public void start(List<RateLimitListener> listeners, RateLimitEngine engine, boolean logsBucketIds) {
        queues = listeners.stream()
                .map(listener -> new ListenerQueue(listener, droppedCount, deadLetterCount, logsBucketIds))
                .toList();
        if (!listeners.isEmpty()) {
            engine.addObserver(this);
        }
    }

    /** Returns the number of events that were dropped because a listener queue or the aggregation map was full. */
    public long getDroppedCount() {
        return droppedCount.sum();
    }

    /** Returns the number of events for which a listener failed on all three attempts. */
    public long getDeadLetterCount() {
        return deadLetterCount.sum();
    }

    @Override
    public void onDecision(LimitResult result, long elapsedNanos) {
        if (result.outcome() instanceof Rejected) {
            aggregateEvent(result, RateLimitEvent.Type.EXCEEDED);
        } else if (result.holdsPermit()
                && result.getRemaining() * 10 < result.getQuota().getCapacity()) {
            aggregateEvent(result, RateLimitEvent.Type.NEAR_LIMIT);
        }
    }

    @Override
    public void onLockout(LimitResult result) {
        aggregateEvent(result, RateLimitEvent.Type.LOCKED_OUT);
    }

    private void aggregateEvent(LimitResult result, RateLimitEvent.Type type) {
        EventSource source =
                new EventSource(result.getKey().getLimit(), result.getKey().getLookupKey(), type);
        EventAggregate aggregate = pendingAggregates.compute(
                source,
                (sourceKey, currentAggregate) -> currentAggregate != null
                        ? new EventAggregate(result, currentAggregate.callCount() + 1)
                        : pendingAggregates.size() < MAX_SOURCES ? new EventAggregate(result, 0) : null);
        if (aggregate == null) {
            droppedCount.increment();
        } else if (aggregate.callCount() == 0) {
            publishEvent(source, result, 1);
        }
    }

    private void flushAggregate(EventSource source) {
        List<EventAggregate> dueAggregates = new ArrayList<>(1);
        pendingAggregates.computeIfPresent(
                source,
                (sourceKey, currentAggregate) -> currentAggregate.callCount() > 0 && dueAggregates.add(currentAggregate)
                        ? new EventAggregate(currentAggregate.lastResult(), 0)
                        : null);
        dueAggregates.forEach(aggregate -> publishEvent(source, aggregate.lastResult(), aggregate.callCount()));
    }

    private void publishEvent(EventSource source, LimitResult lastResult, long callCount) {
        ticker.after(AGGREGATION_WINDOW_NANOS).thenRun(() -> flushAggregate(source));
        LimitBinding binding = lastResult.request().binding();
        RateLimitEvent event = new RateLimitEvent(
                generateEventId(),
                source.type(),
                Ticker.instant(lastResult.getDecidedAt()),
                source.limit().getName(),
                lastResult.getKey().getText(),
                lastResult.getKey().getId().toString(),
                binding == null ? null : binding.getLocation(),
                lastResult.getQuota().limit(),
                lastResult.getRemaining(),
                callCount,
                !lastResult.request().isEnforced(),
                0,
                0);
        queues.forEach(queue -> queue.enqueueEvent(event));
    }

    public void publishThreshold(BucketKey key, ThresholdCrossing crossing) {
        Quota quota = crossing.quota();
        RateLimitEvent event = new RateLimitEvent(
                generateEventId(),
                RateLimitEvent.Type.THRESHOLD,
                Ticker.instant(crossing.time()),
                key.getLimit().getName(),
                key.getText(),
                key.getId().toString(),
                null,
                quota.limit(),
                Math.max(0, quota.limit() - crossing.usedPermits()),
                1,
                !quota.isEnforced(),
                crossing.threshold().percentage().toPercent(),
                crossing.usedPermits());
        queues.forEach(queue -> queue.enqueueEvent(event));
    }

    private static UUID generateEventId() {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        return new UUID(random.nextLong(), random.nextLong());
    }

    /** Publishes the pending aggregates, and waits briefly for each listener to process its queued events. */
    @Override
    public void close() {
        pendingAggregates.keySet().forEach(this::flushAggregate);
        queues.forEach(ListenerQueue::close);
    }
}

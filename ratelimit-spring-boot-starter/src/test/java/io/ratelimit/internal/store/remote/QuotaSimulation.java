package io.ratelimit.internal.store.remote;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.stream.Stream;

/**
 * A seeded simulation of monthly quotas with store outages, lost replies during reconciliation, and store restarts that
 * lose all data. The stored usage must never exceed the granted permits, whichever failures are injected.
 */
final class QuotaSimulation {
    private static final long MILLISECOND_NANOS = SimulatedTime.MILLISECOND_NANOS;
    private static final long FAULT_PERIOD_NANOS = 20_000 * MILLISECOND_NANOS;
    private static final List<String> KEYS = List.of("acme", "globex", "initech");

    private record Instance(SimulatedTime.SimulatedEventLoop eventLoop, LimiterTestApp app) {}

    private final Random random;
    private final SimulatedTime time = new SimulatedTime();
    private final SimulatedStore store;
    private final List<Instance> instances;
    private final Map<String, Long> requestedByKey = new HashMap<>();
    private final List<String> violations = new ArrayList<>();
    private final boolean storeMayRestart;
    private int pendingCallCount;

    QuotaSimulation(long seed, boolean misreportsLostWrites) {
        random = new Random(new SplittableRandom(seed).nextLong());
        store = new SimulatedStore(time, random);
        store.misreportsLostWrites = misreportsLostWrites;
        storeMayRestart = random.nextBoolean();
        instances = Stream.generate(this::createInstance)
                .limit(1 + random.nextInt(4))
                .toList();
    }

    private Instance createInstance() {
        SimulatedTime.SimulatedEventLoop eventLoop = time.new SimulatedEventLoop();
        LimiterTestApp app = LimiterTestApp.create(
                time,
                OnStoreFailure.LOCAL,
                limits -> new RemoteBucketStore(
                        store.createDriver(eventLoop, (_, _) -> {}),
                        new RemoteStoreOptions("", Duration.ofMillis(250), 1000),
                        time,
                        limits));
        // The limit is never reached, so only a store failure can cause a rejection.
        return new Instance(eventLoop, app.defineLimit("api", Algorithm.FIXED_WINDOW, 1_000_000_000, "month"));
    }

    /** Returns the violated invariants. */
    List<String> run() {
        instances.forEach(instance -> ((RemoteBucketStore) instance.app().store()).connect());
        time.runFor(2000 * MILLISECOND_NANOS);
        for (int i = 0; i < 6; i++) {
            time.scheduleTask(random.nextLong(FAULT_PERIOD_NANOS), this::injectFault);
        }
        for (int i = 0; i < 200; i++) {
            Instance instance = instances.get(random.nextInt(instances.size()));
            instance.eventLoop().schedule(() -> requestPermits(instance), random.nextLong(FAULT_PERIOD_NANOS));
        }
        for (long elapsedNanos = 0;
                elapsedNanos < FAULT_PERIOD_NANOS + 20_000 * MILLISECOND_NANOS;
                elapsedNanos += 250 * MILLISECOND_NANOS) {
            time.runFor(250 * MILLISECOND_NANOS);
            KEYS.forEach(key ->
                    checkUsage(key, readStoredUsage(key) <= requestedByKey.getOrDefault(key, 0L), "counted twice"));
        }
        // A store restart may lose a write whose reply no instance has received.
        KEYS.forEach(key ->
                checkUsage(key, storeMayRestart || readStoredUsage(key) == requestedByKey.get(key), "usage lost"));
        KEYS.forEach(key -> checkUsage(
                key, pendingCallCount == 0 && readStoredUsage(key) > 0, "calls incomplete or usage not flushed"));
        for (Instance instance : instances) {
            instance.eventLoop().runsInline = true;
            instance.app().close();
        }
        return violations;
    }

    private void requestPermits(Instance instance) {
        String key = KEYS.get(random.nextInt(KEYS.size()));
        long cost = 1 + random.nextInt(50);
        LimitRequest request = instance.app()
                .createCheck("api", key)
                .withCostAndMaxWait(cost, 0)
                .getRequest();
        requestedByKey.merge(key, cost, Long::sum);
        pendingCallCount++;
        instance.app()
                .sendToStore(random.nextInt(4) == 0 ? request.toChargeRequest() : request)
                .thenAccept(results -> {
                    LimitResult result = results.getFirst();
                    if (!result.holdsPermit()) {
                        // A call that timed out in the queue gets a 503, and must not be billed.
                        checkUsage(key, result.failure() == StoreFailure.OVERLOAD, "rejected with " + result.failure());
                        requestedByKey.merge(key, -cost, Long::sum);
                    }
                    pendingCallCount--;
                });
    }

    private void injectFault() {
        long durationNanos = random.nextLong(1500 * MILLISECOND_NANOS);
        switch (random.nextInt(storeMayRestart ? 5 : 3)) {
            case 0 -> store.stalledUntilNanos = Math.max(store.stalledUntilNanos, time.now() + durationNanos);
            case 1 -> {
                store.maxDelayNanos = random.nextLong(MILLISECOND_NANOS, 400 * MILLISECOND_NANOS);
                time.scheduleTask(durationNanos, () -> store.maxDelayNanos = MILLISECOND_NANOS);
            }
            case 2 -> store.downUntilNanos = time.now() + durationNanos;
            default -> store.restartEmpty(durationNanos);
        }
        // Message loss outlasts the injected failure, so replies are also lost during reconciliation.
        store.lossRate = random.nextDouble(0.8);
        time.scheduleTask(durationNanos + random.nextLong(3000 * MILLISECOND_NANOS), () -> store.lossRate = 0);
    }

    private long readStoredUsage(String key) {
        return store.readUsage(instances.getFirst().app().createCheck("api", key));
    }

    private void checkUsage(String key, boolean condition, String violation) {
        if (!condition) {
            violations.add("%s: key=%s stored=%d requested=%d instances=%d restarts=%s"
                    .formatted(
                            violation,
                            key,
                            readStoredUsage(key),
                            requestedByKey.get(key),
                            instances.size(),
                            storeMayRestart));
        }
    }
}

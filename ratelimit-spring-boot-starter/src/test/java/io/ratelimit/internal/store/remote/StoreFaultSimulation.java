package io.ratelimit.internal.store.remote;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * A seeded simulation in which instances acquire and refund permits during 20 s of injected failures. Afterwards, the
 * stored usage must be consistent with the acquired permits.
 */
final class StoreFaultSimulation {

    private static final long MILLISECOND_NANOS = SimulatedTime.MILLISECOND_NANOS;
    private static final long FAULT_PERIOD_NANOS = 20_000 * MILLISECOND_NANOS;
    private static final int LOW_LIMIT = 7;
    private static final int HIGH_LIMIT = 10_000;

    private enum FaultType {
        DELAY,
        STALL,
        LONG_STALL,
        DOWN,
        LOSS,
        PAUSE,
        EVICTION,
        RESTART
    }

    /** The permits that callers acquired from one bucket, and the error bounds that the injected failures allow. */
    private static final class BucketAccounting {
        String limitName;
        String callerKey;
        String storeKey;
        boolean issuesRefunds;
        long acquiredPermits;
        long refundedPermits;
        long maxOvercount;
        long lostPermits;
        long dataLossCount;
        final Map<Instance, Long> inFlightPermits = new HashMap<>();
        final Map<Instance, Long> unflushedPermits = new HashMap<>();
    }

    private final class Instance {
        final SimulatedTime.SimulatedEventLoop eventLoop = time.new SimulatedEventLoop();
        final LimiterTestApp app = LimiterTestApp.create(
                time,
                OnStoreFailure.LOCAL,
                limits -> new RemoteBucketStore(
                        store.createDriver(
                                eventLoop, (storeKey, outcomeIsKnown) -> recordWrite(this, storeKey, outcomeIsKnown)),
                        new RemoteStoreOptions("", Duration.ofMillis(250), 1000),
                        time,
                        limits));
        long lastHealthyNanos = time.now();
        long fallbackAllowance;

        /**
         * Updates {@code fallbackAllowance}, the documented maximum number of permits that this instance may grant from
         * a fallback bucket, given the outages so far.
         */
        void updateFallbackAllowance() {
            BucketStore.Status status = app.store().getStatus();
            lastHealthyNanos = status.degraded() ? lastHealthyNanos : time.now();
            long instanceCount = time.now() - lastHealthyNanos >= 5000 * MILLISECOND_NANOS ? 1 : status.instanceCount();
            fallbackAllowance = Math.max(
                    fallbackAllowance, status.degraded() ? (LOW_LIMIT + instanceCount - 1) / instanceCount : 0);
        }
    }

    private final Random random;
    private final SimulatedTime time = new SimulatedTime();
    private final SimulatedStore store;
    private final List<Instance> instances;
    private final List<BucketAccounting> buckets = new ArrayList<>();
    private final List<String> violations = new ArrayList<>();
    private final List<FaultType> faultTypes;
    private final Algorithm algorithm;
    private int pendingCallCount;

    StoreFaultSimulation(long seed, boolean misreportsLostWrites) {
        random = new Random(new SplittableRandom(seed).nextLong());
        store = new SimulatedStore(time, random);
        store.misreportsLostWrites = misreportsLostWrites;
        // Each run uses a random subset of the FaultType values, so that the tolerance for one type of failure does not
        // hide bugs in the handling of another type.
        faultTypes = Arrays.stream(FaultType.values())
                .filter(faultType -> random.nextInt(5) < 2)
                .toList();
        algorithm = List.of(Algorithm.TOKEN_BUCKET, Algorithm.FIXED_WINDOW, Algorithm.SLIDING_WINDOW)
                .get(random.nextInt(3));
        instances = Stream.generate(Instance::new).limit(1 + random.nextInt(4)).toList();
        instances.forEach(instance -> instance.app
                .defineLimit("tight", algorithm, LOW_LIMIT, "3650d")
                .defineLimit("wide", algorithm, HIGH_LIMIT, "3650d"));
        for (int i = 0; i < 8; i++) {
            BucketAccounting bucket = new BucketAccounting();
            bucket.limitName = i < 2 ? "wide" : "tight";
            bucket.callerKey = "caller" + i;
            bucket.issuesRefunds = i < 4;
            LimitCheck check = instances.get(0).app.createCheck(bucket.limitName, bucket.callerKey);
            bucket.storeKey = check.getQuota().series() + ":{" + check.getBucketId() + "}";
            buckets.add(bucket);
        }
    }

    /** Runs the simulation, and returns the violated invariants. */
    List<String> run() {
        instances.forEach(instance -> ((RemoteBucketStore) instance.app.store()).connect());
        time.runFor(2000 * MILLISECOND_NANOS);
        for (int i = 0; i < 12 && !faultTypes.isEmpty(); i++) {
            time.scheduleTask(
                    random.nextLong(FAULT_PERIOD_NANOS),
                    () -> injectFault(faultTypes.get(random.nextInt(faultTypes.size()))));
        }
        buckets.forEach(this::scheduleCalls);
        time.runFor(FAULT_PERIOD_NANOS + 15_000 * MILLISECOND_NANOS);

        checkInvariant(pendingCallCount == 0, pendingCallCount + " calls did not complete");
        buckets.forEach(this::verifyStoredUsage);
        for (Instance instance : instances) {
            BucketStore.Status status = instance.app.store().getStatus();
            checkInvariant(
                    !status.degraded() && status.remote().pendingBucketCount() == 0,
                    "store is degraded or has pending writes: status=" + status);
            instance.eventLoop.runsInline = true;
            instance.app.close();
        }
        return violations;
    }

    private void scheduleCalls(BucketAccounting bucket) {
        long startNanos = bucket.issuesRefunds ? 0 : random.nextLong(FAULT_PERIOD_NANOS - 3000 * MILLISECOND_NANOS);
        for (int i = 0; i < (bucket.issuesRefunds ? 80 : 30); i++) {
            Instance instance = instances.get(random.nextInt(instances.size()));
            long cost = random.nextInt(5) == 0 ? 2 : 1;
            instance.eventLoop.schedule(
                    () -> acquirePermits(instance, bucket, cost),
                    startNanos + random.nextLong(bucket.issuesRefunds ? FAULT_PERIOD_NANOS : 3000 * MILLISECOND_NANOS));
        }
    }

    private void acquirePermits(Instance instance, BucketAccounting bucket, long cost) {
        sendRequest(
                instance,
                bucket,
                instance.app
                        .createCheck(bucket.limitName, bucket.callerKey)
                        .withCostAndMaxWait(cost, 0)
                        .getRequest(),
                result -> {
                    if (!result.holdsPermit()) {
                        return;
                    }
                    bucket.acquiredPermits += cost;
                    instance.updateFallbackAllowance();
                    long maxPermits = LOW_LIMIT * (1 + bucket.dataLossCount)
                            + instances.stream()
                                    .mapToLong(otherInstance -> otherInstance.fallbackAllowance)
                                    .sum();
                    checkInvariant(
                            bucket.limitName.equals("wide") || bucket.acquiredPermits <= maxPermits,
                            bucket.callerKey + ": acquiredPermits=" + bucket.acquiredPermits + " exceeds "
                                    + maxPermits);
                    if (bucket.issuesRefunds && random.nextInt(4) > 0) {
                        instance.eventLoop.schedule(
                                () -> {
                                    bucket.acquiredPermits -= cost;
                                    bucket.refundedPermits += cost;
                                    sendRequest(instance, bucket, result.toRefundRequest(), refundResult -> {});
                                },
                                random.nextLong(1500 * MILLISECOND_NANOS));
                    }
                });
    }

    private void sendRequest(
            Instance instance, BucketAccounting bucket, LimitRequest request, Consumer<LimitResult> resultCallback) {
        pendingCallCount++;
        instance.updateFallbackAllowance();
        bucket.inFlightPermits.merge(instance, request.getPermits(), Long::sum);
        instance.app.sendToStore(request).thenAccept(results -> {
            LimitResult result = results.get(0);
            bucket.inFlightPermits.merge(instance, -request.getPermits(), Long::sum);
            bucket.unflushedPermits.merge(
                    instance,
                    request.command() instanceof Refund || result.failure() != null ? request.getPermits() : 0,
                    Long::sum);
            checkInvariant(result.failure() != StoreFailure.ERROR, "a request failed with StoreFailure.ERROR");
            resultCallback.accept(result);
            pendingCallCount--;
        });
    }

    /**
     * Records a write. If {@code outcomeIsKnown} is false, adds the permits of the write to {@code maxOvercount},
     * because they may be counted twice.
     */
    private void recordWrite(Instance instance, String storeKey, boolean outcomeIsKnown) {
        boolean hasPendingWrites = instance.app.store().getStatus().remote().pendingBucketCount() > 0;
        for (BucketAccounting bucket : buckets) {
            if (!hasPendingWrites) {
                bucket.unflushedPermits.remove(instance);
            }
            if (bucket.storeKey.equals(storeKey) && !outcomeIsKnown) {
                bucket.maxOvercount += bucket.inFlightPermits.getOrDefault(instance, 0L)
                        + bucket.unflushedPermits.getOrDefault(instance, 0L);
            }
        }
    }

    private void injectFault(FaultType faultType) {
        long durationNanos = random.nextLong(1500 * MILLISECOND_NANOS);
        switch (faultType) {
            case DELAY -> {
                store.maxDelayNanos = random.nextLong(MILLISECOND_NANOS, 400 * MILLISECOND_NANOS);
                time.scheduleTask(durationNanos, () -> store.maxDelayNanos = MILLISECOND_NANOS);
            }
            case LOSS -> {
                store.lossRate = random.nextDouble();
                time.scheduleTask(durationNanos, () -> store.lossRate = 0);
            }
            case STALL -> store.stalledUntilNanos = Math.max(store.stalledUntilNanos, time.now() + durationNanos);
            case LONG_STALL ->
                store.stalledUntilNanos = Math.max(store.stalledUntilNanos, time.now() + 5 * durationNanos);
            case DOWN -> store.downUntilNanos = time.now() + 2 * durationNanos;
            case PAUSE ->
                instances.get(random.nextInt(instances.size())).eventLoop.pauseFor(durationNanos);
            case EVICTION -> removeStoredBucket(buckets.get(random.nextInt(buckets.size())), true);
            default -> {
                buckets.forEach(bucket -> removeStoredBucket(bucket, false));
                store.values.clear();
                store.downUntilNanos = time.now() + durationNanos;
            }
        }
    }

    private void removeStoredBucket(BucketAccounting bucket, boolean isEviction) {
        bucket.lostPermits += readStoredUsage(bucket);
        bucket.dataLossCount++;
        if (store.values.remove(bucket.storeKey) != null && isEviction) {
            store.evictedKeys.add(bucket.storeKey);
            // The restored bucket state may predate a refund.
            bucket.maxOvercount += bucket.refundedPermits;
        }
    }

    private long readStoredUsage(BucketAccounting bucket) {
        Quota quota = instances
                .get(0)
                .app
                .createCheck(bucket.limitName, bucket.callerKey)
                .getQuota();
        byte[] value = store.values.get(bucket.storeKey);
        try {
            return value == null
                    ? 0
                    : quota.limit() - BucketFormat.decode(value, quota).getAvailablePermits(quota, time.now());
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private void verifyStoredUsage(BucketAccounting bucket) {
        long storedUsage = readStoredUsage(bucket);
        long minUsage = bucket.acquiredPermits;
        if (bucket.limitName.equals("tight")) {
            // Reconciliation discards the unsynced usage that exceeds the bucket's capacity. A later refund can
            // therefore reduce the stored usage below acquiredPermits.
            long discardablePermits = bucket.issuesRefunds || bucket.maxOvercount > 0
                    ? instances.stream()
                            .mapToLong(instance -> instance.fallbackAllowance)
                            .sum()
                    : 0;
            minUsage = Math.min(LOW_LIMIT, bucket.acquiredPermits - discardablePermits);
        }
        checkInvariant(
                storedUsage >= minUsage - bucket.lostPermits
                        && storedUsage <= bucket.acquiredPermits + bucket.maxOvercount,
                "key=%s limit=%s storedUsage=%d acquiredPermits=%d lostPermits=%d maxOvercount=%d"
                        .formatted(
                                bucket.callerKey,
                                bucket.limitName,
                                storedUsage,
                                bucket.acquiredPermits,
                                bucket.lostPermits,
                                bucket.maxOvercount));
    }

    private void checkInvariant(boolean condition, String violation) {
        if (!condition) {
            violations.add(
                    violation + ", with " + instances.size() + " instances, " + algorithm + " and " + faultTypes);
        }
    }
}

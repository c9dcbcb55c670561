package io.ratelimit.internal.store.remote.allowance;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.failover.FailurePolicy;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Shares the keys whose limit has been exceeded, through one value in the store. The bound of a tolerance assumes that
 * the allowances that are consumed on a key add up to at most the tolerance. A new instance has an unused allowance, and
 * the allowances grow when an instance leaves. Therefore each instance imports the shared keys after a membership change,
 * and checks those keys exactly.
 */
final class OverdrawnKeyExchange {
    /** The number of slots that fit in the 16 KB to which a store's values are limited. */
    private static final int SLOT_COUNT = 4096;

    private static final long MIN_PUBLISH_INTERVAL_NANOS = 200_000_000;
    private static final long MIN_TTL_NANOS = 1_000_000_000;

    private final DriverKeyValueStore keyValueStore;
    private final InstanceMembership membership;
    private final StoreClock clock;
    private final StoreEventLoop eventLoop;
    private final String key;
    private final long timeoutNanos;

    private final ExhaustedKeyFilter localOverdrawnKeys = new ExhaustedKeyFilter(SLOT_COUNT);
    private final AtomicBoolean importRunning = new AtomicBoolean();
    private final AtomicBoolean publishScheduled = new AtomicBoolean();
    private volatile boolean hasUnpublishedKeys;
    private volatile ExhaustedKeyFilter importedKeys = new ExhaustedKeyFilter(SLOT_COUNT);

    /** The membership at the start of the latest import. */
    private volatile InstanceMembership.@Nullable Epoch importedEpoch;

    OverdrawnKeyExchange(DriverKeyValueStore keyValueStore, FailurePolicy failurePolicy, RemoteStoreOptions options) {
        this.keyValueStore = keyValueStore;
        this.membership = failurePolicy.membership();
        this.clock = failurePolicy.clock();
        this.eventLoop = failurePolicy.eventLoop();
        this.key = options.keyPrefix() + "{overdrawn}";
        this.timeoutNanos = options.timeout().toNanos();
    }

    /** Returns the keys of the latest import. Each import creates a new filter. */
    ExhaustedKeyFilter getImportedKeys() {
        return importedKeys;
    }

    /**
     * Returns the number of allowances into which the tolerance is divided, or 0 if checks must be exact until an import
     * completes. While the keys of one membership change are being imported, an allowance can shrink but not grow.
     */
    int getAllowanceCount() {
        InstanceMembership.Epoch imported = importedEpoch;
        InstanceMembership.Epoch current = membership.getEpoch();
        importKeysIfOutdated();
        if (imported == null || (current.number() != imported.number() && !current.isResizeOf(imported))) {
            return 0;
        }
        return Math.max(imported.instanceCount(), current.instanceCount());
    }

    /** Starts an import if the membership has changed since the latest import. */
    void importKeysIfOutdated() {
        if (!membership.getEpoch().equals(importedEpoch) && importRunning.compareAndSet(false, true)) {
            eventLoop.execute(() -> importKeys().thenRun(() -> importRunning.set(false)));
        }
    }

    /** Runs on the event loop. The returned future completes normally even if the read fails. */
    CompletableFuture<Void> importKeys() {
        InstanceMembership.Epoch epoch = membership.getEpoch();
        return keyValueStore
                .readValueAsync(key, timeoutNanos)
                .thenAccept(storedValue -> {
                    importedKeys = decodeFilter(storedValue);
                    importedEpoch = epoch;
                })
                .exceptionally(_ -> null);
    }

    /** Publishes {@code bucketKey} if the usage of {@code storedBucket} exceeds its capacity. */
    void addKeyIfOverdrawn(String bucketKey, Bucket storedBucket) {
        if (storedBucket.getUsage(clock.getCurrentTime(bucketKey))
                        > storedBucket.getLastQuota().getCapacity()
                && localOverdrawnKeys.addKey(bucketKey, storedBucket.getFullRefillTime())) {
            hasUnpublishedKeys = true;
            if (publishScheduled.compareAndSet(false, true)) {
                eventLoop.execute(this::publishUntilIdle);
            }
        }
    }

    private void publishUntilIdle() {
        publishKeys()
                .thenRun(() -> eventLoop.schedule(
                        () -> {
                            publishScheduled.set(false);
                            if (hasUnpublishedKeys && publishScheduled.compareAndSet(false, true)) {
                                publishUntilIdle();
                            }
                        },
                        MIN_PUBLISH_INTERVAL_NANOS));
    }

    /** Runs on the event loop. The returned future completes normally even if the write fails. */
    CompletableFuture<Void> publishKeys() {
        hasUnpublishedKeys = false;
        if (localOverdrawnKeys.getExpiresAt() <= clock.getCurrentTime(key)) {
            return Futures.COMPLETED;
        }
        return keyValueStore
                .updateValueAsync(key, this::mergeOwnKeys, timeoutNanos)
                .exceptionally(_ -> {
                    hasUnpublishedKeys = true;
                    return null;
                });
    }

    private DriverKeyValueStore.ExpiringValue mergeOwnKeys(byte[] storedValue) {
        ExhaustedKeyFilter mergedKeys = decodeFilter(storedValue);
        mergedKeys.mergeSlots(localOverdrawnKeys.encodeSlots());
        long ttlNanos = Math.max(MIN_TTL_NANOS, mergedKeys.getExpiresAt() - clock.getCurrentTime(key));
        return new DriverKeyValueStore.ExpiringValue(mergedKeys.encodeSlots(), Duration.ofNanos(ttlNanos));
    }

    private static ExhaustedKeyFilter decodeFilter(byte[] storedValue) {
        ExhaustedKeyFilter filter = new ExhaustedKeyFilter(SLOT_COUNT);
        filter.mergeSlots(storedValue);
        return filter;
    }
}

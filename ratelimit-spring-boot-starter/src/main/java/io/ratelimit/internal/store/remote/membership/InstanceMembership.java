package io.ratelimit.internal.store.remote.membership;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreDriver.MembershipSnapshot;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import java.util.HexFormat;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the instances that share the store, so that each instance can compute its share of a limit during an outage.
 */
public final class InstanceMembership {
    /** The time that an instance remains registered after its latest heartbeat. */
    private static final long MEMBER_TTL_MILLIS = 10_000;

    /** The time for which an instance count is current after its heartbeat was sent, which is two heartbeat periods. */
    private static final long COUNT_TTL_NANOS = 1_000_000_000;

    /**
     * A period in which the instance count does not change.
     *
     * @param startsWithJoin whether the other instances may not have counted this instance in the previous epoch
     */
    public record Epoch(long number, int instanceCount, boolean startsWithJoin) {
        /** Returns whether this epoch directly follows {@code other}, and only the instance count has changed. */
        public boolean isResizeOf(Epoch other) {
            return number == other.number + 1 && !startsWithJoin;
        }
    }

    private final StoreDriver driver;
    private final DriverKeyValueStore keyValueStore;
    private final String key;
    private final String instanceId =
            HexFormat.of().toHexDigits(UUID.randomUUID().getLeastSignificantBits());
    private volatile MembershipSnapshot snapshot = new MembershipSnapshot(0, 1, false);
    private final WriterSlot writerSlot;
    private final CompletableFuture<Void> knownToOthersFuture = new CompletableFuture<>();
    private volatile Epoch epoch = new Epoch(0, 1, true);
    private long joinedAt;
    private boolean hasJoined;

    /** The time at which the latest successful heartbeat was sent, or null while the other instances may not count this one. */
    private volatile @Nullable Long countConfirmedAt;

    public InstanceMembership(StoreDriver driver, DriverKeyValueStore keyValueStore, String keyPrefix) {
        this.driver = driver;
        this.keyValueStore = keyValueStore;
        this.key = keyPrefix + "{instances}";
        this.writerSlot = new WriterSlot(keyValueStore, keyPrefix, instanceId);
    }

    public String getKey() {
        return key;
    }

    public int getInstanceCount() {
        return snapshot.instanceCount();
    }

    /** Returns this instance's slot in the write logs of buckets. */
    public int getWriterSlot() {
        return writerSlot.getIndex();
    }

    public Epoch getEpoch() {
        return epoch;
    }

    /** Returns a future that completes when the other instances first include this instance in their counts. */
    public CompletableFuture<Void> whenKnownToOthers() {
        return knownToOthersFuture;
    }

    /**
     * Returns whether this instance's count is recent, and every other instance with a recent count includes this
     * instance. A new instance is therefore not current until the counts from before it joined have expired.
     */
    public boolean isInstanceCountCurrent(long nanoTime) {
        Long confirmedAt = countConfirmedAt;
        return confirmedAt != null && nanoTime - confirmedAt < COUNT_TTL_NANOS;
    }

    /**
     * Returns this instance's share of {@code totalPermits}. The shares of all instances add up to
     * {@code totalPermits}.
     */
    public long computeShare(long totalPermits) {
        MembershipSnapshot currentSnapshot = snapshot;
        return totalPermits / currentSnapshot.instanceCount()
                + (currentSnapshot.rank() < totalPermits % currentSnapshot.instanceCount() ? 1 : 0);
    }

    /**
     * Returns {@code totalPermits} divided by the instance count, rounded up so that no instance's share of a positive
     * total is 0.
     */
    public long computeShareRoundedUp(long totalPermits) {
        return -Math.floorDiv(-totalPermits, getInstanceCount());
    }

    public CompletableFuture<Void> sendHeartbeat(long timeoutNanos) {
        long sentAt = driver.getEventLoop().getNanoTime();
        return registerInstance(MEMBER_TTL_MILLIS, timeoutNanos)
                .thenCompose(currentSnapshot -> {
                    recordHeartbeat(currentSnapshot, sentAt);
                    return writerSlot.renewClaimIfDue(sentAt, timeoutNanos);
                })
                .thenRun(() -> hasJoined = true);
    }

    /** Sends a heartbeat unless one has succeeded, so that a new instance has its writer slot before its first write. */
    public CompletableFuture<Void> completeJoin(long timeoutNanos) {
        return hasJoined ? Futures.COMPLETED : sendHeartbeat(timeoutNanos);
    }

    private void recordHeartbeat(MembershipSnapshot currentSnapshot, long sentAt) {
        long now = driver.getEventLoop().getNanoTime();
        joinedAt = currentSnapshot.joined() ? now : joinedAt;
        // After an outage, other instances may not have registered again yet. Ignore a lower instance count for one
        // TTL, because it would make this instance's share too large.
        MembershipSnapshot nextSnapshot = currentSnapshot.instanceCount() >= getInstanceCount()
                        || now - joinedAt > TimeUnit.MILLISECONDS.toNanos(MEMBER_TTL_MILLIS)
                ? currentSnapshot
                : snapshot;
        boolean isJoining = currentSnapshot.joined() || countConfirmedAt == null;
        if (isJoining || nextSnapshot.instanceCount() != getInstanceCount()) {
            epoch = new Epoch(epoch.number() + 1, nextSnapshot.instanceCount(), isJoining);
        }
        snapshot = nextSnapshot;
        boolean isKnownToOthers = getInstanceCount() == 1
                || (countConfirmedAt != null && !currentSnapshot.joined())
                || now - joinedAt >= COUNT_TTL_NANOS;
        countConfirmedAt = isKnownToOthers ? sentAt : null;
        if (isKnownToOthers) {
            knownToOthersFuture.complete(null);
        }
    }

    public CompletableFuture<Void> deregisterInstance(long timeoutNanos) {
        return CompletableFuture.allOf(registerInstance(0, timeoutNanos), writerSlot.releaseClaim(timeoutNanos));
    }

    private CompletableFuture<MembershipSnapshot> registerInstance(long ttlMillis, long timeoutNanos) {
        CompletableFuture<MembershipSnapshot> nativeHeartbeat = driver.sendHeartbeat(key, instanceId, ttlMillis);
        return nativeHeartbeat != null
                ? driver.getEventLoop().runWithTimeout(timeoutNanos, () -> nativeHeartbeat)
                : keyValueStore
                        .getMemberLists()
                        .registerMemberAsync(key, instanceId, "", ttlMillis, timeoutNanos)
                        .thenApply(memberList -> new MembershipSnapshot(
                                memberList.payloadsById().headMap(instanceId).size(),
                                memberList.payloadsById().size(),
                                memberList.joined()));
    }
}

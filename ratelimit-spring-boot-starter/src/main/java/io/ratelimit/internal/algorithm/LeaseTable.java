package io.ratelimit.internal.algorithm;

import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * The bucket of a concurrency limit: one lease per instance, with the permits that the instance holds and an expiry
 * time. An instance modifies only its own lease, for which its local count is authoritative. In the in-memory store,
 * the table contains only the local lease.
 */
public final class LeaseTable extends Bucket {

    private static final long LEASE_TTL_NANOS = 20_000_000_000L;

    /**
     * A lease is renewed when its remaining TTL falls to this value, so that it survives an outage of almost this
     * duration.
     */
    private static final long RENEWAL_THRESHOLD_NANOS = 15_000_000_000L;

    private static final int ENTRY_LENGTH = 24;

    private record LeaseEntry(long holderId, long permits, long expiresAt) {}

    private List<LeaseEntry> remoteLeases = List.of();
    private long holderId;
    private long localPermits;
    private long localExpiresAt;

    LeaseTable(Quota quota) {
        super(quota);
    }

    /**
     * Makes the lease of {@code instanceId} the local lease, and sets its permits to {@code permits}. Returns whether
     * the lease was changed or renewed.
     */
    public boolean updateLease(long instanceId, long permits, long now) {
        LeaseEntry storedLease = remoteLeases.stream()
                .filter(lease -> lease.holderId() == instanceId)
                .findAny()
                .orElse(null);
        holderId = instanceId;
        if (storedLease != null) {
            remoteLeases = remoteLeases.stream()
                    .filter(lease -> lease.holderId() != instanceId)
                    .toList();
            localPermits = storedLease.permits();
            localExpiresAt = storedLease.expiresAt();
        }
        boolean changed = localPermits != permits || isRenewalDue(now);
        localPermits = permits;
        localExpiresAt = changed ? now + LEASE_TTL_NANOS : localExpiresAt;
        advanceTo(now);
        return changed;
    }

    /** Returns the permits that this table records for {@code instanceId}. */
    public long getLeasedPermits(long instanceId) {
        return holderId == instanceId
                ? localPermits
                : remoteLeases.stream()
                        .filter(lease -> lease.holderId() == instanceId)
                        .mapToLong(LeaseEntry::permits)
                        .sum();
    }

    /** Returns whether the lease of {@code instanceId} is due for renewal, or is missing from this table. */
    public boolean isRenewalDue(long instanceId, long now) {
        return copyUsage().updateLease(instanceId, getLeasedPermits(instanceId), now)
                || getLeasedPermits(instanceId) == 0;
    }

    /** Returns whether the local lease expires soon, or so far in the future that the clock must have been set back. */
    private boolean isRenewalDue(long now) {
        return localPermits > 0
                && (localExpiresAt - now <= RENEWAL_THRESHOLD_NANOS || localExpiresAt - now > 2 * LEASE_TTL_NANOS);
    }

    @Override
    LeaseTable copyUsage() {
        LeaseTable copy = new LeaseTable(lastQuota);
        copy.remoteLeases = remoteLeases;
        copy.holderId = holderId;
        copy.localPermits = localPermits;
        copy.localExpiresAt = localExpiresAt;
        return copy;
    }

    @Override
    long getUsageExpiresAt() {
        return streamLeases().mapToLong(LeaseEntry::expiresAt).max().orElse(0);
    }

    @Override
    public boolean hasActiveLease() {
        return localPermits > 0;
    }

    private Stream<LeaseEntry> streamLeases() {
        return Stream.concat(
                remoteLeases.stream(),
                localPermits > 0 ? Stream.of(new LeaseEntry(holderId, localPermits, localExpiresAt)) : Stream.empty());
    }

    @Override
    void refillPermits(long now) {
        if (!remoteLeases.isEmpty()) {
            remoteLeases = remoteLeases.stream()
                    .filter(lease -> now < lease.expiresAt())
                    .toList();
        }
        fullAt = computeFullRefillTime(now);
    }

    @Override
    void applyClockRollback(long rollbackNanos, long now) {
        remoteLeases = remoteLeases.stream()
                .map(lease -> new LeaseEntry(lease.holderId(), lease.permits(), lease.expiresAt() - rollbackNanos))
                .toList();
    }

    @Override
    void clearUsage() {
        remoteLeases = List.of();
        localPermits = 0;
    }

    @Override
    void removeNewestPermits(long permits) {
        localPermits = Math.max(0, localPermits - permits);
    }

    @Override
    int estimateUsageBytes() {
        return 100 + 44 * remoteLeases.size();
    }

    @Override
    long getUsedPermits() {
        long usedPermits = localPermits;
        for (int i = 0; i < remoteLeases.size(); i++) {
            usedPermits += remoteLeases.get(i).permits();
        }
        return usedPermits;
    }

    @Override
    long getRemainingPermits(Quota quota, long now) {
        return Math.max(0, quota.limit() - getUsedPermits());
    }

    @Override
    long getDeltaCapacity(long now) {
        return 0;
    }

    @Override
    Anchor.Period getWindowPeriod(Quota quota, long now) {
        return new Anchor.Period(now, Math.max(now, fullAt));
    }

    /** Returns a fixed retry interval, because the completion time of the running calls is unknown. */
    @Override
    long computeRefillWaitNanos(Quota quota, long cost, long now) {
        return Window.NONE.nanos();
    }

    @Override
    boolean supportsReservation(boolean metered, long now) {
        return false;
    }

    @Override
    void consumePermits(Quota quota, long cost, long usableAt, long now) {
        localPermits += cost;
        localExpiresAt = now + LEASE_TTL_NANOS;
    }

    @Override
    boolean hasRefilled(Grant grant, long now) {
        return false;
    }

    @Override
    boolean restorePermits(Refund refund, long permitsRefundedSince, long now) {
        localPermits = Math.max(0, localPermits - refund.permits());
        return true;
    }

    @Override
    long computeFullRefillTime(long now) {
        return getUsedPermits() == 0 ? now : now + Window.NONE.nanos();
    }

    @Override
    byte[] encodeUsage() {
        List<LeaseEntry> leases = streamLeases().toList();
        ByteBuffer output = ByteBuffer.allocate(ENTRY_LENGTH * leases.size());
        leases.forEach(lease ->
                output.putLong(lease.holderId()).putLong(lease.permits()).putLong(lease.expiresAt()));
        return output.array();
    }

    static LeaseTable decode(ByteBuffer input, Quota storedQuota) {
        List<LeaseEntry> leases = new ArrayList<>();
        while (input.hasRemaining()) {
            leases.add(new LeaseEntry(input.getLong(), input.getLong(), input.getLong()));
        }
        BucketFormat.requireValid(
                leases.stream().allMatch(lease -> lease.permits() > 0 && lease.permits() <= Quota.MAX_PERMITS),
                "lease permits are not between 1 and MAX_PERMITS");
        LeaseTable decoded = new LeaseTable(storedQuota);
        decoded.remoteLeases = leases;
        return decoded;
    }
}

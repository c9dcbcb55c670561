package io.ratelimit.internal.store.remote.membership;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.algorithm.BucketWriter;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import io.ratelimit.internal.store.remote.keyvalue.MemberListStore;
import java.time.Duration;
import java.util.Comparator;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * This instance's slot in the truncation marks of a bucket's write log. Two instances that share a slot cannot always
 * find out whether a write without a reply was applied. Each instance therefore claims a slot in the store, and keeps
 * that slot when other instances start or stop. Runs on the event loop.
 */
final class WriterSlot {
    /** The slot of an instance that has no claim. */
    private static final int UNCLAIMED_INDEX = BucketWriter.SHARED_SLOT;

    /** An instance that cannot reach the store keeps its slot, because it may still have to look up a write. */
    private static final MemberListStore.Retention CLAIM_RETENTION =
            new MemberListStore.Retention(Duration.ofDays(1).toMillis(), 10_000);

    /** The time without a renewal after which a claim is removed if no slot is free. */
    private static final long STALE_CLAIM_MILLIS = 30_000;

    private static final long RENEWAL_PERIOD_NANOS = 4_000_000_000L;

    private final DriverKeyValueStore keyValueStore;
    private final String key;
    private final String instanceId;

    private volatile int index = UNCLAIMED_INDEX;
    private @Nullable Long renewedAt;

    WriterSlot(DriverKeyValueStore keyValueStore, String keyPrefix, String instanceId) {
        this.keyValueStore = keyValueStore;
        this.key = keyPrefix + "{writers}";
        this.instanceId = instanceId;
    }

    int getIndex() {
        return index;
    }

    /** Claims a slot, or renews the claim. */
    CompletableFuture<Void> renewClaimIfDue(long nanoTime, long timeoutNanos) {
        if (renewedAt != null && nanoTime - renewedAt < RENEWAL_PERIOD_NANOS) {
            return Futures.COMPLETED;
        }
        return keyValueStore
                .getMemberLists()
                .registerMemberAsync(key, instanceId, this::selectSlot, CLAIM_RETENTION, timeoutNanos)
                .thenAccept(memberList -> {
                    if (memberList.registered()) {
                        index = Integer.parseInt(
                                requireNonNull(memberList.payloadsById().get(instanceId)));
                        renewedAt = nanoTime;
                    }
                });
    }

    CompletableFuture<?> releaseClaim(long timeoutNanos) {
        if (renewedAt == null) {
            return Futures.COMPLETED;
        }
        index = UNCLAIMED_INDEX;
        renewedAt = null;
        return keyValueStore.getMemberLists().registerMemberAsync(key, instanceId, "", 0, timeoutNanos);
    }

    private String selectSlot(Map<String, MemberListStore.MemberEntry> claims, long nowMillis) {
        String unclaimedSlot = Integer.toString(UNCLAIMED_INDEX);
        long staleExpiry = nowMillis + CLAIM_RETENTION.ttlMillis() - STALE_CLAIM_MILLIS;
        claims.values()
                .removeIf(claim ->
                        claim.expiresAt() < staleExpiry && claim.payload().equals(unclaimedSlot));
        MemberListStore.MemberEntry ownClaim = claims.get(instanceId);
        if (ownClaim != null && !Set.of("", unclaimedSlot).contains(ownClaim.payload())) {
            return ownClaim.payload();
        }
        Set<String> claimedSlots = claims.values().stream()
                .map(MemberListStore.MemberEntry::payload)
                .collect(Collectors.toSet());
        return IntStream.range(UNCLAIMED_INDEX + 1, BucketWriter.SLOT_COUNT)
                .mapToObj(Integer::toString)
                .filter(slot -> !claimedSlots.contains(slot))
                .findFirst()
                .or(() -> removeOldestClaim(claims, staleExpiry))
                .orElse(unclaimedSlot);
    }

    /** Removes the claim that expires first, if it expires before {@code staleExpiry}, and returns its slot. */
    private static Optional<String> removeOldestClaim(
            Map<String, MemberListStore.MemberEntry> claims, long staleExpiry) {
        Optional<MemberListStore.MemberEntry> oldestClaim = claims.values().stream()
                .filter(claim -> claim.expiresAt() < staleExpiry)
                .min(Comparator.comparingLong(MemberListStore.MemberEntry::expiresAt));
        oldestClaim.ifPresent(claims.values()::remove);
        return oldestClaim.map(MemberListStore.MemberEntry::payload);
    }
}

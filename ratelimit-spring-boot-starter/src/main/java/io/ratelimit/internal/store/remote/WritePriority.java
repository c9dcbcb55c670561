package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.remote.failover.FailurePolicy;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import io.ratelimit.internal.store.remote.keyvalue.MemberListStore;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Prevents starvation on a store that supports only plain compare-and-swap (CAS). On a contended key, every CAS can
 * fail for an instance that has a higher latency to the store than the other instances. That instance then publishes a
 * priority claim for the key, and the other instances delay their writes to the key until the claim expires. If two
 * claims conflict, the claim with the older request takes precedence. Runs on the event loop.
 */
final class WritePriority {
    private static final long STARVATION_NANOS = 100_000_000;
    private static final long POLL_NANOS = 25_000_000;
    private static final long MAX_CLAIM_NANOS = 2_000_000_000;
    private static final int MAX_KEYS_PER_CLAIM = 200;

    /**
     * The number of round trips that a claim must last: two to publish the claim, one for the CAS in flight, one for
     * the next CAS, and one as a margin.
     */
    private static final int ROUND_TRIPS_PER_CLAIM = 5;

    /** Another instance's priority claim. Times are measured by the store's clock. */
    private record Claim(long contentionStartMicros, long expiresAtMillis, Set<String> keyHashes) {}

    private final StoreDriver driver;
    private final DriverKeyValueStore keyValueStore;
    private final StoreClock clock;
    private final InstanceMembership membership;
    private final String claimsKey;
    private final long timeoutNanos;
    private final String instanceId =
            Long.toHexString(ThreadLocalRandom.current().nextLong());
    private final Set<String> starvedKeyHashes = new LinkedHashSet<>();
    private long oldestStarvedMicros = Long.MAX_VALUE;
    private long claimCount;
    private List<Claim> claims = List.of();
    private CompletableFuture<?> claimExchange = Futures.COMPLETED;
    private long polledAt;

    WritePriority(
            StoreDriver driver,
            DriverKeyValueStore keyValueStore,
            FailurePolicy failurePolicy,
            RemoteStoreOptions options) {
        this.driver = driver;
        this.keyValueStore = keyValueStore;
        this.clock = failurePolicy.clock();
        this.membership = failurePolicy.membership();
        this.claimsKey = options.keyPrefix() + "{claims}";
        this.timeoutNanos = options.timeout().toNanos();
        this.polledAt = driver.getEventLoop().getNanoTime();
    }

    /**
     * Records a failed CAS, and adds the key to the next claim if the key is starved.
     *
     * @param waitedNanos how long the oldest request of {@code entry} has been waiting
     */
    void recordCasFailure(RemoteBucketEntry entry, long waitedNanos) {
        if (!driver.arbitratesContention()
                && entry.casFailureCount > 1
                && waitedNanos > STARVATION_NANOS
                && starvedKeyHashes.size() < MAX_KEYS_PER_CLAIM) {
            starvedKeyHashes.add(hashKey(entry));
            oldestStarvedMicros = Math.min(oldestStarvedMicros, entry.contentionStartMicros);
        }
    }

    /** Publishes a claim if any keys are starved, and otherwise reads the other instances' claims if a poll is due. */
    void exchangeClaims(long roundTripNanos) {
        long nanoTime = driver.getEventLoop().getNanoTime();
        if (driver.arbitratesContention() || !claimExchange.isDone()) {
            return;
        }
        if (!starvedKeyHashes.isEmpty()) {
            long waitedNanos = clock.toStoreTime(claimsKey, nanoTime) - oldestStarvedMicros * 1000;
            long claimNanos = Math.max(ROUND_TRIPS_PER_CLAIM * roundTripNanos + 2 * POLL_NANOS, waitedNanos / 2);
            String claimPayload = oldestStarvedMicros + " " + String.join(" ", starvedKeyHashes);
            claimExchange = keyValueStore
                    .getMemberLists()
                    .registerMemberAsync(
                            claimsKey,
                            instanceId + "_" + claimCount++,
                            claimPayload,
                            Math.min(claimNanos, MAX_CLAIM_NANOS) / 1_000_000,
                            timeoutNanos);
            starvedKeyHashes.clear();
            oldestStarvedMicros = Long.MAX_VALUE;
        } else if (membership.getInstanceCount() > 1 && nanoTime - polledAt >= POLL_NANOS) {
            polledAt = nanoTime;
            claimExchange = keyValueStore
                    .getMemberLists()
                    .readMembers(claimsKey, timeoutNanos)
                    .thenAccept(this::updateClaims);
        }
    }

    private void updateClaims(Map<String, MemberListStore.MemberEntry> members) {
        claims = members.entrySet().stream()
                .filter(member -> !member.getKey().startsWith(instanceId))
                .map(member -> {
                    List<String> fields = List.of(member.getValue().payload().split(" ", -1));
                    return new Claim(
                            Long.parseLong(fields.getFirst()),
                            member.getValue().expiresAt(),
                            Set.copyOf(fields.subList(1, fields.size())));
                })
                .toList();
    }

    /**
     * Returns how long the next CAS for {@code entry} must wait for another instance's claim, or 0 if no claim applies.
     */
    long getPauseNanos(RemoteBucketEntry entry) {
        long pauseNanos = 0;
        for (Claim claim : claims) {
            long remainingNanos = claim.expiresAtMillis() * 1_000_000
                    - clock.toStoreTime(claimsKey, driver.getEventLoop().getNanoTime());
            if (remainingNanos <= MAX_CLAIM_NANOS
                    && claim.contentionStartMicros() < entry.contentionStartMicros
                    && claim.keyHashes().contains(hashKey(entry))) {
                pauseNanos = Math.max(pauseNanos, remainingNanos);
            }
        }
        return pauseNanos;
    }

    private static String hashKey(RemoteBucketEntry entry) {
        return Integer.toHexString(entry.key.hashCode());
    }
}

package io.ratelimit.internal.store.remote.keyvalue;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Stores lists of members that expire unless they are renewed. Each list is one value, which is replaced by CAS. */
public final class MemberListStore {
    private record Registration(
            String key, String memberId, PayloadSelector payloadSelector, Retention retention, long timeoutNanos) {}

    /** A member stays listed for {@code ttlMillis}. A renewal is written only {@code renewalDelayMillis} after the previous one. */
    public record Retention(long ttlMillis, long renewalDelayMillis) {}

    /** Selects a member's payload. It may remove other members from {@code currentMembers}. */
    public interface PayloadSelector {
        String selectPayload(Map<String, MemberEntry> currentMembers, long nowMillis);
    }

    private static final Pattern MEMBER_LINE_PATTERN = Pattern.compile("(\\w+) (\\d{1,18})(?: ([^\n]*))?\n");

    /**
     * The current members of a list.
     *
     * @param payloadsById the payload of each member, by member id
     * @param joined whether the registering member was not already in the list
     * @param registered whether the stored list has the registering member's payload. It is false if every retry failed.
     */
    public record MemberList(NavigableMap<String, String> payloadsById, boolean joined, boolean registered) {}

    public record MemberEntry(long expiresAt, String payload) {}

    private final DriverKeyValueStore keyValueStore;
    private final StoreDriver driver;
    private final StoreClock clock;

    MemberListStore(DriverKeyValueStore keyValueStore, StoreDriver driver, StoreClock clock) {
        this.keyValueStore = keyValueStore;
        this.driver = driver;
        this.clock = clock;
    }

    /**
     * Registers {@code memberId} with {@code payload} in the list at {@code key} for {@code ttlMillis}, and returns the
     * current members. A new member retries a failed CAS, because instances that start together would otherwise not see
     * each other. A failed renewal takes effect only on a later call.
     */
    public CompletableFuture<MemberList> registerMemberAsync(
            String key, String memberId, String payload, long ttlMillis, long timeoutNanos) {
        return registerMemberAsync(
                key, memberId, (_, _) -> payload, new Retention(ttlMillis, ttlMillis / 3), timeoutNanos);
    }

    /** Registers {@code memberId} with a payload that depends on the current members. */
    public CompletableFuture<MemberList> registerMemberAsync(
            String key, String memberId, PayloadSelector payloadSelector, Retention retention, long timeoutNanos) {
        Registration registration = new Registration(key, memberId, payloadSelector, retention, timeoutNanos);
        return keyValueStore
                .executeOperation(new RateLimitStore.Read(key), timeoutNanos)
                .thenCompose(readResult -> writeRegistration(
                        registration, readResult.currentValue(), DriverKeyValueStore.MAX_CAS_RETRIES));
    }

    private CompletableFuture<MemberList> writeRegistration(
            Registration registration, byte @Nullable [] storedValue, int remainingRetries) {
        String key = registration.key();
        long ttlMillis = registration.retention().ttlMillis();
        long nowMillis = clock.toStoreTime(key, driver.getEventLoop().getNanoTime()) / 1_000_000;
        NavigableMap<String, MemberEntry> members = parseMembers(storedValue);
        members.values().removeIf(member -> member.expiresAt() <= nowMillis);
        String payload = registration.payloadSelector().selectPayload(members, nowMillis);
        MemberEntry previousEntry =
                members.put(registration.memberId(), new MemberEntry(nowMillis + ttlMillis, payload));
        NavigableMap<String, String> payloadsById = new TreeMap<>();
        members.forEach((listedId, member) -> payloadsById.put(listedId, member.payload()));
        boolean isRenewal = previousEntry != null && previousEntry.payload().equals(payload);
        if (isRenewal
                && Math.abs(nowMillis
                                + ttlMillis
                                - requireNonNull(previousEntry).expiresAt())
                        <= registration.retention().renewalDelayMillis()) {
            return completedFuture(new MemberList(payloadsById, false, true));
        }
        long latestExpiry = members.values().stream()
                .mapToLong(MemberEntry::expiresAt)
                .max()
                .orElseThrow();
        Duration ttl = Duration.ofMillis(Math.max(1, latestExpiry - nowMillis));
        return keyValueStore
                .executeOperation(
                        new RateLimitStore.CompareAndSet(key, storedValue, formatMembers(members), ttl),
                        registration.timeoutNanos())
                .thenCompose(result -> !result.isApplied() && !isRenewal && remainingRetries > 0
                        ? writeRegistration(registration, result.currentValue(), remainingRetries - 1)
                        : completedFuture(
                                new MemberList(payloadsById, previousEntry == null, isRenewal || result.isApplied())));
    }

    /** Reads the members of the list at {@code key}, by member id. The result includes expired members. */
    public CompletableFuture<Map<String, MemberEntry>> readMembers(String key, long timeoutNanos) {
        return keyValueStore
                .executeOperation(new RateLimitStore.Read(key), timeoutNanos)
                .thenApply(readResult -> parseMembers(readResult.currentValue()));
    }

    private static NavigableMap<String, MemberEntry> parseMembers(byte @Nullable [] storedValue) {
        NavigableMap<String, MemberEntry> members = new TreeMap<>();
        MEMBER_LINE_PATTERN
                .matcher(storedValue == null ? "" : new String(storedValue, UTF_8))
                .results()
                .forEach(match -> members.put(
                        match.group(1),
                        new MemberEntry(Long.parseLong(match.group(2)), requireNonNullElse(match.group(3), ""))));
        return members;
    }

    private static byte[] formatMembers(Map<String, MemberEntry> members) {
        StringBuilder builder = new StringBuilder();
        members.forEach((memberId, member) -> builder.append(memberId + " " + member.expiresAt()
                + (member.payload().isEmpty() ? "" : " " + member.payload()) + "\n"));
        return builder.toString().getBytes(UTF_8);
    }
}

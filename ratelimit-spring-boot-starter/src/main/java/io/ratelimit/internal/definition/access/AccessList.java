package io.ratelimit.internal.definition.access;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import inet.ipaddr.IPAddress;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.platform.net.Addresses;
import io.ratelimit.spi.Ticker;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** The entries of one list. This class is thread-safe, and a check takes no lock. */
public final class AccessList {
    static final long ABSENT = Long.MIN_VALUE;
    private static final int MAX_CACHED_ADDRESSES = 10_000;

    /** The time until which an address is listed, according to the entries at {@code version}. */
    private record AddressMatch(long version, long listedUntil) {}

    private final String name;
    private final LongAdder matchCount = new LongAdder();

    /** For each entry's text, the expiry time by source. A source is a policy or the configuration. */
    private final Map<String, Map<String, Long>> expiriesByEntry = new ConcurrentHashMap<>();

    private final BlockIndex ipv4Blocks = new BlockIndex();
    private final BlockIndex ipv6Blocks = new BlockIndex();

    private final Cache<String, AddressMatch> matchesByAddress = Caffeine.newBuilder()
            .maximumSize(MAX_CACHED_ADDRESSES)
            .executor(Runnable::run)
            .build();
    private volatile long version;
    private volatile List<AccessEntry> configuredEntries = List.of();

    AccessList(String name) {
        this.name = name;
    }

    /** Returns the name under which the actuator and the stored policies refer to this list. */
    public String getName() {
        return name;
    }

    public boolean isEmpty() {
        return expiriesByEntry.isEmpty();
    }

    public List<AccessEntry> getConfiguredEntries() {
        return configuredEntries;
    }

    public synchronized void setConfiguredEntries(List<AccessEntry> entries) {
        Set<AccessEntry> retainedEntries = new LinkedHashSet<>(entries);
        retainedEntries.forEach(entry -> addEntry(entry, "", Long.MAX_VALUE));
        configuredEntries.stream()
                .filter(entry -> !retainedEntries.contains(entry))
                .forEach(entry -> removeEntry(entry, ""));
        configuredEntries = List.copyOf(retainedEntries);
    }

    /** Lists {@code entry} for {@code sourceId} until {@code expiresAt}, in nanoseconds since the epoch. */
    public synchronized void addEntry(AccessEntry entry, String sourceId, long expiresAt) {
        Map<String, Long> expiries = new HashMap<>(expiriesByEntry.getOrDefault(entry.text(), Map.of()));
        expiries.put(sourceId, expiresAt);
        replaceExpiries(entry, expiries);
    }

    public synchronized void removeEntry(AccessEntry entry, String sourceId) {
        Map<String, Long> expiries = new HashMap<>(expiriesByEntry.getOrDefault(entry.text(), Map.of()));
        expiries.remove(sourceId);
        replaceExpiries(entry, expiries);
    }

    private synchronized void replaceExpiries(AccessEntry entry, Map<String, Long> expiries) {
        expiriesByEntry.compute(entry.text(), (_, _) -> expiries.isEmpty() ? null : Map.copyOf(expiries));
        IPAddress block = entry.block();
        if (block != null) {
            getBlockIndex(block).updateBlock(block, expiries.isEmpty() ? null : Collections.max(expiries.values()));
        }
        version++;
    }

    /** Returns whether an unexpired entry matches {@code address} or {@code userName}. */
    boolean containsCaller(@Nullable String address, @Nullable String userName, Ticker ticker) {
        long listedUntil = Math.max(
                address == null ? ABSENT : getAddressExpiry(address),
                userName == null ? ABSENT : getEntryExpiry(CallContext.USER_PREFIX + userName));
        return listedUntil != ABSENT && ticker.now() < listedUntil;
    }

    private long getEntryExpiry(String entryText) {
        Map<String, Long> expiries = expiriesByEntry.get(entryText);
        return expiries == null ? ABSENT : Collections.max(expiries.values());
    }

    private long getAddressExpiry(String addressText) {
        AddressMatch match = matchesByAddress.getIfPresent(addressText);
        if (match == null || match.version() != version) {
            match = matchAddress(Addresses.parse(addressText));
            matchesByAddress.put(addressText, match);
        }
        return match.listedUntil();
    }

    private AddressMatch matchAddress(@Nullable IPAddress address) {
        // Read first, so that a concurrent change invalidates the match.
        long startVersion = version;
        return new AddressMatch(
                startVersion, address == null ? ABSENT : getBlockIndex(address).getLatestExpiry(address));
    }

    private BlockIndex getBlockIndex(IPAddress address) {
        return address.isIPv4() ? ipv4Blocks : ipv6Blocks;
    }

    void recordMatch() {
        matchCount.increment();
    }

    /** Returns the number of checks on this instance that this list has decided. */
    public long getMatchCount() {
        return matchCount.sum();
    }
}

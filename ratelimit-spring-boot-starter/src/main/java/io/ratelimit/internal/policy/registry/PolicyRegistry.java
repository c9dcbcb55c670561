package io.ratelimit.internal.policy.registry;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.model.StoredPolicy;
import io.ratelimit.internal.policy.replication.EntryIndex;
import io.ratelimit.internal.policy.replication.PackedEntry;
import io.ratelimit.internal.policy.replication.Replica;
import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.spi.Ticker;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.DigestUtils;

/**
 * The policies that this instance applies. Any thread may read the registry, but updates must be serialized, which
 * {@link PolicyService} ensures. Policies are held in compressed form, and are parsed each time they are read.
 */
public final class PolicyRegistry {
    private static final Logger log = LoggerFactory.getLogger(PolicyRegistry.class);

    private final LimitRegistry limits;
    private final @Nullable PathLimits pathLimits;
    private final Ticker ticker;
    private final boolean enabled;
    private final LogThrottle unknownSecretLogThrottle = new LogThrottle();
    private final EntryIndex entries = new EntryIndex();
    private final Map<String, LimitPolicies> policiesByLimitName = new ConcurrentHashMap<>();
    private final ExpiryQueue expiryQueue = new ExpiryQueue(entries);
    private final @Nullable String keyPrefix;
    private final ChangeLog changeLog;
    private final Interner interner = new Interner();

    /** The expired policies that have been deactivated, but not yet deleted from the repository. */
    private final Set<PackedEntry> expiredEntries = new LinkedHashSet<>();

    /** The canonical names of the limits whose defining policy has expired. Their overrides may need to be deleted. */
    private final Set<String> limitsWithExpiredDefinition = new HashSet<>();

    /** The canonical names of the limits whose policy changes have not been applied yet. */
    private final Set<String> changedLimitNames = new HashSet<>();

    private boolean multiBucketChangePending;
    private final AtomicInteger policyCount = new AtomicInteger();
    private volatile boolean unknownSecretDetected;
    private volatile Runnable changeListener = () -> {};

    public PolicyRegistry(
            LimitRegistry limits,
            @Nullable PathLimits pathLimits,
            Ticker ticker,
            boolean enabled,
            @Nullable String keyPrefix) {
        this.keyPrefix = keyPrefix;
        this.changeLog = new ChangeLog(entries, toScopedId(""));
        this.enabled = enabled;
        this.limits = limits;
        this.pathLimits = pathLimits;
        this.ticker = ticker;
    }

    /** Returns the key prefix that new policies get, or null if no other application shares the repository. */
    public @Nullable String getKeyPrefix() {
        return keyPrefix;
    }

    /**
     * Returns whether a policy whose {@code keyPrefix} field is {@code storedKeyPrefix} applies to this application.
     */
    public boolean isInScope(@Nullable Object storedKeyPrefix) {
        return storedKeyPrefix == null || storedKeyPrefix.equals(keyPrefix);
    }

    /** Returns whether the policy also applies to the other applications that share the repository. */
    public boolean isSharedWithOtherApplications(Policy policy) {
        return keyPrefix != null && policy.metadata().keyPrefix() == null;
    }

    /** Returns the id of a receipt or a change, with this application's suffix if the repository is shared. */
    public String toScopedId(String id) {
        return keyPrefix == null
                ? id
                : id + "-"
                        + DigestUtils.md5DigestAsHex(keyPrefix.getBytes(UTF_8)).substring(0, 16);
    }

    /** Sets the only change listener. It is called for every change except changes to a single bucket's overrides. */
    public void setChangeListener(Runnable listener) {
        changeListener = listener;
    }

    /** Returns whether policies are enabled. Disabled policies can be listed and deleted, but are not applied. */
    public boolean isEnabled() {
        return enabled;
    }

    /** Reapplies every policy. Called after the declared limits have changed. */
    public void reapplyPolicies() {
        changedLimitNames.addAll(policiesByLimitName.keySet());
        applyPendingChanges();
        changeListener.run();
    }

    /** Returns the overrides whose bucket id was computed with a key secret that this instance does not have. */
    public Stream<Policy> streamPoliciesWithUnknownSecret() {
        return unknownSecretDetected ? streamPoliciesAfter("").filter(this::hasUnknownSecret) : Stream.empty();
    }

    public boolean hasUnknownSecret(Policy policy) {
        String secretId = policy.metadata().secretId();
        return enabled
                && secretId != null
                && limits.findLimit(policy.limitName()) != null
                && !limits.getIdGenerator().isKnownSecretId(secretId);
    }

    public ChangeLog getChangeLog() {
        return changeLog;
    }

    /** Returns whether {@code policy} defines a limit that is neither declared nor defined by another policy. */
    public boolean isOnlyDefiningPolicy(Policy policy) {
        return policy.definition() != null
                && !limits.isDeclared(policy.limitName())
                && streamDefiningPolicies(policy.limitName())
                        .allMatch(definingPolicy -> definingPolicy.getId().equals(policy.getId()));
    }

    public EntryIndex getEntryIndex() {
        return entries;
    }

    public int getPolicyCount() {
        return policyCount.get();
    }

    public @Nullable Policy findPolicy(String id) {
        return readUnexpiredPolicies(Stream.ofNullable(entries.findEntry(id)))
                .findFirst()
                .orElse(null);
    }

    /** Returns the unexpired policies with an id greater than {@code afterId}, in id order, which is creation order. */
    public Stream<Policy> streamPoliciesAfter(String afterId) {
        return readUnexpiredPolicies(entries.streamEntriesAfter(afterId));
    }

    /**
     * Returns the unexpired policies that apply to {@code user} and have an id greater than {@code afterId}, in id
     * order. The policies of other users are not parsed.
     */
    public Stream<Policy> streamUserPoliciesAfter(String afterId, String user) {
        List<PackedEntry> candidateEntries = policiesByLimitName.values().stream()
                .flatMap(limitPolicies -> limitPolicies.streamCandidateEntries(user))
                .filter(entry -> entry.getId().compareTo(afterId) > 0)
                .sorted(Comparator.comparing(PackedEntry::getId))
                .toList();
        return readUnexpiredPolicies(candidateEntries.stream()).filter(policy -> policy.appliesToUser(user));
    }

    public Stream<Policy> streamPoliciesForLimit(String limitName) {
        LimitPolicies limitPolicies = findLimitPolicies(limitName);
        return limitPolicies == null
                ? Stream.empty()
                : limitPolicies.streamPolicies().filter(this::isUnexpired);
    }

    /** Returns the limit's unexpired policies with an id less than {@code beforeId}, newest first. */
    public Stream<Policy> streamPoliciesBefore(String limitName, @Nullable String beforeId) {
        return readUnexpiredPolicies(Stream.ofNullable(findLimitPolicies(limitName))
                .flatMap(LimitPolicies::streamEntries)
                .filter(entry -> beforeId == null || entry.getId().compareTo(beforeId) < 0)
                .sorted(Comparator.comparing(PackedEntry::getId).reversed()));
    }

    /** Returns the limit's unexpired policies in {@code scope}, lowest precedence first. */
    public List<Policy> findPoliciesInScope(String limitName, PolicyScope scope) {
        LimitPolicies limitPolicies = findLimitPolicies(limitName);
        return limitPolicies == null
                ? List.of()
                : limitPolicies
                        .streamPoliciesInScope(scope)
                        .filter(this::isUnexpired)
                        .toList();
    }

    public Stream<Policy> streamDefiningPolicies(String limitName) {
        LimitPolicies limitPolicies = findLimitPolicies(limitName);
        return limitPolicies == null ? Stream.empty() : limitPolicies.streamDefiningPolicies();
    }

    /** Returns the policy that defines the run-time limit {@code limitName}, or null if there is none. */
    public @Nullable Policy findDefiningPolicy(String limitName) {
        LimitPolicies limitPolicies = findLimitPolicies(limitName);
        return limitPolicies == null ? null : limitPolicies.getDefiningPolicy();
    }

    private @Nullable LimitPolicies findLimitPolicies(String limitName) {
        return policiesByLimitName.get(toIndexName(limitName));
    }

    /** Keeps the name of a list distinct from the canonical name of a limit such as {@code allowlist}. */
    private static String toIndexName(String limitName) {
        return AccessLists.isListName(limitName) ? limitName : Names.canonicalizeName(limitName);
    }

    private Stream<Policy> readUnexpiredPolicies(Stream<PackedEntry> packedEntries) {
        return packedEntries.map(this::tryReadPolicy).filter(Objects::nonNull).filter(this::isUnexpired);
    }

    /**
     * Returns the policy in {@code entry}, or null if the entry is not a policy, belongs to another application, or
     * cannot be parsed.
     */
    private @Nullable Policy tryReadPolicy(PackedEntry entry) {
        try {
            return entry.getKind() == Entry.Kind.POLICY
                    ? readPolicy(entry, entry.toEntry().body())
                    : null;
        } catch (InvalidLimitException alreadyLogged) {
            return null;
        }
    }

    private @Nullable Policy readPolicy(PackedEntry entry, String body) {
        Policy policy = StoredPolicy.deserializePolicy(body, limits);
        if (!policy.getId().equals(entry.getId())) {
            throw new InvalidLimitException(
                    "id",
                    "differs from the id of its entry",
                    "Write policies through the actuator or the management API");
        }
        return isInScope(policy.metadata().keyPrefix()) ? policy : null;
    }

    private boolean isUnexpired(Policy policy) {
        return !policy.isExpired(Ticker.instant(ticker.now()));
    }

    public void applyEntryChanges(List<Replica.EntryChange> entryChanges) {
        for (Replica.EntryChange change : entryChanges) {
            PackedEntry previousEntry = change.before();
            if (previousEntry != null && !expiredEntries.remove(previousEntry) && removeEntry(previousEntry) != null) {
                expiryQueue.markReplaced(previousEntry);
            }
            if (change.after() != null && change.after().getKind() == Entry.Kind.POLICY) {
                addEntry(change.after(), change.body());
            } else if (change.after() != null) {
                changeLog.updateLastChangeNumber(change.after(), change.body());
            }
        }
        applyPendingChanges();
    }

    /** Removes the expired policies from their limits, and queues them for deletion from the repository. */
    public void deactivateExpiredPolicies() {
        long nowMillis = Ticker.instant(ticker.now()).toEpochMilli();
        for (PackedEntry entry : expiryQueue.pollExpiredEntries(nowMillis)) {
            Policy policy = removeEntry(entry);
            expiredEntries.add(entry);
            if (policy != null && policy.definition() != null) {
                markDefinitionExpired(policy.limitName());
            }
        }
        applyPendingChanges();
    }

    public boolean hasExpiredEntries() {
        return !expiredEntries.isEmpty();
    }

    /**
     * Returns up to {@code maxCount} entries that {@link #deactivateExpiredPolicies} has deactivated and that have not
     * been deleted from the repository yet.
     */
    public List<Entry> getExpiredEntries(int maxCount) {
        return expiredEntries.stream().limit(maxCount).map(PackedEntry::toEntry).toList();
    }

    /** Records that a policy that defines {@code limitName} has expired, for {@link #streamOrphanedOverrides}. */
    public void markDefinitionExpired(String limitName) {
        limitsWithExpiredDefinition.add(Names.canonicalizeName(limitName));
    }

    /**
     * Returns the overrides of expired run-time limits. Unless they are deleted, they would apply again when the
     * limit's name is reused.
     */
    public Stream<Policy> streamOrphanedOverrides() {
        return limitsWithExpiredDefinition.stream()
                .filter(name -> findDefiningPolicy(name) == null && !limits.isDeclared(name))
                .flatMap(this::streamPoliciesForLimit);
    }

    public void clearOrphanTracking() {
        limitsWithExpiredDefinition.clear();
    }

    private void addEntry(PackedEntry entry, String body) {
        try {
            Policy policy = readPolicy(entry, body);
            if (policy == null) {
                return;
            }
            if (enabled && policy.isListEntry()) {
                limits.getAccessLists()
                        .getList(policy.limitName())
                        .addEntry(policy.parseListEntry(), policy.getId(), policy.getExpiryNanos());
            }
            markLimitChanged(policy).addPolicy(policy, entry);
            policyCount.incrementAndGet();
            expiryQueue.add(entry);
            String secretId = policy.metadata().secretId();
            if (secretId != null && !limits.getIdGenerator().isKnownSecretId(secretId)) {
                unknownSecretDetected = true;
            }
            if (hasUnknownSecret(policy) && unknownSecretLogThrottle.recordOccurrence() > 0) {
                log.warn(
                        "An override cannot be applied, because its key secret is not configured on this instance: id={}",
                        Json.write(policy.getId()));
            }
        } catch (InvalidLimitException e) {
            log.warn(
                    "A stored policy cannot be read, and is skipped: id={} field={}",
                    Json.write(entry.getId()),
                    e.getOrigin());
        }
    }

    /** Removes the policy in {@code entry} from its limit. Returns that policy, or null if the entry has none. */
    private @Nullable Policy removeEntry(PackedEntry entry) {
        Policy policy = tryReadPolicy(entry);
        if (policy != null) {
            if (policy.isListEntry()) {
                limits.getAccessLists()
                        .getList(policy.limitName())
                        .removeEntry(policy.parseListEntry(), policy.getId());
            }
            markLimitChanged(policy).removePolicy(policy, entry);
            policyCount.decrementAndGet();
        }
        return policy;
    }

    private LimitPolicies markLimitChanged(Policy policy) {
        String name = toIndexName(policy.limitName());
        changedLimitNames.add(name);
        multiBucketChangePending |= policy.scope().bucketId() == null;
        return policiesByLimitName.computeIfAbsent(name, key -> new LimitPolicies(name, limits, interner));
    }

    private void applyPendingChanges() {
        boolean redefined = false;
        for (String name : changedLimitNames) {
            LimitPolicies limitPolicies = requireNonNull(policiesByLimitName.get(name));
            try {
                redefined |= limitPolicies.applyChanges(enabled && !AccessLists.isListName(name), pathLimits);
            } catch (InvalidLimitException e) {
                log.warn("A stored policy cannot be applied: limit={} cause={}", name, Json.write(e.getDescription()));
            }
            if (limitPolicies.isEmpty()) {
                policiesByLimitName.remove(name);
            }
        }
        if (redefined && pathLimits != null) {
            pathLimits.setRuntimeRoutes(policiesByLimitName.values().stream()
                    .flatMap(limitPolicies -> limitPolicies.getRoutes().stream())
                    .toList());
        }
        boolean shouldNotifyListener = multiBucketChangePending;
        multiBucketChangePending = false;
        changedLimitNames.clear();
        if (shouldNotifyListener) {
            changeListener.run();
        }
    }
}

package io.ratelimit.internal.policy.registry;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.adapter.http.route.Route;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.override.OverrideRegistry;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyDefinition;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.model.StoredPolicy;
import io.ratelimit.internal.policy.replication.PackedEntry;
import io.ratelimit.spi.Ticker;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Holds the policies of one limit, and applies them to the limit. Only {@link PolicyRegistry} modifies this class. */
final class LimitPolicies {
    private static final Comparator<RankedEntry> PRECEDENCE_ORDER = Comparator.comparing(RankedEntry::layer)
            .thenComparingLong(RankedEntry::updatedAt)
            .thenComparing(RankedEntry::hasKeyPrefix)
            .thenComparing(rankedEntry -> rankedEntry.entry().getId());

    private record RankedEntry(Policy.Layer layer, long updatedAt, boolean hasKeyPrefix, PackedEntry entry) {
        RankedEntry(Policy policy, PackedEntry entry) {
            this(
                    policy.getLayer(),
                    Ticker.nanos(policy.metadata().updatedAt()),
                    policy.metadata().keyPrefix() != null,
                    entry);
        }
    }

    /** The inputs, other than the policy itself, that determine a policy's {@link QuotaOverride}. */
    private record OverrideContext(Limit limit, boolean declared, boolean disabledForOtherCallers) {}

    private final String limitName;
    private final LimitRegistry limits;
    private final Interner interner;

    /**
     * The entries of each scope, keyed by {@link PolicyScope#getOverrideSlot}. A value is a single {@link PackedEntry},
     * or an array with the lowest precedence first. Most slots have one entry, so omitting the array saves memory.
     */
    private final Map<Object, Object> entriesBySlot = new ConcurrentHashMap<>();

    /**
     * The entries of the policies that have a definition. A policy for all callers sorts first, and within a layer this
     * application's policy sorts before a shared policy.
     */
    private final NavigableSet<RankedEntry> definingEntries =
            new ConcurrentSkipListSet<>(Comparator.comparing(RankedEntry::layer)
                    .thenComparing(rankedEntry -> !rankedEntry.hasKeyPrefix())
                    .thenComparing(PRECEDENCE_ORDER));

    /** The spellings of the limit's name in per-user policies. The exact spelling is an input of the bucket id. */
    private final Set<String> limitNameVariants = ConcurrentHashMap.newKeySet();

    /** The slots that have changed since the last call to {@link #applyChanges}. */
    private Set<Object> changedSlots = new HashSet<>();

    /** The policies that were added since the last call to {@link #applyChanges}, cached to avoid reparsing. */
    private Map<PackedEntry, Policy> addedPolicies = new HashMap<>();

    /** The policy that was parsed last, because one write reads the policy that it replaces several times. */
    private volatile Map.@Nullable Entry<PackedEntry, Policy> lastParsedPolicy;

    private volatile @Nullable Policy firstDefiningPolicy;
    private @Nullable Policy appliedDefiningPolicy;
    private @Nullable OverrideContext appliedContext;
    private List<Route> routes = List.of();

    LimitPolicies(String limitName, LimitRegistry limits, Interner interner) {
        this.limitName = limitName;
        this.limits = limits;
        this.interner = interner;
    }

    /** Returns the policies in {@code scope}, lowest precedence first. */
    Stream<Policy> streamPoliciesInScope(PolicyScope scope) {
        return streamSlotEntries(scope.getOverrideSlot()).map(this::readPolicy);
    }

    Stream<Policy> streamPolicies() {
        return streamEntries().map(this::readPolicy);
    }

    Stream<PackedEntry> streamEntries() {
        return entriesBySlot.keySet().stream().flatMap(this::streamSlotEntries);
    }

    /** Returns the entries for all callers, and the entries in every slot that can hold a policy for {@code user}. */
    Stream<PackedEntry> streamCandidateEntries(String user) {
        Stream<Object> userSlots = limitNameVariants.stream()
                .flatMap(nameVariant -> Stream.of(user, CallContext.USER_PREFIX + user)
                        .map(key -> limits.computeBucketId(nameVariant, key)));
        return Stream.concat(Stream.of(OverrideRegistry.LIMIT_SCOPE), userSlots).flatMap(this::streamSlotEntries);
    }

    Stream<Policy> streamDefiningPolicies() {
        return definingEntries.stream().map(rankedEntry -> readPolicy(rankedEntry.entry()));
    }

    /** Returns the policy that defined the limit at the last call to {@link #applyChanges}, or null. */
    @Nullable
    Policy getDefiningPolicy() {
        return firstDefiningPolicy;
    }

    boolean isEmpty() {
        return entriesBySlot.isEmpty();
    }

    List<Route> getRoutes() {
        return routes;
    }

    void addPolicy(Policy policy, PackedEntry entry) {
        Object slot = policy.scope().getOverrideSlot();
        addedPolicies.put(entry, policy);
        setSlotEntries(
                slot,
                Stream.concat(streamSlotEntries(slot), Stream.of(entry))
                        .map(slotEntry -> new RankedEntry(getOrReadPolicy(slotEntry), slotEntry))
                        .sorted(PRECEDENCE_ORDER)
                        .map(RankedEntry::entry));
        if (policy.definition() != null) {
            definingEntries.add(new RankedEntry(policy, entry));
        }
        if (policy.scope().userKey() != null) {
            limitNameVariants.add(policy.limitName());
        }
    }

    void removePolicy(Policy policy, PackedEntry entry) {
        Object slot = policy.scope().getOverrideSlot();
        setSlotEntries(slot, streamSlotEntries(slot).filter(slotEntry -> !slotEntry.equals(entry)));
        definingEntries.remove(new RankedEntry(policy, entry));
    }

    private void setSlotEntries(Object slot, Stream<PackedEntry> entries) {
        PackedEntry[] entryArray = entries.toArray(PackedEntry[]::new);
        if (entryArray.length == 0) {
            entriesBySlot.remove(slot);
        } else {
            entriesBySlot.put(slot, entryArray.length == 1 ? entryArray[0] : entryArray);
        }
        changedSlots.add(slot);
    }

    private Stream<PackedEntry> streamSlotEntries(Object slot) {
        Object slotValue = entriesBySlot.get(slot);
        return slotValue instanceof PackedEntry[] entryArray
                ? Arrays.stream(entryArray)
                : Stream.ofNullable((PackedEntry) slotValue);
    }

    private Policy readPolicy(PackedEntry entry) {
        Map.Entry<PackedEntry, Policy> cachedRead = lastParsedPolicy;
        if (cachedRead == null || !cachedRead.getKey().equals(entry)) {
            cachedRead = Map.entry(
                    entry, StoredPolicy.deserializePolicy(entry.toEntry().body(), limits));
            lastParsedPolicy = cachedRead;
        }
        return cachedRead.getValue();
    }

    private Policy getOrReadPolicy(PackedEntry entry) {
        Policy policy = addedPolicies.get(entry);
        return policy != null ? policy : readPolicy(entry);
    }

    /**
     * Applies the pending policy changes to the limit, if {@code enabled} is true. Policies for a limit that this
     * application does not have are inactive. A definition for a name that this application declares is applied as an
     * override.
     *
     * @return whether the limit was created, redefined or removed
     */
    boolean applyChanges(boolean enabled, @Nullable PathLimits pathLimits) {
        try {
            firstDefiningPolicy = definingEntries.isEmpty()
                    ? null
                    : getOrReadPolicy(definingEntries.first().entry());
            return enabled && updateLimit(pathLimits);
        } finally {
            // Allocate new collections, because clear() does not shrink a hash table.
            changedSlots = new HashSet<>();
            addedPolicies = new HashMap<>();
        }
    }

    private boolean updateLimit(@Nullable PathLimits pathLimits) {
        Limit limit = limits.findLimit(limitName);
        boolean declared = limits.isDeclared(limitName);
        Policy definingPolicy = declared ? null : firstDefiningPolicy;
        boolean redefined = !Objects.equals(definingPolicy, appliedDefiningPolicy);
        OverrideContext previousContext = appliedContext;
        appliedContext = null;
        if (redefined) {
            limit = redefineLimit(limit, definingPolicy, pathLimits);
        }
        if (limit != null) {
            OverrideContext context = new OverrideContext(
                    limit,
                    declared,
                    definingPolicy != null && !definingPolicy.scope().isAllCallers());
            if (!context.equals(previousContext)) {
                changedSlots.addAll(entriesBySlot.keySet());
            }
            changedSlots.forEach(slot -> updateSlotOverrides(slot, context));
            appliedContext = context;
        }
        return redefined;
    }

    private void updateSlotOverrides(Object slot, OverrideContext context) {
        List<Policy> policies =
                streamSlotEntries(slot).map(this::getOrReadPolicy).toList();
        OverrideRegistry overrides = context.limit().getOverrides();
        overrides.replaceOverrides(
                slot,
                List.of(policies.stream()
                        .filter(policy -> context.declared() || policy.getLayer() != Policy.Layer.DEFINITION)
                        .map(policy -> policy.toQuotaOverride(
                                context.disabledForOtherCallers() && policy.definition() != null))
                        .map(interner::internOverride)
                        .toArray(QuotaOverride[]::new)));
        if (policies.stream().anyMatch(this::mayUsePreviousSecret)) {
            overrides.enablePreviousIdLookup();
        }
    }

    private boolean mayUsePreviousSecret(Policy policy) {
        return policy.scope().hasBucketIdOnly()
                && limits.getIdGenerator().mayBePreviousSecret(policy.metadata().secretId());
    }

    private @Nullable Limit redefineLimit(
            @Nullable Limit previousLimit, @Nullable Policy definingPolicy, @Nullable PathLimits pathLimits) {
        appliedDefiningPolicy = definingPolicy;
        routes = List.of();
        if (definingPolicy == null) {
            Optional.ofNullable(previousLimit).ifPresent(limits::removeRuntimeLimit);
            // The configuration may now declare a limit with this name.
            return limits.findLimit(limitName);
        }
        Declaration declaration = definingPolicy.toDeclaration();
        Limit limit = limits.defineRuntimeLimit(declaration);
        limit.beginRebinding();
        if (pathLimits != null && !declaration.route().paths().isEmpty()) {
            routes = pathLimits.createRoutes(limit, declaration);
        } else {
            PolicyDefinition definition = requireNonNull(definingPolicy.definition());
            limit.addBinding(new Limit.BindingDescriptor(
                    "RateLimiter", definition.getKeyExpression(), definition.getKeyKind(), null, Map.of()));
        }
        limit.endRebinding();
        return limit;
    }
}

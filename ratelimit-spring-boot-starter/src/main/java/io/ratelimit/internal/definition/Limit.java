package io.ratelimit.internal.definition;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.definition.override.OverrideRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.ThresholdCrossing;
import io.ratelimit.spi.Ticker;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One named limit, declared by annotations, in configuration or at runtime. */
public final class Limit {

    /**
     * Describes one binding of the limit, such as a method or a set of paths.
     *
     * @param keySource the source text of the binding's key expression
     * @param constantKey the key if the key expression is a constant, otherwise null
     * @param quotaExpressions the binding's {@code tier}, {@code limitFrom} and {@code anchor} expressions, if it has
     *     them
     */
    public record BindingDescriptor(
            String location,
            String keySource,
            KeyKind keyKind,
            @Nullable String constantKey,
            Map<Attribute, KeyExpression> quotaExpressions) {
        public boolean hasGlobalBucket() {
            return keyKind == KeyKind.GLOBAL;
        }
    }

    /**
     * A binding's expression, evaluated for a bucket that is identified by its key and not by a call to the binding.
     */
    public interface KeyExpression {
        /** The result of an evaluation, which may be null. */
        record Value(@Nullable Object object) {}

        /**
         * Evaluates the expression. Returns an empty {@code Optional} if the expression needs inputs that the key and
         * {@code currentCall} cannot supply.
         */
        Optional<Value> evaluate(BucketKey bucketKey, @Nullable Object rawKey, CallContext currentCall);
    }

    /** Receives each crossing of a threshold. A store's event loop may call it, so it must not block. */
    public interface ThresholdListener {
        void onCrossing(BucketKey key, ThresholdCrossing crossing);
    }

    private final String name;
    private final AccessLists accessLists;
    private final ThresholdListener thresholdListener;
    private final BucketIdGenerator idGenerator;
    private final LimitStatistics statistics = new LimitStatistics();
    private final OverrideRegistry overrides = new OverrideRegistry();
    private volatile List<BindingDescriptor> bindings = new CopyOnWriteArrayList<>();

    /** The bindings that calls use. They differ from {@link #bindings} only while new bindings are being compiled. */
    private volatile List<BindingDescriptor> publishedBindings = bindings;

    private volatile LimitDefinition definition;
    private volatile BucketRules bucketRules;
    private volatile boolean declaresActualCost;
    private boolean newBindingHasActualCost;
    private volatile @Nullable String namespaceConflict;

    Limit(
            String name,
            LimitDefinition definition,
            BucketIdGenerator idGenerator,
            AccessLists accessLists,
            ThresholdListener thresholdListener) {
        this.name = name;
        this.accessLists = accessLists;
        this.thresholdListener = thresholdListener;
        this.definition = definition;
        this.idGenerator = idGenerator;
        updateBucketRules();
    }

    public String getName() {
        return name;
    }

    public LimitDefinition getDefinition() {
        return definition;
    }

    synchronized void setDefinition(LimitDefinition definition) {
        this.definition = definition;
        updateBucketRules();
    }

    /** Records that a method or path declares {@code actualCost}. */
    public synchronized void markMetered() {
        declaresActualCost = true;
        newBindingHasActualCost = true;
        updateBucketRules();
    }

    /** Records a settlement in the statistics. {@code costDelta} is the call's final cost minus its reserved cost. */
    public void recordSettlement(long costDelta) {
        (costDelta > 0 ? statistics.settlementChargedPermits : statistics.settlementRefundedPermits)
                .add(Math.abs(costDelta));
    }

    /**
     * Returns whether usage above the limit is recorded. The result depends only on the declaration, so it is the same
     * on all instances.
     */
    public boolean isMetered() {
        return declaresActualCost || definition.quota().window().isLongTerm();
    }

    /** Counts and logs {@code tier} if the limit has tiers, but no tier of that name. */
    public void recordIfUnknownTier(String tier) {
        if (!tier.isEmpty()
                && !definition.tiers().isEmpty()
                && definition.getTierQuota(tier).getTier().isEmpty()) {
            statistics.unknownTiers.recordName(name, tier);
        }
    }

    public BucketRules getBucketRules() {
        return bucketRules;
    }

    private void updateBucketRules() {
        bucketRules = new BucketRules(definition.lockoutDurations(), isMetered(), definition.thresholds());
    }

    /** Reports {@code crossings}, which the store has recorded in the bucket of {@code key}. */
    public void reportCrossings(BucketKey key, List<ThresholdCrossing> crossings) {
        crossings.forEach(crossing -> thresholdListener.onCrossing(key, crossing));
    }

    /** Returns whether the allowlist exempts the caller. Returns false for a concurrency or an outbound limit. */
    public boolean exemptsCaller(Supplier<CallContext> callSupplier, Ticker ticker) {
        return !definition.quota().isConcurrency()
                && !definition.outbound()
                && accessLists.isAllowlisted(callSupplier, ticker);
    }

    public boolean hasLockout() {
        return !definition.lockoutDurations().isEmpty();
    }

    /**
     * Returns a description of how another application in the same namespace declares this limit differently, so that
     * the two applications count separately. Returns null if there is no conflict.
     */
    public @Nullable String getNamespaceConflict() {
        return namespaceConflict;
    }

    public void setNamespaceConflict(@Nullable String conflictDescription) {
        namespaceConflict = conflictDescription;
    }

    public LimitStatistics getStatistics() {
        return statistics;
    }

    public OverrideRegistry getOverrides() {
        return overrides;
    }

    /**
     * Returns the declared quota with all overrides applied, except per-key overrides. If {@code httpMethod} is null,
     * the overrides for every HTTP method apply.
     */
    public Quota getEffectiveQuota(@Nullable String httpMethod, Ticker ticker) {
        return overrides.applyOverrides(name, definition.quota(), List.of(), httpMethod, ticker::now);
    }

    /** Returns the effective permits per window of each tier, by tier name. */
    public Map<String, Long> getEffectiveTierLimits(@Nullable String httpMethod, Ticker ticker) {
        Map<String, Long> limitsByTier = new TreeMap<>();
        definition
                .tiers()
                .forEach((tier, declaredQuota) -> limitsByTier.put(
                        tier,
                        overrides
                                .applyOverrides(name, declaredQuota, List.of(), httpMethod, ticker::now)
                                .limit()));
        return limitsByTier;
    }

    public List<BindingDescriptor> getBindings() {
        return publishedBindings;
    }

    /** Starts a new list of bindings. {@link #getBindings} returns the previous list until {@link #endRebinding}. */
    public synchronized void beginRebinding() {
        bindings = new CopyOnWriteArrayList<>();
        newBindingHasActualCost = false;
    }

    public synchronized void endRebinding() {
        publishedBindings = bindings;
        declaresActualCost = newBindingHasActualCost;
        updateBucketRules();
    }

    /** Returns whether a binding has been added since the latest {@link #beginRebinding}. */
    public boolean hasNewBindings() {
        return !bindings.isEmpty();
    }

    /**
     * Adds {@code binding} unless a binding with the same location and key expression exists. Duplicates occur because
     * a method is compiled once for each class and interface through which it is called.
     */
    public synchronized void addBinding(BindingDescriptor binding) {
        if (bindings.stream()
                .noneMatch(existingBinding -> existingBinding.location().equals(binding.location())
                        && existingBinding.keySource().equals(binding.keySource()))) {
            bindings.add(binding);
        }
    }

    /** Returns the distinct key expressions of all bindings. */
    public List<String> getKeyExpressions() {
        return publishedBindings.stream()
                .map(BindingDescriptor::keySource)
                .distinct()
                .toList();
    }

    /**
     * Returns the key kind that all bindings share, or {@link KeyKind#OTHER} if they differ. Returns null if the limit
     * has no bindings and is checked only programmatically.
     */
    public @Nullable KeyKind getKeyKind() {
        return publishedBindings.stream()
                .map(BindingDescriptor::keyKind)
                .reduce((firstKind, secondKind) -> firstKind == secondKind ? firstKind : KeyKind.OTHER)
                .orElse(null);
    }

    public BucketId computeBucketId(String key, boolean keyless) {
        return idGenerator.computeId(name, key, keyless);
    }

    public BucketIdGenerator getIdGenerator() {
        return idGenerator;
    }

    /**
     * Returns whether bucket IDs are computed with a secret. Such IDs may be logged, because a key cannot be recovered
     * from its ID by guessing.
     */
    public boolean hasSecretIds() {
        return idGenerator.hasSecret();
    }
}

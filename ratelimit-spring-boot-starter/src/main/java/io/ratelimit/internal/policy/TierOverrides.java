package io.ratelimit.internal.policy;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.function.ToDoubleFunction;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/**
 * Prevents an override for all callers from changing a limit's tiers unintentionally. Every release applies such an
 * override to all tiers. To leave the tiers unchanged ({@code allTiers=false}), the override is therefore stored with a
 * child override for each tier, which expires or is deleted together with its parent.
 */
record TierOverrides(LimitRegistry limits, PolicyRegistry registry, Ticker ticker) {

    /** Returns the tier overrides that were created together with {@code parentPolicy}. */
    Stream<Policy> streamChildOverrides(Policy parentPolicy) {
        return getAffectedTiers(parentPolicy).stream()
                .flatMap(tierQuota -> streamTierPolicies(parentPolicy, tierQuota))
                .filter(policy -> parentPolicy.getId().equals(policy.metadata().parentId()));
    }

    /**
     * Builds the tier overrides that must be stored together with {@code parentPolicy}.
     *
     * @throws InvalidLimitException if {@code validateTierImpact} is true, {@code allTiers} is not set, and the policy
     *     would raise the base quota but lower the quota of a tier
     */
    List<Policy> buildChildOverrides(
            Policy parentPolicy,
            Set<Policy> deletedPolicies,
            Supplier<String> idGenerator,
            boolean validateTierImpact) {
        List<Policy> childOverrides = new ArrayList<>();
        for (Quota tierQuota :
                parentPolicy.quotaPatch().changesCapacity() ? getAffectedTiers(parentPolicy) : List.<Quota>of()) {
            List<Policy> existingPolicies = streamTierPolicies(parentPolicy, tierQuota)
                    .filter(policy -> !deletedPolicies.contains(policy))
                    .toList();
            if (parentPolicy.quotaPatch().burst() == null
                    && existingPolicies.stream().anyMatch(TierOverrides::isPermanentLimitOverride)) {
                continue;
            }
            if (validateTierImpact && parentPolicy.allTiers() == null) {
                requireTierNotReduced(parentPolicy, tierQuota);
            }
            QuotaOverride.QuotaPatch requestedPatch = parentPolicy.quotaPatch();
            if (Boolean.FALSE.equals(parentPolicy.allTiers())) {
                childOverrides.add(createChildOverride(
                        parentPolicy,
                        tierQuota,
                        buildTierPreservingPatch(requestedPatch, tierQuota, existingPolicies),
                        existingPolicies,
                        idGenerator));
            } else if (existingPolicies.stream()
                    .anyMatch(policy -> policy.metadata().parentId() != null)) {
                // An override with a lower precedence has a child override that exempts this tier, but parentPolicy
                // must apply to the tier. Add a child override with the requested values.
                childOverrides.add(createChildOverride(
                        parentPolicy,
                        tierQuota,
                        new QuotaOverride.QuotaPatch(
                                requestedPatch.limit(), requestedPatch.window(), requestedPatch.burst(), null),
                        existingPolicies,
                        idGenerator));
            }
        }
        return childOverrides;
    }

    /** Returns a patch that keeps the tier's effective value for each quota field that {@code requestedPatch} sets. */
    private static QuotaOverride.QuotaPatch buildTierPreservingPatch(
            QuotaOverride.QuotaPatch requestedPatch, Quota tierQuota, List<Policy> existingPolicies) {
        Quota effectiveQuota = tierQuota;
        for (Policy policy : existingPolicies) {
            effectiveQuota = isPermanentLimitOverride(policy)
                    ? policy.toQuotaOverride(false).applyToQuota(policy.limitName(), effectiveQuota)
                    : effectiveQuota;
        }
        return new QuotaOverride.QuotaPatch(
                requestedPatch.limit() == null ? null : effectiveQuota.limit(),
                requestedPatch.window() == null ? null : effectiveQuota.window(),
                requestedPatch.burst() == null ? null : Math.max(1, effectiveQuota.getCapacity()),
                null);
    }

    private static boolean isPermanentLimitOverride(Policy policy) {
        return policy.metadata().parentId() == null
                && policy.expiresAt() == null
                && policy.quotaPatch().limit() != null;
    }

    private void requireTierNotReduced(Policy parentPolicy, Quota tierQuota) {
        Limit limit = requireNonNull(limits.findLimit(parentPolicy.limitName()));
        UnaryOperator<Quota> applyCurrentOverrides = declaredQuota ->
                limit.getOverrides().applyOverrides(limit.getName(), declaredQuota, List.of(), null, ticker::now);
        UnaryOperator<Quota> applyNewOverride =
                declaredQuota -> parentPolicy.toQuotaOverride(false).applyToQuota(limit.getName(), declaredQuota);
        Quota baseQuota = limit.getDefinition().quota();
        for (ToDoubleFunction<Quota> metric :
                List.<ToDoubleFunction<Quota>>of(TierOverrides::computeRate, TierOverrides::getBurstCapacity)) {
            boolean raisesBase = metric.applyAsDouble(applyNewOverride.apply(baseQuota))
                    > Math.min(
                            metric.applyAsDouble(baseQuota),
                            metric.applyAsDouble(applyCurrentOverrides.apply(baseQuota)));
            if (raisesBase
                    && metric.applyAsDouble(applyNewOverride.apply(tierQuota))
                            < metric.applyAsDouble(applyCurrentOverrides.apply(tierQuota))) {
                throw new InvalidLimitException(
                        "allTiers",
                        "is missing, and this would raise the base quota but lower the tier '" + tierQuota.getTier()
                                + "'",
                        "Send allTiers: false to keep the declared quotas of the tiers,"
                                + " or allTiers: true to apply the override to the tiers too");
            }
        }
    }

    private static double getBurstCapacity(Quota quota) {
        return quota.getCapacity();
    }

    private static double computeRate(Quota quota) {
        return (double) quota.limit() / quota.window().nanos();
    }

    /**
     * Creates a child override. Its {@code updatedAt} is 1 ms before that of the parent and of every explicit override
     * of the tier, so explicit overrides take precedence.
     */
    private static Policy createChildOverride(
            Policy parentPolicy,
            Quota tierQuota,
            QuotaOverride.QuotaPatch quotaPatch,
            List<Policy> existingPolicies,
            Supplier<String> idGenerator) {
        Instant timestamp = Stream.concat(
                        existingPolicies.stream()
                                .filter(policy -> policy.metadata().parentId() == null),
                        Stream.of(parentPolicy))
                .map(policy -> policy.metadata().updatedAt())
                .min(Comparator.naturalOrder())
                .orElseThrow()
                .minusMillis(1);
        return new Policy(
                parentPolicy.limitName(),
                PolicyScope.ofTier(tierQuota.getTier()),
                quotaPatch,
                parentPolicy.actions(),
                null,
                parentPolicy.expiresAt(),
                null,
                new Policy.Metadata(
                        idGenerator.get(),
                        timestamp,
                        timestamp,
                        parentPolicy.metadata().updatedBy(),
                        null,
                        parentPolicy.getId(),
                        parentPolicy.metadata().keyPrefix(),
                        null));
    }

    private List<Quota> getAffectedTiers(Policy parentPolicy) {
        Limit limit = parentPolicy.scope().isAllCallers() ? limits.findLimit(parentPolicy.limitName()) : null;
        return limit == null
                ? List.of()
                : List.copyOf(limit.getDefinition().tiers().values());
    }

    private Stream<Policy> streamTierPolicies(Policy parentPolicy, Quota tierQuota) {
        return registry.findPoliciesInScope(parentPolicy.limitName(), PolicyScope.ofTier(tierQuota.getTier())).stream();
    }
}

package io.ratelimit.internal.policy;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.adapter.http.route.PathLimits;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.PolicyScope;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.internal.policy.repository.Repository;
import io.ratelimit.internal.policy.sync.PolicySynchronizer;
import io.ratelimit.internal.policy.sync.RepositoryStatus;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Creates, replaces and deletes policies. Each write calls its {@code draftBuilder} after this instance has read all
 * earlier writes, and calls it again if a concurrent write commits first, so concurrent updates are not lost. A write
 * throws {@link InvalidLimitException} for invalid input, and {@link ManagementException} for other failures.
 */
public final class PolicyService implements AutoCloseable {
    public static final int MAX_POLICIES = 100_000;

    /** The maximum number of limits that are created at run time. It bounds the cardinality of per-limit metrics. */
    private static final int MAX_RUN_TIME_LIMITS = 1000;

    private static final Logger log = LoggerFactory.getLogger(PolicyService.class);
    private static final int MAX_POLICIES_LOGGED_AT_STARTUP = 20;

    private final Repository repository;
    private final LimitRegistry limits;
    private final Ticker ticker;
    private final PolicyRegistry registry;
    private final PolicyFactory factory;
    private final PolicySynchronizer synchronizer;
    private final TierOverrides tierOverrides;

    /**
     * Creates the service. If {@code pathLimits} is null, as in a non-web application, policies on path patterns limit
     * no requests on this instance.
     */
    public PolicyService(
            Repository repository,
            LimitRegistry limits,
            @Nullable PathLimits pathLimits,
            Ticker ticker,
            boolean enabled) {
        this.repository = repository;
        this.limits = limits;
        this.ticker = ticker;
        registry = new PolicyRegistry(limits, pathLimits, ticker, enabled, repository.getApplicationScope());
        tierOverrides = new TierOverrides(limits, registry, ticker);
        factory = new PolicyFactory(limits, registry, pathLimits, ticker);
        synchronizer = new PolicySynchronizer(repository, registry, limits, ticker);
    }

    /** Applies the stored policies, and starts polling the repository for changes. */
    public void start() {
        synchronizer.start();
        if (!registry.isEnabled()) {
            log.warn(
                    "ratelimit.policies.enabled is false, so no run-time policy applies: stored={}",
                    registry.getPolicyCount());
            return;
        }
        validateKeySecrets();
        registry.streamPoliciesAfter("").limit(MAX_POLICIES_LOGGED_AT_STARTUP).forEach(policy -> {
            Map<String, Object> loggedFields = Json.merge(policy.toView());
            loggedFields.remove("bucketId");
            log.info("A run-time policy is active: policy={}", Json.write(loggedFields));
        });
        if (registry.getPolicyCount() > MAX_POLICIES_LOGGED_AT_STARTUP) {
            log.info(
                    "More run-time policies are active: count={}",
                    registry.getPolicyCount() - MAX_POLICIES_LOGGED_AT_STARTUP);
        }
    }

    private void validateKeySecrets() {
        List<String> unresolvablePolicyIds =
                registry.streamPoliciesWithUnknownSecret().map(Policy::getId).toList();
        if (!unresolvablePolicyIds.isEmpty()) {
            throw new InvalidLimitException(
                    "ratelimit.key-secret",
                    "has changed, so " + unresolvablePolicyIds.size() + " stored overrides would be lost, such as "
                            + unresolvablePolicyIds.getFirst(),
                    "Add the old secret to ratelimit.previous-key-secrets. If that secret is lost, start with"
                            + " ratelimit.policies.enabled=false and delete the overrides");
        }
    }

    /** Runs {@code change}, which modifies the declared limits, and then reapplies the policies to those limits. */
    public void updateDeclaredLimits(Runnable change) {
        synchronizer.runWithLock(() -> {
            change.run();
            registry.reapplyPolicies();
        });
    }

    /** Reads the repository now, without waiting for the next poll. */
    public void refreshPolicies() {
        synchronizer.pollRepository();
    }

    /**
     * Stops all background work on the repository until {@link #resumePolling} is called. Waits up to 10 seconds for a
     * running poll, and then interrupts it. Policies remain effective, and writes still work. Does nothing if polling
     * is already paused.
     */
    public void pausePolling() {
        synchronizer.pausePolling();
    }

    /** Resumes polling, starting with an immediate poll. Does nothing unless polling is paused. */
    public void resumePolling() {
        synchronizer.resumePolling();
    }

    public PolicyRegistry getRegistry() {
        return registry;
    }

    public PolicyHistory getHistory() {
        return new PolicyHistory(this, synchronizer, limits, ticker);
    }

    Policy writeChangeSet(Actor actor, Supplier<PolicySynchronizer.ChangeSet> changeSetSupplier) {
        return synchronizer.writeChangeSet(actor, changeSetSupplier);
    }

    public RepositoryStatus getStatus() {
        return synchronizer.getStatus();
    }

    /**
     * Returns the fields of {@code response}, and adds a {@code note} field if policies are disabled or the repository
     * is not durable.
     */
    public Map<String, Object> addResponseNote(Object response) {
        if (!registry.isEnabled()) {
            return Json.merge(
                    response,
                    Map.of("note", "No policy applies on this instance while ratelimit.policies.enabled is false"));
        }
        String durabilityWarning = repository.getDurabilityWarning();
        return Json.merge(response, durabilityWarning == null ? Map.of() : Map.of("note", durabilityWarning));
    }

    /** Returns the policy with {@code id}. An entry of a list is addressed by its text, and is not found by its id. */
    public Policy getPolicy(String id) {
        Policy policy = registry.findPolicy(id);
        if (policy == null || policy.isListEntry()) {
            throw new ManagementException(ManagementException.Reason.NOT_FOUND, "id", "No policy has that id.");
        }
        return policy;
    }

    /** Builds and validates a draft without storing it. */
    public Policy validateDraft(Function<PolicyFactory, Policy> draftBuilder) {
        return draftBuilder.apply(factory);
    }

    public Policy createPolicy(Actor actor, Function<PolicyFactory, Policy> draftBuilder) {
        return writeChangeSet(actor, () -> {
            Policy policy = draftBuilder.apply(factory);
            Policy conflictingPolicy = findConflictingPolicy(policy);
            if (conflictingPolicy != null && registry.isEnabled()) {
                throw createConflictException(conflictingPolicy);
            }
            return buildSaveChangeSet(actor, policy, null, List.of());
        });
    }

    public Policy replacePolicy(Actor actor, String id, Function<PolicyFactory, Policy> draftBuilder) {
        return writeChangeSet(actor, () -> {
            Policy previousPolicy = getPolicy(id);
            Policy newPolicy = draftBuilder.apply(factory);
            return buildSaveChangeSet(
                    actor,
                    newPolicy,
                    previousPolicy,
                    newPolicy.limitName().equals(previousPolicy.limitName())
                            ? List.of()
                            : synchronizer.collectWithDependents(List.of(previousPolicy)));
        });
    }

    /**
     * Creates a policy, or replaces the policy that has the same limit, scope and layer as the draft. Also deletes the
     * scope's policies in higher layers, such as a temporary override that would shadow a permanent draft.
     *
     * @param mergeWithExisting whether a permanent draft inherits the quota fields that it omits from the existing
     *     policy. A temporary draft never inherits fields, because its TTL would then apply to values that the operator
     *     did not send.
     */
    public Policy upsertPolicy(Actor actor, boolean mergeWithExisting, Function<PolicyFactory, Policy> draftBuilder) {
        return writeChangeSet(actor, () -> {
            Policy policy = draftBuilder.apply(factory);
            Policy previousPolicy = findConflictingPolicy(policy);
            List<Policy> shadowingPolicies = registry.findPoliciesInScope(policy.limitName(), policy.scope()).stream()
                    .filter(candidate -> candidate.getLayer().compareTo(policy.getLayer()) > 0)
                    .toList();
            boolean shouldMerge = mergeWithExisting && policy.expiresAt() == null;
            Policy mergedPolicy = shouldMerge && previousPolicy != null ? previousPolicy.withUpdate(policy) : policy;
            // Replacing a shared policy would remove it from the other applications, so the new policy is added with a
            // higher precedence instead.
            boolean shouldReplace = previousPolicy != null && !registry.isSharedWithOtherApplications(previousPolicy);
            return buildSaveChangeSet(actor, mergedPolicy, shouldReplace ? previousPolicy : null, shadowingPolicies);
        });
    }

    public Policy deletePolicy(Actor actor, String id) {
        return writeChangeSet(actor, () -> buildDeleteChangeSet(List.of(getPolicy(id))));
    }

    /**
     * Deletes the overrides in {@code scopes}, and the limit's definition if {@code includeDefinition} is true. Returns
     * the deleted policy with the highest precedence in the last scope that has a match.
     */
    public Policy deletePoliciesInScopes(
            Actor actor, String limitName, List<PolicyScope> scopes, boolean includeDefinition) {
        return writeChangeSet(actor, () -> {
            List<Policy> matchingPolicies = scopes.stream()
                    .flatMap(scope -> registry.findPoliciesInScope(limitName, scope).stream())
                    .filter(policy -> includeDefinition || policy.getLayer() != Policy.Layer.DEFINITION)
                    .toList();
            if (matchingPolicies.isEmpty()) {
                throw new ManagementException(
                        ManagementException.Reason.NOT_FOUND, null, "'" + limitName + "' has no such run-time change.");
            }
            return buildDeleteChangeSet(matchingPolicies);
        });
    }

    PolicySynchronizer.ChangeSet buildDeleteChangeSet(List<Policy> policies) {
        return new PolicySynchronizer.ChangeSet(
                policies.getLast(),
                List.of(),
                List.copyOf(collectWithTierOverrides(synchronizer.collectWithDependents(policies).stream())));
    }

    private Set<Policy> collectWithTierOverrides(Stream<Policy> policies) {
        return policies.flatMap(policy -> Stream.concat(Stream.of(policy), tierOverrides.streamChildOverrides(policy)))
                .collect(Collectors.toCollection(LinkedHashSet::new));
    }

    /** Builds the change set that restores {@code previousPolicy} under its original id. */
    PolicySynchronizer.ChangeSet buildRestoreChangeSet(Actor actor, Policy previousPolicy) {
        return buildSaveChangeSet(
                actor,
                previousPolicy,
                requireNonNullElse(registry.findPolicy(previousPolicy.getId()), previousPolicy),
                List.of(),
                false);
    }

    /** Returns whether deleting {@code policies} would remove a run-time limit that still has other policies. */
    boolean hasDependentPolicies(List<Policy> policies) {
        return synchronizer.collectWithDependents(policies).size() > policies.size();
    }

    private PolicySynchronizer.ChangeSet buildSaveChangeSet(
            Actor actor, Policy draft, @Nullable Policy previousPolicy, List<Policy> supersededPolicies) {
        return buildSaveChangeSet(actor, draft, previousPolicy, supersededPolicies, true);
    }

    private PolicySynchronizer.ChangeSet buildSaveChangeSet(
            Actor actor,
            Policy draft,
            @Nullable Policy previousPolicy,
            List<Policy> supersededPolicies,
            boolean validateTierImpact) {
        if (!registry.isEnabled()) {
            throw new ManagementException(
                    ManagementException.Reason.CONFLICT,
                    null,
                    "ratelimit.policies.enabled is false, so policies can only be deleted.");
        }
        Policy conflictingPolicy = findConflictingPolicy(draft);
        if (conflictingPolicy != null
                && !conflictingPolicy.equals(previousPolicy)
                && !registry.isSharedWithOtherApplications(conflictingPolicy)) {
            throw createConflictException(conflictingPolicy);
        }
        if (previousPolicy == null && registry.getPolicyCount() >= MAX_POLICIES) {
            throw new ManagementException(
                    ManagementException.Reason.CONFLICT,
                    null,
                    "The maximum of " + MAX_POLICIES + " policies has been reached. Delete unused policies.");
        }
        if (!draft.isListEntry()
                && limits.findLimit(draft.limitName()) == null
                && limits.countRuntimeLimits() >= MAX_RUN_TIME_LIMITS) {
            throw new ManagementException(
                    ManagementException.Reason.CONFLICT,
                    "resource",
                    "The maximum of " + MAX_RUN_TIME_LIMITS
                            + " run-time limits has been reached. Delete unused limits.");
        }
        Instant now = Ticker.instant(ticker.now()).truncatedTo(ChronoUnit.MILLIS);
        Policy savedPolicy = draft.withMetadata(new Policy.Metadata(
                previousPolicy == null ? generatePolicyId(now) : previousPolicy.getId(),
                previousPolicy == null ? now : previousPolicy.metadata().createdAt(),
                computeUpdatedAt(now, draft, previousPolicy),
                actor.user(),
                resolveSecretId(draft),
                null,
                registry.getKeyPrefix(),
                draft.metadata().reason()));
        Stream<Policy> shadowingTierOverrides = registry.findPoliciesInScope(draft.limitName(), draft.scope()).stream()
                .filter(candidate -> candidate.metadata().parentId() != null
                        && candidate.getLayer().compareTo(draft.getLayer()) > 0);
        Set<Policy> deletedPolicies = collectWithTierOverrides(
                Stream.of(supersededPolicies.stream(), Stream.ofNullable(previousPolicy), shadowingTierOverrides)
                        .flatMap(policyStream -> policyStream));
        deletedPolicies.remove(previousPolicy);
        List<Policy> childOverrides = tierOverrides.buildChildOverrides(
                savedPolicy, deletedPolicies, () -> generatePolicyId(now), validateTierImpact);
        return new PolicySynchronizer.ChangeSet(
                savedPolicy,
                Stream.concat(Stream.of(savedPolicy), childOverrides.stream()).toList(),
                List.copyOf(deletedPolicies));
    }

    private static ManagementException createConflictException(Policy conflictingPolicy) {
        return new ManagementException(
                ManagementException.Reason.CONFLICT,
                "resource",
                "Policy " + conflictingPolicy.getId()
                        + " already exists for this resource and user. Replace that policy.");
    }

    /**
     * Returns the {@code updatedAt} of a saved policy. For a replacement that expires, the result never equals
     * {@code createdAt}, because {@link RetentionResolver} treats equal timestamps as proof that the policy had no
     * earlier version.
     */
    private static Instant computeUpdatedAt(Instant now, Policy draft, @Nullable Policy previousPolicy) {
        boolean collidesWithCreatedAt = previousPolicy != null
                && draft.expiresAt() != null
                && now.equals(previousPolicy.metadata().createdAt());
        return collidesWithCreatedAt ? now.plusMillis(1) : now;
    }

    /**
     * Returns the id of the key secret from which the draft's bucket id was computed. If the bucket already has an
     * override, the bucket id may come from a previous secret, so that override's {@code secretId} is retained.
     */
    private @Nullable String resolveSecretId(Policy draft) {
        if (!draft.scope().hasBucketIdOnly() || !draft.getId().isEmpty()) {
            return draft.metadata().secretId();
        }
        List<Policy> existingPolicies = registry.findPoliciesInScope(draft.limitName(), draft.scope());
        return existingPolicies.isEmpty()
                ? limits.getIdGenerator().getSecretId()
                : existingPolicies.getFirst().metadata().secretId();
    }

    @Nullable
    Policy findConflictingPolicy(Policy draft) {
        return registry.findPoliciesInScope(draft.limitName(), draft.scope()).stream()
                .filter(policy -> policy.getLayer() == draft.getLayer()
                        && policy.metadata().parentId() == null)
                .reduce((first, second) -> second)
                .orElse(null);
    }

    /** Generates a version 7 UUID, so that policy ids sort by creation time. */
    private static String generatePolicyId(Instant now) {
        UUID randomUuid = UUID.randomUUID();
        return new UUID(
                        (now.toEpochMilli() << 16) | 0x7000 | (randomUuid.getMostSignificantBits() & 0xFFF),
                        randomUuid.getLeastSignificantBits())
                .toString();
    }

    @Override
    public void close() {
        synchronizer.close();
    }
}

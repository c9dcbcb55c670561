package io.ratelimit.internal.policy;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.BucketReset;
import io.ratelimit.internal.policy.model.ManagementException;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.StoredPolicy;
import io.ratelimit.internal.policy.registry.ChangeLog;
import io.ratelimit.internal.policy.registry.PolicyRegistry;
import io.ratelimit.internal.policy.sync.PolicySynchronizer;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Lists the history of run-time changes, and undoes a change if its policies have not been modified since. */
public final class PolicyHistory {
    /**
     * A change, as the management API returns it.
     *
     * @param omitted the number of deleted policies that are missing from {@code before}, or null if there are none. An
     *     undo does not restore these policies.
     */
    public record View(
            String id,
            Instant at,
            String by,
            @Nullable String reason,
            String resource,
            List<Object> before,
            List<Object> after,
            @Nullable Long omitted,
            @Nullable BucketReset reset,
            boolean canUndo)
            implements Json.Value {}

    /** A change, with its policies parsed. */
    private record ParsedChange(ChangeLog.Change storedChange, List<Policy> before, List<Policy> after) {
        Policy getPrimaryPolicy() {
            return (after.isEmpty() ? before : after).getFirst();
        }

        String getResource() {
            return storedChange.reset() != null
                    ? storedChange.reset().resource()
                    : getPrimaryPolicy().limitName();
        }

        boolean matchesResource(@Nullable String resource) {
            return resource == null
                    || (storedChange.reset() != null
                            ? !AccessLists.isListName(resource)
                                    && Names.canonicalizeName(resource).equals(Names.canonicalizeName(getResource()))
                            : getPrimaryPolicy().matchesResource(resource));
        }
    }

    private final PolicyService policyService;
    private final PolicySynchronizer synchronizer;
    private final PolicyRegistry registry;
    private final LimitRegistry limits;
    private final Ticker ticker;

    PolicyHistory(PolicyService policyService, PolicySynchronizer synchronizer, LimitRegistry limits, Ticker ticker) {
        this.synchronizer = synchronizer;
        this.policyService = policyService;
        this.registry = policyService.getRegistry();
        this.limits = limits;
        this.ticker = ticker;
    }

    /**
     * Returns the changes, newest first.
     *
     * @param resource the limit name or path pattern to filter by, or null for all changes
     * @param viewMapper converts each policy to its representation in the response
     */
    public Stream<View> streamChanges(@Nullable String resource, Function<Policy, Object> viewMapper) {
        return registry.getChangeLog()
                .streamChangesNewestFirst()
                .flatMap(this::parseChange)
                .filter(change -> change.matchesResource(resource))
                .map(change -> new View(
                        Long.toString(change.storedChange().number()),
                        change.storedChange().at(),
                        change.storedChange().by(),
                        change.storedChange().reason(),
                        change.getResource(),
                        change.before().stream().map(viewMapper).toList(),
                        change.after().stream().map(viewMapper).toList(),
                        change.storedChange().omitted() == 0
                                ? null
                                : change.storedChange().omitted(),
                        change.storedChange().reset(),
                        findUndoConflict(change) == null));
    }

    /**
     * Records a completed bucket reset in the history. Returns a map with a {@code historyNote} field if the repository
     * could not store the record, and otherwise an empty map.
     */
    public Map<String, Object> recordReset(Actor actor, BucketReset reset) {
        try {
            synchronizer.recordReset(actor, reset);
            return Map.of();
        } catch (ManagementException e) {
            return Map.of(
                    "historyNote", "The repository is unavailable, so this reset may be missing from the history");
        }
    }

    private Stream<ParsedChange> parseChange(ChangeLog.Change change) {
        Function<List<String>, List<Policy>> readPolicies = bodies -> bodies.stream()
                .map(body -> StoredPolicy.deserializePolicy(body, limits))
                .toList();
        try {
            return Stream.of(new ParsedChange(
                            change, readPolicies.apply(change.before()), readPolicies.apply(change.after())))
                    .filter(parsedChange -> !parsedChange.before().isEmpty()
                            || !parsedChange.after().isEmpty()
                            || change.reset() != null);
        } catch (InvalidLimitException e) {
            return Stream.empty();
        }
    }

    /**
     * Restores the policies that the change {@code changeId} replaced or deleted, and deletes the policies that it
     * created. The undo is recorded as a new change. Returns one of the affected policies.
     *
     * @param restoreValidator throws if a policy must not be restored
     */
    public Policy undoChange(
            Actor actor, String changeId, @Nullable String resource, Consumer<Policy> restoreValidator) {
        return policyService.writeChangeSet(actor, () -> {
            ParsedChange change = Stream.ofNullable(
                            changeId.matches("\\d{1,18}")
                                    ? registry.getChangeLog().findChange(Long.parseLong(changeId))
                                    : null)
                    .flatMap(this::parseChange)
                    .filter(candidate -> candidate.matchesResource(resource))
                    .findAny()
                    .orElseThrow(() -> new ManagementException(
                            ManagementException.Reason.NOT_FOUND, "change", "The history has no such change."));
            String conflictMessage = findUndoConflict(change);
            if (conflictMessage != null) {
                throw new ManagementException(ManagementException.Reason.CONFLICT, "change", conflictMessage);
            }
            filterUnexpired(change.before()).forEach(restoreValidator);
            return buildUndoChangeSet(actor, change);
        });
    }

    private PolicySynchronizer.ChangeSet buildUndoChangeSet(Actor actor, ParsedChange change) {
        List<Policy> policiesToRestore = filterUnexpired(change.before());
        List<Policy> createdPolicies = filterUnexpired(change.after()).stream()
                .filter(policy -> !containsPolicyId(policiesToRestore, policy))
                .map(policy -> registry.findPolicy(policy.getId()))
                .filter(Objects::nonNull)
                .toList();
        List<PolicySynchronizer.ChangeSet> changeSets = new ArrayList<>();
        policiesToRestore.forEach(
                previousPolicy -> changeSets.add(policyService.buildRestoreChangeSet(actor, previousPolicy)));
        if (!createdPolicies.isEmpty()) {
            changeSets.add(policyService.buildDeleteChangeSet(createdPolicies));
        }
        List<Policy> savedPolicies = changeSets.stream()
                .flatMap(changeSet -> changeSet.savedPolicies().stream())
                .toList();
        return new PolicySynchronizer.ChangeSet(
                changeSets.getFirst().responsePolicy(),
                savedPolicies,
                changeSets.stream()
                        .flatMap(changeSet -> changeSet.deletedPolicies().stream())
                        .filter(policy -> !containsPolicyId(savedPolicies, policy))
                        .distinct()
                        .toList());
    }

    /** Returns a message that explains why {@code change} cannot be undone, or null if it can be undone. */
    private @Nullable String findUndoConflict(ParsedChange change) {
        if (change.storedChange().reset() != null) {
            return "A reset cannot be undone.";
        }
        boolean policiesUnchanged = filterUnexpired(change.after()).stream().allMatch(this::matchesCurrentPolicy)
                && change.before().stream()
                        .allMatch(previousPolicy -> registry.findPolicy(previousPolicy.getId()) == null
                                || containsPolicyId(filterUnexpired(change.after()), previousPolicy));
        if (!policiesUnchanged) {
            return "A later change modified the same policies. Undo the later change first.";
        }
        List<Policy> policiesToRestore = filterUnexpired(change.before());
        List<Policy> policiesToDelete = filterUnexpired(change.after()).stream()
                .filter(currentPolicy -> policiesToRestore.stream()
                        .noneMatch(previousPolicy -> previousPolicy.getId().equals(currentPolicy.getId())
                                && previousPolicy.limitName().equals(currentPolicy.limitName())))
                .map(currentPolicy -> registry.findPolicy(currentPolicy.getId()))
                .filter(Objects::nonNull)
                .toList();
        if (policiesToRestore.isEmpty() && policiesToDelete.isEmpty()) {
            return "The policies of this change have expired.";
        }
        if (policyService.hasDependentPolicies(policiesToDelete)) {
            return "The limit that this change created has other policies, which would also be deleted."
                    + " Delete those policies first.";
        }
        return policiesToRestore.stream()
                .map(previousPolicy -> findRestoreConflict(previousPolicy, change))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
    }

    private @Nullable String findRestoreConflict(Policy previousPolicy, ParsedChange change) {
        Policy conflictingPolicy = policyService.findConflictingPolicy(previousPolicy);
        if (conflictingPolicy != null && !containsPolicyId(change.after(), conflictingPolicy)) {
            return "Policy " + conflictingPolicy.getId() + " conflicts with a policy that this change deleted.";
        }
        if (!previousPolicy.isListEntry()
                && limits.findLimit(previousPolicy.limitName()) == null
                && filterUnexpired(change.before()).stream().noneMatch(candidate -> candidate.definition() != null)) {
            return "The limit '" + previousPolicy.limitName() + "' no longer exists.";
        }
        return registry.hasUnknownSecret(previousPolicy)
                ? "The override was created with a key secret that is not configured on this instance."
                : null;
    }

    /**
     * Returns whether {@code policy} equals the current policy with the same id. Metadata is ignored, because undoing a
     * later change restores a policy with a new {@code updatedAt} and {@code updatedBy}.
     */
    private boolean matchesCurrentPolicy(Policy policy) {
        Policy currentPolicy = registry.findPolicy(policy.getId());
        return currentPolicy != null
                && currentPolicy.withMetadata(policy.metadata()).equals(policy);
    }

    private List<Policy> filterUnexpired(List<Policy> policies) {
        Instant now = Ticker.instant(ticker.now());
        return policies.stream().filter(policy -> !policy.isExpired(now)).toList();
    }

    private static boolean containsPolicyId(List<Policy> policies, Policy policy) {
        return policies.stream().anyMatch(candidate -> candidate.getId().equals(policy.getId()));
    }
}

package io.ratelimit.internal.policy.registry;

import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.BucketReset;
import io.ratelimit.internal.policy.model.Policy;
import io.ratelimit.internal.policy.model.StoredPolicy;
import io.ratelimit.internal.policy.replication.EntryIndex;
import io.ratelimit.internal.policy.replication.PackedEntry;
import io.ratelimit.internal.policy.replication.Replica;
import io.ratelimit.internal.policy.repository.Entry;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JacksonException;

/**
 * The latest run-time changes, which are stored in the repository with the policies. Each change is stored as a
 * tombstone with an id that no policy has. Every release retains such a tombstone for 30 days, and a release without a
 * change history otherwise ignores it.
 */
public final class ChangeLog {
    /** The capacity of the log. Entry ids are change numbers modulo this value, so a new change replaces the oldest. */
    static final int MAX_CHANGES = 1000;

    private static final String ID_PREFIX = "change-";

    /** The maximum length of a change's JSON, which must fit the {@code body} column of the SQL repository. */
    private static final int MAX_BODY_LENGTH = 7900;

    private static final int MAX_POLICIES_PER_CHANGE = 10;

    /**
     * One recorded change. {@code before} and {@code after} contain policies as {@link StoredPolicy} serializes them.
     *
     * @param omitted the number of replaced or deleted policies that did not fit in {@code before}
     * @param reset the details of a bucket reset, which changes no policy; null for a policy change
     */
    public record Change(
            long number,
            Instant at,
            String by,
            @Nullable String reason,
            List<String> before,
            List<String> after,
            long omitted,
            @Nullable BucketReset reset)
            implements Json.Value {}

    private final EntryIndex entries;
    private final String idSuffix;
    private volatile long lastChangeNumber;

    /**
     * Creates the log. {@code idSuffix} is appended to the ids of this application's changes. A change whose id has no
     * suffix is visible to every application.
     */
    ChangeLog(EntryIndex entries, String idSuffix) {
        this.idSuffix = idSuffix;
        this.entries = entries;
    }

    public static boolean isChangeId(String id) {
        return id.startsWith(ID_PREFIX);
    }

    void updateLastChangeNumber(PackedEntry entry, String body) {
        Change change = isChangeId(entry.getId()) ? parseChange(body) : null;
        if (change != null && getVisibleIds(change.number()).anyMatch(entry.getId()::equals)) {
            lastChangeNumber = Math.max(lastChangeNumber, change.number());
        }
    }

    private Stream<String> getVisibleIds(long changeNumber) {
        return Stream.of(ID_PREFIX + changeNumber % MAX_CHANGES + idSuffix, ID_PREFIX + changeNumber % MAX_CHANGES);
    }

    private static @Nullable Change parseChange(String body) {
        try {
            return Json.read(body, Change.class);
        } catch (JacksonException e) {
            return null;
        }
    }

    /**
     * Creates the entry that records a policy change. Child tier overrides are omitted, because restoring their parent
     * recreates them.
     */
    public Entry createChangeEntry(
            Replica replica, Actor actor, Instant now, List<Policy> policiesBefore, List<Policy> policiesAfter) {
        long replacedCount = policiesBefore.stream()
                .filter(policy -> policy.metadata().parentId() == null)
                .count();
        List<String> serializedBefore = serializePolicies(policiesBefore);
        List<String> serializedAfter = serializePolicies(policiesAfter);
        while (true) {
            String body = Json.write(new Change(
                    lastChangeNumber + 1,
                    now,
                    actor.user(),
                    actor.reason(),
                    serializedBefore,
                    serializedAfter,
                    replacedCount - serializedBefore.size(),
                    null));
            List<String> policiesToTruncate = serializedBefore.isEmpty() ? serializedAfter : serializedBefore;
            if (body.length() <= MAX_BODY_LENGTH || policiesToTruncate.isEmpty()) {
                return createEntry(replica, body);
            }
            policiesToTruncate.removeLast();
        }
    }

    public Entry createResetEntry(Replica replica, Actor actor, Instant now, BucketReset reset) {
        return createEntry(
                replica,
                Json.write(new Change(
                        lastChangeNumber + 1, now, actor.user(), actor.reason(), List.of(), List.of(), 0, reset)));
    }

    private Entry createEntry(Replica replica, String body) {
        return replica.createNextVersion(
                ID_PREFIX + (lastChangeNumber + 1) % MAX_CHANGES + idSuffix, Entry.Kind.DELETED, body);
    }

    private static List<String> serializePolicies(List<Policy> policies) {
        return policies.stream()
                .filter(policy -> policy.metadata().parentId() == null)
                .limit(MAX_POLICIES_PER_CHANGE)
                .map(policy -> StoredPolicy.serializePolicy(policy, null, null))
                .collect(Collectors.toCollection(ArrayList::new));
    }

    public @Nullable Change findChange(long changeNumber) {
        return getVisibleIds(changeNumber)
                .map(entries::findEntry)
                .filter(Objects::nonNull)
                .map(entry -> parseChange(entry.toEntry().body()))
                .filter(change -> change != null && change.number() == changeNumber)
                .findFirst()
                .orElse(null);
    }

    public Stream<Change> streamChangesNewestFirst() {
        long newestNumber = lastChangeNumber;
        return LongStream.range(0, Math.min(newestNumber, MAX_CHANGES))
                .mapToObj(offset -> findChange(newestNumber - offset))
                .filter(Objects::nonNull);
    }
}

package io.ratelimit.internal.policy.sync;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.policy.model.PolicyInput;
import io.ratelimit.internal.policy.registry.ChangeLog;
import io.ratelimit.internal.policy.repository.Entry;
import io.ratelimit.internal.policy.repository.Retention;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * Computes the {@link Retention} of each entry. A tombstone prevents a deleted policy from being restored. An expired
 * policy that had only one version has no effect even if it is restored, so that policy and its tombstone are discarded
 * soon after expiry. Any other tombstone in a shared repository is retained for 30 days.
 *
 * @param repositoryShared whether another instance could restore a deleted policy
 */
record RetentionResolver(boolean repositoryShared) {
    /**
     * The time that every instance is given to read a tombstone. An instance that misses it must read the whole log.
     */
    private static final long DELETE_PROPAGATION_MILLIS = 60_000;

    Retention resolveRetention(Entry entry) {
        if (ChangeLog.isChangeId(entry.id())) {
            return Retention.getDefaultRetention(entry);
        }
        if (entry.kind() == Entry.Kind.DELETED && !repositoryShared) {
            return new Retention(0, 0);
        }
        if (entry.kind() == Entry.Kind.RECEIPT || !entry.body().contains("\"expiresAt\"")) {
            return Retention.getDefaultRetention(entry);
        }
        try {
            Map<?, ?> fields = PolicyInput.parseJsonObject(entry.body());
            return fields.get("expiresAt") instanceof String expiresAtText
                    ? computeExpiringRetention(
                            entry, parseEpochMillis(expiresAtText), repositoryShared && isDeletableOnExpiry(fields))
                    : Retention.getDefaultRetention(entry);
        } catch (InvalidLimitException e) {
            return Retention.getDefaultRetention(entry);
        }
    }

    private static Retention computeExpiringRetention(Entry entry, long expiresAtMillis, boolean deletableOnExpiry) {
        if (entry.kind() == Entry.Kind.POLICY) {
            return new Retention(deletableOnExpiry ? expiresAtMillis : Retention.NEVER, expiresAtMillis);
        }
        // A tombstone whose version is far in the future stays in memory until shortly before that time. Otherwise the
        // scan for expired tombstones would stall at its page.
        return deletableOnExpiry
                ? new Retention(
                        Math.max(expiresAtMillis, entry.version() - DELETE_PROPAGATION_MILLIS),
                        Math.max(expiresAtMillis, entry.version()) + DELETE_PROPAGATION_MILLIS)
                : Retention.getDefaultRetention(entry);
    }

    /**
     * Returns whether a policy can be discarded as soon as it expires. Returns false if the policy had an earlier
     * version, which may expire later, or if it defines a limit for all callers, whose overrides must be deleted with
     * it.
     */
    private static boolean isDeletableOnExpiry(Map<?, ?> fields) {
        boolean definesLimitForAllCallers = fields.get("keyType") != null
                && Stream.of("userKey", "bucketId", "tier").map(fields::get).allMatch(Objects::isNull);
        return !definesLimitForAllCallers
                && fields.get("createdAt") instanceof String createdAt
                && createdAt.equals(fields.get("updatedAt"));
    }

    /** Parses {@code timestamp} into milliseconds since the epoch, rounded up. */
    private static long parseEpochMillis(String timestamp) {
        return new ConfigValue(timestamp, "expiresAt")
                .parseInstant()
                .plusNanos(999_999)
                .toEpochMilli();
    }
}

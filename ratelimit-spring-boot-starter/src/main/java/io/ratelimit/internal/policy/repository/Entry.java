package io.ratelimit.internal.policy.repository;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * One version of a record in the repository. If two entries have the same id, the entry with the higher version is
 * current, regardless of the order in which they are read.
 *
 * @param version a time in milliseconds since the epoch, which is greater than the version of the replaced entry
 * @param body the record as JSON
 */
public record Entry(String id, Kind kind, long version, String body) {
    public enum Kind {
        POLICY(Long.MAX_VALUE),
        /** A tombstone. It prevents an instance that missed the deletion from restoring the policy. */
        DELETED(Duration.ofDays(30).toMillis()),
        /** The stored response to a write that had an idempotency key. */
        RECEIPT(Duration.ofMinutes(5).toMillis());

        private final long ttlMillis;

        Kind(long ttlMillis) {
            this.ttlMillis = ttlMillis;
        }
    }

    public boolean isExpired(long nowMillis) {
        return nowMillis >= getExpiresAtMillis();
    }

    long getExpiresAtMillis() {
        return version > Retention.NEVER - kind.ttlMillis || kind == Kind.POLICY
                ? Retention.NEVER
                : version + kind.ttlMillis;
    }

    /**
     * Returns whether this entry takes precedence over {@code other}. Writers that were partitioned from each other may
     * have chosen the same version. Such a tie is broken by kind (a tombstone supersedes a policy) and then by body, so
     * that every instance selects the same entry.
     */
    public boolean supersedes(@Nullable Entry other) {
        return other == null
                || version > other.version
                || (version == other.version
                        && (kind == other.kind ? body.compareTo(other.body) : kind.compareTo(other.kind)) > 0);
    }

    /** Returns this entry's contribution to {@link Repository.Head#digest}, which is 0 unless the entry is a policy. */
    public long computeDigest() {
        return kind == Kind.POLICY
                ? UUID.nameUUIDFromBytes((id + " " + version + " " + body).getBytes(UTF_8))
                        .getLeastSignificantBits()
                : 0;
    }
}

package io.ratelimit.internal.policy.repository;

/**
 * The retention deadlines of an entry, in milliseconds since the epoch.
 *
 * @param cachedUntilMillis the time from which no instance needs the entry in memory, because no version that it
 *     replaced could still apply
 * @param expiresAtMillis the time at which a policy expires, or at which any other entry may be removed from the
 *     repository
 */
public record Retention(long cachedUntilMillis, long expiresAtMillis) {
    public static final long NEVER = Long.MAX_VALUE;

    /** Returns the retention that follows from the TTL of the entry's {@link Entry.Kind}, regardless of its body. */
    public static Retention getDefaultRetention(Entry entry) {
        return new Retention(NEVER, entry.getExpiresAtMillis());
    }
}

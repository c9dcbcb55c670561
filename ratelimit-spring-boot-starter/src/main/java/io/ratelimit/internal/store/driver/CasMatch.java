package io.ratelimit.internal.store.driver;

/**
 * The condition that a stored value must satisfy for a compare-and-swap (CAS) to succeed, on a store that can evaluate
 * more than equality.
 */
public sealed interface CasMatch {
    CasMatch SAME_VERSION = new SameVersion();

    /** The bucket has the expected version. */
    record SameVersion() implements CasMatch {}

    /**
     * The bucket has the expected version, is absent, or is full by {@code time}. This condition applies when the new
     * state was computed from a full bucket.
     */
    record SameVersionOrFull(long time) implements CasMatch {}

    /** The value, which need not be a bucket, equals the expected bytes. */
    record SameBytes() implements CasMatch {}

    /** The key has no value. */
    record Absent() implements CasMatch {}
}

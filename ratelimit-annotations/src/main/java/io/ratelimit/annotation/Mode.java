package io.ratelimit.annotation;

/** Determines whether a limit is enforced, only monitored, or disabled. */
public enum Mode {
    /** Not set. The mode from another declaration of the same limit applies, or otherwise {@link #ENFORCE}. */
    DEFAULT,
    /** Counts calls, and rejects the calls that exceed the limit. */
    ENFORCE,
    /** Counts calls and reports the calls that exceed the limit, but rejects none and sends no quota headers. */
    SHADOW,
    /**
     * Counts calls beyond the limit and sends quota headers, but rejects only a key that an operator has blocked. It
     * requires a calendar window.
     */
    SOFT,
    /** Disables the limit, so that calls are not counted. */
    OFF
}

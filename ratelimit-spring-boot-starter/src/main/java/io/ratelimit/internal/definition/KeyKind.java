package io.ratelimit.internal.definition;

/** The type of value that a key identifies, as inferred from the key expression. */
public enum KeyKind {
    /** {@code ip}: the address, with IPv6 grouped by prefix. */
    IP,
    /** {@code address}: the exact client address. */
    ADDRESS,
    USER,
    CALLER,
    /** {@code all}, or any other constant. */
    GLOBAL,
    LIST,
    OTHER
}

package io.ratelimit.internal.store.jdbc;

/** Specifies when the limiter creates its tables. */
public enum SchemaInitialization {
    ALWAYS,
    EMBEDDED,
    NEVER
}

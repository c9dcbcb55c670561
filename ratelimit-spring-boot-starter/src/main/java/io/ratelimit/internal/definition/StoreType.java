package io.ratelimit.internal.definition;

/** The type of store that holds a limit's buckets. */
public enum StoreType {
    MEMORY,
    REDIS,
    JDBC,
    CUSTOM
}

package io.ratelimit.internal.admin;

import org.jspecify.annotations.Nullable;

/**
 * Identifies a limit and, optionally, one of its buckets or tiers. If {@code key}, {@code bucketId} and {@code tier}
 * are all null, the target is every caller of the limit.
 */
public record AdminTarget(
        String limitName,
        @Nullable String key,
        @Nullable String bucketId,
        @Nullable String tier) {}

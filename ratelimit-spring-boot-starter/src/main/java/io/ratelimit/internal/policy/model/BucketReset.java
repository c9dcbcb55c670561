package io.ratelimit.internal.policy.model;

import io.ratelimit.internal.platform.json.Json;
import org.jspecify.annotations.Nullable;

/**
 * An operator's reset of a bucket, as it is recorded in the change history.
 *
 * @param discarded the number of permits that were in use before the reset, or null if the usage was not read
 * @param unlock whether the reset unlocked an account for all client addresses
 */
public record BucketReset(
        String resource, String bucketId, @Nullable Long discarded, boolean unlock) implements Json.Value {}

package io.ratelimit.internal.policy.registry;

import io.ratelimit.internal.definition.override.QuotaOverride;
import io.ratelimit.internal.model.Window;
import java.util.HashMap;
import java.util.Map;

/** Deduplicates equal quota patches, windows and HTTP method sets among overrides, to save memory. Not thread-safe. */
final class Interner {
    private static final int MAX_CACHE_SIZE = 1024;

    private final Map<Object, Object> cache = new HashMap<>();

    QuotaOverride internOverride(QuotaOverride quotaOverride) {
        QuotaOverride.QuotaPatch quotaPatch = quotaOverride.patch();
        Window window = quotaPatch.window() == null ? null : internValue(quotaPatch.window());
        return new QuotaOverride(
                internValue(new QuotaOverride.QuotaPatch(
                        quotaPatch.limit(), window, quotaPatch.burst(), quotaPatch.mode())),
                internValue(quotaOverride.httpMethods()),
                quotaOverride.expiresAt());
    }

    @SuppressWarnings("unchecked")
    private <T> T internValue(T value) {
        if (cache.size() >= MAX_CACHE_SIZE) {
            cache.clear();
        }
        return (T) cache.computeIfAbsent(value, instance -> instance);
    }
}

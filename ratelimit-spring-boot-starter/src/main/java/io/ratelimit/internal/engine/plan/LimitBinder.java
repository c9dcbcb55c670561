package io.ratelimit.internal.engine.plan;

import io.ratelimit.internal.definition.LimitRegistry;

/** Binds configured limits to targets other than methods and paths, such as outbound hosts and logins. */
public interface LimitBinder {
    /**
     * Validates this binder's limits in {@code limitRegistry} and adds their bindings. The bindings take effect only if
     * {@code limitRegistry} is the application's registry, and not a validation registry.
     */
    void bindLimits(LimitRegistry limitRegistry);
}

package io.ratelimit.internal.startup;

import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.access.AccessEntry;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.engine.plan.LimitBinder;
import java.util.List;
import java.util.function.Supplier;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;
import org.springframework.util.StringUtils;

/** Loads {@code ratelimit.allowlist} and {@code ratelimit.denylist}, at startup and on a refresh. */
public record ConfiguredAccessLists(Environment environment, Supplier<ClientAddressResolver> addressResolver)
        implements LimitBinder {
    static final String ALLOWLIST_PROPERTY = "ratelimit.allowlist";
    static final String DENYLIST_PROPERTY = "ratelimit.denylist";

    @Override
    public void bindLimits(LimitRegistry limitRegistry) {
        AccessLists accessLists = limitRegistry.getAccessLists();
        accessLists.getList(AccessLists.ALLOWLIST).setConfiguredEntries(readEntries(ALLOWLIST_PROPERTY));
        accessLists.getList(AccessLists.DENYLIST).setConfiguredEntries(readEntries(DENYLIST_PROPERTY));
    }

    private List<AccessEntry> readEntries(String propertyName) {
        return Binder.get(environment).bind(propertyName, Bindable.listOf(String.class)).orElseGet(List::of).stream()
                .filter(StringUtils::hasText)
                .map(text -> parseEntry(
                        new ConfigValue(text, "An entry of " + propertyName), propertyName.equals(ALLOWLIST_PROPERTY)))
                .toList();
    }

    private AccessEntry parseEntry(ConfigValue value, boolean isAllowlist) {
        AccessEntry entry = AccessEntry.parse(value);
        if (isAllowlist && entry.block() != null) {
            addressResolver.get().requireVerifiableAddresses(value);
        }
        return entry;
    }
}

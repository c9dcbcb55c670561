package io.ratelimit.internal.definition;

import io.ratelimit.internal.config.ConfigValue;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The unvalidated attributes that one annotation or configuration entry declares for a limit. An omitted attribute is
 * absent from {@code values}.
 *
 * @param origin the name of the annotation or configuration entry in error messages
 */
public record Declaration(
        String name, String origin, Map<Attribute, ConfigValue> values, Map<String, ConfigValue> tiers, Route route) {

    /** The requests to which a limit applies. If {@code hosts} is not empty, these are outbound requests. */
    public record Route(
            List<ConfigValue> paths,
            List<ConfigValue> excludePaths,
            List<ConfigValue> methods,
            List<ConfigValue> hosts) {
        public static final Route NONE = new Route(List.of(), List.of(), List.of());

        public Route(List<ConfigValue> paths, List<ConfigValue> excludePaths, List<ConfigValue> methods) {
            this(paths, excludePaths, methods, List.of());
        }

        /** Returns {@code overridingRoute}, with this route's paths if it has neither paths nor hosts. */
        Route withOverrides(Route overridingRoute) {
            if (overridingRoute.equals(NONE)) {
                return this;
            }
            return overridingRoute.paths.isEmpty() && overridingRoute.hosts.isEmpty()
                    ? new Route(paths, overridingRoute.excludePaths, overridingRoute.methods, hosts)
                    : overridingRoute;
        }
    }

    public Declaration(String name, String origin, Map<Attribute, ConfigValue> values) {
        this(name, origin, values, Map.of(), Route.NONE);
    }

    public @Nullable ConfigValue getValue(Attribute attribute) {
        return values.get(attribute);
    }

    /**
     * Parses a literal with the parser from the {@link Attribute} table, whose result must be an instance of
     * {@code type}.
     */
    public <T> T parseValue(Attribute attribute, Class<T> type, T defaultValue) {
        return getValue(attribute, value -> type.cast(attribute.parseValue(value)), defaultValue);
    }

    public <T> T getValue(Attribute attribute, Function<ConfigValue, T> parser, T defaultValue) {
        ConfigValue configValue = getValue(attribute);
        return configValue == null ? defaultValue : parser.apply(configValue);
    }

    /** Returns this declaration with every value that {@code overridingDeclaration} sets replaced by that value. */
    public Declaration withOverrides(@Nullable Declaration overridingDeclaration) {
        if (overridingDeclaration == null) {
            return this;
        }
        Map<Attribute, ConfigValue> mergedValues = new EnumMap<>(Attribute.class);
        mergedValues.putAll(values);
        mergedValues.putAll(overridingDeclaration.values);
        return new Declaration(
                name,
                origin,
                mergedValues,
                overridingDeclaration.tiers.isEmpty() ? tiers : overridingDeclaration.tiers,
                route.withOverrides(overridingDeclaration.route));
    }
}

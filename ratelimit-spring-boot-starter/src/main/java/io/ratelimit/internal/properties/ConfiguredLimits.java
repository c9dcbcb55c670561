package io.ratelimit.internal.properties;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.Declaration;
import io.ratelimit.internal.definition.LimitRegistry;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;
import org.springframework.util.StringUtils;

/**
 * Reads the limit declarations under {@code ratelimit.limits}. Spring Boot's map binding is not used, because it
 * ignores empty and unknown values, and cannot determine where the limit name ends in a variable such as
 * {@code RATELIMIT_LIMITS_ORDER_API_MAX_WAIT}.
 */
public final class ConfiguredLimits implements LimitRegistry.DeclarationSource {

    private static final List<String> LIST_PROPERTIES =
            List.of("paths", "excludepaths", "methods", "hosts", "lockout", "thresholds");

    /** The attributes that can be written as a list. Their items are joined with commas. */
    private static final Set<Attribute> LIST_ATTRIBUTES = Set.of(Attribute.LOCKOUT, Attribute.THRESHOLDS);

    private static final Map<String, Attribute> ATTRIBUTES = Arrays.stream(Attribute.values())
            .collect(Collectors.toMap(attribute -> Names.canonicalizeName(attribute.name()), attribute -> attribute));

    /** Matches a comma that separates list items, but not a comma inside the braces of a path pattern. */
    private static final Pattern LIST_SEPARATOR = Pattern.compile(",(?![^{]*})");

    /** Limits that the starter itself declares. The application's configuration can override them. */
    public record BuiltInLimits(List<Declaration> limits) {}

    private final Environment environment;
    private final Map<String, Declaration> declarations = new TreeMap<>();

    public static ConfiguredLimits of(Environment environment, ObjectProvider<BuiltInLimits> builtInProvider) {
        GlobalPropertyValidator.validateGlobalProperties(environment);
        return new ConfiguredLimits(
                environment,
                builtInProvider.stream()
                        .flatMap(builtIn -> builtIn.limits().stream())
                        .toList());
    }

    private ConfiguredLimits(Environment environment, List<Declaration> builtInLimits) {
        this.environment = environment;
        Map<String, DeclarationBuilder> builders = new HashMap<>();
        for (RawProperty property : RawProperty.readAll(environment)) {
            if (property.isLimit()
                    && (property.segments().size() > 1
                            || !property.value().text().isEmpty())) {
                int nameEndIndex = findNameEndIndex(property);
                builders.computeIfAbsent(
                                property.joinCanonicalSegments(1, nameEndIndex), name -> new DeclarationBuilder())
                        .addProperty(property, nameEndIndex);
            }
        }
        builders.forEach((name, builder) -> declarations.put(name, builder.buildDeclaration()));
        builtInLimits.forEach(limit -> declarations.compute(
                Names.canonicalizeName(limit.name()),
                (name, configuredDeclaration) -> limit.withOverrides(configuredDeclaration)));
        removeSettingsOfDisabledOverloadLimit();
        declarations.values().forEach(ConfiguredLimits::validateRoute);
    }

    /** Lets one property turn the overload protection off, although other properties still customize its limit. */
    private void removeSettingsOfDisabledOverloadLimit() {
        if (!Binder.get(environment)
                .bind("ratelimit.overload.enabled", Boolean.class)
                .orElseGet(() -> true)) {
            declarations.computeIfPresent(
                    LimitRegistry.OVERLOAD,
                    (_, declaration) -> declaration.getValue(Attribute.ALGORITHM) == null
                                    && declaration.getValue(Attribute.WINDOW) == null
                            ? null
                            : declaration);
        }
    }

    private static void validateRoute(Declaration declaration) {
        Declaration.Route route = declaration.route();
        if (route.paths().isEmpty()
                && route.hosts().isEmpty()
                && (!route.equals(Declaration.Route.NONE) || declaration.getValue(Attribute.STAGE) != null)) {
            throw new InvalidLimitException(
                    declaration.origin(),
                    "has methods, exclude-paths or a stage, but no paths",
                    "Add paths, such as [/api/**]");
        }
    }

    /**
     * Returns the exclusive index of the segment at which the limit name ends in {@code property}. The name is the
     * shortest sequence of segments for which the remaining segments form a valid limit property.
     */
    private static int findNameEndIndex(RawProperty property) {
        int segmentCount = property.segments().size();
        for (int nameEndIndex = 2; nameEndIndex < segmentCount; nameEndIndex++) {
            if (ATTRIBUTES.containsKey(property.joinCanonicalSegments(nameEndIndex, segmentCount))
                    || LIST_PROPERTIES.contains(property.joinCanonicalSegments(
                            nameEndIndex, Math.max(nameEndIndex, property.countSegmentsBeforeIndex())))
                    || (nameEndIndex < segmentCount - 1
                            && property.joinCanonicalSegments(nameEndIndex, nameEndIndex + 1)
                                    .equals("tiers"))) {
                return nameEndIndex;
            }
        }
        throw new InvalidLimitException(
                property.value().origin(),
                "is not a property of a limit",
                "Write ratelimit.limits.<name>.<property>, with one of "
                        + RawProperty.listPropertyNames(LimitProperties.class));
    }

    @Override
    public List<Declaration> getDeclarations() {
        return List.copyOf(declarations.values());
    }

    @Override
    public @Nullable Declaration findDeclaration(String name) {
        return declarations.get(Names.canonicalizeName(name));
    }

    /**
     * Collects the properties of one limit. Each attribute and each list is read from the property source with the
     * highest precedence that sets it.
     */
    private final class DeclarationBuilder {

        private final Map<Attribute, ConfigValue> attributeValues = new EnumMap<>(Attribute.class);
        private final Map<String, ConfigValue> tiers = new HashMap<>();
        private final Map<String, List<RawProperty>> listProperties = new HashMap<>();
        private String name = "";

        void addProperty(RawProperty property, int nameEndIndex) {
            int segmentCount = property.segments().size();
            // The spelling of the name is part of the Redis keys, so an override must not change it.
            if (name.isEmpty() || !property.isEnvironmentVariable()) {
                name = String.join(
                        property.isEnvironmentVariable() ? "-" : ".",
                        property.segments().subList(1, nameEndIndex));
            }
            Attribute attribute = ATTRIBUTES.get(property.joinCanonicalSegments(nameEndIndex, segmentCount));
            if (attribute != null && !LIST_ATTRIBUTES.contains(attribute)) {
                attributeValues.computeIfAbsent(attribute, absentKey -> resolveValue(attribute, property.value()));
            } else if (property.joinCanonicalSegments(nameEndIndex, nameEndIndex + 1)
                    .equals("tiers")) {
                tiers.computeIfAbsent(
                        property.joinCanonicalSegments(nameEndIndex + 1, segmentCount),
                        absentKey -> property.value().resolvePlaceholders(environment));
            } else {
                List<RawProperty> items = listProperties.computeIfAbsent(
                        property.joinCanonicalSegments(nameEndIndex, property.countSegmentsBeforeIndex()),
                        absentKey -> new ArrayList<>());
                if (items.isEmpty() || items.getFirst().sourceRank() == property.sourceRank()) {
                    items.add(property);
                }
            }
        }

        /**
         * Resolves the placeholders in {@code value}. A mode of {@code false} is converted to {@code off}, because YAML
         * parses an unquoted {@code off} as a boolean.
         */
        private ConfigValue resolveValue(Attribute attribute, ConfigValue value) {
            return attribute == Attribute.MODE && value.text().equals("false")
                    ? new ConfigValue("off", value.origin())
                    : value.resolvePlaceholders(environment);
        }

        private List<ConfigValue> resolveList(String listName) {
            return listProperties.getOrDefault(listName, List.of()).stream()
                    .map(RawProperty::value)
                    .filter(value -> !((listName.equals("excludepaths") || listName.equals("thresholds"))
                            && value.text().isEmpty()))
                    .map(value -> value.resolvePlaceholders(environment))
                    .flatMap(value -> LIST_SEPARATOR
                            .splitAsStream(value.text())
                            .filter(StringUtils::hasText)
                            .map(item -> new ConfigValue(item, value.origin())))
                    .toList();
        }

        Declaration buildDeclaration() {
            String origin = "ratelimit.limits." + name;
            for (Attribute attribute : LIST_ATTRIBUTES) {
                String listName = attribute.toCamelCase();
                String listText =
                        resolveList(listName).stream().map(ConfigValue::text).collect(Collectors.joining(","));
                if (!listText.isEmpty()) {
                    attributeValues.put(attribute, new ConfigValue(listText, origin + "." + listName));
                }
            }
            Declaration.Route route = new Declaration.Route(
                    resolveList("paths"), resolveList("excludepaths"), resolveList("methods"), resolveList("hosts"));
            return new Declaration(
                    Names.validateName(new ConfigValue(name, "The name of " + origin)),
                    origin,
                    attributeValues,
                    tiers,
                    route);
        }
    }
}

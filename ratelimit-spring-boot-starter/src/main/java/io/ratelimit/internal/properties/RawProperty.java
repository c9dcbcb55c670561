package io.ratelimit.internal.properties;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.source.ConfigurationProperty;
import org.springframework.boot.context.properties.source.ConfigurationPropertyName;
import org.springframework.boot.context.properties.source.ConfigurationPropertySource;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.boot.context.properties.source.IterableConfigurationPropertySource;
import org.springframework.core.env.Environment;
import org.springframework.core.env.PropertySource;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.core.env.SystemEnvironmentPropertySource;

/**
 * One unbound property under {@code ratelimit}, as read from one property source.
 *
 * @param segments the elements of the property name after the prefix, in their original spelling
 * @param sourceRank the index of the property source, where 0 has the highest precedence
 */
public record RawProperty(
        List<String> segments,
        ConfigValue value,
        int sourceRank,
        boolean isEnvironmentVariable,
        boolean isSystemProperty) {

    private static final ConfigurationPropertyName PREFIX = ConfigurationPropertyName.of("ratelimit");

    /** Returns all properties under {@code ratelimit}, ordered from the highest precedence to the lowest. */
    static List<RawProperty> readAll(Environment environment) {
        List<RawProperty> properties = new ArrayList<>();
        int rank = 0;
        for (ConfigurationPropertySource source : ConfigurationPropertySources.get(environment)) {
            if (source instanceof IterableConfigurationPropertySource iterableSource) {
                for (ConfigurationPropertyName name : iterableSource.filter(PREFIX::isAncestorOf)) {
                    ConfigurationProperty property = source.getConfigurationProperty(name);
                    if (property != null) {
                        properties.add(of(name, property, rank, source.getUnderlyingSource()));
                    }
                }
            }
            rank++;
        }
        return properties;
    }

    private static RawProperty of(
            ConfigurationPropertyName name,
            ConfigurationProperty property,
            int rank,
            @Nullable Object underlyingSource) {
        boolean isEnvironmentSource = underlyingSource instanceof SystemEnvironmentPropertySource;
        List<String> segments = IntStream.range(1, name.getNumberOfElements())
                .mapToObj(i -> name.getElement(i, ConfigurationPropertyName.Form.ORIGINAL))
                .map(segment -> isEnvironmentSource ? segment.toLowerCase(Locale.ROOT) : segment)
                .toList();
        return new RawProperty(
                segments,
                new ConfigValue(property.getValue().toString(), "ratelimit." + String.join(".", segments)),
                rank,
                isEnvironmentSource,
                underlyingSource instanceof PropertySource<?> propertySource
                        && propertySource.getName().equals(StandardEnvironment.SYSTEM_PROPERTIES_PROPERTY_SOURCE_NAME));
    }

    boolean isLimit() {
        return Names.canonicalizeName(segments.getFirst()).equals("limits");
    }

    /**
     * Joins the segments from {@code fromIndex} (inclusive) to {@code toIndex} (exclusive) into the canonical form that
     * relaxed binding compares.
     */
    String joinCanonicalSegments(int fromIndex, int toIndex) {
        return Names.canonicalizeName(String.join("", segments.subList(fromIndex, toIndex)));
    }

    /** Returns the number of segments, excluding a trailing list index. */
    int countSegmentsBeforeIndex() {
        return segments.size() - (segments.getLast().matches("\\d{1,9}") ? 1 : 0);
    }

    /** Returns the kebab-case property names of the components of {@code recordType}, including nested records. */
    public static List<String> listPropertyNames(Class<?> recordType) {
        return Arrays.stream(recordType.getRecordComponents())
                .flatMap(component -> component.getType().isRecord()
                        ? listPropertyNames(component.getType()).stream()
                                .map(nestedName -> Names.toKebabCase(component.getName()) + "." + nestedName)
                        : Stream.of(Names.toKebabCase(component.getName())))
                .toList();
    }

    /**
     * Returns the properties outside {@code ratelimit.limits} by canonical name. Each value comes from the property
     * source with the highest precedence.
     */
    public static Map<String, ConfigValue> readGlobalProperties(Environment environment) {
        Map<String, ConfigValue> values = new TreeMap<>();
        readAll(environment).stream()
                .filter(property -> !property.isLimit())
                .forEach(property -> values.putIfAbsent(
                        property.joinCanonicalSegments(0, property.segments().size()),
                        new ConfigValue(
                                environment.resolvePlaceholders(property.value().text()),
                                property.value().origin())));
        return values;
    }
}

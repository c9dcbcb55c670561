package io.ratelimit.internal.platform.json;

import com.fasterxml.jackson.annotation.JsonInclude;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Stream;
import tools.jackson.core.JacksonException;
import tools.jackson.core.StreamReadFeature;
import tools.jackson.core.json.JsonWriteFeature;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.MapperFeature;
import tools.jackson.databind.json.JsonMapper;

/**
 * Reads and writes JSON with a private mapper, so that the starter's formats do not depend on the application's Jackson
 * configuration. Null properties are omitted.
 */
public final class Json {
    /** Marks a record that is mapped to or from JSON, so that Spring AOT can find it. */
    public interface Value {}

    private static final JsonMapper MAPPER = JsonMapper.builder()
            .enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
            .enable(
                    DeserializationFeature.ACCEPT_SINGLE_VALUE_AS_ARRAY,
                    DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
            .disable(MapperFeature.SORT_PROPERTIES_ALPHABETICALLY)
            .changeDefaultPropertyInclusion(inclusion -> inclusion
                    .withValueInclusion(JsonInclude.Include.NON_NULL)
                    .withContentInclusion(JsonInclude.Include.ALWAYS))
            .build();

    private Json() {}

    public static String write(Object value) {
        return MAPPER.writeValueAsString(value);
    }

    /** Serializes {@code value} with numbers as strings, so that {@code 5} and {@code "5"} produce the same JSON. */
    public static String writeCanonical(Object value) {
        return MAPPER.writer().with(JsonWriteFeature.WRITE_NUMBERS_AS_STRINGS).writeValueAsString(value);
    }

    /** @throws JacksonException if {@code json} is not exactly one value of {@code type} */
    public static <T> T read(String json, Class<T> type) {
        return MAPPER.readValue(json, type);
    }

    public static <T> T convert(Object value, Class<T> type) {
        return MAPPER.convertValue(value, type);
    }

    /**
     * Merges the properties of {@code parts} into one map of plain values, which any mapper can serialize. Each part is
     * a record or a map of plain values. If a property name occurs more than once, the last value is used.
     */
    @SuppressWarnings("unchecked")
    public static Map<String, Object> merge(Object... parts) {
        Map<String, Object> members = new LinkedHashMap<>();
        Stream.of(parts)
                .forEach(part ->
                        members.putAll(part instanceof Map ? (Map<String, Object>) part : convert(part, Map.class)));
        return members;
    }
}

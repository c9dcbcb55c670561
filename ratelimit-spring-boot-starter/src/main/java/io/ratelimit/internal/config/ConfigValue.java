package io.ratelimit.internal.config;

import io.ratelimit.spi.Ticker;
import java.math.BigDecimal;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.core.env.PropertyResolver;
import org.springframework.util.StringUtils;

/**
 * The unparsed text of a configuration value and its origin, such as a property name. This class parses the text and
 * creates the exceptions for invalid values.
 */
public record ConfigValue(String text, String origin) {

    /**
     * The maximum permit count. Sums of permits stay far below {@code long} overflow, and are exact as JSON numbers.
     */
    public static final long MAX_PERMITS = 1_000_000_000_000_000L;

    /** The maximum duration of a window or wait. */
    public static final Duration MAX_DURATION = Duration.ofDays(3650);

    private static final Pattern INTEGER_PATTERN = Pattern.compile("[+-]?\\d{1,30}(\\.0{1,2})?");
    private static final Pattern UNITLESS_NUMBER_PATTERN = Pattern.compile("[+-]?[\\d.]{1,30}");
    private static final Pattern AMBIGUOUS_UNIT_PATTERN = Pattern.compile("\\d{1,30}M");

    public ConfigValue {
        text = text.strip();
    }

    public static ConfigValue ofRequired(@Nullable String text, String origin) {
        if (text == null) {
            throw new InvalidLimitException(origin, "is missing", "Give it a value");
        }
        return new ConfigValue(text, origin);
    }

    public static <T> @Nullable T parseOptional(@Nullable String text, String origin, Function<ConfigValue, T> parser) {
        return text == null ? null : parser.apply(new ConfigValue(text, origin));
    }

    public InvalidLimitException createInvalidException(String problem, String remedy) {
        return new InvalidLimitException(origin, "is '" + StringUtils.truncate(text, 200) + "', " + problem, remedy);
    }

    /**
     * Returns this value with its placeholders resolved. An empty result is invalid, because an unset attribute must be
     * omitted.
     */
    public ConfigValue resolvePlaceholders(PropertyResolver propertyResolver) {
        ConfigValue resolvedValue;
        try {
            resolvedValue = new ConfigValue(propertyResolver.resolveRequiredPlaceholders(text), origin);
        } catch (IllegalArgumentException e) {
            throw createInvalidException(
                    "whose placeholder has no value", "Define that property, or give a default: ${name:default}");
        }
        if (resolvedValue.text.isEmpty()) {
            throw new InvalidLimitException(
                    origin,
                    "is empty",
                    "Give it a value, or remove it. In YAML, quote a value that starts with #, or it is a comment: \"#customer\"");
        }
        return resolvedValue;
    }

    /** Parses an integer from {@code minValue} to {@code maxValue}, inclusive. */
    public long parseLong(long minValue, long maxValue) {
        String remedy = "Give a whole number from " + minValue + " to " + maxValue + ", using only digits";
        if (!INTEGER_PATTERN.matcher(text).matches()) {
            throw createInvalidException("which is not a whole number", remedy);
        }
        BigDecimal number = new BigDecimal(text);
        if (number.compareTo(BigDecimal.valueOf(minValue)) < 0 || number.compareTo(BigDecimal.valueOf(maxValue)) > 0) {
            throw createInvalidException(number.signum() < 0 ? "which is negative" : "which is out of range", remedy);
        }
        return number.longValue();
    }

    public long parsePermits(long minValue) {
        return parseLong(minValue, MAX_PERMITS);
    }

    /** Parses a duration of at least one millisecond. */
    public Duration parseWindow() {
        return parseWindow("");
    }

    /**
     * Parses a duration of at least one millisecond. If the text is not a duration, {@code alternativesHint} is
     * appended to the remedy in the error message.
     */
    public Duration parseWindow(String alternativesHint) {
        Duration window = parseDuration(alternativesHint);
        if (window.isZero() || window.toNanos() % 1_000_000 != 0) {
            throw createInvalidException("which is not a whole number of milliseconds above zero", "Give 1ms or more");
        }
        return window;
    }

    /** Parses a comma-separated list of durations, each of at least one millisecond. */
    public List<Duration> parseWindows() {
        List<Duration> windows = Stream.of(text.replaceAll("^\\[|]$", "").split(",", 0))
                .map(item -> new ConfigValue(item, origin).parseWindow())
                .toList();
        if (windows.isEmpty()) {
            throw createInvalidException("which has no duration", "Write a list such as 1m, 15m, 1d");
        }
        return windows;
    }

    /** Parses a non-negative duration. */
    public Duration parseDuration() {
        return parseDuration("");
    }

    private Duration parseDuration(String alternativesHint) {
        if (UNITLESS_NUMBER_PATTERN.matcher(text).matches() && !text.equals("0")) {
            throw createInvalidException("which has no unit", "Add one, such as " + text + "s or " + text + "ms");
        }
        if (AMBIGUOUS_UNIT_PATTERN.matcher(text).matches()) {
            throw createInvalidException(
                    "which could mean minutes or months",
                    "Write " + text.toLowerCase(Locale.ROOT) + " for minutes, or days such as 30d" + alternativesHint);
        }
        Duration duration;
        try {
            duration = DurationStyle.detectAndParse(text);
        } catch (IllegalArgumentException e) {
            throw createInvalidException(
                    "which is not a duration",
                    "Write a whole number and a unit: 500ms, 10s, 1m, 1h or 1d" + alternativesHint);
        }
        if (duration.isNegative() || duration.compareTo(MAX_DURATION) > 0) {
            throw createInvalidException(
                    duration.isNegative() ? "which is negative" : "which is too long",
                    "Use a duration from 0 to " + Names.formatDuration(MAX_DURATION));
        }
        return duration;
    }

    /** Parses an ISO 8601 instant that can be represented as a {@code long} of nanoseconds since the epoch. */
    public Instant parseInstant() {
        try {
            Instant time = Instant.parse(text);
            Ticker.nanos(time);
            return time;
        } catch (DateTimeException | ArithmeticException e) {
            throw createInvalidException(
                    "which is not an ISO 8601 instant in the supported range", "Write it as 2027-01-01T00:00:00Z");
        }
    }

    public ZoneId parseZone() {
        try {
            return ZoneId.of(text);
        } catch (DateTimeException e) {
            return ZoneId.getAvailableZoneIds().stream()
                    .filter(text::equalsIgnoreCase)
                    .findAny()
                    .map(ZoneId::of)
                    .orElseThrow(() -> createInvalidException(
                            "which is not a time zone", "Use a time zone ID, such as Europe/Paris or UTC"));
        }
    }

    public boolean parseBoolean() {
        return switch (text.toLowerCase(Locale.ROOT)) {
            case "true", "yes", "on" -> true;
            case "false", "no", "off" -> false;
            default -> throw createInvalidException("which is neither true nor false", "Write true or false");
        };
    }

    /** Returns the constant of {@code enumType} whose name matches the text, ignoring case and separators. */
    public <E extends Enum<E>> E parseEnum(Class<E> enumType) {
        List<E> constants = Arrays.stream(enumType.getEnumConstants())
                .filter(constant -> !constant.name().equals("DEFAULT"))
                .toList();
        return constants.stream()
                .filter(constant -> Names.canonicalizeName(constant.name()).equals(Names.canonicalizeName(text)))
                .findFirst()
                .orElseThrow(() -> createInvalidException(
                        "which is unknown",
                        "Use one of "
                                + constants.stream().map(Names::formatEnum).toList()));
    }
}

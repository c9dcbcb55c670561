package io.ratelimit.internal.config;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.springframework.boot.convert.DurationStyle;

/** Validates, normalizes and formats limit names and attribute values. */
public final class Names {

    public static final int MAX_LENGTH = 200;

    private static final Pattern VALID_NAME_PATTERN =
            Pattern.compile("[A-Za-z0-9][A-Za-z0-9._-]{0," + (MAX_LENGTH - 1) + "}");
    private static final Pattern SEPARATORS = Pattern.compile("[^\\p{L}\\p{N}]+");
    private static final Pattern WORD_START = Pattern.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])");
    private static final List<ChronoUnit> UNITS =
            List.of(ChronoUnit.DAYS, ChronoUnit.HOURS, ChronoUnit.MINUTES, ChronoUnit.SECONDS);

    private Names() {}

    /** Returns the text of {@code name} after validating that it is safe in an HTTP header, a Redis key and a URL. */
    public static String validateName(ConfigValue name) {
        if (!VALID_NAME_PATTERN.matcher(name.text()).matches()) {
            throw name.createInvalidException(
                    "which is not a valid name",
                    "Use up to " + MAX_LENGTH + " letters, digits, '-', '_' and '.', starting with a letter or digit");
        }
        return name.text();
    }

    /**
     * Returns the canonical form in which names are compared: lower case without separators, as in Spring Boot's
     * relaxed binding.
     */
    public static String canonicalizeName(String name) {
        // A tier is canonicalized on every call, and a regular expression would cost more than the check itself.
        StringBuilder lettersAndNumbers = new StringBuilder(name.length());
        for (int i = 0; i < name.length(); i++) {
            char character = name.charAt(i);
            if (character >= 0x80) {
                return SEPARATORS.matcher(name).replaceAll("").toLowerCase(Locale.ROOT);
            }
            if (Character.isLetterOrDigit(character)) {
                lettersAndNumbers.append(Character.toLowerCase(character));
            }
        }
        return lettersAndNumbers.toString();
    }

    /**
     * Converts {@code text} to kebab case, such as {@code OrderController.orders} to {@code order-controller-orders}.
     * Non-ASCII letters and digits become hexadecimal code points.
     */
    public static String toKebabCase(String text) {
        return SEPARATORS
                .splitAsStream(WORD_START.matcher(text).replaceAll("-").toLowerCase(Locale.ROOT))
                .filter(word -> !word.isEmpty())
                .map(word -> word.codePoints()
                        .mapToObj(c -> c < 128 ? Character.toString(c) : Integer.toHexString(c))
                        .collect(Collectors.joining()))
                .collect(Collectors.joining("-"));
    }

    /** Formats {@code constant} as it is written in YAML, such as {@code token-bucket}. */
    public static String formatEnum(Enum<?> constant) {
        return constant.name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    /** Formats {@code duration} in the largest unit that divides it exactly. For example, 60 seconds is {@code 1m}. */
    public static String formatDuration(Duration duration) {
        ChronoUnit largestExactUnit = UNITS.stream()
                .filter(unit -> duration.toMillis() % unit.getDuration().toMillis() == 0)
                .findFirst()
                .orElse(ChronoUnit.MILLIS);
        return DurationStyle.SIMPLE.print(duration, largestExactUnit);
    }
}

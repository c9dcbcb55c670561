package io.ratelimit.internal.model;

import com.fasterxml.jackson.annotation.JsonValue;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Names;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Locale;
import java.util.Map;

/**
 * The time span to which a limit's permit count applies.
 *
 * @param nanos the length of the window; for a calendar window, a nominal length such as 30 days for a month
 */
public record Window(long nanos, Kind kind) {

    /** The window of a concurrency limit. Its length, one second, is the retry delay for a rejected call. */
    public static final Window NONE = new Window(1_000_000_000, Kind.NONE);

    /** The maximum duration of a window, lockout or pause. */
    public static final long MAX_NANOS = ConfigValue.MAX_DURATION.toNanos();

    private static final long DAY_NANOS = Duration.ofDays(1).toNanos();

    private static final Map<String, String> UNIT_NAMES =
            Map.of("ms", "millisecond", "s", "second", "m", "minute", "h", "hour", "d", "day");

    public enum Kind {
        DURATION,
        DAY,
        WEEK,
        MONTH,
        YEAR,
        /** One period that never ends. */
        LIFETIME,
        NONE
    }

    public Window(long nanos) {
        this(nanos, Kind.DURATION);
    }

    public static Window parse(ConfigValue configValue) {
        return switch (configValue.text().toLowerCase(Locale.ROOT)) {
            case "day" -> ofDays(1, Kind.DAY);
            case "week" -> ofDays(7, Kind.WEEK);
            case "month", "p1m" -> ofDays(30, Kind.MONTH);
            case "year", "p1y" -> ofDays(365, Kind.YEAR);
            case "lifetime" -> new Window(MAX_NANOS, Kind.LIFETIME);
            default -> of(configValue.parseWindow(", or a calendar window: day, week, month or year, or lifetime"));
        };
    }

    private static Window ofDays(int dayCount, Kind kind) {
        return new Window(Duration.ofDays(dayCount).toNanos(), kind);
    }

    public static Window of(Duration length) {
        return new Window(length.toNanos());
    }

    /** Returns whether usage is counted by calendar period. A lifetime window is one such period. */
    public boolean isCalendar() {
        return kind != Kind.DURATION && kind != Kind.NONE;
    }

    public boolean isLifetime() {
        return kind == Kind.LIFETIME;
    }

    /** Returns whether the window is a day, a week, a month or a year. */
    public boolean isRecurringCalendar() {
        return isCalendar() && !isLifetime();
    }

    /**
     * Returns whether the window is a calendar period or longer than a day. Usage in such a window must not be lost or
     * counted twice.
     */
    public boolean isLongTerm() {
        return isCalendar() || isLongerThanDay();
    }

    public boolean isLongerThanDay() {
        return nanos > DAY_NANOS;
    }

    /** Returns the unit of this window, which must be a calendar window. */
    ChronoUnit getCalendarUnit() {
        return switch (kind) {
            case WEEK -> ChronoUnit.WEEKS;
            case MONTH -> ChronoUnit.MONTHS;
            case YEAR -> ChronoUnit.YEARS;
            default -> ChronoUnit.DAYS;
        };
    }

    /** Returns the length in seconds, rounded up. */
    public long toSeconds() {
        return -Math.floorDiv(-nanos, 1_000_000_000L);
    }

    /** Returns the end of the fixed window that contains {@code epochNanos}. Applies only to {@link Kind#DURATION}. */
    public long computeWindowEnd(long epochNanos) {
        return (epochNanos / nanos + 1) * nanos;
    }

    /**
     * Returns the text that follows a permit count: {@code per minute}, {@code per 5 minutes},
     * {@code per calendar month}, {@code in total} or {@code at a time}.
     */
    public String toDisplayText() {
        if (kind != Kind.DURATION) {
            return switch (kind) {
                case NONE -> "at a time";
                case LIFETIME -> "in total";
                default -> "per calendar " + this;
            };
        }
        String[] amountAndUnit = toString().split("(?<=\\d)(?=\\D)", 2);
        return "per "
                + (amountAndUnit[0].equals("1")
                        ? UNIT_NAMES.get(amountAndUnit[1])
                        : amountAndUnit[0] + " " + UNIT_NAMES.get(amountAndUnit[1]) + "s");
    }

    /** Returns the window in the format that {@link #parse} reads. This text is part of stored keys and policies. */
    @JsonValue
    @Override
    public String toString() {
        return kind == Kind.DURATION ? Names.formatDuration(Duration.ofNanos(nanos)) : Names.formatEnum(kind);
    }
}

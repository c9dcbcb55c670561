package io.ratelimit.internal.model;

import static java.util.Objects.requireNonNull;

import io.ratelimit.spi.Ticker;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.time.temporal.TemporalAccessor;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;
import org.springframework.util.ClassUtils;

/**
 * The start of a caller's calendar periods. A period starts at the local time {@code origin} in {@code zone}, and at
 * every whole number of periods before and after {@code origin}. Each start is computed from {@code origin}, so a
 * period that starts on the 31st starts on the 31st again after a shorter month.
 */
public record Anchor(ZoneId zone, LocalDateTime origin) {

    /** A Monday that is also the first day of a 31-day month and of a year, so it suits every calendar window. */
    private static final LocalDateTime DEFAULT_ORIGIN = LocalDate.of(2001, 1, 1).atStartOfDay();

    public static final Anchor UTC = ofZone(ZoneOffset.UTC);

    /** The only period of a lifetime window. It ends early enough for any retention to be added without an overflow. */
    public static final Period LIFETIME_PERIOD = new Period(0, Ticker.nanos(Instant.parse("2200-01-01T00:00:00Z")));

    /** A calendar period from {@code start} (inclusive) to {@code end} (exclusive), in nanoseconds since the epoch. */
    public record Period(long start, long end) {}

    public static Anchor ofZone(ZoneId zone) {
        return new Anchor(zone, DEFAULT_ORIGIN);
    }

    /**
     * Converts the result of an {@code anchor} expression to an anchor.
     *
     * @param zone the limit's time zone, which applies if {@code value} has no zone
     * @throws IllegalArgumentException if {@code value} is not a valid anchor. The message does not include the value.
     */
    public static Anchor of(Object value, ZoneId zone, Window window) {
        Object parsedValue =
                value instanceof CharSequence text ? parse(text.toString().strip()) : value;
        if (parsedValue instanceof Number number) {
            int dayOfMonth = number.intValue();
            Assert.isTrue(
                    dayOfMonth >= 1 && dayOfMonth <= 31 && dayOfMonth == number.doubleValue(),
                    "is not a day of the month from 1 to 31");
            Assert.isTrue(window.kind() == Window.Kind.MONTH, "is a day of the month, but the window is not a month");
            return new Anchor(zone, DEFAULT_ORIGIN.withDayOfMonth(dayOfMonth));
        }
        if (parsedValue instanceof ZoneId explicitZone) {
            return ofZone(explicitZone);
        }
        try {
            Anchor anchor = parsedValue instanceof LocalDate date
                    ? new Anchor(zone, date.atStartOfDay())
                    : fromTemporal(parsedValue, zone);
            Assert.isTrue(Math.abs(anchor.origin.getYear()) <= 9999, "is out of range");
            return anchor;
        } catch (DateTimeException e) {
            throw new IllegalArgumentException("is out of range", e);
        }
    }

    private static Anchor fromTemporal(@Nullable Object time, ZoneId zone) {
        Assert.isTrue(
                time instanceof Instant || time instanceof ZonedDateTime || time instanceof OffsetDateTime,
                "is not a ZonedDateTime, OffsetDateTime, Instant, LocalDate or ZoneId, the ISO text of one, or a day of the month");
        ZonedDateTime zonedTime = time instanceof Instant instant
                ? instant.atZone(zone)
                : ZonedDateTime.from((TemporalAccessor) requireNonNull(time));
        return new Anchor(zonedTime.getZone(), zonedTime.toLocalDateTime());
    }

    /** Returns whether a value of {@code declaredType} may be convertible to an anchor. */
    public static boolean isSupportedType(Class<?> declaredType) {
        Class<?> type = ClassUtils.resolvePrimitiveIfNecessary(declaredType);
        return Stream.of(
                        Number.class,
                        CharSequence.class,
                        ZoneId.class,
                        LocalDate.class,
                        Instant.class,
                        ZonedDateTime.class,
                        OffsetDateTime.class)
                .anyMatch(
                        supportedType -> supportedType.isAssignableFrom(type) || type.isAssignableFrom(supportedType));
    }

    /**
     * Parses {@code text} as a day of the month, a date, a date-time or a time zone. Returns null for any other text.
     */
    public static @Nullable Object parse(String text) {
        try {
            if (text.isEmpty() || !Character.isDigit(text.charAt(0))) {
                return ZoneId.of(text);
            }
            if (!text.contains("T")) {
                return text.contains("-") ? LocalDate.parse(text) : Long.valueOf(text);
            }
            ZonedDateTime time = ZonedDateTime.parse(text);
            return text.endsWith("Z") ? time.toInstant() : time;
        } catch (DateTimeException | NumberFormatException e) {
            return null;
        }
    }

    /** Returns the period that contains {@code now}. */
    public Period getPeriodAt(long now, Window window) {
        if (window.isLifetime()) {
            return LIFETIME_PERIOD;
        }
        long periodIndex = window.getCalendarUnit().between(origin, toLocalDateTime(now));
        long start = computePeriodStart(periodIndex, window);
        while (start > now) {
            start = computePeriodStart(--periodIndex, window);
        }
        long end = computePeriodStart(++periodIndex, window);
        while (end <= now) {
            start = end;
            end = computePeriodStart(++periodIndex, window);
        }
        return new Period(start, end);
    }

    /**
     * Returns the period that contains {@code now}, for a bucket whose previous period ended at
     * {@code previousPeriodEnd}. If the previous period had another anchor, the next period lasts at least one full
     * window, so that changing the anchor does not grant additional permits.
     */
    public Period getPeriodAfter(long previousPeriodEnd, long now, Window window) {
        if (getPeriodAt(previousPeriodEnd, window).start() != previousPeriodEnd) {
            long earliestEnd = Ticker.nanos(toLocalDateTime(previousPeriodEnd)
                    .plus(1, window.getCalendarUnit())
                    .atZone(zone)
                    .toInstant());
            long end = getPeriodAt(earliestEnd - 1, window).end();
            if (now < end) {
                return new Period(previousPeriodEnd, end);
            }
        }
        return getPeriodAt(now, window);
    }

    private LocalDateTime toLocalDateTime(long epochNanos) {
        return LocalDateTime.ofInstant(Ticker.instant(epochNanos), zone);
    }

    private long computePeriodStart(long periodIndex, Window window) {
        LocalDateTime start = origin.plus(periodIndex, window.getCalendarUnit());
        // atStartOfDay() and atZone() can differ if a daylight saving transition skips midnight.
        ZonedDateTime zonedTime = start.toLocalTime().equals(LocalTime.MIDNIGHT)
                ? start.toLocalDate().atStartOfDay(zone)
                : start.atZone(zone);
        return Ticker.nanos(zonedTime.toInstant());
    }
}

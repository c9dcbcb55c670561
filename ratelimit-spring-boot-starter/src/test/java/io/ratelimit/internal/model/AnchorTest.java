package io.ratelimit.internal.model;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.spi.Ticker;
import java.time.DayOfWeek;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.YearMonth;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.temporal.TemporalAdjusters;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Compares calendar periods with reference values that are computed directly with {@code java.time}. */
class AnchorTest {

    private static final List<String> ZONE_IDS =
            ZoneId.getAvailableZoneIds().stream().sorted().toList();

    private final Random random = new Random(1);

    private static Window parseWindow(String text) {
        return Window.parse(new ConfigValue(text, "window"));
    }

    private static Anchor.Period createPeriod(LocalDate startDate, LocalDate endDate, ZoneId zone) {
        return new Anchor.Period(
                Ticker.nanos(startDate.atStartOfDay(zone).toInstant()),
                Ticker.nanos(endDate.atStartOfDay(zone).toInstant()));
    }

    /** Returns random times, and times near leap days and near the offset transitions of {@code zone}. */
    private List<Instant> generateSampleTimes(ZoneId zone) {
        List<Instant> baseTimes =
                new ArrayList<>(List.of(Instant.parse("2028-02-29T12:00:00Z"), Instant.parse("2100-02-28T12:00:00Z")));
        Instant earliestTime = Instant.parse("2011-01-01T00:00:00Z");
        for (int i = 0; i < 6; i++) {
            Instant randomTime = earliestTime.plusSeconds(
                    random.nextLong(Duration.ofDays(365 * 25).toSeconds()));
            baseTimes.add(Optional.ofNullable(zone.getRules().nextTransition(randomTime))
                    .map(transition -> transition.getInstant())
                    .orElse(randomTime));
        }
        return baseTimes.stream()
                .flatMap(baseTime -> Stream.of(
                        baseTime, baseTime.minusNanos(1), baseTime.plusSeconds(random.nextLong(-100_000, 100_000))))
                .toList();
    }

    @Test
    void periodsMatchCalendarInEveryZone() {
        for (ZoneId zone : ZONE_IDS.stream().map(ZoneId::of).toList()) {
            for (Instant time : generateSampleTimes(zone)) {
                LocalDate date = LocalDate.ofInstant(time, zone);
                // An offset transition that sets the clock back across midnight repeats part of the previous date.
                date = date.plusDays(1).atStartOfDay(zone).toInstant().isAfter(time) ? date : date.plusDays(1);
                LocalDate monday = date.with(TemporalAdjusters.previousOrSame(DayOfWeek.MONDAY));
                Map.of(
                                "day",
                                createPeriod(date, date.plusDays(1), zone),
                                "week",
                                createPeriod(monday, monday.plusWeeks(1), zone),
                                "month",
                                createPeriod(
                                        date.withDayOfMonth(1),
                                        date.withDayOfMonth(1).plusMonths(1),
                                        zone),
                                "year",
                                createPeriod(
                                        date.withDayOfYear(1),
                                        date.withDayOfYear(1).plusYears(1),
                                        zone))
                        .forEach((windowName, expectedPeriod) -> assertThat(
                                        Anchor.ofZone(zone).getPeriodAt(Ticker.nanos(time), parseWindow(windowName)))
                                .as("%s at %s in %s", windowName, time, zone)
                                .isEqualTo(expectedPeriod));
            }
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 15, 28, 29, 30, 31})
    void anchorDayIsClampedInShortMonthsAndRestoredAfterwards(int anchorDay) {
        ZoneId zone = ZoneId.of(ZONE_IDS.get(random.nextInt(ZONE_IDS.size() - anchorDay) + anchorDay));
        Function<YearMonth, LocalDate> periodStartInMonth =
                month -> month.atDay(Math.min(anchorDay, month.lengthOfMonth()));
        for (Object anchorValue : List.of(
                anchorDay,
                "" + anchorDay,
                LocalDate.of(2031, 3, anchorDay),
                LocalDate.of(2019, 12, anchorDay).atStartOfDay(zone).toString())) {
            Anchor anchor = Anchor.of(anchorValue, zone, parseWindow("month"));
            for (YearMonth month = YearMonth.of(2027, 1); month.getYear() < 2033; month = month.plusMonths(1)) {
                Anchor.Period expectedPeriod = createPeriod(
                        periodStartInMonth.apply(month), periodStartInMonth.apply(month.plusMonths(1)), zone);
                assertThat(anchor.getPeriodAt(expectedPeriod.start(), parseWindow("month")))
                        .isEqualTo(expectedPeriod);
                assertThat(anchor.getPeriodAfter(
                                expectedPeriod.start(), expectedPeriod.end() - 1, parseWindow("month")))
                        .isEqualTo(expectedPeriod);
            }
        }
    }

    @Test
    void leapDayAnchorUsesFebruary29InLeapYears() {
        Anchor anchor = Anchor.of("2024-02-29", ZoneOffset.UTC, parseWindow("P1Y"));

        assertThat(anchor.getPeriodAt(Ticker.nanos(Instant.parse("2027-06-01T00:00:00Z")), parseWindow("P1Y")))
                .isEqualTo(createPeriod(LocalDate.of(2027, 2, 28), LocalDate.of(2028, 2, 29), ZoneOffset.UTC));
    }

    @ParameterizedTest
    @ValueSource(strings = {"day", "week", "month", "year"})
    void periodAfterAnchorChangeLastsAtLeastOneWindow(String windowName) {
        Window window = parseWindow(windowName);
        long periodEndNanos = Ticker.nanos(Instant.parse("2027-01-01T00:00:00Z"));
        for (int i = 0; i < 60; i++) {
            ZoneId zone = ZoneId.of(ZONE_IDS.get(random.nextInt(ZONE_IDS.size())));
            Anchor anchor = Anchor.of(Instant.ofEpochSecond(random.nextLong(2_000_000_000)), zone, window);

            Anchor.Period nextPeriod = anchor.getPeriodAfter(periodEndNanos, periodEndNanos, window);

            assertThat(nextPeriod.start()).isEqualTo(periodEndNanos);
            assertThat(Ticker.instant(nextPeriod.end()))
                    .isAfterOrEqualTo(Ticker.instant(periodEndNanos)
                            .atZone(zone)
                            .plus(1, window.getCalendarUnit())
                            .toInstant());
            assertThat(anchor.getPeriodAt(nextPeriod.end(), window).start()).isEqualTo(nextPeriod.end());
            periodEndNanos = nextPeriod.end();
        }
    }
}

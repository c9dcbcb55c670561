package io.ratelimit.internal.telemetry.traffic;

import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.platform.json.Json;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * The per-minute call counts of one limit over the last hour. The counts are derived from {@link LimitStatistics}, so
 * they add no overhead to a check. This class is not thread-safe.
 */
final class MinuteCounts {
    static final int MINUTE_COUNT = 60;
    static final long MINUTE_NANOS = 60_000_000_000L;

    /**
     * Per-minute counts, oldest first. {@code shadow} counts the calls that would have been rejected if the limit were
     * not in shadow mode.
     */
    @SuppressWarnings("ArrayRecordComponent") // Instances are never compared with equals().
    record Series(long[] allowed, long[] refused, long[] shadow) implements Json.Value {
        static Series createEmpty() {
            return new Series(new long[MINUTE_COUNT], new long[MINUTE_COUNT], new long[MINUTE_COUNT]);
        }

        /** Adds the counts of {@code other}, a series that ends {@code offsetMinutes} before this series. */
        void addSeries(Series other, long offsetMinutes) {
            for (long i = Math.max(0, offsetMinutes); i < Math.min(MINUTE_COUNT, MINUTE_COUNT + offsetMinutes); i++) {
                allowed[(int) (i - offsetMinutes)] += other.allowed[(int) i];
                refused[(int) (i - offsetMinutes)] += other.refused[(int) i];
                shadow[(int) (i - offsetMinutes)] += other.shadow[(int) i];
            }
        }

        boolean hasCalls() {
            return Stream.of(allowed, refused, shadow)
                    .flatMapToLong(LongStream::of)
                    .anyMatch(callCount -> callCount > 0);
        }
    }

    private Series series = Series.createEmpty();
    private long lastMinute;
    private long lastAllowedCount;
    private long lastRejectedCount;
    private long lastShadowCount;

    /**
     * Attributes the calls since the previous update to {@code minute}, and returns the one-hour series that ends with
     * that minute. The returned series is never modified afterwards.
     */
    Series updateSeries(LimitStatistics statistics, long minute) {
        Series shiftedSeries = Series.createEmpty();
        shiftedSeries.addSeries(series, minute - lastMinute);
        long allowedCount = statistics.allowedCount.sum();
        long rejectedCount = statistics.rejectedCount.sum() + statistics.unavailableCount.sum();
        long shadowCount = statistics.shadowRejectedCount.sum();
        shiftedSeries.allowed()[MINUTE_COUNT - 1] += allowedCount - lastAllowedCount;
        shiftedSeries.refused()[MINUTE_COUNT - 1] += rejectedCount - lastRejectedCount;
        shiftedSeries.shadow()[MINUTE_COUNT - 1] += shadowCount - lastShadowCount;
        lastAllowedCount = allowedCount;
        lastRejectedCount = rejectedCount;
        lastShadowCount = shadowCount;
        lastMinute = minute;
        series = shiftedSeries;
        return shiftedSeries;
    }
}

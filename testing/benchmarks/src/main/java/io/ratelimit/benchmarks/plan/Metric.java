package io.ratelimit.benchmarks.plan;

import java.util.Locale;

/** A quantity that a round measures. */
public enum Metric {
    CALL_TIME(" ns"),
    ALLOCATION(" B"),
    RATE("/s"),
    MEDIAN_LATENCY(" us"),
    P99_LATENCY(" us"),
    REDIS_CPU(" us"),
    /** The combined CPU time of the application and Redis per request. */
    ADDED_CPU(" us"),
    ADDED_STARTUP_TIME(" ms"),
    HEAP(" B"),
    LIVE_HEAP(" MB"),
    MAX_LATENCY(" ms"),
    RECOVERY_TIME(" ms"),
    /** The number of allowed calls above the limit. */
    OVERSHOOT(" calls");

    private final String unit;

    Metric(String unit) {
        this.unit = unit;
    }

    public String formatNumber(double value) {
        return String.format(Locale.ROOT, this == REDIS_CPU ? "%,.1f" : "%,.0f", value);
    }

    public String formatWithUnit(double value) {
        return formatNumber(value) + unit;
    }

    /** Returns true if the result of {@link Contender#NO_LIMITER} is subtracted from this metric in the table. */
    public boolean isOverhead() {
        return this == ADDED_CPU || this == ADDED_STARTUP_TIME;
    }

    public boolean isHigherBetter() {
        return this == RATE;
    }

    /** Returns the factor by which {@code value} is better than {@code otherValue}. */
    public double computeSpeedup(double value, double otherValue) {
        return isHigherBetter() ? value / otherValue : otherValue / value;
    }
}

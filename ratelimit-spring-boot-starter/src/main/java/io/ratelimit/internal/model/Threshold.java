package io.ratelimit.internal.model;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Percentage;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;

/** A percentage of a caller's limit. An event reports when the caller's usage reaches it. */
public record Threshold(Percentage percentage) {
    private static final int MAX_PERCENT = 10_000;

    /** Parses a comma-separated list, and returns its distinct thresholds in ascending order. */
    public static List<Threshold> parseList(ConfigValue listValue) {
        return Stream.of(listValue.text().split(","))
                .map(item -> parse(new ConfigValue(item, listValue.origin())))
                .distinct()
                .sorted(Comparator.comparingLong(Threshold::getPartsPerMillion))
                .toList();
    }

    private static Threshold parse(ConfigValue value) {
        Percentage percentage = Percentage.parse(value, MAX_PERCENT);
        if (percentage.isZero()) {
            throw value.createInvalidException("but a threshold must be above 0%", "Write a percentage such as 80%");
        }
        return new Threshold(percentage);
    }

    public long getPartsPerMillion() {
        return percentage.partsPerMillion();
    }

    /** Returns the lowest usage that reaches this threshold under {@code limit}. */
    public long computePermits(long limit) {
        return -percentage.applyTo(-limit);
    }
}

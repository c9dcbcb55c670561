package io.ratelimit.internal.config;

import java.math.BigDecimal;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A non-negative percentage, in parts per million so that arithmetic with it is exact. */
public record Percentage(long partsPerMillion) {
    public static final Percentage ZERO = new Percentage(0);

    private static final long MILLION = 1_000_000;
    private static final int PERCENT_SCALE = 4;
    private static final Pattern PERCENTAGE_PATTERN = Pattern.compile("(\\d{1,30}(?:\\.\\d{1,30})?|\\.\\d{1,30})\\h*%");

    /**
     * Parses a percentage from 0 to {@code maxPercent}. A number other than 0 needs a percent sign, because 0.5 could
     * mean either 0.5% or 50%.
     */
    public static Percentage parse(ConfigValue value, int maxPercent) {
        if (value.text().matches("0+(\\.0+)?")) {
            return ZERO;
        }
        String remedy = "Write a percentage from 0% to " + maxPercent + "% with its percent sign, such as 1% or 0.5%";
        Matcher matcher = PERCENTAGE_PATTERN.matcher(value.text());
        if (!matcher.matches()) {
            throw value.createInvalidException(
                    value.text().startsWith("-") ? "which is negative" : "which is not a percentage", remedy);
        }
        BigDecimal percent = new BigDecimal(matcher.group(1)).stripTrailingZeros();
        if (percent.compareTo(BigDecimal.valueOf(maxPercent)) > 0) {
            throw value.createInvalidException("which is out of range", remedy);
        }
        if (percent.scale() > PERCENT_SCALE) {
            throw value.createInvalidException("which has more than " + PERCENT_SCALE + " decimal places", remedy);
        }
        return new Percentage(percent.movePointRight(PERCENT_SCALE).longValueExact());
    }

    /** Returns the number before the percent sign. */
    public double toPercent() {
        return BigDecimal.valueOf(partsPerMillion, PERCENT_SCALE).doubleValue();
    }

    public boolean isZero() {
        return partsPerMillion == 0;
    }

    /** Returns this percentage of {@code total}, rounded down. */
    public long applyTo(long total) {
        return Math.floorDiv(total, MILLION) * partsPerMillion
                + Math.floorMod(total, MILLION) * partsPerMillion / MILLION;
    }

    @Override
    public String toString() {
        return BigDecimal.valueOf(partsPerMillion, PERCENT_SCALE)
                        .stripTrailingZeros()
                        .toPlainString() + "%";
    }
}

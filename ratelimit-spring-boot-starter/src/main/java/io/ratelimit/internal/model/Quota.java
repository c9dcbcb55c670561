package io.ratelimit.internal.model;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.platform.json.Json;
import org.jspecify.annotations.Nullable;

/**
 * The limit, window, algorithm and mode that apply to one call.
 *
 * @param series {@code <name>:<algorithm>:<window>}. Quotas with the same series share buckets, so usage is preserved
 *     when one quota replaces another.
 * @param burst the bucket capacity, or 0 if the capacity equals {@code limit}
 * @param parameters the tier, per-caller limit and anchor from which this quota was resolved
 */
public record Quota(
        String series,
        Algorithm algorithm,
        long limit,
        long burst,
        Window window,
        Mode mode,
        CallerQuotaParameters parameters) {

    /** The maximum limit or cost. The sum of a few such values cannot overflow a {@code long}. */
    public static final long MAX_PERMITS = ConfigValue.MAX_PERMITS;

    /** The {@code limit} of an adaptive limit that has no ceiling. */
    public static final long NO_MAX_LIMIT = MAX_PERMITS;

    /** The JSON representation of a quota in the actuator and the OpenAPI document. */
    public record View(
            @Nullable Long limit,
            @Nullable Window window,
            Algorithm algorithm,
            @Nullable Long burst,
            @Nullable String zone)
            implements Json.Value {}

    public static String buildSeriesName(String limitName, Algorithm algorithm, Window window) {
        return limitName + ":" + Names.formatEnum(algorithm) + ":" + window;
    }

    /** Returns the maximum number of permits that a bucket holds. */
    public long getCapacity() {
        return limit == 0 || burst == 0 ? limit : burst;
    }

    public View toView() {
        return new View(
                hasLimit() ? limit : null,
                isConcurrency() ? null : window,
                algorithm,
                burst == 0 ? null : burst,
                window.isRecurringCalendar() ? getAnchor().zone().getId().replaceFirst("^Z$", "UTC") : null);
    }

    /** Returns the tier name, or an empty string if no tier applies. */
    public String getTier() {
        return parameters.tier();
    }

    public Anchor getAnchor() {
        return requireNonNullElse(parameters.anchor(), Anchor.UTC);
    }

    public boolean isConcurrency() {
        return isConcurrency(algorithm);
    }

    /** Returns whether {@code algorithm} counts running calls, and therefore has no window. */
    public static boolean isConcurrency(@Nullable Algorithm algorithm) {
        return algorithm == Algorithm.CONCURRENCY || algorithm == Algorithm.ADAPTIVE;
    }

    public boolean isAdaptive() {
        return algorithm == Algorithm.ADAPTIVE;
    }

    /** Returns whether callers are subject to this quota's decisions, and see its headers. */
    public boolean isEnforced() {
        return mode == Mode.ENFORCE || mode == Mode.SOFT;
    }

    public boolean isSoft() {
        return mode == Mode.SOFT;
    }

    /** Returns false for an adaptive limit without a ceiling. */
    public boolean hasLimit() {
        return !isAdaptive() || limit != NO_MAX_LIMIT;
    }

    /** Returns whether this quota's algorithm supports {@code candidateWindow}. */
    public boolean supportsWindow(Window candidateWindow) {
        return candidateWindow.isCalendar() ? algorithm == Algorithm.FIXED_WINDOW : !isConcurrency();
    }

    /**
     * Returns a copy with {@code newLimit} and {@code newBurst}. The copy has the same series, so it uses the same
     * buckets.
     */
    public Quota withLimitAndBurst(long newLimit, long newBurst) {
        return new Quota(series, algorithm, newLimit, newBurst, window, mode, parameters);
    }

    /** Returns a copy with {@code newLimit} and {@code newParameters}, whose burst is scaled in proportion to the limit. */
    public Quota withScaledLimit(long newLimit, CallerQuotaParameters newParameters) {
        long scaledBurst = burst == 0 || limit == 0
                ? 0
                : Math.clamp(Math.round((double) burst * newLimit / limit), 1, MAX_PERMITS);
        return new Quota(series, algorithm, newLimit, scaledBurst, window, mode, newParameters);
    }

    public Quota withMode(Mode newMode) {
        return newMode == mode ? this : new Quota(series, algorithm, limit, burst, window, newMode, parameters);
    }

    /**
     * Returns this quota after checking that its algorithm supports the rate.
     *
     * @param limitValue the configuration value that the error message names
     * @throws InvalidLimitException if the rate exceeds one permit per nanosecond and the algorithm is not a sliding
     *     window
     */
    public Quota validateRate(ConfigValue limitValue) {
        if (algorithm != Algorithm.SLIDING_WINDOW && window.kind() == Window.Kind.DURATION && limit > window.nanos()) {
            throw limitValue.createInvalidException(
                    "which exceeds one permit per nanosecond",
                    "Lower the limit, or set mode to off to disable the limit");
        }
        return this;
    }
}

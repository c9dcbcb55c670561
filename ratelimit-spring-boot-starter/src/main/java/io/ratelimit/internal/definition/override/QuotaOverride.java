package io.ratelimit.internal.definition.override;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import java.util.Set;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * A runtime change to some fields of a limit's quota.
 *
 * @param httpMethods the HTTP methods to which the override applies; empty if it applies to every call
 * @param expiresAt the expiry time in nanoseconds since the epoch, or {@link Long#MAX_VALUE} for a permanent override
 */
public record QuotaOverride(QuotaPatch patch, Set<String> httpMethods, long expiresAt) {

    /** The quota fields to change. A null field leaves the quota's value unchanged. */
    public record QuotaPatch(
            @Nullable Long limit,
            @Nullable Window window,
            @Nullable Long burst,
            @Nullable Mode mode) {
        /** Returns whether this patch sets {@code limit} or {@code burst}. */
        public boolean changesCapacity() {
            return limit != null || burst != null;
        }

        /** Returns this patch with each null field replaced by the value from {@code defaults}. */
        public QuotaPatch withDefaults(QuotaPatch defaults) {
            return new QuotaPatch(
                    limit != null ? limit : defaults.limit,
                    window != null ? window : defaults.window,
                    burst != null ? burst : defaults.burst,
                    mode != null ? mode : defaults.mode);
        }
    }

    boolean appliesToMethod(@Nullable String httpMethod, LongSupplier clock) {
        return (httpMethod == null || httpMethods.isEmpty() || httpMethods.contains(httpMethod))
                && (expiresAt == Long.MAX_VALUE || clock.getAsLong() < expiresAt);
    }

    public Quota applyToQuota(String limitName, Quota quota) {
        // The limit's algorithm or window may have changed since this override was created.
        Window window =
                patch.window() != null && quota.supportsWindow(patch.window()) ? patch.window() : quota.window();
        Mode mode = patch.mode() == Mode.SOFT && !window.isRecurringCalendar() ? null : patch.mode();
        return new Quota(
                window.equals(quota.window())
                        ? quota.series()
                        : Quota.buildSeriesName(limitName, quota.algorithm(), window),
                quota.algorithm(),
                requireNonNullElse(patch.limit(), quota.limit()),
                quota.algorithm() == Algorithm.TOKEN_BUCKET ? requireNonNullElse(patch.burst(), quota.burst()) : 0,
                window,
                requireNonNullElse(mode, quota.mode()),
                quota.parameters());
    }
}

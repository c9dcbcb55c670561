package io.ratelimit.internal.adapter.http.response;

import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.Quota;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.http.HttpHeaders;

/** The set of response headers that report a quota. */
public enum QuotaHeaders {
    /** X-RateLimit-Limit, X-RateLimit-Remaining and X-RateLimit-Reset. */
    X_RATELIMIT(true, false),
    /** RateLimit-Policy and RateLimit, valid under drafts 10 and 12 of draft-ietf-httpapi-ratelimit-headers. */
    IETF(false, true),
    /** Both the X-RateLimit headers and the IETF headers. */
    BOTH(true, true),
    /** No quota headers. A rejection still has Retry-After. */
    NONE(false, false);

    public static final String LIMIT = "X-RateLimit-Limit";
    public static final String REMAINING = "X-RateLimit-Remaining";
    public static final String RESET = "X-RateLimit-Reset";
    public static final String POLICY = "RateLimit-Policy";
    public static final String STATE = "RateLimit";

    /** The largest integer that an HTTP structured field allows. */
    private static final long IETF_MAX_INTEGER = 999_999_999_999_999L;

    private final boolean writesLegacyHeaders;
    private final boolean writesIetfHeaders;

    @SuppressWarnings("ImmutableEnumChecker") // The list is unmodifiable.
    private final List<String> headerNames;

    QuotaHeaders(boolean writesLegacyHeaders, boolean writesIetfHeaders) {
        this.writesLegacyHeaders = writesLegacyHeaders;
        this.writesIetfHeaders = writesIetfHeaders;
        this.headerNames = Stream.concat(
                        writesLegacyHeaders ? Stream.of(LIMIT, REMAINING, RESET) : Stream.empty(),
                        writesIetfHeaders ? Stream.of(POLICY, STATE) : Stream.empty())
                .toList();
    }

    public List<String> getHeaderNames() {
        return headerNames;
    }

    /** Returns the {@code Access-Control-Expose-Headers} value that lists the quota headers and Retry-After. */
    public String formatExposedHeaders() {
        return Stream.concat(getHeaderNames().stream(), Stream.of(HttpHeaders.RETRY_AFTER))
                .collect(Collectors.joining(", "));
    }

    /**
     * Returns the header values by name. The {@code X-RateLimit-*} headers describe only {@code primaryResult}. The
     * IETF headers list all {@code results}, with {@code primaryResult} first.
     */
    Map<String, String> buildHeaders(LimitResult primaryResult, List<LimitResult> results) {
        Map<String, String> headerValues = new HashMap<>();
        if (writesLegacyHeaders) {
            headerValues.put(LIMIT, Long.toString(primaryResult.getQuota().limit()));
            headerValues.put(REMAINING, Long.toString(getCappedRemaining(primaryResult)));
            if (!primaryResult.getQuota().window().isLifetime()) {
                headerValues.put(RESET, Long.toString(toSecondsRoundedUp(primaryResult.getFullRefillTime())));
            }
        }
        if (writesIetfHeaders) {
            // Draft 12 allows each policy name once.
            Set<Limit> includedLimits = new HashSet<>();
            List<LimitResult> distinctResults = Stream.concat(Stream.of(primaryResult), results.stream())
                    .filter(result -> includedLimits.add(result.getKey().getLimit()))
                    .toList();
            headerValues.put(
                    POLICY,
                    distinctResults.stream().map(QuotaHeaders::formatPolicy).collect(Collectors.joining(", ")));
            headerValues.put(
                    STATE,
                    distinctResults.stream().map(QuotaHeaders::formatState).collect(Collectors.joining(", ")));
        }
        return headerValues;
    }

    /**
     * Returns the remaining permits, capped at the limit. A burst capacity can exceed the limit, and clients compute
     * their usage as {@code limit - remaining}.
     */
    static long getCappedRemaining(LimitResult result) {
        return Math.min(result.getRemaining(), result.getQuota().limit());
    }

    /**
     * Formats one {@code RateLimit-Policy} item. The IETF draft allows only whole seconds, so a fractional window is
     * rounded up and the permit count is scaled to keep the same rate.
     */
    private static String formatPolicy(LimitResult result) {
        Quota quota = result.getQuota();
        if (quota.isConcurrency() || quota.window().isLifetime()) {
            return '"' + result.getKey().getLimit().getName() + "\";q=" + Math.min(IETF_MAX_INTEGER, quota.limit())
                    + (quota.isConcurrency() ? ";qu=\"concurrent-requests\"" : "");
        }
        Anchor.Period period = quota.window().isCalendar()
                ? quota.getAnchor().getPeriodAt(result.getDecidedAt(), quota.window())
                : null;
        long windowNanos = period == null ? quota.window().nanos() : period.end() - period.start();
        long windowSeconds = toSecondsRoundedUp(windowNanos);
        long permits = result.getQuota().limit();
        if (windowNanos != windowSeconds * 1_000_000_000L) {
            permits = (long) ((double) permits * windowSeconds * 1e9 / windowNanos);
        }
        return '"' + result.getKey().getLimit().getName() + "\";q=" + Math.min(IETF_MAX_INTEGER, permits) + ";w="
                + windowSeconds;
    }

    /**
     * Formats one {@code RateLimit} item. Draft 10 names the parameters {@code r} and {@code t}, and draft 12 names
     * them {@code a} and {@code w}. Both pairs are written, because clients ignore unknown parameters. If no permit
     * remains, the time parameters are the delay until the next permit is available.
     */
    private static String formatState(LimitResult result) {
        boolean mustWait = (!result.isAllowed() || result.getRemaining() == 0)
                && result.getRetryNanos() > 0
                && result.getRetryNanos() != BucketLevel.NEVER;
        long resetNanos =
                mustWait ? result.getRetryNanos() : Math.max(0, result.getFullRefillTime() - result.getDecidedAt());
        long availablePermits = Math.min(IETF_MAX_INTEGER, getCappedRemaining(result));
        if (result.getQuota().window().isLifetime()) {
            return '"' + result.getKey().getLimit().getName() + "\";r=" + availablePermits + ";a=" + availablePermits;
        }
        return '"' + result.getKey().getLimit().getName() + "\";r=" + availablePermits + ";t="
                + toSecondsRoundedUp(resetNanos) + ";a=" + availablePermits + ";w=" + toSecondsRoundedUp(resetNanos);
    }

    /** Converts {@code nanos} to seconds, rounding up so that a client never retries too early. */
    public static long toSecondsRoundedUp(long nanos) {
        return -Math.floorDiv(-nanos, 1_000_000_000L);
    }
}

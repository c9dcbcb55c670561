package io.ratelimit.internal.properties;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.adapter.http.route.Stage;
import io.ratelimit.internal.definition.Direction;
import io.ratelimit.internal.definition.StoreType;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/**
 * Describes one entry of {@code ratelimit.limits} for IDE metadata. This record is never bound:
 * {@link ConfiguredLimits} reads the entries.
 *
 * @param limit Number of permits per window. A limit of 0 rejects every call. For an adaptive limit, an optional ceiling.
 * @param minLimit Lowest concurrency that an adaptive limit may choose. Defaults to 1.
 * @param limitFrom SpEL expression that computes a caller's limit from the application's data.
 * @param window Duration with a unit, such as 500ms, 1m, PT1H or 1d, or a calendar period: day, week, month or year.
 * @param zone Time zone of a calendar window. Defaults to UTC.
 * @param anchor SpEL expression that returns the start of a caller's calendar periods.
 * @param algorithm Rate limiting algorithm. Defaults to a token bucket, or to a sliding window for an outbound limit.
 * @param burst Capacity of a token bucket, in permits. Defaults to the limit. Other algorithms do not support it.
 * @param mode Whether the limit rejects calls (enforce), only reports rejections (shadow), or is disabled (off).
 * @param store Store that holds this limit's buckets. Defaults to ratelimit.store.
 * @param onStoreFailure How calls are handled while this limit's store is unreachable.
 * @param key SpEL expression for the key that selects a call's bucket. Defaults to "ip" for a path limit.
 * @param condition SpEL expression that must be true for the limit to apply to a call.
 * @param cost SpEL expression for the number of permits that a call acquires.
 * @param actualCost SpEL expression for the actual cost of a call, evaluated after the call.
 * @param maxWait Maximum time that a call waits for its permits.
 * @param priority SpEL expression for a call's priority under an adaptive or a concurrency limit. A higher integer goes first.
 * @param shareBy SpEL expression for the tenants among which a full adaptive or concurrency limit is shared fairly.
 * @param headers Whether responses include quota headers for this limit.
 * @param tier SpEL expression that selects one of the tiers.
 * @param tiers Number of permits per window for each tier.
 * @param countWhen SpEL expression that is evaluated after the call. If it is false, the permits are refunded.
 * @param resetWhen SpEL expression that is evaluated after the call. If it is true, the bucket is refilled and its
 *     lockout history is cleared.
 * @param lockout Lockout durations for each successive time that a key exhausts its bucket, such as 1m, 15m, 1d.
 * @param maxPause Maximum duration for which a provider can pause a bucket. Defaults to 1h.
 * @param namespace Namespace for shared buckets. Applications that declare a limit with the same name and namespace
 *     share its buckets.
 * @param hosts Hosts whose outbound calls are limited, such as api.example.com or *.example.com:8443.
 * @param direction Whether the limit protects this application (inbound) or a provider that it calls (outbound).
 *     Defaults to outbound if the limit has hosts.
 * @param showKey Whether the console shows callers' keys in addition to their bucket ids.
 * @param prefetch Whether an instance may acquire permits for a high-traffic key in advance, and grant them without a
 *     round trip to the store.
 * @param tolerance Percentage of a bucket's capacity, from 0% to 50%, by which all instances together may exceed the
 *     limit. In return, calls that are well within the limit need no round trip to the store. Defaults to 0.
 * @param thresholds Percentages of the caller's limit, such as 80%. Each gives one event for each key and period when
 *     the usage reaches it. Requires a calendar or lifetime window.
 * @param fallbackMethod Name of the method that is invoked when a call to an annotated method is rejected.
 * @param paths Path patterns of the requests to limit, in the syntax of @RequestMapping.
 * @param excludePaths Path patterns of the requests to exclude from the limit.
 * @param methods HTTP methods to limit. Defaults to all methods.
 * @param stage Whether the path limit is checked before or after Spring Security authenticates the request.
 */
public record LimitProperties(
        long limit,
        long minLimit,
        String limitFrom,
        String window,
        String zone,
        String anchor,
        Algorithm algorithm,
        long burst,
        Mode mode,
        StoreType store,
        OnStoreFailure onStoreFailure,
        String key,
        String condition,
        String cost,
        String actualCost,
        Duration maxWait,
        String priority,
        String shareBy,
        boolean headers,
        String tier,
        Map<String, Long> tiers,
        String countWhen,
        String resetWhen,
        List<Duration> lockout,
        Duration maxPause,
        String namespace,
        List<String> hosts,
        Direction direction,
        boolean showKey,
        boolean prefetch,
        String tolerance,
        List<String> thresholds,
        String fallbackMethod,
        List<String> paths,
        List<String> excludePaths,
        List<String> methods,
        Stage stage) {}

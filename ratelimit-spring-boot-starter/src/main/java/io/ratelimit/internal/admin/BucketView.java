package io.ratelimit.internal.admin;

import io.ratelimit.Usage;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.UsageSnapshot.BlockingSnapshot;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.spi.Ticker;
import java.time.Instant;
import org.jspecify.annotations.Nullable;

/**
 * The state of a bucket, as the actuator endpoint and the console show it.
 *
 * @param limit the effective limit, or null if the limit depends on a key that is unknown
 */
record BucketView(
        boolean found,
        BucketId bucketId,
        @Nullable Long limit,
        @Nullable Window window,
        Mode mode,
        @Nullable String source,
        @Nullable Long remaining,
        @Nullable Long used,
        @Nullable Long previousUsed,
        @Nullable Instant windowStart,
        @Nullable Instant resetTime,
        @Nullable Instant lockedUntil,
        @Nullable Long lockouts,
        @Nullable Instant pausedUntil,
        @Nullable Boolean local,
        @Nullable String note)
        implements Json.Value {
    static final String LOCAL_ONLY_NOTE = "The store did not respond, so this result applies to this instance alone";

    static BucketView of(LimitResult result, @Nullable String source, boolean isLimitKnown) {
        Window window = result.getQuota().window();
        // Report usage only if it cannot be derived from the remaining permits: for a calendar window, a concurrency
        // limit, or usage above the bucket's capacity.
        Usage usage = result.outcome() instanceof Snapshot snapshot
                        && (window.isCalendar()
                                || result.getQuota().isConcurrency()
                                || snapshot.usage().usedPermits()
                                        > result.getQuota().getCapacity())
                ? result.toUsage()
                : null;
        Instant resetTime = usage == null ? Ticker.instant(result.getFullRefillTime()) : usage.resetTime();
        BlockingSnapshot blockingState =
                result.outcome() instanceof Snapshot snapshot ? snapshot.usage().blocking() : BlockingSnapshot.NONE;
        return new BucketView(
                result.hasStoredBucket(),
                result.getKey().getId(),
                // A caller has no limit of its own under an adaptive limit, unless the caller is blocked.
                isLimitKnown
                                && (!result.getQuota().isAdaptive()
                                        || result.getQuota().limit() == 0)
                        ? result.getQuota().limit()
                        : null,
                result.getQuota().isConcurrency() ? null : window,
                result.getQuota().mode(),
                source,
                result.isCounted() && isLimitKnown && !result.getQuota().isAdaptive() ? result.getRemaining() : null,
                usage == null ? null : usage.used(),
                usage != null && window.isRecurringCalendar()
                        ? result.toPreviousUsage().used()
                        : null,
                usage != null && window.isRecurringCalendar() ? usage.windowStart() : null,
                result.isCounted() && !window.isLifetime() ? HttpError.roundUpToSecond(resetTime) : null,
                toInstantOrNull(blockingState.lockedUntil()),
                blockingState.lockoutCount() == 0 ? null : blockingState.lockoutCount(),
                toInstantOrNull(blockingState.pausedUntil()),
                result.failure() == null ? null : true,
                result.failure() == null ? null : LOCAL_ONLY_NOTE);
    }

    private static @Nullable Instant toInstantOrNull(long epochNanos) {
        return epochNanos == 0 ? null : HttpError.roundUpToSecond(Ticker.instant(epochNanos));
    }
}

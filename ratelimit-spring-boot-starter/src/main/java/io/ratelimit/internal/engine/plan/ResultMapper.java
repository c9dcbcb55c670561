package io.ratelimit.internal.engine.plan;

import static java.util.Objects.requireNonNullElseGet;

import io.ratelimit.Decision;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.Usage;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome.AttemptsPending;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.PeriodUsage;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.UsageSnapshot;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Converts a {@link LimitResult} to the types of the public API. */
record ResultMapper(LimitResult result) {
    private static final int MAX_JITTER_SECONDS = 4;

    Usage toUsage() {
        UsageSnapshot usage = ((Snapshot) result.outcome()).usage();
        return new Usage(
                result.getQuota().limit(),
                usage.usedPermits(),
                Math.max(0, result.getQuota().getCapacity() - usage.usedPermits()),
                Ticker.instant(usage.windowStart()),
                Ticker.instant(usage.resetTime()));
    }

    Usage toPreviousUsage() {
        UsageSnapshot usage = ((Snapshot) result.outcome()).usage();
        PeriodUsage previousUsage = requireNonNullElseGet(
                usage.previousUsage(),
                () -> new PeriodUsage(
                        result.getQuota()
                                .getAnchor()
                                .getPeriodAt(
                                        usage.windowStart() - 1,
                                        result.getQuota().window()),
                        0,
                        0));
        return new Usage(
                previousUsage.limit(),
                previousUsage.usedPermits(),
                Math.max(0, previousUsage.limit() - previousUsage.usedPermits()),
                Ticker.instant(previousUsage.period().start()),
                Ticker.instant(usage.windowStart()));
    }

    Decision toDecision() {
        boolean isCallAllowed = result.isAllowed() || !result.request().isEnforced();
        BucketLevel level = result.outcome().level();
        Duration retryAfter = isCallAllowed ? Duration.ZERO : Duration.ofNanos(level.retryNanos());
        if (!isCallAllowed && result.isShed()) {
            // The jitter prevents the clients of an overloaded service from retrying at the same time.
            retryAfter = retryAfter.plusSeconds(ThreadLocalRandom.current().nextInt(MAX_JITTER_SECONDS + 1));
        }
        return new Decision(
                isCallAllowed,
                result.getQuota().limit(),
                level.remaining(),
                retryAfter,
                Ticker.instant(level.fullAt()));
    }

    RateLimitException toException() {
        return result.isCounted() ? createExceededException() : createUnavailableException();
    }

    private RateLimitExceededException createExceededException() {
        Limit limit = result.request().getLimit();
        return new RateLimitExceededException(
                limit.getName(),
                toDecision(),
                result.getKey(),
                limit.getDefinition().outbound(),
                getRejectionReason());
    }

    private RateLimitExceededException.Reason getRejectionReason() {
        if (result.isShed()) {
            return RateLimitExceededException.Reason.OVERLOAD;
        }
        if (!result.getQuota().window().isLifetime() || result.getRetryNanos() != BucketLevel.NEVER) {
            return RateLimitExceededException.Reason.LIMIT;
        }
        // A balance of 0 differs from a block, which is an override with a limit of 0.
        Quota declaredQuota = result.request()
                .getLimit()
                .getDefinition()
                .resolveCallerQuota(result.getQuota().parameters());
        return result.getQuota().limit() == 0 && declaredQuota.limit() > 0
                ? RateLimitExceededException.Reason.LIMIT
                : RateLimitExceededException.Reason.BALANCE;
    }

    private RateLimitUnavailableException createUnavailableException() {
        Limit limit = result.request().getLimit();
        if ((result.outcome() instanceof Snapshot snapshot ? snapshot.dryRun() : result.outcome())
                instanceof AttemptsPending) {
            return new RateLimitUnavailableException(limit.getName(), "earlier login attempts are still pending");
        }
        StoreFailure failure = result.failure();
        return new RateLimitUnavailableException(
                limit.getName(), failure == null ? "its caller stopped waiting" : failure.getDescription());
    }
}

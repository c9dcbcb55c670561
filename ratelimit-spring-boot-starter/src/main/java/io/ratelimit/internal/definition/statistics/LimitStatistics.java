package io.ratelimit.internal.definition.statistics;

import io.ratelimit.internal.platform.log.LogThrottle;
import java.util.concurrent.atomic.LongAdder;

/** The counters of one limit in this instance since startup. */
public final class LimitStatistics {

    public final LongAdder allowedCount = new LongAdder();
    public final LongAdder rejectedCount = new LongAdder();

    /** Calls that a limit in shadow mode would have rejected. */
    public final LongAdder shadowRejectedCount = new LongAdder();

    /** Calls that failed because the store could not decide them. */
    public final LongAdder unavailableCount = new LongAdder();

    /** Calls that the shared store did not decide, whether they were then allowed or not. */
    public final LongAdder storeErrorCount = new LongAdder();

    /** Calls for which an expression failed. */
    public final LongAdder expressionErrorCount = new LongAdder();

    /**
     * The total duration of all checks. This field and {@link #minRemainingRatio} are updated only if metrics are
     * enabled.
     */
    public final LongAdder checkNanos = new LongAdder();

    public final RecentMinimum minRemainingRatio = new RecentMinimum();
    public final LogThrottle rejectionLogThrottle = new LogThrottle();
    public final LogThrottle shadowLogThrottle = new LogThrottle();
    public final LogThrottle delayLogThrottle = new LogThrottle();

    public long getCheckCount() {
        return allowedCount.sum() + rejectedCount.sum() + shadowRejectedCount.sum() + unavailableCount.sum();
    }

    /** The concurrency permits that this instance's calls currently hold. */
    public final LongAdder activePermits = new LongAdder();

    /** The calls of this instance that currently wait for other calls to complete, or for a pause to end. */
    public final LongAdder waitingCount = new LongAdder();

    public final LongAdder lostLeaseCount = new LongAdder();

    public final LongAdder lockoutCount = new LongAdder();

    public final LongAdder pauseCount = new LongAdder();

    public final UnknownTierCounter unknownTiers = new UnknownTierCounter();

    /** The permits that settlements charged in addition to the reserved cost. */
    public final LongAdder settlementChargedPermits = new LongAdder();

    public final LongAdder settlementRefundedPermits = new LongAdder();
}

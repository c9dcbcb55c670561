package io.ratelimit.internal.engine.observer;

import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.engine.plan.LimitResult;
import java.util.Locale;
import java.util.concurrent.atomic.LongAdder;

/** One limit's decision for a call. Another limit on the same call may have a different outcome. */
public enum Outcome {
    ALLOWED,
    REJECTED,
    /** The call would have been rejected, but the limit is in shadow mode. */
    SHADOW_REJECTED,
    UNAVAILABLE;

    public static Outcome of(LimitResult result) {
        if (result.isAllowed() || !result.isCounted()) {
            return result.isAllowed() ? ALLOWED : UNAVAILABLE;
        }
        return result.request().isEnforced() ? REJECTED : SHADOW_REJECTED;
    }

    /** Returns the tag value for metrics and traces. */
    public String toTagValue() {
        return name().toLowerCase(Locale.ROOT);
    }

    public LongAdder selectCounter(LimitStatistics statistics) {
        return switch (this) {
            case ALLOWED -> statistics.allowedCount;
            case REJECTED -> statistics.rejectedCount;
            case SHADOW_REJECTED -> statistics.shadowRejectedCount;
            case UNAVAILABLE -> statistics.unavailableCount;
        };
    }
}

package io.ratelimit.internal.policy.sync;

import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.spi.Ticker;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.core.NestedExceptionUtils;

/**
 * Tracks whether the repository is reachable, and logs each change of the status or of the failure cause. Logging is
 * throttled to a burst of five lines, and then one line every ten seconds. A suppressed change is logged by a later
 * call to {@link #logStatusThrottled}, so the last log line eventually shows the current status.
 */
final class RepositoryHealth {
    private static final Logger log = LoggerFactory.getLogger(PolicySynchronizer.class);
    private static final long LOG_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final int LOG_BURST_SIZE = 5;

    /** Matches numbers, which are ignored when causes are compared: times, ports and counts vary between failures. */
    private static final Pattern DIGITS_PATTERN = Pattern.compile("\\d+");

    private final String repositoryType;
    private final Ticker ticker;
    private volatile @Nullable String failureCause;
    private @Nullable String lastLoggedCause;

    /** The time at which the log throttle regains its full burst. Each line adds {@link #LOG_INTERVAL_NANOS}. */
    private long logQuotaFullAtNanos = Long.MIN_VALUE;

    RepositoryHealth(String repositoryType, Ticker ticker) {
        this.repositoryType = repositoryType;
        this.ticker = ticker;
    }

    boolean isReachable() {
        return failureCause == null;
    }

    void recordSuccess() {
        failureCause = null;
    }

    void recordFailure(RuntimeException failure) {
        failureCause = NestedExceptionUtils.getMostSpecificCause(failure).toString();
    }

    synchronized void logStatusThrottled() {
        if (logQuotaFullAtNanos <= ticker.now() + (LOG_BURST_SIZE - 1) * LOG_INTERVAL_NANOS) {
            logStatusIfChanged();
        }
    }

    /**
     * Logs a status change without throttling. Called directly when polling stops, because no later call may follow.
     */
    synchronized void logStatusIfChanged() {
        String currentCause = failureCause;
        String normalizedCause = currentCause == null
                ? null
                : DIGITS_PATTERN.matcher(currentCause).replaceAll("0");
        if (Objects.equals(normalizedCause, lastLoggedCause)) {
            return;
        }
        if (currentCause == null) {
            log.info("The policy repository is back online: repository={}", repositoryType);
        } else {
            log.warn(
                    "The policy repository is {}, so the last known policies remain effective: repository={} cause={}",
                    lastLoggedCause == null ? "unreachable" : "still unreachable",
                    repositoryType,
                    Json.write(currentCause));
        }
        lastLoggedCause = normalizedCause;
        logQuotaFullAtNanos = Math.max(logQuotaFullAtNanos, ticker.now()) + LOG_INTERVAL_NANOS;
    }
}

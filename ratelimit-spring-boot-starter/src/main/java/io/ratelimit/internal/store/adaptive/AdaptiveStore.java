package io.ratelimit.internal.store.adaptive;

import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.adaptive.LimitEstimator;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.AcquireShare;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.ResetApplied;
import io.ratelimit.internal.model.CallSample;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.SampledReceipt;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.LocalBucketStore;
import io.ratelimit.spi.Ticker;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.health.contributor.Status;

/**
 * Keeps one bucket and one {@link LimitEstimator} for each adaptive limit. A request's key identifies the call's tenant
 * for statistics and overrides, and does not select a bucket.
 */
public final class AdaptiveStore implements LocalBucketStore {
    private static final Logger log = LoggerFactory.getLogger(AdaptiveStore.class);

    /** @param currentLimit the permits that may be in use, or null if there is no bound */
    public record AdaptiveStatus(
            boolean overloaded, @Nullable Long currentLimit) {}

    /** The state of one limit, which its monitor guards. */
    private static final class AdaptiveEntry {
        final Bucket bucket;
        final LimitEstimator estimator;
        boolean overloadLogged;

        AdaptiveEntry(Quota quota, long now) {
            bucket = Bucket.create(quota, now);
            estimator = new LimitEstimator(now);
        }
    }

    private final Map<String, AdaptiveEntry> entriesByLimitName = new ConcurrentHashMap<>();
    private final Ticker ticker;

    public AdaptiveStore(Ticker ticker) {
        this.ticker = ticker;
    }

    @Override
    public BucketOutcome applyRequest(BucketRequest request) {
        String limitName = request.getLimit().getName();
        AdaptiveEntry entry = entriesByLimitName.get(limitName);
        if (entry == null) {
            entry = entriesByLimitName.computeIfAbsent(
                    limitName, _ -> new AdaptiveEntry(request.quota(), ticker.now()));
        }
        if (request.command() instanceof Reset) {
            if (!request.key().getId().equals(request.getLimit().computeBucketId(BucketKey.ALL, false))) {
                // A tenant has no state of its own.
                return new ResetApplied(BucketLevel.createFull(request.quota(), ticker.now()), false);
            }
            // The new entry has another generation, so it declines the releases of the calls that are still running.
            entriesByLimitName.remove(limitName, entry);
        }
        BucketOutcome outcome;
        boolean overloaded;
        boolean stateChanged;
        synchronized (entry) {
            outcome = applyCommand(entry, request, ticker.now());
            overloaded = entry.estimator.isOverloaded();
            stateChanged = overloaded != entry.overloadLogged;
            entry.overloadLogged = overloaded;
        }
        if (stateChanged) {
            logStateChange(request, overloaded);
        }
        return outcome;
    }

    private BucketOutcome applyCommand(AdaptiveEntry entry, BucketRequest request, long now) {
        BucketCommand command = request.command();
        if (command instanceof Refund refund) {
            BucketOutcome outcome = request.applyTo(entry.bucket, now);
            if (outcome instanceof Available) {
                CallSample sample =
                        refund.receipt() instanceof SampledReceipt receipt ? receipt.sample() : CallSample.NONE;
                entry.estimator.recordRelease(
                        refund.permits(), sample, refund.getGrant().usableAt(), now);
            }
            return outcome;
        }
        BucketOutcome outcome = entry.bucket.applyCommand(
                command, resolveQuota(entry, request, now), request.getLimit().getBucketRules(), now);
        if (outcome instanceof Granted) {
            entry.estimator.recordAcquisition(command.permits(), now);
        }
        return outcome;
    }

    /** Returns the quota of {@code request} with the estimate in place of its ceiling. */
    private Quota resolveQuota(AdaptiveEntry entry, BucketRequest request, long now) {
        long ceiling = request.quota().limit();
        if (ceiling == 0) {
            return request.quota();
        }
        long limit;
        if (request.command() instanceof AcquireShare acquisition) {
            entry.estimator.setEnforced(
                    request.getLimit().getOverrides().hasBucketOverrides()
                            ? request.getLimit().getEffectiveQuota(null, ticker).mode() == Mode.ENFORCE
                            : request.quota().mode() == Mode.ENFORCE,
                    now);
            if (entry.estimator.isOverloaded()) {
                LimitStatistics statistics = request.getLimit().getStatistics();
                long waiterCount = statistics.waitingCount.sum();
                entry.estimator.recordDemand(statistics.getCheckCount() + waiterCount, waiterCount, now);
            }
            limit = entry.estimator.computeLimit(
                    request.getLimit().getDefinition().minLimit(), ceiling, acquisition.threadUsage(), now);
            limit = acquisition.mayOverdraw() ? LimitEstimator.addOverdraft(limit, acquisition.threadUsage()) : limit;
        } else {
            limit = entry.estimator.getLimit(now);
        }
        // A call that costs more than the estimate runs when no other call does.
        limit = Math.min(ceiling, Math.max(limit, request.command().permits()));
        return limit == ceiling ? request.quota() : request.quota().withLimitAndBurst(limit, 0);
    }

    private static void logStateChange(BucketRequest request, boolean overloaded) {
        String limitName = request.getLimit().getName();
        if (!overloaded) {
            log.info("The overload has ended: limit={}", limitName);
        } else if (request.quota().mode() == Mode.ENFORCE) {
            log.warn("An overload has begun, so excess calls are rejected: limit={}", limitName);
        } else {
            log.warn(
                    "An overload has begun. Excess calls would be rejected, but the mode is shadow: limit={}",
                    limitName);
        }
    }

    public AdaptiveStatus getAdaptiveStatus(Limit limit) {
        long currentLimit = limit.getEffectiveQuota(null, ticker).limit();
        boolean overloaded = false;
        AdaptiveEntry entry = entriesByLimitName.get(limit.getName());
        if (entry != null) {
            synchronized (entry) {
                currentLimit = Math.min(currentLimit, entry.estimator.getLimit(ticker.now()));
                overloaded = entry.estimator.isOverloaded();
            }
        }
        return new AdaptiveStatus(overloaded, currentLimit == Quota.NO_MAX_LIMIT ? null : currentLimit);
    }

    @Override
    public boolean predictsRejection(BucketRequest request) {
        return false;
    }

    @Override
    public Status getStatus() {
        return new Status("memory", false, entriesByLimitName.size(), 0, 1, 1, null);
    }

    @Override
    public void close() {}
}

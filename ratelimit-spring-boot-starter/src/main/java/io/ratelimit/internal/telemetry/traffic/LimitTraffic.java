package io.ratelimit.internal.telemetry.traffic;

import static java.util.Objects.requireNonNullElse;

import com.dynatrace.hash4j.hashing.Hasher64;
import com.dynatrace.hash4j.hashing.Hashing;
import io.ratelimit.internal.definition.Attribute;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.telemetry.calltrace.CallTrace;
import io.ratelimit.internal.telemetry.calltrace.MemoryBudget;
import io.ratelimit.internal.telemetry.calltrace.TraceEvent;
import io.ratelimit.spi.Ticker;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** Records this instance's calls to one limit: the per-minute counts, the top callers, and a trace for replay. */
final class LimitTraffic {
    /** The maximum recorded cost of one call, which prevents sums of costs from overflowing. */
    private static final long MAX_COST = 1L << 40;

    /**
     * The maximum size of {@code sharedProfiles}. A programmatic call can specify any maximum wait, so the number of
     * distinct profiles is unbounded.
     */
    private static final int MAX_SHARED_PROFILES = 64;

    private final Limit limit;
    private final Ticker ticker;
    private final Hasher64 hasher;
    private final MinuteCounts minuteCounts = new MinuteCounts();
    private final TopCallers topCallersByPermits;
    private final TopCallers topCallersByRejections;
    private final CallTrace trace;
    private final Map<TraceEvent.Profile, TraceEvent.Profile> sharedProfiles = new ConcurrentHashMap<>(2);
    private final LongAdder settlementCount = new LongAdder();

    /** The store's clock minus this host's clock. The timestamps in a {@link LimitResult} use the store's clock. */
    private volatile long clockOffsetNanos;

    private volatile long clockOffsetMeasuredAt;

    LimitTraffic(Limit limit, Ticker ticker, MemoryBudget budget) {
        this.limit = limit;
        this.ticker = ticker;
        this.topCallersByPermits = new TopCallers(limit, budget);
        this.topCallersByRejections = new TopCallers(limit, budget);
        this.trace = new CallTrace(
                budget,
                limit.getDefinition().expressions().containsKey(Attribute.ANCHOR)
                        ? TraceEvent.ANCHORED_BYTES
                        : TraceEvent.BYTES);
        // The seed is derived from the key secret, so a hash reveals no more about a key than its bucket id does.
        this.hasher = Hashing.komihash5_0(limit.computeBucketId("console", true).lowBits());
    }

    void recordCall(LimitResult result, long waitedNanos) {
        LimitRequest request = result.request();
        boolean rejected = result.outcome() instanceof Rejected;
        if (!result.isAllowed() && !rejected) {
            return;
        }
        int callerHash = hashCaller(result.getKey());
        measureClockOffset(result.getDecidedAt());
        long minute = toLocalMinute(result.getDecidedAt());
        long cost = Math.min(MAX_COST, request.getPermits());
        // An Available outcome holds no permits, for example because another limit rejected the call.
        long settledPermits = result.outcome() instanceof Available ? 0 : cost;
        if (rejected) {
            topCallersByRejections.addCount(result.getKey(), callerHash, 1, minute);
        }
        // A shadow-rejected call is never settled, so its cost is counted only if no post-call expression could have
        // changed the cost.
        if (!rejected
                || (!request.isEnforced()
                        && (request.binding() == null || !request.binding().hasPostCallExpressions()))) {
            topCallersByPermits.addCount(result.getKey(), callerHash, settledPermits, minute);
        }
        if (isTraced(request, callerHash)) {
            TraceEvent.Kind kind = rejected
                    ? TraceEvent.Kind.REJECTED
                    : request.command() instanceof Charge ? TraceEvent.Kind.CHARGED : TraceEvent.Kind.ADMITTED;
            long usedBefore = Math.max(
                    0, request.quota().getCapacity() - result.getRemaining() - (result.holdsPermit() ? cost : 0));
            trace.appendEvent(new TraceEvent(
                    kind,
                    callerHash,
                    toProfile(request),
                    result.getDecidedAt() - waitedNanos,
                    0,
                    1,
                    cost,
                    settledPermits,
                    0,
                    waitedNanos > 0 ? 0 : usedBefore));
        }
    }

    void recordSettlement(LimitResult acquireResult, long finalCost, boolean clearsBucket) {
        if (acquireResult.getQuota().isConcurrency()) {
            return;
        }
        int callerHash = hashCaller(acquireResult.getKey());
        long cost = Math.min(MAX_COST, acquireResult.request().getPermits());
        long settledPermits = Math.min(MAX_COST, finalCost);
        long now = ticker.now() + clockOffsetNanos;
        if (settledPermits > cost) {
            topCallersByPermits.addCount(acquireResult.getKey(), callerHash, settledPermits - cost, toLocalMinute(now));
        } else {
            topCallersByPermits.subtractCount(
                    acquireResult.getKey(),
                    callerHash,
                    cost - settledPermits,
                    toLocalMinute(acquireResult.getDecidedAt()));
        }
        if (isTraced(acquireResult.request(), callerHash)) {
            trace.appendEvent(new TraceEvent(
                    clearsBucket ? TraceEvent.Kind.CLEARING_SETTLEMENT : TraceEvent.Kind.SETTLEMENT,
                    callerHash,
                    toProfile(acquireResult.request()),
                    acquireResult.getDecidedAt(),
                    0,
                    1,
                    cost,
                    settledPermits,
                    Math.max(0, now - acquireResult.getDecidedAt()),
                    0));
        }
        settlementCount.increment();
    }

    /** Updates {@code clockOffsetNanos}, reading the host's clock at most once per second. */
    private void measureClockOffset(long storeTimeNanos) {
        if (Math.abs(storeTimeNanos - clockOffsetMeasuredAt) > 1_000_000_000) {
            clockOffsetMeasuredAt = storeTimeNanos;
            clockOffsetNanos = storeTimeNanos - ticker.now();
        }
    }

    private long toLocalMinute(long storeTimeNanos) {
        return (storeTimeNanos - clockOffsetNanos) / MinuteCounts.MINUTE_NANOS;
    }

    private int hashCaller(BucketKey key) {
        return (int)
                (key.getLookupKey() instanceof String text
                        ? hasher.hashCharsToLong(text)
                        : hasher.hashLongToLong(key.getId().lowBits()));
    }

    /**
     * Returns whether {@code request} belongs in the trace. A caller whose limit comes from {@code limitFrom} is
     * excluded, because a change to the tier's limit would not affect that caller.
     */
    private boolean isTraced(LimitRequest request, int callerHash) {
        Quota quota = request.quota();
        return trace.isSampled(callerHash)
                && !quota.isConcurrency()
                && quota.parameters().limit() == null;
    }

    private TraceEvent.Profile toProfile(LimitRequest request) {
        Quota quota = request.quota();
        boolean hasOwnAnchor = !Objects.equals(
                quota.parameters().anchor(),
                limit.getDefinition().quota().parameters().anchor());
        boolean overridden = limit.getOverrides().hasBucketOverrides()
                && quota.limit()
                        != getTierQuota(quota.getTier(), request.getCall().getHttpMethod())
                                .limit();
        TraceEvent.Profile profile = new TraceEvent.Profile(
                overridden ? TraceEvent.OVERRIDDEN_TIER : quota.getTier(),
                hasOwnAnchor ? quota.getAnchor() : null,
                quota.window().nanos(),
                request.getMaxWaitNanos());
        TraceEvent.Profile sharedProfile = hasOwnAnchor ? profile : sharedProfiles.get(profile);
        if (sharedProfile == null && sharedProfiles.size() < MAX_SHARED_PROFILES) {
            sharedProfiles.put(profile, profile);
        }
        return requireNonNullElse(sharedProfile, profile);
    }

    /**
     * Returns the effective quota for the callers in {@code tier}. If {@code httpMethod} is null, the overrides for any
     * HTTP method apply.
     */
    Quota getTierQuota(String tier, @Nullable String httpMethod) {
        return limit.getOverrides()
                .applyOverrides(
                        limit.getName(), limit.getDefinition().getTierQuota(tier), List.of(), httpMethod, ticker::now);
    }

    Limit getLimit() {
        return limit;
    }

    CallTrace getTrace() {
        return trace;
    }

    /** Returns a number that changes with each call and each settlement. */
    long countUpdates() {
        return limit.getStatistics().getCheckCount() + settlementCount.sum();
    }

    void runMaintenance(long now) {
        topCallersByPermits.reduceFinishedMinutes(now / MinuteCounts.MINUTE_NANOS);
        topCallersByRejections.reduceFinishedMinutes(now / MinuteCounts.MINUTE_NANOS);
        trace.runMaintenance(getTierQuota("", null).window(), now);
    }

    synchronized MinuteCounts.Series updateMinuteSeries(long minute) {
        return minuteCounts.updateSeries(limit.getStatistics(), minute);
    }

    TrafficSnapshotCodec.CallersSnapshot createCallersSnapshot(long now) {
        long minute = now / MinuteCounts.MINUTE_NANOS;
        return new TrafficSnapshotCodec.CallersSnapshot(
                minute, topCallersByPermits.listCallers(minute), topCallersByRejections.listCallers(minute));
    }
}

package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.annotation.OnStoreFailure;
import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.OutageUsage;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Commit;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.Confirm;
import io.ratelimit.internal.model.BucketCommand.DryRun;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.AllowedUncounted;
import io.ratelimit.internal.model.BucketOutcome.Available;
import io.ratelimit.internal.model.BucketOutcome.Committed;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.model.BucketOutcome.Snapshot;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.health.CircuitBreaker;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.util.function.LongUnaryOperator;
import java.util.function.Supplier;

/**
 * Decides a request locally when the remote store cannot decide it. The caller must hold the entry's monitor.
 *
 * <p>During an outage, the limit's {@link OnStoreFailure} setting selects the behavior: fail open, fail closed, or use
 * a fallback. The fallback counts calls in a local {@link FallbackBucket}, which starts from the last cached state of
 * the stored bucket. Granted permits are also recorded in {@link PendingWrites}, which are flushed when the store
 * recovers. A concurrency limit uses its {@link Lease} for both purposes. If the failure is an overload or a shutdown,
 * the request fails as unavailable under every setting.
 *
 * <p>Instances cannot coordinate during an outage, so the fallback restricts each of N instances to 1/N of the quota in
 * these cases:
 *
 * <ul>
 *   <li>The bucket is global, or represents a provider's quota. The instances' shares add up to the quota exactly.
 *   <li>The request is a login attempt, or the outage is shorter than {@link #SHORT_OUTAGE_NANOS}. The share is rounded
 *       up, so that every instance can grant at least one permit.
 * </ul>
 *
 * <p>In all other cases, each instance applies the full quota.
 *
 * <p>Some requests do not depend on the setting. A charge or a completion describes a call that has already run, so it
 * is always handled locally, and so is an acquisition in soft mode. A pause and a confirmation are applied to the cached bucket. During an outage, a reset
 * and a request under a limit of 0 always use the fallback.
 */
public record FailurePolicy(
        InstanceMembership membership, CircuitBreaker breaker, StoreClock clock, StoreEventLoop eventLoop) {

    /** The retry delay for a call that is within the limit, but exceeds this instance's share of the limit. */
    private static final long RETRY_NANOS = 1_000_000_000;

    /** An outage shorter than this duration is probably a stall, so each instance grants only its share of a limit. */
    private static final long SHORT_OUTAGE_NANOS = 5_000_000_000L;

    public StoreResult handleRequest(FailoverEntry entry, BucketRequest request, StoreFailure failure) {
        long now = clock.getCurrentTime(entry.key);
        FallbackBucket fallbackBucket = entry.getFallbackBucket();
        return switch (request.command()) {
            case Pause _, Confirm _ -> StoreResult.of(entry.applyToCachedBucket(request, now));
            case Commit commit ->
                StoreResult.of(
                        fallbackBucket == null
                                ? new Committed(
                                        commit.getGrant().level(),
                                        commit.getGrant().startedLockout())
                                : fallbackBucket.applyRequest(request, now));
            case Completion completion ->
                new StoreResult(
                        applyCompletion(entry, request, completion, now),
                        completion.receipt() instanceof LocalReceipt receipt ? receipt.failure() : null);
            default -> applyConfiguredPolicy(entry, request, failure, now);
        };
    }

    /** Returns whether {@code request} would fail closed now. This method needs no monitor. */
    public boolean deniesRequest(BucketRequest request, Supplier<String> storeKeySupplier) {
        return request.getLimit().getDefinition().onStoreFailure() == OnStoreFailure.DENY
                && breaker.findAnyOutage() != null
                && breaker.isDown(storeKeySupplier.get());
    }

    private StoreResult applyConfiguredPolicy(
            FailoverEntry entry, BucketRequest request, StoreFailure failure, long now) {
        OnStoreFailure policy = request.getLimit().getDefinition().onStoreFailure();
        boolean isOutage = failure == StoreFailure.OUTAGE;
        boolean usesFallback = policy == OnStoreFailure.LOCAL
                || request.command() instanceof Reset
                || request.quota().limit() == 0;
        // A charge and a soft acquisition cannot be rejected, so they become pending writes under every policy.
        boolean isSoftAcquisition = request.quota().isSoft()
                && (request.command() instanceof Acquisition || request.command() instanceof DryRun);
        if (request.command() instanceof Charge || isSoftAcquisition || (isOutage && usesFallback)) {
            return new StoreResult(
                    entry.recordUsage(applyFallback(entry, request, now), request.quota()), StoreFailure.OUTAGE);
        }
        return isOutage && policy == OnStoreFailure.ALLOW
                ? new StoreResult(new AllowedUncounted(BucketLevel.createFull(request.quota(), now)), failure)
                : StoreResult.createUnavailable(request.quota(), failure, now);
    }

    /**
     * Applies a {@code Clear} or a {@code Refund} to the lease or the fallback bucket that recorded the permits. If the
     * store has already counted the permits, queues the refund as a pending write.
     */
    private static BucketOutcome applyCompletion(
            FailoverEntry entry, BucketRequest request, Completion completion, long now) {
        BucketOutcome refundOutcome = new Available(completion.getGrant().level());
        if (completion instanceof Clear clear && entry.tryEnqueueClear(request, clear, now)) {
            return refundOutcome;
        }
        switch (completion.receipt()) {
            case Lease.LeaseReceipt receipt -> receipt.lease().releasePermits(completion.permits());
            case FallbackBucket.FallbackReceipt receipt -> {
                Refund refund = completion.toRefund();
                FallbackBucket fallbackBucket = entry.getFallbackBucket();
                BucketOutcome outcome = fallbackBucket == null
                        ? refundOutcome
                        : fallbackBucket.refundPermits(request, refund, receipt, now);
                if (outcome instanceof Available && receipt.unsyncedUsage() != null) {
                    receipt.unsyncedUsage()
                            .refundPermits(
                                    refund.withReceipt(receipt.unsyncedGrant()),
                                    now,
                                    storeRefund -> entry.enqueueRefund(request, storeRefund));
                }
                return outcome;
            }
            default -> entry.enqueueRefund(request, completion);
        }
        return refundOutcome;
    }

    private BucketOutcome applyFallback(FailoverEntry entry, BucketRequest request, long now) {
        if (request.command() instanceof Peek peek) {
            // Report the usage of the whole bucket. Only the decision depends on this instance's share.
            Snapshot expected =
                    (Snapshot) request.applyTo(entry.computeExpectedBucket(request.quota(), true, now), now);
            BucketOutcome dryRun = applyToShare(entry, request.withCommand(new DryRun(peek.acquisition())), now);
            return new Snapshot(dryRun, expected.usage(), expected.storedTier());
        }
        BucketOutcome outcome = applyToShare(entry, request, now);
        if (request.command() instanceof Reset) {
            entry.discardLocalState();
        }
        return outcome;
    }

    private BucketOutcome applyToShare(FailoverEntry entry, BucketRequest request, long now) {
        Quota totalQuota = request.quota();
        CircuitBreaker.Outage outage = breaker.findOutage(entry.key);
        boolean shortOutage =
                outage != null && now - outage.startedAt() < SHORT_OUTAGE_NANOS && membership.getInstanceCount() > 1;
        LongUnaryOperator shareFunction = selectShareFunction(request, shortOutage);
        long capacity = shareFunction.applyAsLong(totalQuota.getCapacity());
        Quota instanceQuota = totalQuota.withLimitAndBurst(
                capacity == 0 ? 0 : shareFunction.applyAsLong(totalQuota.limit()),
                totalQuota.burst() == 0 ? 0 : capacity);

        BucketOutcome outcome = totalQuota.isConcurrency()
                ? applyToLease(entry, request, instanceQuota, now)
                : applyToFallbackBucket(entry, request, instanceQuota, shareFunction, now);
        boolean rejectedByShareOnly = outcome instanceof Rejected
                && !instanceQuota.equals(totalQuota)
                && (shortOutage || outcome.level().retryNanos() == BucketLevel.NEVER);
        return rejectedByShareOnly ? buildTemporaryRejection(entry, request) : outcome;
    }

    /**
     * Returns the function that maps the total permits of all instances to the permits that this instance may grant.
     */
    private LongUnaryOperator selectShareFunction(BucketRequest request, boolean shortOutage) {
        if (request.key().isGlobal() || request.getLimit().getDefinition().isProviderQuota()) {
            return membership::computeShare;
        }
        return shortOutage || request.command().findLoginAttempt() != null
                ? membership::computeShareRoundedUp
                : LongUnaryOperator.identity();
    }

    /**
     * Applies {@code request} to a concurrency limit. The cached leases of other instances count as usage until they
     * expire.
     */
    private BucketOutcome applyToLease(FailoverEntry entry, BucketRequest request, Quota instanceQuota, long now) {
        Lease lease = entry.getOrCreateLease(request);
        BucketOutcome outcome = request.applyTo(entry.computeExpectedBucket(request.quota(), true, now), now);
        return outcome instanceof Granted
                        && lease.getActivePermits() + request.command().permits() > instanceQuota.getCapacity()
                ? buildTemporaryRejection(entry, request)
                : lease.recordOutcome(outcome, StoreFailure.OUTAGE);
    }

    private BucketOutcome applyToFallbackBucket(
            FailoverEntry entry,
            BucketRequest request,
            Quota instanceQuota,
            LongUnaryOperator shareFunction,
            long now) {
        Quota totalQuota = request.quota();
        FallbackBucket fallbackBucket = entry.getOrCreateFallbackBucket(instanceQuota, now);
        if (!fallbackBucket.isCurrent(instanceQuota)) {
            fallbackBucket.initializeFrom(
                    instanceQuota.equals(totalQuota)
                            ? entry.computeExpectedBucket(totalQuota, true, now)
                            : createInstanceShareBucket(entry, totalQuota, instanceQuota, shareFunction, now),
                    instanceQuota,
                    now);
        }
        BucketOutcome outcome = fallbackBucket.applyRequest(request, now);
        if (request.command() instanceof Acquisition acquisition
                && !totalQuota.isSoft()
                && outcome.level().remaining() < acquisition.permits()) {
            fallbackBucket.markExhausted(eventLoop.getNanoTime());
        }
        if (!(outcome instanceof Granted granted)) {
            return outcome;
        }
        Grant grant = granted.receipt().grant();
        OutageUsage unsyncedUsage = entry.getOrCreateOutageUsage(request, now);
        Receipt receipt = fallbackBucket.recordGrant(grant, unsyncedUsage, totalQuota, now);
        if (unsyncedUsage != null) {
            PendingWrites pendingWrites = entry.getOrCreatePendingWrites(request);
            pendingWrites.extendRetention(unsyncedUsage.getExpiresAt());
            if (grant.startedLockout()) {
                pendingWrites.enqueueLockout(fallbackBucket.getBucket());
            }
        }
        return new Granted(receipt);
    }

    /**
     * Creates a bucket whose available permits are this instance's share of the last known remaining permits, minus the
     * permits that this instance has granted locally since then.
     */
    private static Bucket createInstanceShareBucket(
            FailoverEntry entry, Quota totalQuota, Quota instanceQuota, LongUnaryOperator shareFunction, long now) {
        PendingWrites pendingWrites = entry.getPendingWrites();
        Bucket storedBucket = entry.computeExpectedBucket(totalQuota, false, now);
        long remainingShare = shareFunction.applyAsLong(storedBucket.getAvailablePermits(totalQuota, now));
        Bucket shareBucket = Bucket.create(instanceQuota, now);
        shareBucket.drainTo(
                Math.max(0, remainingShare - (pendingWrites == null ? 0 : pendingWrites.getUnsyncedPermits(now))),
                instanceQuota,
                now);
        shareBucket.copyBlockingStateFrom(storedBucket);
        return shareBucket;
    }

    /**
     * Builds the rejection for a call that exceeds this instance's share. The retry delay is {@link #RETRY_NANOS}, or
     * the wait for the whole bucket if the whole bucket is also exhausted.
     */
    public BucketOutcome buildTemporaryRejection(FailoverEntry entry, BucketRequest request) {
        long now = clock.getCurrentTime(entry.key);
        Acquisition acquisition = switch (request.command()) {
            case Acquisition requested -> requested;
            case BucketCommand.Check check -> check.acquisition();
            default -> Acquire.of(request.command().permits(), 0);
        };
        BucketOutcome totalOutcome = request.withCommand(new DryRun(acquisition))
                .applyTo(entry.computeExpectedBucket(request.quota(), true, now), now);
        BucketLevel totalLevel = totalOutcome.level();
        return new Rejected(new BucketLevel(
                0,
                totalOutcome.isAllowed() ? RETRY_NANOS : totalLevel.retryNanos(),
                Math.max(totalLevel.fullAt(), now + RETRY_NANOS),
                now));
    }
}

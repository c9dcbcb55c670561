package io.ratelimit.internal.store.remote.allowance;

import io.ratelimit.internal.algorithm.BucketWriter;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Charge;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.cache.CacheBudget;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.failover.FailoverEntry;
import io.ratelimit.internal.store.remote.failover.FailurePolicy;
import io.ratelimit.internal.store.remote.failover.PendingWriteFlusher;
import io.ratelimit.internal.store.remote.failover.PendingWriteRegistry;
import io.ratelimit.internal.store.remote.health.CircuitBreaker;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Decides the calls of a limit with a tolerance in this instance, and writes their usage to the store afterwards.
 *
 * <p>The tolerance, as a number of permits, is divided among the instances. Each part is an instance's
 * <em>allowance</em>: the most permits of one bucket that the instance may have granted without a confirmed write. The
 * confirmation of a write also returns the stored state. An instance that reads a nearly exhausted bucket makes exact
 * checks, so each instance can exceed the limit only once, by at most its allowance. A flush charges every permit, even
 * to an exhausted bucket, which deducts the excess from its later permits. {@link OverdrawnKeyExchange} keeps the bound when instances start and stop.
 */
public final class ToleranceDecider {
    /** The maximum number of buckets that wait for a flush. Calls to further buckets are checked exactly. */
    private static final int MAX_PENDING_BUCKETS = 16_384;

    /** An upper bound for the heap size of a typical entry with pending writes. */
    private static final int ENTRY_BYTES = 1024;

    private static final int EVICTED_KEY_SLOT_COUNT = 16_384;

    private final InstanceMembership membership;
    private final CircuitBreaker breaker;
    private final PendingWriteFlusher flusher;
    private final PendingWriteRegistry pendingWriteRegistry;
    private final StoreClock clock;
    private final StoreEventLoop eventLoop;
    private final FlushScheduler flushScheduler;
    private final ExhaustedKeyFilter exhaustedKeys = new ExhaustedKeyFilter(EVICTED_KEY_SLOT_COUNT);
    private final OverdrawnKeyExchange overdrawnKeys;
    private final long maxPendingBuckets;

    private volatile boolean stopped;

    public ToleranceDecider(
            PendingWriteFlusher.RequestQueue requestQueue,
            PendingWriteFlusher flusher,
            PendingWriteRegistry pendingWriteRegistry,
            FailurePolicy failurePolicy,
            DriverKeyValueStore keyValueStore,
            RemoteStoreOptions options) {
        CacheBudget budget = options.budget();
        this.overdrawnKeys = new OverdrawnKeyExchange(keyValueStore, failurePolicy, options);
        this.membership = failurePolicy.membership();
        this.breaker = failurePolicy.breaker();
        this.clock = failurePolicy.clock();
        this.eventLoop = failurePolicy.eventLoop();
        this.flusher = flusher;
        this.pendingWriteRegistry = pendingWriteRegistry;
        this.flushScheduler = new FlushScheduler(requestQueue, eventLoop, clock);
        // An entry that waits for its flush cannot be evicted, so such entries may fill only half of the cache.
        this.maxPendingBuckets =
                Math.clamp(Math.min(budget.maxKeys(), budget.maxBytes() / ENTRY_BYTES) / 2, 1, MAX_PENDING_BUCKETS);
    }

    /** Returns whether the limit of {@code request} has a tolerance, or had one when it granted the permits to refund. */
    public static boolean appliesTo(BucketRequest request) {
        return !request.getLimit().getDefinition().tolerance().isZero()
                || (request.command() instanceof Completion completion
                        && completion.receipt() instanceof Allowance.ToleratedReceipt);
    }

    public Allowance createAllowance(FailoverEntry entry) {
        return new Allowance(entry, exhaustedKeys, overdrawnKeys);
    }

    /** Returns the outcome of {@code request}, or null if the store must decide it. The caller must hold the entry's monitor. */
    public @Nullable BucketOutcome tryDecide(Allowance allowance, BucketRequest request) {
        return switch (request.command()) {
            case Acquire _, Charge _ -> tryGrant(allowance, request);
            case Refund refund
            when refund.receipt() instanceof Allowance.ToleratedReceipt receipt -> {
                BucketOutcome outcome =
                        allowance.refundPermits(request, refund, receipt, clock.getCurrentTime(allowance.entry.key));
                if (!stopped) {
                    flushScheduler.scheduleFlush(allowance);
                }
                yield outcome;
            }
            default -> null;
        };
    }

    private @Nullable BucketOutcome tryGrant(Allowance allowance, BucketRequest request) {
        FailoverEntry entry = allowance.entry;
        int instanceCount = canDeferWrite(allowance) ? overdrawnKeys.getAllowanceCount() : 0;
        if (instanceCount == 0) {
            return null;
        }
        long toleratedPermits = request.getLimit()
                .getDefinition()
                .tolerance()
                .applyTo(request.quota().getCapacity());
        long maxUnwrittenPermits = toleratedPermits / instanceCount;
        long now = clock.getCurrentTime(entry.key);
        BucketOutcome outcome = allowance.tryGrant(request, maxUnwrittenPermits, toleratedPermits, now);
        if (outcome == null) {
            return null;
        }
        // Read stopped after the grant is recorded, so that either the final flush finds the grant or it is undone.
        if (stopped) {
            if (outcome instanceof Granted(Allowance.ToleratedReceipt receipt)) {
                allowance.refundPermits(request, Refund.of(receipt), receipt, now);
            }
            return null;
        }
        flushScheduler.scheduleFlush(allowance);
        // Flush a hot key while half of its allowance remains, so that its calls do not have to wait for the write.
        if (2 * allowance.getUsedAllowance(now) > maxUnwrittenPermits) {
            flushScheduler.startEarlyFlush(entry);
        }
        return outcome;
    }

    /**
     * Returns whether a write can be expected to be sent within {@link FlushScheduler#MAX_LAG_NANOS}, and to be counted
     * once. While the flushes lag, exact checks apply backpressure to the callers.
     */
    private boolean canDeferWrite(Allowance allowance) {
        long nanoTime = eventLoop.getNanoTime();
        return !breaker.isDown(allowance.entry.key)
                && !flusher.isReconciling()
                && membership.isInstanceCountCurrent(nanoTime)
                && membership.getWriterSlot() != BucketWriter.SHARED_SLOT
                && !flushScheduler.isLagging(nanoTime)
                && (allowance.isFlushScheduled() || pendingWriteRegistry.getPendingBucketCount() < maxPendingBuckets);
    }

    public void start() {
        stopped = false;
    }

    /** Imports the overdrawn keys, so that the first call needs no round trip. Runs on the event loop. */
    public CompletableFuture<Void> importOverdrawnKeys() {
        return overdrawnKeys.importKeys();
    }

    /** Returns a future that completes when this instance has its allowances, which the other instances must first release. */
    public CompletableFuture<Void> whenAllowancesReady() {
        return membership.whenKnownToOthers().thenComposeAsync(_ -> overdrawnKeys.importKeys(), eventLoop);
    }

    /** Imports the overdrawn keys in the background if the membership has changed. */
    public void refreshOverdrawnKeys() {
        overdrawnKeys.importKeysIfOutdated();
    }

    /** Publishes the overdrawn keys, before this instance's allowance passes to the others. Runs on the event loop. */
    public CompletableFuture<Void> publishOverdrawnKeys() {
        return overdrawnKeys.publishKeys();
    }

    /** Makes all later checks exact, so that a final flush finds every pending write. */
    public void stop() {
        stopped = true;
    }
}

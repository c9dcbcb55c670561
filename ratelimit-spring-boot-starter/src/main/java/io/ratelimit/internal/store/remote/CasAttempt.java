package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.algorithm.AcquireDelta;
import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.algorithm.BucketMerger;
import io.ratelimit.internal.algorithm.LoggedWrite;
import io.ratelimit.internal.algorithm.UsageImport;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.driver.CasMatch;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.remote.failover.Lease;
import io.ratelimit.internal.store.remote.failover.PendingWrites;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One compare-and-swap (CAS) that applies an entry's {@link PendingWrites} and queued requests to its bucket in the
 * store. Only the event loop calls its methods, while holding the entry's monitor.
 *
 * <p>An attempt is optimistic. The constructor copies the cached bucket, applies the changes to the copy, and builds a
 * {@link #casRequest} that expects the cached version. {@link #processReply} then updates the cache, and returns
 * whether the computed results are valid. They are valid if the store applied the CAS or appended its
 * {@link AcquireDelta}, or if the requests would not change the state that the store returned, as with a rejection.
 * Otherwise {@link BatchDispatcher} creates a new attempt from the updated cache.
 *
 * <p>If no reply arrives, {@link #markUnconfirmed} keeps this attempt as an {@link UnconfirmedAttempt}.
 */
final class CasAttempt {

    /** The maximum rounding error of a timestamp in the Redis script, which compares timestamps as doubles. */
    private static final long PRECISION_NANOS = 1000;

    private static final byte[] NO_BYTES = {};

    final RemoteBucketEntry entry;
    final List<RemoteBucketEntry.PendingRequest> pendingRequests;
    final StoreDriver.CasRequest casRequest;

    /** The outcomes of these changes are valid only if {@link #processReply} has returned true. */
    final BucketChanges changes;

    final BucketRequest firstRequest;
    private final @Nullable UnconfirmedAttempt unconfirmedWrite;
    final PendingWrites.@Nullable PendingWriteBatch pendingWriteBatch;
    private final @Nullable Lease lease;
    final @Nullable LoggedWrite loggedWrite;
    private final List<UsageImport> imports;
    final Bucket proposedBucket;
    final long usageChange;
    final long now;

    private boolean replyDecoded;
    private @Nullable Bucket replyBucket;

    /** Computes the outcomes and the CAS request from the entry's cached bucket. */
    CasAttempt(
            RemoteBucketEntry entry,
            List<RemoteBucketEntry.PendingRequest> pendingRequests,
            long now,
            long priorityMicros,
            long ttlMarginMillis,
            int writerSlot) {
        this.entry = entry;
        this.pendingRequests = pendingRequests;
        this.now = now;
        this.firstRequest = pendingRequests.getFirst().request;
        PendingWrites pendingWrites = entry.getPendingWrites();
        this.unconfirmedWrite = pendingWrites == null ? null : (UnconfirmedAttempt) pendingWrites.getUnconfirmedWrite();
        this.pendingWriteBatch =
                pendingWrites == null || unconfirmedWrite != null ? null : pendingWrites.beginFlush(now);
        this.proposedBucket = copyCachedBucket();
        this.imports = unconfirmedWrite == null ? entry.imports : List.of();
        this.lease = firstRequest.quota().isConcurrency() ? entry.getOrCreateLease(firstRequest) : null;
        this.changes = new BucketChanges(entry, pendingRequests, pendingWriteBatch, lease);
        boolean assumedExpired = now >= proposedBucket.getExpiresAt() && (lease == null || !lease.isStored());
        CasMatch match = entry.version == null || assumedExpired
                ? new CasMatch.SameVersionOrFull(now - PRECISION_NANOS)
                : CasMatch.SAME_VERSION;
        boolean resetsBucket = false;
        for (RemoteBucketEntry.PendingRequest pendingRequest : pendingRequests) {
            pendingRequest.roundTripCount++;
            resetsBucket |= pendingRequest.request.command() instanceof Reset;
        }
        LoggedWrite fencedWrite = unconfirmedWrite == null ? null : unconfirmedWrite.attempt.loggedWrite;
        this.loggedWrite = fencedWrite != null || (unconfirmedWrite == null && changes.needsLogging())
                ? entry.getWriter().prepareWrite(proposedBucket, fencedWrite, writerSlot, now)
                : null;
        long usageBefore = loggedWrite == null ? 0 : proposedBucket.getUsage(now);
        boolean changed = applyTo(proposedBucket, now);
        this.usageChange = loggedWrite == null ? 0 : proposedBucket.getUsage(now) - usageBefore;
        RateLimitStore.Operation operation = new RateLimitStore.Read(entry.key);
        if (changed && now < proposedBucket.getExpiresAt()) {
            Duration ttl = Duration.ofMillis((proposedBucket.getExpiresAt() - now) / 1_000_000 + ttlMarginMillis);
            operation = new RateLimitStore.CompareAndSet(
                    entry.key, entry.version, BucketFormat.encode(proposedBucket, now), ttl);
        } else if (changed && entry.version != null) {
            operation = new RateLimitStore.Delete(entry.key, entry.version);
        }
        AcquireDelta delta =
                unconfirmedWrite == null && !entry.needsRestore && imports.isEmpty() ? toAcquireDelta() : null;
        this.casRequest = new StoreDriver.CasRequest(
                operation, entry.version, match, entry.contentionStartMicros, priorityMicros, delta, resetsBucket);
    }

    private Bucket copyCachedBucket() {
        Bucket copy = entry.getCachedBucket() == null
                ? Bucket.create(firstRequest.quota(), now)
                : entry.getCachedBucket().copy();
        copy.discardExpiredWriteLog(now);
        return copy;
    }

    /** Returns one result for each pending request. They are valid only if {@link #processReply} returned true. */
    List<StoreResult> getResults() {
        List<StoreResult> results = new ArrayList<>(changes.outcomes.size());
        for (BucketOutcome outcome : changes.outcomes) {
            results.add(StoreResult.of(outcome));
        }
        return results;
    }

    private BucketRequest getRequest(int index) {
        return pendingRequests.get(index).request;
    }

    /**
     * Applies this attempt's changes to {@code bucket}, logs the write if required, and returns whether {@code bucket}
     * changed.
     */
    boolean applyTo(Bucket bucket, long time) {
        return loggedWrite == null
                ? applyRequests(bucket, time)
                : loggedWrite.applyMutation(bucket, imports, () -> applyRequests(bucket, time), time);
    }

    private boolean applyRequests(Bucket bucket, long time) {
        return unconfirmedWrite != null || changes.applyTo(bucket, time);
    }

    /** Returns this attempt's changes as one acquire delta, or null if the store could not append them. */
    private @Nullable AcquireDelta toAcquireDelta() {
        long totalCost = AppendablePermits.sumPermits(pendingRequests, changes.outcomes, pendingWriteBatch, now);
        if (totalCost == 0 || (pendingWriteBatch != null && !LoggedWrite.isLogRetained(entry.getCachedBucket(), now))) {
            return null;
        }
        byte[] logEntryReplacement = loggedWrite == null
                ? NO_BYTES
                : loggedWrite.encodeEntryReplacement(entry.getCachedBucket(), proposedBucket);
        return logEntryReplacement == null
                ? null
                : AcquireDelta.of(firstRequest.quota(), totalCost, now, logEntryReplacement);
    }

    /** Returns whether the stored state in {@code reply} lacks changes that the cached bucket contains. */
    boolean detectMissingChanges(StoreDriver.CasResult reply, BucketReader reader) {
        if (entry.getCachedBucket() == null
                || (unconfirmedWrite != null
                        && unconfirmedWrite.attempt.casRequest.operation() instanceof RateLimitStore.Delete)) {
            return false;
        }
        return BucketMerger.isMissingChanges(decodeReplyBucket(reply, reader), entry.getCachedBucket(), now);
    }

    /** Decodes the value in {@code reply} on the first call, and returns the same bucket on later calls. */
    @Nullable
    Bucket decodeReplyBucket(StoreDriver.CasResult reply, BucketReader reader) {
        if (!replyDecoded) {
            replyDecoded = true;
            replyBucket = reader.readBucket(reply.currentValue(), firstRequest);
        }
        return replyBucket;
    }

    /**
     * Merges the cached bucket with the stored state in {@code reply}, so that the next attempt writes the merged
     * state.
     */
    void restoreLostState(StoreDriver.CasResult reply, BucketReader reader) {
        Bucket storedBucket = decodeReplyBucket(reply, reader);
        Bucket cachedBucket = entry.getCachedBucket();
        entry.setCachedBucket(
                cachedBucket == null ? storedBucket : BucketMerger.mergeBuckets(storedBucket, cachedBucket, now));
        entry.version = reader.getVersion(reply.currentValue());
        entry.needsRestore = true;
        if (unconfirmedWrite != null) {
            unconfirmedWrite.resolveAfterDataLoss(reader);
        }
    }

    /** Updates the entry from {@code reply}, and returns whether the results of {@link #getResults} are valid. */
    boolean processReply(StoreDriver.CasResult reply, BucketReader reader, long sentAt) {
        long receivedAt = reader.store().getEventLoop().getNanoTime();
        boolean resultsValid = switch (reply.status()) {
            case APPLIED, REPLACED -> {
                if (reply.status() == StoreDriver.CasStatus.REPLACED) {
                    reader.logUnreadableBucket(firstRequest, "the key has another data type");
                }
                entry.updateCachedState(
                        proposedBucket,
                        casRequest.operation() instanceof RateLimitStore.Read
                                ? casRequest.expected()
                                : getWrittenVersion(reader),
                        sentAt,
                        receivedAt);
                yield unconfirmedWrite == null;
            }
            case DELTA_APPENDED -> {
                entry.updateCachedState(
                        decodeReplyBucket(reply, reader), getWrittenVersion(reader), sentAt, receivedAt);
                yield entry.getCachedBucket() != null && applyTo(entry.getCachedBucket(), now);
            }
            case NOT_APPLIED, PRIORITY_DENIED -> {
                long time = reader.clock().getCurrentTime(entry.key);
                entry.updateCachedState(
                        decodeReplyBucket(reply, reader), reader.getVersion(reply.currentValue()), sentAt, receivedAt);
                if (entry.getCachedBucket() != null) {
                    // Advance the cached bucket, so that a clock rollback is applied once. Otherwise each later copy
                    // would restart its wait.
                    entry.getCachedBucket().getAvailablePermits(firstRequest.quota(), time);
                }
                entry.casFailureCount++;
                // Requests that do not change the bucket are valid without a successful CAS. On a contended key, a peek
                // could otherwise retry indefinitely.
                yield unconfirmedWrite == null && !applyTo(copyCachedBucket(), time);
            }
        };
        if (unconfirmedWrite != null) {
            unconfirmedWrite.resolveAfterFence(reply, reader);
        }
        if (resultsValid && pendingWriteBatch != null) {
            entry.markVerified();
        }
        completeFlush(resultsValid ? PendingWrites.WriteOutcome.APPLIED : PendingWrites.WriteOutcome.NOT_APPLIED);
        if (resultsValid && entry.imports.equals(imports)) {
            entry.imports = List.of();
        }
        for (int i = 0; resultsValid && i < changes.outcomes.size(); i++) {
            entry.recordUsage(changes.outcomes.get(i), getRequest(i).quota());
        }
        if (lease != null) {
            confirmLease(lease, reply.isApplied(), resultsValid);
        }
        // The fallback of a lifetime window would never refill, so it is discarded once its usage is stored.
        boolean lifetimeWindowFlushed = pendingWriteBatch != null
                && entry.getPendingWrites() == null
                && firstRequest.quota().window().isLifetime();
        if (resultsValid && (casRequest.resetsBucket() || lifetimeWindowFlushed)) {
            entry.discardFallbackBucket();
        }
        return resultsValid;
    }

    private void confirmLease(Lease activeLease, boolean applied, boolean resultsValid) {
        activeLease.confirmStoredState(entry.getCachedBucket(), applied);
        for (int i = 0; resultsValid && i < changes.outcomes.size(); i++) {
            if (getRequest(i).command() instanceof Reset) {
                entry.resetLease();
            }
            changes.outcomes.set(i, entry.getOrCreateLease(firstRequest).recordOutcome(changes.outcomes.get(i), null));
        }
    }

    byte @Nullable [] getWrittenVersion(BucketReader reader) {
        return casRequest.operation() instanceof RateLimitStore.CompareAndSet compareAndSet
                ? reader.getVersion(compareAndSet.value())
                : null;
    }

    void completeFlush(PendingWrites.WriteOutcome outcome) {
        if (outcome == PendingWrites.WriteOutcome.APPLIED) {
            changes.reportCrossings();
        }
        PendingWrites pendingWrites = entry.getPendingWrites();
        if (pendingWrites != null && pendingWriteBatch != null) {
            pendingWrites.completeFlush(pendingWriteBatch, outcome, now);
        }
        entry.closePendingWritesIfEmpty();
    }

    /**
     * Records that this attempt got no reply, so that the store may or may not have applied it. The dispatcher retries
     * the requests or passes them to the failure policy, which queues refunds as pending writes.
     */
    void markUnconfirmed(BucketReader reader) {
        if (unconfirmedWrite != null && casRequest.operation() instanceof RateLimitStore.CompareAndSet) {
            unconfirmedWrite.addUnconfirmedFence(getWrittenVersion(reader));
        }
        if (lease != null) {
            lease.markUnconfirmed();
        } else if (unconfirmedWrite != null || casRequest.operation() instanceof RateLimitStore.Read) {
            completeFlush(PendingWrites.WriteOutcome.NOT_APPLIED);
        } else {
            PendingWrites pendingWrites = entry.getOrCreatePendingWrites(firstRequest);
            pendingWrites.setUnconfirmedWrite(new UnconfirmedAttempt(this));
            pendingWrites.extendRetention(proposedBucket.getFullRefillTime());
        }
    }

    /**
     * Resolves an unconfirmed write from a reply that arrived after the timeout.
     *
     * @param reply the result of this attempt, or null if the store applied no operation of the batch
     */
    void processLateReply(StoreDriver.@Nullable CasResult reply, BucketReader reader) {
        if (reply != null && reply.isApplied() && unconfirmedWrite != null) {
            unconfirmedWrite.resolveOutcome(PendingWrites.WriteOutcome.NOT_APPLIED);
        }
        PendingWrites pendingWrites = entry.getPendingWrites();
        if (pendingWrites != null
                && pendingWrites.getUnconfirmedWrite() instanceof UnconfirmedAttempt unconfirmedAttempt
                && unconfirmedAttempt.attempt.equals(this)) {
            unconfirmedAttempt.resolveFromLateReply(reply, reader);
        }
    }
}

package io.ratelimit.internal.store.remote;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.algorithm.LoggedWrite;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.remote.failover.Lease;
import io.ratelimit.internal.store.remote.failover.PendingWrites;
import io.ratelimit.internal.store.remote.failover.UnconfirmedWrite;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A {@link CasAttempt} that got no reply. The store may have applied its write, or may still apply it.
 *
 * <p>Until its outcome is known, each later attempt is a
 * <em>fence</em>, which applies no requests and only rewrites the cached state under a new version. If the fence
 * succeeds, the unconfirmed write was not applied and never can be. If the fence fails, the version in the reply shows
 * whether the unconfirmed write was the latest write. If an unconfirmed write turns out to have been applied, the
 * permits that it granted are refunded, because its requests have already been retried or decided by the failure
 * policy.
 *
 * <p>The version does not show the outcome once another instance has also written to the bucket. Writes that must be
 * counted exactly once are therefore recorded in the bucket as a {@link LoggedWrite}: flushes of pending writes,
 * restores, charges, resets, and all writes to a long-term window. A concurrency limit needs neither a fence nor a log,
 * because writing a {@link Lease} is idempotent.
 */
final class UnconfirmedAttempt implements UnconfirmedWrite {
    final CasAttempt attempt;

    private final RemoteBucketEntry entry;

    /**
     * The versions of the fences that were sent while this write was unconfirmed. If the store has one of these
     * versions, this write was not applied.
     */
    private final List<byte @Nullable []> fenceVersions = new ArrayList<>(0);

    UnconfirmedAttempt(CasAttempt attempt) {
        this.attempt = attempt;
        this.entry = attempt.entry;
    }

    void addUnconfirmedFence(byte @Nullable [] version) {
        fenceVersions.add(version);
    }

    /** The entry's cached state must already have been updated from {@code fenceReply}. */
    void resolveAfterFence(StoreDriver.CasResult fenceReply, BucketReader reader) {
        resolveOutcome(
                fenceReply.isApplied()
                        ? PendingWrites.WriteOutcome.NOT_APPLIED
                        : inferWriteOutcome(fenceReply.currentValue(), reader));
    }

    /** The entry's cached state must already have been merged with the stored state. */
    void resolveAfterDataLoss(BucketReader reader) {
        resolveOutcome(
                attempt.loggedWrite == null
                        ? PendingWrites.WriteOutcome.NOT_APPLIED
                        : findOutcomeInLog(attempt.loggedWrite, reader));
    }

    void resolveFromLateReply(StoreDriver.@Nullable CasResult reply, BucketReader reader) {
        boolean applied = reply != null && reply.isApplied();
        Bucket storedBucket = attempt.proposedBucket;
        if (reply != null && reply.status() == StoreDriver.CasStatus.DELTA_APPENDED) {
            storedBucket = attempt.decodeReplyBucket(reply, reader);
            applied = storedBucket != null && attempt.applyTo(storedBucket, attempt.now);
        }
        if (applied && attempt.loggedWrite != null && !entry.needsRestore) {
            // These permits are about to be removed from the pending writes. Cache them, so that they can be restored
            // if the store loses data, and so that the next write is distinguished from this one.
            entry.updateCachedState(
                    storedBucket, attempt.getWrittenVersion(reader), entry.getReceivedAt(), entry.getReceivedAt());
        }
        resolveOutcome(applied ? PendingWrites.WriteOutcome.APPLIED : PendingWrites.WriteOutcome.NOT_APPLIED);
    }

    @Override
    public long getUsageChange() {
        return attempt.usageChange;
    }

    private boolean isUnconfirmed() {
        PendingWrites pendingWrites = entry.getPendingWrites();
        return pendingWrites != null && pendingWrites.getUnconfirmedWrite() == this;
    }

    /**
     * Returns the outcome of {@code write} according to the write log of the cached bucket. Returns null while the
     * write could still arrive or be restored, which only a later write by this instance rules out.
     */
    private PendingWrites.@Nullable WriteOutcome findOutcomeInLog(LoggedWrite write, BucketReader reader) {
        Bucket storedBucket = entry.getCachedBucket();
        return switch (write.findStatusIn(storedBucket)) {
            case APPLIED -> {
                if (attempt.casRequest.delta() != null) {
                    rebuildReceiptsFrom(storedBucket);
                }
                yield PendingWrites.WriteOutcome.APPLIED;
            }
            case SUPERSEDED -> PendingWrites.WriteOutcome.NOT_APPLIED;
            case ABSENT -> null;
            case UNKNOWN -> {
                long time = reader.clock().getCurrentTime(entry.key);
                boolean hasUsage = requireNonNull(storedBucket).getUsage(time) >= attempt.proposedBucket.getUsage(time);
                boolean applied = hasUsage && !Arrays.equals(entry.version, attempt.casRequest.expected());
                reader.logUnconfirmedWrite(attempt.firstRequest, attempt.usageChange, applied);
                yield applied ? PendingWrites.WriteOutcome.APPLIED : PendingWrites.WriteOutcome.NOT_APPLIED;
            }
        };
    }

    /**
     * Rebases the granted outcomes on {@code storedBucket}. The write may have been appended as an acquire delta, to a
     * state other than the state from which the outcomes were computed.
     */
    private void rebuildReceiptsFrom(@Nullable Bucket storedBucket) {
        if (storedBucket != null && attempt.pendingWriteBatch != null) {
            attempt.pendingWriteBatch.rebaseOn(storedBucket);
        }
        attempt.changes.outcomes.replaceAll(outcome -> storedBucket != null && outcome instanceof Granted granted
                ? new Granted(storedBucket.rebaseGrant(granted.receipt().grant()))
                : outcome);
    }

    /**
     * Infers whether this unconfirmed write was applied, or returns null if that cannot be determined yet. The entry's
     * cached state must already have been updated from {@code storedValue}.
     */
    private PendingWrites.@Nullable WriteOutcome inferWriteOutcome(byte @Nullable [] storedValue, BucketReader reader) {
        if (attempt.loggedWrite != null) {
            return findOutcomeInLog(attempt.loggedWrite, reader);
        }
        byte[] version = entry.version;
        if (Arrays.equals(version, attempt.getWrittenVersion(reader))) {
            rebuildReceiptsFrom(entry.getCachedBucket());
            return PendingWrites.WriteOutcome.APPLIED;
        }
        boolean notApplied = Arrays.equals(version, attempt.casRequest.expected())
                || fenceVersions.stream().anyMatch(fenceVersion -> Arrays.equals(version, fenceVersion))
                || BucketFormat.wasChangedBefore(storedValue, attempt.now - LoggedWrite.CLOCK_RESOLUTION_NANOS);
        return notApplied ? PendingWrites.WriteOutcome.NOT_APPLIED : PendingWrites.WriteOutcome.UNKNOWN;
    }

    /**
     * Records the {@code outcome} of this unconfirmed write, unless {@code outcome} is null. If the write was applied,
     * its granted permits are refunded, because its requests have already been retried or decided by the failure
     * policy.
     */
    void resolveOutcome(PendingWrites.@Nullable WriteOutcome outcome) {
        if (outcome == null || !isUnconfirmed()) {
            return;
        }
        PendingWrites pendingWrites = entry.getOrCreatePendingWrites(attempt.firstRequest);
        pendingWrites.setUnconfirmedWrite(null);
        if (outcome != PendingWrites.WriteOutcome.NOT_APPLIED) {
            pendingWrites.removeRefunds(attempt.pendingRequests.stream()
                    .map(pendingRequest -> pendingRequest.request.command())
                    .toList());
        }
        for (BucketOutcome bucketOutcome : attempt.changes.outcomes) {
            if (outcome == PendingWrites.WriteOutcome.APPLIED && bucketOutcome instanceof Granted granted) {
                entry.enqueueRefund(attempt.firstRequest, Refund.of(granted.receipt()));
            }
        }
        attempt.completeFlush(outcome);
    }
}

package io.ratelimit.internal.store.remote.failover;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.OutageUsage;
import io.ratelimit.internal.algorithm.ToleratedUsage;
import io.ratelimit.internal.algorithm.UnsyncedUsage;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.internal.store.BucketRequest;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The changes to one bucket that this instance has accepted locally, but has not yet written to the store. The entry's
 * monitor guards all fields.
 *
 * <p>There are four kinds of change: a {@code Clear}, refunds that did not reach the store, the {@link UnsyncedUsage}
 * that the {@link FailurePolicy} or a tolerance granted, and a lockout that this usage started. A flush applies them in that order.
 *
 * <p>A flush is part of the entry's next compare-and-swap (CAS). The CAS gets a snapshot of the changes from
 * {@link #beginFlush}, applies the snapshot before its own requests, and reports the outcome to {@link #completeFlush}.
 * Changes that arrive in the meantime remain pending for the next CAS. If the key has no traffic,
 * {@link PendingWriteFlusher} queues {@link #flushRequest} to trigger a CAS.
 *
 * <p>A write that gets no reply may or may not have been applied, so repeating it could count its permits twice. Such a
 * write is kept as the {@link UnconfirmedWrite}, and nothing more is flushed until a late reply or the stored bucket
 * shows its outcome. Every flush is a {@code LoggedWrite}, so the outcome can be determined even after other instances
 * have written to the bucket.
 *
 * <p>Pending writes expire when the bucket would have refilled their permits, or one window later for a calendar period,
 * whose usage is invoiced after its end. Discarding them after that time loses no usage.
 */
public final class PendingWrites {

    /** Whether the store has applied a write. */
    public enum WriteOutcome {
        APPLIED,
        NOT_APPLIED,
        UNKNOWN
    }

    /** A snapshot of the pending writes that one CAS flushes. */
    public static final class PendingWriteBatch {
        private final List<Completion> refunds;
        private final BucketRequest flushRequest;
        private final @Nullable Clear pendingClear;
        private final @Nullable Bucket lockedBucket;
        private final List<UnsyncedUsage> unsyncedUsages;
        private final List<UnsyncedUsage.FlushResult> flushResults = new ArrayList<>(1);

        private PendingWriteBatch(PendingWrites pendingWrites, List<UnsyncedUsage> unsyncedUsages) {
            this.flushRequest = pendingWrites.flushRequest;
            this.pendingClear = pendingWrites.pendingClear;
            this.lockedBucket = pendingWrites.lockedBucket;
            this.refunds = List.copyOf(pendingWrites.refunds);
            this.unsyncedUsages = List.copyOf(unsyncedUsages);
        }

        public BucketRequest getFlushRequest() {
            return flushRequest;
        }

        public boolean isEmpty() {
            return refunds.isEmpty() && unsyncedUsages.isEmpty() && pendingClear == null && lockedBucket == null;
        }

        /**
         * Returns the permits of this batch if it is only a tolerated usage under {@code quota}, which the store can
         * append like an acquisition. Otherwise returns 0.
         */
        public long getAppendablePermits(Quota quota, long now) {
            return refunds.isEmpty()
                            && pendingClear == null
                            && lockedBucket == null
                            && unsyncedUsages.size() == 1
                            && unsyncedUsages.getFirst() instanceof ToleratedUsage usage
                            && usage.getQuota().equals(quota)
                    ? usage.getUnsyncedPermits(now)
                    : 0;
        }

        /**
         * Applies this batch to {@code bucket}, and returns whether {@code bucket} changed. Refunds are applied before
         * the unsynced usage, because charging stops when the bucket is exhausted.
         */
        public boolean applyTo(Bucket bucket, long now) {
            boolean changed = pendingClear != null && applyCommand(pendingClear, bucket, now);
            for (Completion completion : refunds) {
                changed |= applyCommand(completion.toRefund(), bucket, now);
            }
            flushResults.clear();
            boolean charged = false;
            for (UnsyncedUsage unsyncedUsage : unsyncedUsages) {
                flushResults.add(unsyncedUsage.applyTo(bucket, now));
                charged |= flushResults.getLast().chargedPermits() > 0;
            }
            if (lockedBucket != null) {
                changed |= bucket.mergeLockoutFrom(lockedBucket);
            } else if (charged) {
                // The combined usage of all instances may have exhausted the bucket.
                bucket.startLockoutIfExhausted(
                        flushRequest.getLimit().getBucketRules(), flushRequest.quota(), now, now);
            }
            return changed || charged;
        }

        /** Makes later refunds refer to {@code storedBucket}, which may differ from the bucket that this batch was applied to. */
        public void rebaseOn(Bucket storedBucket) {
            flushResults.replaceAll(flushResult -> flushResult.rebaseOn(storedBucket));
        }

        /** Applies {@code command} to {@code bucket}, and returns whether {@code bucket} changed. */
        private boolean applyCommand(BucketCommand command, Bucket bucket, long now) {
            return flushRequest.withCommand(command).applyTo(bucket, now).isStateChangedBy(command);
        }
    }

    /** A {@code Peek} request, which is queued to flush the pending writes when the key has no traffic. */
    final BucketRequest flushRequest;

    /** The completions whose permits must be refunded in the store. */
    private final List<Completion> refunds = new ArrayList<>(0);

    private final List<UnsyncedUsage> unsyncedUsages = new ArrayList<>(1);
    /** The pending {@code Clear}, or null. It is applied before all other pending writes. */
    private @Nullable Clear pendingClear;

    /** The local bucket in which a lockout started, or null if no lockout is pending. */
    private @Nullable Bucket lockedBucket;

    private @Nullable UnconfirmedWrite unconfirmedWrite;
    private long expiresAt;

    PendingWrites(BucketRequest request) {
        flushRequest = createFlushRequest(request);
    }

    /**
     * Creates a {@code Peek} request for the bucket of {@code request}. The result holds no reference to the original
     * call, and has the key's text only if a threshold event may need it.
     */
    static BucketRequest createFlushRequest(BucketRequest request) {
        BucketKey key = request.getLimit().getBucketRules().hasThresholds()
                ? request.key()
                : BucketKey.of(request.getLimit(), request.key().getId());
        return BucketRequest.of(key, request.quota(), Peek.of(1));
    }

    void enqueueRefund(Completion completion) {
        refunds.add(completion);
        extendRetention(completion.getGrant().getFullRefillTime());
    }

    /** Queues {@code clear}, and discards the unsynced usage and the lockout that it supersedes. */
    void enqueueClear(Clear clear, long deadline) {
        pendingClear = clear;
        discardUnsyncedUsage();
        extendRetention(deadline);
    }

    void enqueueLockout(Bucket localBucket) {
        lockedBucket = localBucket;
        extendRetention(localBucket.getRetentionDeadline());
    }

    /**
     * Returns the usage in which to record a grant of the failure policy. Creates a new object if the latest usage is in flight.
     */
    OutageUsage getOrCreateOutageUsage(Supplier<Bucket> expectedBucketSupplier, Quota quota, long now) {
        if (findLatestUsage() instanceof OutageUsage latestUsage && !latestUsage.isInFlight()) {
            return latestUsage;
        }
        OutageUsage newUsage = new OutageUsage(
                expectedBucketSupplier.get(), quota, flushRequest.getLimit().getBucketRules(), now);
        unsyncedUsages.add(newUsage);
        return newUsage;
    }

    /** Records {@code grant}, which was decided under a tolerance, and returns the usage that counts it. */
    public ToleratedUsage recordToleratedGrant(Grant grant, Quota quota, long now) {
        if (!(findLatestUsage() instanceof ToleratedUsage latestUsage && latestUsage.acceptsGrants(now))) {
            unsyncedUsages.add(new ToleratedUsage(quota, flushRequest.getLimit().getBucketRules()));
        }
        ToleratedUsage usage = (ToleratedUsage) unsyncedUsages.getLast();
        usage.recordGrant(grant, quota);
        extendRetention(usage.getExpiresAt());
        return usage;
    }

    /**
     * Returns whether a tolerated usage, a refund or an unconfirmed write is pending. Unlike the usage of an outage,
     * these changes are bounded in number.
     */
    public boolean hasNonEvictableWrites() {
        return unconfirmedWrite != null
                || !refunds.isEmpty()
                || unsyncedUsages.stream().anyMatch(ToleratedUsage.class::isInstance);
    }

    private @Nullable UnsyncedUsage findLatestUsage() {
        return unsyncedUsages.isEmpty() ? null : unsyncedUsages.getLast();
    }

    public void extendRetention(long deadline) {
        Window window = flushRequest.quota().window();
        expiresAt = Math.max(expiresAt, deadline + (window.isCalendar() ? window.nanos() : 0));
    }

    /** Returns true if {@code now >= expiresAt}, which means that every pending write has expired. */
    boolean isExpired(long now) {
        return now >= expiresAt;
    }

    boolean isEmpty() {
        return refunds.isEmpty()
                && unsyncedUsages.isEmpty()
                && unconfirmedWrite == null
                && pendingClear == null
                && lockedBucket == null;
    }

    /** Returns the locally granted permits that have been neither flushed nor refilled. */
    public long getUnsyncedPermits(long now) {
        long unsyncedPermits = 0;
        for (UnsyncedUsage unsyncedUsage : unsyncedUsages) {
            unsyncedPermits += unsyncedUsage.getUnsyncedPermits(now);
        }
        return unsyncedPermits;
    }

    /** Returns the unsynced permits minus the permits of the pending refunds. */
    long getNetPermits(long now) {
        return getUnsyncedPermits(now)
                - refunds.stream().mapToLong(Completion::permits).sum();
    }

    /** Applies the pending writes to {@code bucket} as a flush would, but leaves them pending. */
    void previewWrites(Bucket bucket, boolean includeUnsyncedUsage, long now) {
        new PendingWriteBatch(this, includeUnsyncedUsage ? unsyncedUsages : List.of()).applyTo(bucket, now);
    }

    /**
     * Returns a snapshot of all pending writes for one CAS, which must report its outcome to {@link #completeFlush}.
     */
    public PendingWriteBatch beginFlush(long now) {
        unsyncedUsages.forEach(unsyncedUsage -> unsyncedUsage.setInFlight(true, now));
        return new PendingWriteBatch(this, unsyncedUsages);
    }

    public void completeFlush(PendingWriteBatch batch, WriteOutcome outcome, long now) {
        if (outcome != WriteOutcome.NOT_APPLIED) {
            removeRefunds(batch.refunds);
            pendingClear = Objects.equals(pendingClear, batch.pendingClear) ? null : pendingClear;
        }
        lockedBucket = outcome == WriteOutcome.APPLIED && Objects.equals(lockedBucket, batch.lockedBucket)
                ? null
                : lockedBucket;
        for (int i = 0; i < batch.unsyncedUsages.size(); i++) {
            UnsyncedUsage unsyncedUsage = batch.unsyncedUsages.get(i);
            if (outcome == WriteOutcome.APPLIED) {
                unsyncedUsages.remove(unsyncedUsage);
                unsyncedUsage.markFlushed(batch.flushResults.get(i), this::enqueueRefund);
            } else {
                unsyncedUsage.setInFlight(false, now);
            }
        }
    }

    /**
     * Removes {@code commands} from the pending refunds. Commands are compared by identity, because the refunds of two
     * calls may be equal.
     */
    public void removeRefunds(List<? extends BucketCommand> commands) {
        if (refunds.isEmpty()) {
            return;
        }
        Set<BucketCommand> commandsToRemove = Collections.newSetFromMap(new IdentityHashMap<>());
        commandsToRemove.addAll(commands);
        refunds.removeIf(commandsToRemove::contains);
    }

    /**
     * Discards the unsynced usage and the pending lockout, for a reset or a {@code Clear} that did not reach the store.
     * Refunds remain pending, because the store still counts their permits.
     */
    void discardUnsyncedUsage() {
        unsyncedUsages.clear();
        lockedBucket = null;
    }

    public @Nullable UnconfirmedWrite getUnconfirmedWrite() {
        return unconfirmedWrite;
    }

    public void setUnconfirmedWrite(@Nullable UnconfirmedWrite write) {
        unconfirmedWrite = write;
    }
}

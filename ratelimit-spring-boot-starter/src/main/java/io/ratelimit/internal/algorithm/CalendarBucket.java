package io.ratelimit.internal.algorithm;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.PeriodUsage;
import io.ratelimit.internal.model.Quota;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.SplittableRandom;
import org.jspecify.annotations.Nullable;

/**
 * A fixed window that is aligned to the calendar: a permit count, and the period that the count applies to. The end of
 * a period never changes once the period has started. The period is retained for one more window after its end, so that
 * its usage can be invoiced, and so that changing the anchor gives a caller no extra permits.
 */
final class CalendarBucket extends Bucket {

    /** Extra retention that covers the longest month or year, and a daylight saving time transition. */
    private static final long RETENTION_MARGIN_NANOS = Duration.ofDays(2).toNanos();

    private static final long MAX_USAGE = 2 * Quota.MAX_PERMITS;

    /** The stored period of a bucket that was paused before its first acquisition. */
    private static final Anchor.Period PLACEHOLDER_PERIOD = new Anchor.Period(0, 1);

    /** The period of the latest acquisition, or null if there has been no acquisition. */
    private Anchor.@Nullable Period period;

    private long usedPermits;

    @Nullable
    EndedPeriod endedPeriod;

    /** The reported thresholds of {@link #period}, or null if the limit has no thresholds or the period has ended. */
    @Nullable
    ThresholdState thresholdState;

    CalendarBucket(Quota quota) {
        super(quota);
    }

    @Override
    CalendarBucket copyUsage() {
        CalendarBucket copy = new CalendarBucket(lastQuota);
        copy.period = period;
        copy.usedPermits = usedPermits;
        copy.endedPeriod = endedPeriod;
        copy.thresholdState = thresholdState;
        return copy;
    }

    @Override
    long getUsageExpiresAt() {
        long periodEnd = Math.max(period == null ? 0 : period.end(), endedPeriod == null ? 0 : endedPeriod.getEnd());
        return periodEnd == 0 ? 0 : periodEnd + lastQuota.window().nanos() + RETENTION_MARGIN_NANOS;
    }

    @Override
    Anchor.Period getWindowPeriod(Quota quota, long now) {
        long time = clampToEndedPeriod(now);
        if (period == null) {
            return quota.getAnchor().getPeriodAt(time, quota.window());
        }
        return time < period.end() ? period : quota.getAnchor().getPeriodAfter(period.end(), time, quota.window());
    }

    /**
     * Returns {@code now}, or the end of {@link #endedPeriod} if that is later. An instance whose clock lags would
     * otherwise count that period from 0 again.
     */
    @Override
    long clampToEndedPeriod(long now) {
        return endedPeriod == null ? now : Math.max(now, endedPeriod.getEnd());
    }

    @Override
    void refillPermits(long now) {
        if (period != null && clampToEndedPeriod(now) >= period.end()) {
            addEndedUsage(new PeriodUsage(period, usedPermits, lastQuota.limit()), thresholdState);
            usedPermits = 0;
            thresholdState = null;
        }
    }

    boolean hasRecordedUsage() {
        return usedPermits > 0 || endedPeriod != null;
    }

    @Nullable
    PeriodUsage getPreviousUsage() {
        return endedPeriod == null ? null : endedPeriod.usage();
    }

    @Nullable
    PeriodUsage findPeriodUsage(long periodEnd) {
        return endedPeriod != null && endedPeriod.getEnd() == periodEnd ? endedPeriod.usage() : null;
    }

    long getPeriodPermits(long periodEnd) {
        PeriodUsage endedUsage = findPeriodUsage(periodEnd);
        return endedUsage == null ? 0 : endedUsage.usedPermits();
    }

    /** Adds {@code endedUsage} to the usage of its period, unless a later period has also ended. */
    void addEndedUsage(PeriodUsage endedUsage, @Nullable ThresholdState reportedThresholds) {
        long totalPermits = getPeriodPermits(endedUsage.period().end()) + endedUsage.usedPermits();
        mergeEndedPeriod(
                new EndedPeriod(endedUsage.withUsedPermits(Math.min(MAX_USAGE, totalPermits)), reportedThresholds));
    }

    /** Merges {@code otherPeriod}, which is from another copy of this bucket, and returns whether this bucket changed. */
    boolean mergeEndedPeriod(@Nullable EndedPeriod otherPeriod) {
        if (otherPeriod == null || otherPeriod.isEmpty()) {
            return false;
        }
        EndedPeriod originalPeriod = endedPeriod;
        endedPeriod = endedPeriod == null ? otherPeriod : endedPeriod.mergeWith(otherPeriod);
        return !endedPeriod.equals(originalPeriod);
    }

    void mergeThresholdState(@Nullable ThresholdState otherState) {
        thresholdState = thresholdState == null ? otherState : thresholdState.mergeWith(otherState);
    }

    /** Leaves the thresholds that the excess reaches to the next acquisition, because no write reports them now. */
    @Override
    void advanceForExcess(long windowStart) {
        boolean hadThresholdState = thresholdState != null;
        advanceTo(windowStart);
        thresholdState = hadThresholdState ? new ThresholdState(lastQuota.limit(), 0, 0) : null;
    }

    /** Does nothing, because a calendar period ends at a fixed wall-clock time. */
    @Override
    void applyClockRollback(long rollbackNanos, long now) {}

    @Override
    void clearUsage() {
        // The end of a period keeps the generation, so that the period's grants stay refundable.
        generation = usedPermits > 0 ? super.createGeneration() : generation;
        usedPermits = 0;
    }

    /**
     * Derives the generation of a stored bucket from its latest reset time, because diverged copies of the bucket must
     * accept each other's refunds.
     */
    @Override
    long createGeneration() {
        return writeLog == null ? generation : new SplittableRandom(writeLog.resetAt()).nextLong();
    }

    @Override
    void removeNewestPermits(long permits) {
        usedPermits -= permits;
    }

    @Override
    int estimateUsageBytes() {
        return 120 + (endedPeriod == null ? 0 : 128) + (thresholdState == null ? 0 : 40);
    }

    /** Keeps the previous period's usage, which may not have been invoiced yet. */
    @Override
    void resetState() {
        clearUsage();
        thresholdState = null;
        period = null;
    }

    @Override
    long getUsedPermits() {
        return usedPermits;
    }

    @Override
    long getRemainingPermits(Quota quota, long now) {
        return Math.max(0, quota.limit() - usedPermits);
    }

    @Override
    long computeRefillWaitNanos(Quota quota, long cost, long now) {
        return quota.window().isLifetime()
                ? BucketLevel.NEVER
                : getWindowPeriod(quota, now).end() - now;
    }

    @Override
    long computeWaitNanos(Quota quota, long cost, long now) {
        return quota.isSoft() && cost <= Quota.MAX_PERMITS ? 0 : super.computeWaitNanos(quota, cost, now);
    }

    @Override
    boolean supportsReservation(boolean metered, long now) {
        return false;
    }

    @Override
    void consumePermits(Quota quota, long cost, long usableAt, long now) {
        period = getWindowPeriod(quota, now);
        usedPermits = Math.min(MAX_USAGE, usedPermits + cost);
        if (endedPeriod != null && endedPeriod.getEnd() < period.start()) {
            endedPeriod = null;
        }
    }

    @Override
    boolean hasRefilled(Grant grant, long now) {
        return super.hasRefilled(grant, now) && findPeriodUsage(grant.getFullRefillTime()) == null;
    }

    @Override
    boolean restorePermits(Refund refund, long permitsRefundedSince, long now) {
        if (endedPeriod == null || endedPeriod.getEnd() != refund.getGrant().getFullRefillTime()) {
            usedPermits = Math.max(0, usedPermits - refund.permits());
        } else {
            EndedPeriod refundedPeriod =
                    endedPeriod.withUsedPermits(Math.max(0, endedPeriod.usage().usedPermits() - refund.permits()));
            endedPeriod = refundedPeriod.isEmpty() ? null : refundedPeriod;
        }
        return true;
    }

    @Override
    long computeFullRefillTime(long now) {
        return usedPermits == 0 ? now : requireNonNull(period).end();
    }

    @Override
    byte[] encodeUsage() {
        Anchor.Period storedPeriod = period == null ? PLACEHOLDER_PERIOD : period;
        return ByteBuffer.allocate(24)
                .putLong(storedPeriod.start())
                .putLong(storedPeriod.end())
                .putLong(usedPermits)
                .array();
    }

    static CalendarBucket decode(ByteBuffer input, Quota storedQuota) {
        CalendarBucket decoded = new CalendarBucket(storedQuota);
        decoded.period = new Anchor.Period(input.getLong(), input.getLong());
        decoded.usedPermits = input.getLong();
        BucketFormat.requireValid(
                decoded.usedPermits >= 0 && decoded.period.start() < decoded.period.end(),
                "usedPermits is negative, or the period does not end after its start");
        decoded.period = decoded.period.equals(PLACEHOLDER_PERIOD) ? null : decoded.period;
        return decoded;
    }
}

package io.ratelimit.internal.algorithm;

import static java.util.Objects.requireNonNull;

import java.util.Comparator;
import org.jspecify.annotations.Nullable;

/**
 * Compares an instance's cached bucket with the stored bucket, and merges the two after the store has lost data. If the
 * {@link WriteLog} does not show whether both buckets contain a write, the write is not added again.
 */
public final class BucketMerger {
    private BucketMerger() {}

    /** Returns whether {@code stored}, which is null for a missing bucket, lacks a change that {@code cached} has. */
    public static boolean isMissingChanges(@Nullable Bucket stored, Bucket cached, long now) {
        if (now >= cached.getExpiresAt() || cached.lastQuota.isConcurrency()) {
            return false;
        }
        if (stored == null) {
            return now < cached.getRetentionDeadline()
                    || getResetTime(cached) > 0
                    || (cached instanceof CalendarBucket calendarBucket && calendarBucket.hasRecordedUsage());
        }
        if (isMissingReset(stored, cached)) {
            return true;
        }
        if (cached.lastQuota.window().isLongTerm() && stored.writeLog != null && cached.writeLog != null) {
            return !cached.writeLog.findEntriesMissingFrom(stored.writeLog).isEmpty();
        }
        return stored.changedAt <= cached.changedAt
                && getResetTime(stored) <= getResetTime(cached)
                && stored.getUsage(now) < cached.getUsage(now);
    }

    private static boolean isMissingReset(Bucket stored, Bucket cached) {
        return stored.writeLog == null
                ? getResetTime(cached) > 0 && stored.changedAt <= cached.changedAt
                : getResetTime(cached) > Math.max(stored.writeLog.resetAt(), stored.writeLog.getTruncatedAt());
    }

    private static long getResetTime(Bucket bucket) {
        return bucket.writeLog == null ? 0 : bucket.writeLog.resetAt();
    }

    /**
     * Returns a new bucket with the changes of both {@code stored} and {@code cached}. Requires that
     * {@link #isMissingChanges} is true.
     */
    public static Bucket mergeBuckets(@Nullable Bucket stored, Bucket cached, long now) {
        if (stored == null
                || stored.writeLog == null
                || cached.writeLog == null
                || !cached.lastQuota.window().isLongTerm()) {
            return cached.copy();
        }
        // The base is the bucket with the later reset. On a tie, it is the bucket with the later truncation, which has
        // more usage that no log entry accounts for.
        boolean startsFromStored = Comparator.comparingLong(WriteLog::resetAt)
                        .thenComparingLong(WriteLog::getTruncatedAt)
                        .compare(stored.writeLog, cached.writeLog)
                > 0;
        // If one copy has ended a period, the other copy must end it too before their usage is compared.
        long time = stored.clampToEndedPeriod(cached.clampToEndedPeriod(now));
        return startsFromStored
                ? addMissingWrites(stored.copy(), cached.copy(), time)
                : addMissingWrites(cached.copy(), stored.copy(), time);
    }

    private static Bucket addMissingWrites(Bucket base, Bucket other, long now) {
        WriteLog baseLog = requireNonNull(base.writeLog);
        WriteLog otherLog = requireNonNull(other.writeLog);
        // If neither condition holds, a writer may be absent from baseLog only because its entry was truncated.
        boolean absentWritersAreNew = baseLog.getTruncatedAt() == otherLog.getTruncatedAt()
                || otherLog.startedAt() > baseLog.getTruncatedAt();
        WriteLog mergedLog = new WriteLog(
                        Math.min(baseLog.startedAt(), otherLog.startedAt()),
                        new Truncation(baseLog.getTruncatedAt(), WriteLog.toMillis(now), SlotMarks.EMPTY),
                        baseLog.resetAt(),
                        baseLog.entries(),
                        other.getExpiresAt())
                .withRetentionUntil(base.getExpiresAt());
        long missingPermits = 0;
        for (WriteLog.Entry entry : otherLog.findEntriesMissingFrom(baseLog)) {
            WriteLog.Entry baseEntry = baseLog.findEntry(entry.writerId());
            if (entry.writtenAt() > baseLog.resetAt() && (baseEntry != null || absentWritersAreNew)) {
                missingPermits += WriteLog.wrapPermits(entry.permits() - (baseEntry == null ? 0 : baseEntry.permits()));
            }
            mergedLog = mergedLog.withEntry(entry);
        }
        long otherUsage = other.getUsage(now);
        if (baseLog.resetAt() == otherLog.resetAt()) {
            base.mergeLockoutFrom(other);
            if (baseLog.getTruncatedAt() != otherLog.getTruncatedAt()) {
                missingPermits = Math.max(missingPermits, otherUsage - base.getUsage(now));
            }
        }
        // Log entries are cumulative over all periods, so missingPermits may include permits that have expired.
        adjustUsage(base, other, Math.min(missingPermits, otherUsage), now);
        if (base instanceof CalendarBucket calendarBase && other instanceof CalendarBucket calendarOther) {
            calendarBase.mergeEndedPeriod(calendarOther.endedPeriod);
            if (baseLog.resetAt() == otherLog.resetAt()) {
                calendarBase.mergeThresholdState(calendarOther.thresholdState);
            }
        }
        base.writeLog = mergedLog;
        return base;
    }

    /**
     * Adds {@code permits} to the usage of {@code target}, with the acquisition times from {@code source}. A negative
     * value removes permits.
     */
    static void adjustUsage(Bucket target, Bucket source, long permits, long now) {
        long usage = target.getUsage(now);
        if (permits > 0) {
            target.mergePermitsFrom(source, permits, source.lastQuota, now);
        } else if (permits < 0) {
            target.removePermits(Math.min(-permits, usage), now);
        }
    }
}

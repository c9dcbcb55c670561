package io.ratelimit.internal.algorithm;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.model.BucketId;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The usage that a key's calendar bucket has under a previous key secret, to be added to its current bucket. An entry
 * in the {@link WriteLog} holds the amount that was already added, so applying an import again adds only what is new.
 *
 * @param sourceChangedAt when the previous bucket was last written, in milliseconds
 * @param calendarSource the previous bucket, whose ended period and reported thresholds are also carried over
 */
public record UsageImport(
        int importId,
        long permits,
        long sourceChangedAt,
        @Nullable CalendarBucket calendarSource) {

    /**
     * Creates an import of the usage that {@code source} has in the current period.
     *
     * @param allIds the key's bucket id under each known secret. Usage that {@code source} has itself imported from
     *     these ids is excluded.
     */
    public static UsageImport of(BucketId sourceId, Bucket source, List<BucketId> allIds, long now) {
        long importedPermits = allIds.stream()
                .mapToLong(id -> getImportedPermits(source, toImportId(id), now))
                .sum();
        return new UsageImport(
                toImportId(sourceId),
                Math.max(0, source.getUsage(now) - importedPermits),
                WriteLog.toMillis(source.changedAt),
                source instanceof CalendarBucket calendarSource ? calendarSource : null);
    }

    private static int toImportId(BucketId id) {
        return WriteLog.FIRST_IMPORT_ID + Math.floorMod(id.lowBits(), WriteLog.FIRST_IMPORT_ID);
    }

    private static long getImportedPermits(Bucket bucket, int importId, long now) {
        WriteLog.Entry entry = bucket.writeLog == null ? null : bucket.writeLog.findEntry(importId);
        long periodStart =
                WriteLog.toMillis(bucket.getWindowPeriod(bucket.lastQuota, now).start());
        return entry != null && entry.writtenAt() >= periodStart ? entry.permits() : 0;
    }

    /**
     * Applies the part of this import that {@code bucket} does not contain yet, and returns whether {@code bucket}
     * changed. {@code bucket} must have a write log.
     */
    boolean applyTo(Bucket bucket, long now) {
        bucket.advanceTo(calendarSource == null ? now : calendarSource.clampToEndedPeriod(now));
        boolean adoptedEndedUsage =
                calendarSource != null && ((CalendarBucket) bucket).mergeEndedPeriod(calendarSource.endedPeriod);
        return importCurrentUsage(bucket, now) || adoptedEndedUsage;
    }

    private boolean importCurrentUsage(Bucket bucket, long now) {
        long permitDifference = WriteLog.wrapPermits(permits - getImportedPermits(bucket, importId, now));
        if (permitDifference == 0) {
            return false;
        }
        WriteLog writeLog = requireNonNull(bucket.writeLog);
        WriteLog.Entry previousEntry = writeLog.findEntry(importId);
        if (permitDifference < 0 && previousEntry != null && sourceChangedAt < previousEntry.writtenAt() - 1) {
            // The source bucket was rolled back to an older snapshot. After a refund or a reset, sourceChangedAt would
            // be later than the previous import.
            return false;
        }
        boolean predatesReset = sourceChangedAt <= writeLog.resetAt();
        boolean possiblyImported = previousEntry == null && sourceChangedAt <= writeLog.getTruncatedAt();
        if (!predatesReset && !possiblyImported) {
            BucketMerger.adjustUsage(bucket, bucket, permitDifference, now);
            if (calendarSource != null && permitDifference > 0) {
                ((CalendarBucket) bucket).mergeThresholdState(calendarSource.thresholdState);
            }
        }
        bucket.writeLog = writeLog.withEntry(new WriteLog.Entry(
                importId,
                writeLog.chooseWriteTime(previousEntry == null ? 0 : previousEntry.writtenAt(), now),
                permits));
        return true;
    }
}

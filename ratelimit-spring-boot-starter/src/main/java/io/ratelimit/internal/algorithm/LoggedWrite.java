package io.ratelimit.internal.algorithm;

import static java.util.Objects.requireNonNull;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * A write that is recorded in its bucket's {@link WriteLog}. Times are milliseconds since the epoch.
 *
 * @param writtenAt the time in the write's entry, which can be later than {@code sentAt}, because it always increases
 * @param logStartedAt the start time of the log that the write extends or starts
 * @param unmarkedUntil that log's {@link Truncation#unmarkedUntil}, which changes whenever the log's marks are discarded
 */
public record LoggedWrite(int writerId, long writtenAt, long sentAt, long logStartedAt, long unmarkedUntil) {

    /** The coarsest resolution with which any instance reads the store's clock. */
    public static final long CLOCK_RESOLUTION_NANOS = 2_000_000;

    /**
     * The minimum time for which a bucket is retained after a logged write, even if the bucket is full, so that a
     * delayed earlier write cannot overwrite the bucket.
     */
    private static final long MIN_RETENTION_NANOS = 10_000_000_000L;

    /** The status of a write, according to a later state of its bucket. */
    public enum WriteStatus {
        APPLIED,
        /** A later write by the same writer is stored, so this write can never be applied. */
        SUPERSEDED,
        /** The state does not contain the write. The write could still arrive, or be restored by another instance. */
        ABSENT,
        /** The write's entry may have been removed, either by truncation of the log or by release 0.2.0. */
        UNKNOWN
    }

    /**
     * Returns whether {@code bucket} stays in the store long enough to show the outcome of a write at {@code now} that
     * does not extend its retention, such as an {@link AcquireDelta}.
     */
    public static boolean isLogRetained(@Nullable Bucket bucket, long now) {
        return bucket != null && bucket.getExpiresAt() - now > MIN_RETENTION_NANOS / 2;
    }

    static WriteLog getOrStartLog(Bucket bucket, long now) {
        WriteLog writeLog = bucket.writeLog;
        if (writeLog != null) {
            return writeLog;
        }
        // Every write to a bucket with a long-term window is logged, so usage without a log means that log entries are
        // missing.
        boolean hasUnloggedWrites = bucket.lastQuota.window().isLongTerm() && bucket.getUsage(now) > 0;
        return new WriteLog(
                WriteLog.toMillis(now),
                hasUnloggedWrites ? Truncation.withoutMarks(WriteLog.toMillis(bucket.changedAt)) : Truncation.NONE,
                0,
                List.of(),
                0);
    }

    /**
     * Applies {@code imports} and then {@code mutation} to the bucket, and logs this write if either changed it.
     *
     * @param mutation returns whether it changed the bucket
     * @return whether the bucket changed
     */
    public boolean applyMutation(Bucket bucket, List<UsageImport> imports, BooleanSupplier mutation, long now) {
        WriteLog originalLog = bucket.writeLog;
        bucket.writeLog = getOrStartLog(bucket, now)
                .withRetentionUntil(Math.max(bucket.getExpiresAt(), now + MIN_RETENTION_NANOS));
        boolean changed = false;
        for (UsageImport usageImport : imports) {
            changed |= usageImport.applyTo(bucket, now);
        }
        // A reset must be retained for as long as the imported usage, or the usage would be imported again.
        bucket.writeLog = requireNonNull(bucket.writeLog).withRetentionUntil(bucket.getExpiresAt());
        long usageBefore = bucket.getUsage(now);
        if (!mutation.getAsBoolean() && !changed) {
            bucket.writeLog = originalLog;
            return false;
        }
        WriteLog writeLog = requireNonNull(bucket.writeLog);
        WriteLog.Entry previousEntry = writeLog.findEntry(writerId);
        long permits = (previousEntry == null ? 0 : previousEntry.permits()) + bucket.getUsage(now) - usageBefore;
        bucket.writeLog = writeLog.withEntry(new WriteLog.Entry(writerId, writtenAt, permits));
        return true;
    }

    /** Returns whether this write may have been sent at or before {@code time}, on another instance's clock. */
    boolean mayPrecede(long time) {
        return sentAt - WriteLog.toMillis(CLOCK_RESOLUTION_NANOS) <= time;
    }

    /** Returns the status of this write according to {@code stored}, which is null if the store has no bucket. */
    public WriteStatus findStatusIn(@Nullable Bucket stored) {
        if (stored == null || stored.writeLog == null) {
            boolean mayBeOverwritten = stored != null
                    && stored.lastQuota.window().isLongTerm()
                    && mayPrecede(WriteLog.toMillis(stored.changedAt));
            return mayBeOverwritten ? WriteStatus.UNKNOWN : WriteStatus.ABSENT;
        }
        WriteLog.Entry entry = stored.writeLog.findEntry(writerId);
        if (entry == null) {
            return stored.writeLog.truncation().findStatus(this, stored.writeLog.startedAt());
        }
        if (entry.writtenAt() == writtenAt) {
            return WriteStatus.APPLIED;
        }
        return entry.writtenAt() > writtenAt ? WriteStatus.SUPERSEDED : WriteStatus.ABSENT;
    }

    /**
     * Encodes the data that an {@link AcquireDelta} needs to log this write: the offset of the first log entry in the
     * tier field, the writer's entry in {@code previousBucket}, and the writer's entry in {@code updatedBucket}.
     * Returns null if either entry is missing.
     */
    public byte @Nullable [] encodeEntryReplacement(@Nullable Bucket previousBucket, Bucket updatedBucket) {
        WriteLog.Entry previousEntry = previousBucket == null || previousBucket.writeLog == null
                ? null
                : previousBucket.writeLog.findEntry(writerId);
        WriteLog.Entry nextEntry = updatedBucket.writeLog == null ? null : updatedBucket.writeLog.findEntry(writerId);
        if (previousEntry == null || nextEntry == null) {
            return null;
        }
        ByteBuffer output = ByteBuffer.allocate(1 + 2 * WriteLogCodec.ENTRY_LENGTH);
        output.put((byte) (BucketFormat.getWriteLogOffset(updatedBucket) + WriteLogCodec.HEADER_LENGTH));
        WriteLogCodec.encodeEntry(previousEntry, output);
        WriteLogCodec.encodeEntry(nextEntry, output);
        return output.array();
    }
}

package io.ratelimit.internal.algorithm;

/**
 * An immutable summary of the entries that a full {@link WriteLog} has dropped. Times are milliseconds since the epoch.
 *
 * <p>A log has fewer entries than a busy bucket may have writers, so a writer's entry can be dropped before that writer
 * has looked it up. The summary therefore has a mark for each slot. A writer id selects its slot, and each instance
 * chooses ids in a slot of its own.
 *
 * @param truncatedAt the time at or before which the log may lack writes, or 0 if the log is complete
 * @param unmarkedUntil the time at or before which a write that the log lacks may have left no mark
 */
record Truncation(long truncatedAt, long unmarkedUntil, SlotMarks marks) {
    static final Truncation NONE = withoutMarks(0);

    /** Creates the summary for a log that may lack any write at or before {@code time}. */
    static Truncation withoutMarks(long time) {
        return new Truncation(time, time, SlotMarks.EMPTY);
    }

    Truncation withMarks(SlotMarks newMarks) {
        return new Truncation(truncatedAt, unmarkedUntil, newMarks);
    }

    /** The entries of one slot must be dropped in the order of their times. */
    Truncation withDroppedEntry(WriteLog.Entry entry) {
        return new Truncation(
                Math.max(truncatedAt, entry.writtenAt()),
                unmarkedUntil,
                entry.isImport() ? marks : marks.withMark(BucketWriter.getSlot(entry.writerId()), entry.writtenAt()));
    }

    /** Returns the status of {@code write}, whose writer has no entry in the log that was started at {@code logStartedAt}. */
    LoggedWrite.WriteStatus findStatus(LoggedWrite write, long logStartedAt) {
        if (write.mayPrecede(Math.min(truncatedAt, unmarkedUntil))) {
            return LoggedWrite.WriteStatus.UNKNOWN;
        }
        // A writer that had not read this log cannot have extended it.
        if (write.writtenAt() > truncatedAt || write.logStartedAt() != logStartedAt) {
            return LoggedWrite.WriteStatus.ABSENT;
        }
        int slot = BucketWriter.getSlot(write.writerId());
        if (slot == BucketWriter.SHARED_SLOT || write.unmarkedUntil() != unmarkedUntil) {
            return LoggedWrite.WriteStatus.UNKNOWN;
        }
        return marks.matchesTime(slot, write.writtenAt())
                ? LoggedWrite.WriteStatus.APPLIED
                : LoggedWrite.WriteStatus.ABSENT;
    }
}

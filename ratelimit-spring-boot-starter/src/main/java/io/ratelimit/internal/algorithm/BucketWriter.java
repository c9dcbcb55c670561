package io.ratelimit.internal.algorithm;

import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** This instance's identity in the {@link WriteLog} of one bucket. Not thread-safe. */
public final class BucketWriter {
    /** The number of {@link Truncation} slots. One mark of one bit for each slot fits in the space of two log entries. */
    public static final int SLOT_COUNT = 189;

    /** The slot that all instances without a slot of their own share. */
    public static final int SHARED_SLOT = 0;

    private int writerId;
    private long lastWrittenAt;

    static int getSlot(int writerId) {
        return writerId % SLOT_COUNT;
    }

    /**
     * Returns the writer id and the timestamp for a write that is about to be applied to {@code base}.
     *
     * @param fencedWrite the unconfirmed write if the new write is a fence, whose entry then replaces that write's entry
     * @param slot this instance's slot, which is less than {@link #SLOT_COUNT}
     */
    public LoggedWrite prepareWrite(Bucket base, @Nullable LoggedWrite fencedWrite, int slot, long now) {
        WriteLog writeLog = LoggedWrite.getOrStartLog(base, now);
        if (fencedWrite == null && (writeLog.findEntry(writerId) == null || getSlot(writerId) != slot)) {
            // Choose a new id, because the permit total of an entry must never restart from 0 under the same id.
            writerId =
                    ThreadLocalRandom.current().nextInt(1, WriteLog.FIRST_IMPORT_ID / SLOT_COUNT) * SLOT_COUNT + slot;
        }
        long previousTime = writeLog.getLatestSlotTime(getSlot(writerId));
        long earliestTime = writeLog.chooseWriteTime(Math.max(lastWrittenAt, previousTime), now);
        // The lowest bit distinguishes a write from the previous write of its slot, and from each of its fences.
        long timeToDistinguish = fencedWrite == null ? previousTime : fencedWrite.writtenAt();
        lastWrittenAt = (earliestTime - timeToDistinguish) % 2 == 0 ? earliestTime + 1 : earliestTime;
        return new LoggedWrite(
                writerId,
                lastWrittenAt,
                WriteLog.toMillis(now),
                writeLog.startedAt(),
                writeLog.truncation().unmarkedUntil());
    }
}

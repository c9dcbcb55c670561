package io.ratelimit.internal.algorithm;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.algorithm.LoggedWrite.WriteStatus;
import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.BucketRules;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import io.ratelimit.spi.Ticker;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests that a writer can always find out from the stored bucket whether its latest write was applied. */
class WriteLogPropertyTest {
    private static final long MILLISECOND_NANOS = 1_000_000;
    private static final long DAY_NANOS = Duration.ofDays(1).toNanos();
    private static final BucketRules RULES = new BucketRules(List.of(), true, List.of());

    private long now = Ticker.nanos(Contexts.START_TIME);
    private Quota quota;
    private Bucket storedBucket;

    /** Stores a bucket that has usage and no write log, as release 0.2.0 does. */
    private void storeUnloggedBucket(int tierLength) throws IOException {
        quota = new Quota(
                "api",
                Algorithm.FIXED_WINDOW,
                1_000_000,
                0,
                new Window(30 * DAY_NANOS, Window.Kind.MONTH),
                Mode.ENFORCE,
                CallerQuotaParameters.NONE.withTier("t".repeat(tierLength)));
        Bucket bucket = Bucket.create(quota, now);
        bucket.applyCommand(Acquire.of(5, 0), quota, RULES, now);
        storeBucket(bucket);
        now += 10 * MILLISECOND_NANOS;
    }

    private void storeBucket(Bucket bucket) throws IOException {
        storedBucket = BucketFormat.decode(BucketFormat.encode(bucket, now), quota);
    }

    private LoggedWrite sendWrite(BucketWriter writer, LoggedWrite fencedWrite, int slot, boolean arrives)
            throws IOException {
        Bucket bucket = storedBucket.copy();
        LoggedWrite write = writer.prepareWrite(bucket, fencedWrite, slot, now);
        write.applyMutation(bucket, List.of(), () -> true, now);
        if (arrives) {
            storeBucket(bucket);
        }
        return write;
    }

    @ParameterizedTest
    @CsvSource({
        "5, 0, false",
        "31, 0, false",
        "100, 0, false",
        "188, 0, false",
        "188, 250, false",
        "20, 0, true",
        "188, 50, true"
    })
    void storedBucketShowsTheStatusOfEachWritersLatestWrite(int instanceCount, int tierLength, boolean isPaused)
            throws IOException {
        Random random = new Random(instanceCount);
        storeUnloggedBucket(tierLength);
        Map<Integer, BucketWriter> writersBySlot = new HashMap<>();
        Map<Integer, LoggedWrite> writesBySlot = new HashMap<>();
        Set<LoggedWrite> appliedWrites = new HashSet<>();
        for (int step = 0; step < 5000; step++) {
            now += random.nextInt(random.nextBoolean() ? 2 : 20_000) * MILLISECOND_NANOS;
            if (isPaused && step == 1000) {
                storedBucket.applyCommand(new Pause(DAY_NANOS), quota, RULES, now);
                storeBucket(storedBucket);
            }
            int slot = 1 + random.nextInt(instanceCount);
            LoggedWrite previousWrite = writesBySlot.get(slot);
            if (previousWrite != null) {
                boolean wasApplied = appliedWrites.contains(previousWrite);
                assertThat(previousWrite.findStatusIn(storedBucket))
                        .as("step %d", step)
                        .isEqualTo(wasApplied ? WriteStatus.APPLIED : WriteStatus.ABSENT);
                if (!wasApplied) {
                    sendWrite(writersBySlot.get(slot), previousWrite, slot, true);
                    assertThat(previousWrite.findStatusIn(storedBucket))
                            .isIn(WriteStatus.SUPERSEDED, WriteStatus.ABSENT);
                }
            }
            // An evicted entry, or a new instance in the same slot, has a new writer.
            writersBySlot.compute(
                    slot, (_, writer) -> writer == null || random.nextInt(4) == 0 ? new BucketWriter() : writer);
            boolean arrives = random.nextBoolean();
            writesBySlot.put(slot, sendWrite(writersBySlot.get(slot), null, slot, arrives));
            if (arrives) {
                appliedWrites.add(writesBySlot.get(slot));
            }
        }
    }

    @Test
    void writeFromCacheThatPredatesDiscardedMarksIsNotReportedAsApplied() throws IOException {
        storeUnloggedBucket(0);
        for (int slot = 1; slot < BucketWriter.SLOT_COUNT; slot++) {
            sendWrite(new BucketWriter(), null, slot, true);
        }
        Bucket cachedBucket = storedBucket.copy();
        storedBucket.writeLog = storedBucket.writeLog.withTruncation(
                new Truncation(storedBucket.writeLog.getTruncatedAt(), WriteLog.toMillis(now), SlotMarks.EMPTY));
        now += 1000 * MILLISECOND_NANOS;
        LoggedWrite write = new BucketWriter().prepareWrite(cachedBucket, null, 1, now);

        for (int slot = 2; slot < BucketWriter.SLOT_COUNT; slot++) {
            now += MILLISECOND_NANOS;
            sendWrite(new BucketWriter(), null, slot, true);
        }

        assertThat(write.findStatusIn(storedBucket)).isEqualTo(WriteStatus.UNKNOWN);
    }

    @Test
    void statusIsUnknownOnlyIfAnUnloggedWriteMayHaveFollowed() throws IOException {
        storeUnloggedBucket(0);
        LoggedWrite write = sendWrite(new BucketWriter(), null, 1, false);
        assertThat(write.findStatusIn(storedBucket)).isEqualTo(WriteStatus.ABSENT);

        storeUnloggedBucket(0);
        assertThat(write.findStatusIn(storedBucket)).isEqualTo(WriteStatus.UNKNOWN);

        sendWrite(new BucketWriter(), null, 2, true);
        assertThat(write.findStatusIn(storedBucket)).isEqualTo(WriteStatus.UNKNOWN);
    }
}

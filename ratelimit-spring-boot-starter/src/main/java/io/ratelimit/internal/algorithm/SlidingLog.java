package io.ratelimit.internal.algorithm;

import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.Quota;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.TreeMap;

/**
 * The sliding window algorithm: a log of acquisition times and their permits, oldest first.
 *
 * <p>Up to a limit of 128, every entry has its exact time. For a higher limit, or for a heavily overdrawn bucket,
 * entries within the same 1/100 of the window are merged and get the later time. Merging bounds the size of the log,
 * and can delay a refill but never advance it.
 */
final class SlidingLog extends Bucket {

    private static final int MAX_EXACT_LIMIT = 128;
    private static final int MAX_ENTRIES = 512;

    /**
     * If the log has at least this many entries, a reservation removes the entries that expire by its {@code usableAt}.
     */
    private static final int EARLY_EXPIRY_THRESHOLD = 100;

    private final long windowNanos;

    /**
     * The unit to which times are rounded up when the limit exceeds {@link #MAX_EXACT_LIMIT}, so that the difference
     * between two times is stored in two bytes.
     */
    private final long resolutionNanos;

    /** The entries: each even index holds a time, and the next index holds the permits acquired at that time. */
    private long[] log = new long[2];

    private int length;
    private long usedPermits;

    /**
     * The {@code usableAt} of the latest reservation that removed entries early. No permit is available before this
     * time.
     */
    private long notBefore;

    SlidingLog(Quota quota) {
        super(quota);
        this.windowNanos = quota.window().nanos();
        long powerOfTen = 1;
        while (powerOfTen * 100_000 <= windowNanos) {
            powerOfTen *= 10;
        }
        this.resolutionNanos = powerOfTen;
    }

    @Override
    SlidingLog copyUsage() {
        SlidingLog copy = new SlidingLog(lastQuota);
        copy.log = Arrays.copyOf(log, length + 2);
        copy.length = length;
        copy.usedPermits = usedPermits;
        copy.notBefore = notBefore;
        return copy;
    }

    @Override
    void refillPermits(long now) {
        int expiredLength = 0;
        for (; expiredLength < length && log[expiredLength] + windowNanos <= now; expiredLength += 2) {
            usedPermits -= log[expiredLength + 1];
        }
        removeRange(0, expiredLength);
    }

    @Override
    void applyClockRollback(long rollbackNanos, long now) {
        // Shift by a multiple of resolutionNanos, which keeps the encoded time differences short.
        long shiftNanos = rollbackNanos / resolutionNanos * resolutionNanos;
        for (int i = 0; i < length; i += 2) {
            log[i] -= shiftNanos;
        }
        notBefore = Math.max(0, notBefore - shiftNanos);
    }

    @Override
    long getUsedPermits() {
        return usedPermits;
    }

    @Override
    boolean isOverdrawn(long now) {
        return super.isOverdrawn(now) && log[length - 2] <= now + resolutionNanos;
    }

    /**
     * Caps the usage at {@link Quota#MAX_PERMITS}, because published releases cannot decode an entry with more permits.
     */
    @Override
    void overdrawPermits(Quota quota, long cost, long now) {
        super.overdrawPermits(quota, Math.min(cost, Quota.MAX_PERMITS - usedPermits), now);
    }

    /**
     * Merges the newest {@code permits} permits of {@code source} into this log. Each permit keeps its acquisition
     * time, and so is refilled at the correct time.
     */
    @Override
    void mergePermitsFrom(Bucket source, long permits, Quota quota, long now) {
        SlidingLog sourceLog = (SlidingLog) source;
        TreeMap<Long, Long> permitsByTime = new TreeMap<>();
        long remainingPermits = permits;
        for (int i = sourceLog.length - 2; remainingPermits > 0; i -= 2) {
            permitsByTime.merge(sourceLog.log[i], Math.min(remainingPermits, sourceLog.log[i + 1]), Long::sum);
            remainingPermits -= sourceLog.log[i + 1];
        }
        for (int i = 0; i < length; i += 2) {
            permitsByTime.merge(log[i], log[i + 1], Long::sum);
        }
        length = 0;
        usedPermits = 0;
        permitsByTime.forEach((time, cost) -> chargePermits(quota, cost, time, time));
    }

    private void removeRange(int fromIndex, int elementCount) {
        if (elementCount > 0) {
            length -= elementCount;
            System.arraycopy(log, fromIndex + elementCount, log, fromIndex, length - fromIndex);
        }
    }

    @Override
    void clearUsage() {
        length = 0;
        usedPermits = 0;
        notBefore = 0;
    }

    @Override
    void removeNewestPermits(long permits) {
        usedPermits -= permits;
        for (long remainingPermits = permits; remainingPermits > 0; ) {
            long removedPermits = Math.min(remainingPermits, log[length - 1]);
            remainingPermits -= removedPermits;
            log[length - 1] -= removedPermits;
            length -= log[length - 1] == 0 ? 2 : 0;
        }
    }

    @Override
    int estimateUsageBytes() {
        return 120 + Long.BYTES * log.length;
    }

    @Override
    long getRemainingPermits(Quota quota, long now) {
        return now < notBefore ? 0 : Math.max(0, quota.limit() - usedPermits);
    }

    @Override
    long computeRefillWaitNanos(Quota quota, long cost, long now) {
        long availableAt = notBefore;
        long excessPermits = usedPermits + cost - quota.limit();
        for (int i = 0; excessPermits > 0; i += 2) {
            excessPermits -= log[i + 1];
            availableAt = Math.max(availableAt, log[i] + windowNanos);
        }
        return availableAt - now;
    }

    @Override
    void consumePermits(Quota quota, long cost, long usableAt, long now) {
        if (usableAt > now && length >= 2 * EARLY_EXPIRY_THRESHOLD) {
            notBefore = usableAt;
            refillPermits(usableAt);
        }
        long lastEntryTime = length == 0 ? Long.MIN_VALUE : log[length - 2];
        long time = Math.max(usableAt, lastEntryTime);
        boolean mergesWithLastEntry = time == lastEntryTime;
        if ((quota.limit() > MAX_EXACT_LIMIT || length >= 4 * MAX_EXACT_LIMIT) && !mergesWithLastEntry) {
            time = divideRoundingUp(time, resolutionNanos) * resolutionNanos;
            long slotNanos = windowNanos / 100 / resolutionNanos * resolutionNanos;
            mergesWithLastEntry =
                    length > 0 && divideRoundingUp(time, slotNanos) == divideRoundingUp(lastEntryTime, slotNanos);
        }
        if (mergesWithLastEntry) {
            log[length - 2] = time;
            log[length - 1] += cost;
            usedPermits += cost;
        } else {
            appendEntry(time, cost);
        }
    }

    private static long divideRoundingUp(long time, long intervalNanos) {
        return Math.floorDiv(time + intervalNanos - 1, intervalNanos);
    }

    private void appendEntry(long time, long permits) {
        if (length == log.length) {
            log = Arrays.copyOf(log, length * 2);
        }
        log[length++] = time;
        log[length++] = permits;
        usedPermits += permits;
    }

    @Override
    boolean restorePermits(Refund refund, long permitsRefundedSince, long now) {
        long cost = refund.permits();
        if (refund.getGrant().usableAt() + windowNanos <= notBefore) {
            return false;
        }
        // Merging only moves permits to a later time, so search from the first entry at or after the grant's usableAt.
        for (int i = 0; i < length; i += 2) {
            if (log[i] >= refund.getGrant().usableAt() && log[i + 1] >= cost) {
                usedPermits -= cost;
                log[i + 1] -= cost;
                removeRange(i, log[i + 1] == 0 ? 2 : 0);
                return true;
            }
        }
        return false;
    }

    @Override
    long computeFullRefillTime(long now) {
        return Math.max(notBefore, length == 0 ? now : log[length - 2] + windowNanos);
    }

    @Override
    byte[] encodeUsage() {
        long unitNanos = resolutionNanos;
        for (int i = 0; i < length && unitNanos > 1; i += 2) {
            unitNanos = log[i] % unitNanos == 0 ? unitNanos : 1;
        }
        ByteBuffer output = ByteBuffer.allocate(20 + length * 10);
        putVarint(output, notBefore);
        putVarint(output, unitNanos);
        for (int i = 0; i < length; i += 2) {
            putVarint(output, (log[i] - (i == 0 ? 0 : log[i - 2])) / unitNanos);
            putVarint(output, log[i + 1]);
        }
        return Arrays.copyOf(output.array(), output.position());
    }

    static SlidingLog decode(ByteBuffer input, Quota storedQuota) {
        SlidingLog decoded = new SlidingLog(storedQuota);
        decoded.notBefore = getVarint(input);
        long unitNanos = getVarint(input);
        long time = 0;
        while (input.hasRemaining()) {
            time = Math.addExact(time, Math.multiplyExact(getVarint(input), unitNanos));
            long permits = getVarint(input);
            BucketFormat.requireValid(
                    permits <= Quota.MAX_PERMITS && decoded.length < 2 * MAX_ENTRIES,
                    "sliding log exceeds MAX_ENTRIES, or an entry exceeds MAX_PERMITS");
            decoded.appendEntry(time, permits);
        }
        return decoded;
    }

    private static void putVarint(ByteBuffer output, long value) {
        long remainingBits = value;
        for (; (remainingBits & ~0x7FL) != 0; remainingBits >>>= 7) {
            output.put((byte) (remainingBits | 0x80));
        }
        output.put((byte) remainingBits);
    }

    private static long getVarint(ByteBuffer input) {
        long value = 0;
        for (int shift = 0; shift < 63; shift += 7) {
            byte nextByte = input.get();
            value |= (nextByte & 0x7FL) << shift;
            if (nextByte >= 0) {
                return value;
            }
        }
        throw new IllegalArgumentException("varint is longer than 9 bytes");
    }
}

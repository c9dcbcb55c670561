package io.ratelimit.internal.algorithm.blocking;

import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.AttemptLogin;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.UsageSnapshot.BlockingSnapshot;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The state that blocks a bucket's calls regardless of its usage and algorithm: a lockout, a pause, and pending login
 * attempts. Most buckets never have a blocking state. This class is not thread-safe.
 */
public final class BlockingState {
    private static final int RAW_LENGTH = 9 * Long.BYTES;

    /** The number of bytes that {@link #encode} writes. */
    public static final int ENCODED_LENGTH = 2 * RAW_LENGTH;

    private Lockout lockout = Lockout.NONE;
    private PauseState pause = PauseState.NONE;
    private PendingLoginAttempts attempts = PendingLoginAttempts.NONE;

    public BlockingState copy() {
        BlockingState copy = new BlockingState();
        copy.lockout = lockout;
        copy.pause = pause;
        copy.attempts = attempts;
        return copy;
    }

    /** Removes the state that has expired at {@code now}, and returns whether any state remains. */
    public boolean advanceTo(boolean bucketIsFull, long now) {
        lockout = lockout.advanceTo(now);
        pause = pause.advanceTo(now);
        attempts = !bucketIsFull
                ? attempts
                : lockout.lockoutCount() == 0
                        ? PendingLoginAttempts.NONE
                        : attempts.completeAttempt(attempts.pendingPermits());
        return lockout.lockoutCount() > 0 || pause.isActive() || !attempts.equals(PendingLoginAttempts.NONE);
    }

    /**
     * Removes the login attempts that have timed out, and reverts the lockout that they started. Returns their permits.
     */
    public long removeAbandonedAttempts(long now) {
        if (!attempts.hasAbandonedAttempts(now)) {
            return 0;
        }
        long permits = attempts.pendingPermits();
        if (isLocked(attempts.getLatestStartTime())) {
            revertLockout();
        }
        attempts = attempts.completeAttempt(permits);
        return permits;
    }

    /** Shifts the lockout and the pause back by {@code rollbackNanos}, after the clock has been set back. */
    public void applyClockRollback(long rollbackNanos) {
        lockout = lockout.applyClockRollback(rollbackNanos);
        pause = pause.applyClockRollback(rollbackNanos);
    }

    public long getExpiresAt() {
        return Math.max(lockout.historyExpiresAt(), pause.pacedUntil());
    }

    public long getWaitNanos(long now) {
        return Math.max(lockout.getWaitNanos(now), pause.getWaitNanos(now));
    }

    public boolean isLocked(long now) {
        return now < lockout.lockedUntil();
    }

    /** Returns whether a pause or a lockout prevents reservations, so that a waiting call must retry instead. */
    public boolean isReservationBlocked(long now) {
        return pause.isActive() || isLocked(now);
    }

    /**
     * Returns the permits of the pending login attempts, which a new attempt may get if it waits. Returns 0 during a
     * pause.
     */
    public long getPendingAttemptPermits(long now) {
        return pause.getWaitNanos(now) > 0 ? 0 : attempts.pendingPermits();
    }

    public void recordAcquisition(Acquisition acquisition, Quota quota, long now) {
        pause = pause.recordAcquisition(acquisition, quota, now);
        if (acquisition instanceof AttemptLogin attempt) {
            attempts = attempts.beginAttempt(attempt, now);
        }
    }

    /** Starts the next lockout at {@code startTime}. Returns false if a lockout is already active at that time. */
    public boolean startLockout(List<Duration> lockoutDurations, long startTime) {
        boolean lockoutStarted = !isLocked(startTime);
        lockout = lockoutStarted ? lockout.startNextLockout(lockoutDurations, startTime) : lockout;
        return lockoutStarted;
    }

    /** Returns whether the acquisition of {@code grant} started the latest lockout. */
    public boolean wasLockedBy(Grant grant) {
        return grant.startedLockout()
                && lockout.lockedUntil() != 0
                && grant.getFullRefillTime() >= lockout.lockedUntil();
    }

    /**
     * Copies the lockout of {@code source} if it ends later than the current lockout. Returns whether it was copied.
     */
    public boolean mergeLockoutFrom(BlockingState source) {
        boolean sourceEndsLater = source.lockout.lockedUntil() > lockout.lockedUntil();
        lockout = sourceEndsLater ? source.lockout : lockout;
        return sourceEndsLater;
    }

    /** Reverts the latest lockout. Called when a refund shows that the counted calls did not exhaust the bucket. */
    public void revertLockout() {
        lockout = lockout.revertLatestLockout();
    }

    public void completeAttempt(Completion completion) {
        if (completion.findLoginAttempt() != null) {
            attempts = attempts.completeAttempt(completion.permits());
        }
    }

    /**
     * Returns false if {@code completion} is a login attempt and the bucket also counts attempts for another account. A
     * successful login to one account must not clear the failed attempts on another account.
     */
    public boolean isClearableBy(Completion completion) {
        AttemptLogin attempt = completion.findLoginAttempt();
        return attempt == null || attempts.hasOnlyAccountOf(attempt);
    }

    /**
     * Clears the lockout and the login attempts. A pause remains in effect, because the external provider requested it.
     */
    public void clearLockoutAndAttempts() {
        lockout = Lockout.NONE;
        attempts = PendingLoginAttempts.NONE;
    }

    public void pauseUntil(long endTime, Quota quota) {
        pause = pause.extendUntil(endTime, quota);
    }

    public boolean isPaused(long now) {
        return pause.getWaitNanos(now) > 0;
    }

    /** Delays the next call by one interval if calls are being paced after a pause, and returns whether they are. */
    public boolean paceCall(Acquisition acquisition, Quota quota, long now) {
        pause = pause.recordAcquisition(acquisition, quota, now);
        return pause.isActive();
    }

    public BlockingSnapshot createSnapshot(long now) {
        return new BlockingSnapshot(
                isLocked(now) ? lockout.lockedUntil() : 0,
                lockout.lockoutCount(),
                pause.getWaitNanos(now) > 0 ? now + pause.getWaitNanos(now) : 0);
    }

    /**
     * Writes this state to {@code output}, after the tier name. Each 4-bit half of a byte is encoded as a character
     * from 0x20 to 0x2F, which every release ignores in a tier name.
     */
    public void encode(ByteBuffer output) {
        ByteBuffer rawBuffer = ByteBuffer.allocate(RAW_LENGTH)
                .putLong(lockout.lockedUntil())
                .putLong(lockout.lockoutCount())
                .putLong(lockout.historyExpiresAt())
                .putLong(lockout.previousHistoryExpiresAt())
                .putLong(pause.nextAllowedAt())
                .putLong(pause.pacedUntil())
                .putLong(attempts.pendingPermits())
                .putLong(attempts.abandonedAt())
                .putLong(attempts.accountId());
        for (byte rawByte : rawBuffer.array()) {
            output.put((byte) (' ' | ((rawByte >> 4) & 15))).put((byte) (' ' | (rawByte & 15)));
        }
    }

    /**
     * Decodes the blocking state at the end of {@code tierField}, or returns null if the field has no blocking state.
     */
    public static @Nullable BlockingState decode(byte[] tierField) {
        if (tierField.length < ENCODED_LENGTH || tierField[tierField.length - 1] >> 4 != ' ' >> 4) {
            return null;
        }
        ByteBuffer rawBuffer = ByteBuffer.allocate(RAW_LENGTH);
        for (int i = tierField.length - ENCODED_LENGTH; i < tierField.length; i += 2) {
            rawBuffer.put((byte) ((tierField[i] << 4) | (tierField[i + 1] & 15)));
        }
        rawBuffer.flip();
        BlockingState decoded = new BlockingState();
        decoded.lockout =
                new Lockout(rawBuffer.getLong(), rawBuffer.getLong(), rawBuffer.getLong(), rawBuffer.getLong());
        decoded.pause = new PauseState(rawBuffer.getLong(), rawBuffer.getLong());
        decoded.attempts = new PendingLoginAttempts(rawBuffer.getLong(), rawBuffer.getLong(), rawBuffer.getLong());
        if (decoded.lockout.lockoutCount() < 0 || decoded.attempts.pendingPermits() < 0) {
            throw new IllegalArgumentException("negative lockoutCount or pendingPermits");
        }
        return decoded;
    }
}

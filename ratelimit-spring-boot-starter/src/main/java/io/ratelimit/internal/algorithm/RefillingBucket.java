package io.ratelimit.internal.algorithm;

import io.github.bucket4j.Bandwidth;
import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.BucketState;
import io.github.bucket4j.MathType;
import io.github.bucket4j.distributed.serialization.DataOutputSerializationAdapter;
import io.github.bucket4j.distributed.serialization.Scope;
import io.github.bucket4j.distributed.versioning.Versions;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.internal.model.Anchor;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.Quota;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The token bucket and fixed window algorithms, both implemented with a Bucket4j {@link BucketState}.
 *
 * <p>Usage carries over when the quota changes. The bucket keeps refilling under the quota that it was last stored
 * with, its usage is compared with the new capacity, and it switches to the new quota only when a permit is acquired.
 * Bucket4j's token inheritance strategies are not used, because each of them either loses permits or creates extra
 * permits when instances with the old and the new quota write alternately.
 */
final class RefillingBucket extends Bucket {

    /** The upper bound for a wait, about 95 years, which prevents timestamps from overflowing. */
    private static final long MAX_WAIT_NANOS = 3_000_000_000_000_000_000L;

    private record BandwidthParameters(boolean aligned, long limit, long capacity, long windowNanos) {

        /**
         * Clamps {@code quota} to what Bucket4j accepts: a capacity of at least 1, and at most one permit per
         * nanosecond.
         */
        static BandwidthParameters of(Quota quota) {
            return new BandwidthParameters(
                    quota.algorithm() == Algorithm.FIXED_WINDOW,
                    Math.clamp(quota.limit(), 1, quota.window().nanos()),
                    Math.max(1, quota.getCapacity()),
                    quota.window().nanos());
        }

        BucketConfiguration buildConfiguration() {
            // Reduce the refill rate to its lowest terms. An overflow would make Bucket4j drop fractional permits.
            long commonDivisor = BigInteger.valueOf(limit)
                    .gcd(BigInteger.valueOf(windowNanos))
                    .longValue();
            return BucketConfiguration.builder()
                    .addLimit(bandwidthBuilder -> aligned
                            ? bandwidthBuilder
                                    .capacity(capacity)
                                    .refillIntervallyAligned(limit, Duration.ofNanos(windowNanos), Instant.EPOCH)
                            : bandwidthBuilder
                                    .capacity(capacity)
                                    .refillGreedy(limit / commonDivisor, Duration.ofNanos(windowNanos / commonDivisor)))
                    .build();
        }
    }

    private static final int MAX_CACHED_CONFIGURATIONS = 4096;

    /** A configuration is larger than a bucket, so buckets share them. The map is cleared when it is full. */
    private static final Map<BandwidthParameters, BucketConfiguration> CONFIGURATIONS = new ConcurrentHashMap<>();

    private BucketState state;
    private Bandwidth storedBandwidth;
    private long lastUsableAt;

    /** The permits that the latest reservation left unused in one fixed window, in order to run in the next window. */
    private long skippedPermits;

    RefillingBucket(Quota quota, long now) {
        this(quota, BucketState.createInitialState(getConfiguration(quota), MathType.INTEGER_64_BITS, now), 0, 0);
    }

    private RefillingBucket(Quota quota, BucketState state, long lastUsableAt, long skippedPermits) {
        super(quota);
        this.state = state;
        this.storedBandwidth = state.getConfiguration().getBandwidths()[0];
        this.lastUsableAt = lastUsableAt;
        this.skippedPermits = skippedPermits;
    }

    private static BucketConfiguration getConfiguration(Quota quota) {
        if (CONFIGURATIONS.size() > MAX_CACHED_CONFIGURATIONS) {
            CONFIGURATIONS.clear();
        }
        return CONFIGURATIONS.computeIfAbsent(BandwidthParameters.of(quota), BandwidthParameters::buildConfiguration);
    }

    @Override
    RefillingBucket copyUsage() {
        return new RefillingBucket(lastQuota, state.copy(), lastUsableAt, skippedPermits);
    }

    @Override
    void refillPermits(long now) {
        state.refillAllBandwidth(now);
    }

    @Override
    void applyClockRollback(long rollbackNanos, long now) {
        // After a rollback of less than one window, a fixed window keeps its end time, so that it is not refilled
        // twice.
        if (storedBandwidth.isGready() || rollbackNanos >= lastQuota.window().nanos()) {
            applyQuota(lastQuota, now);
            lastUsableAt -= rollbackNanos;
        }
    }

    @Override
    long getUsedPermits() {
        return storedBandwidth.getCapacity() - state.getAvailableTokens();
    }

    @Override
    void clearUsage() {
        // BucketState.reset() is avoided because its signature differs among the Bucket4j versions that an application
        // may resolve.
        state.addTokens(getUsedPermits());
    }

    @Override
    void removeNewestPermits(long permits) {
        state.addTokens(permits);
    }

    @Override
    int estimateUsageBytes() {
        return 150;
    }

    @Override
    long getRemainingPermits(Quota quota, long now) {
        return Math.max(0, quota.getCapacity() - getUsedPermits(quota, now));
    }

    @Override
    long getDeltaCapacity(long now) {
        // Above this usage, Bucket4j computes waits only to the nearest permit, and AcquireDelta.delayNanos would not
        // cover the error.
        long maxExactPermits =
                Long.MAX_VALUE / storedBandwidth.getRefillPeriodNanos() - 2 - getUsedPermits(lastQuota, now);
        return storedBandwidth.isGready()
                ? Math.clamp(maxExactPermits, 0, super.getDeltaCapacity(now))
                : super.getDeltaCapacity(now);
    }

    @Override
    boolean isOverdrawn(long now) {
        return state.getAvailableTokens() < 0 && now >= lastUsableAt;
    }

    @Override
    Anchor.Period getWindowPeriod(Quota quota, long now) {
        long windowEnd = quota.window().computeWindowEnd(now);
        return storedBandwidth.isGready()
                ? super.getWindowPeriod(quota, now)
                : new Anchor.Period(windowEnd - quota.window().nanos(), windowEnd);
    }

    @Override
    void overdrawPermits(Quota quota, long cost, long now) {
        long previousUsableAt = lastUsableAt;
        // If calls have reserved permits in the next fixed window, the current window is already exhausted. The charge
        // is then skipped, because an overdraft expires with its window.
        if (storedBandwidth.isGready() || now >= previousUsableAt) {
            super.overdrawPermits(quota, cost, now);
            lastUsableAt = Math.max(previousUsableAt, now);
        }
    }

    @Override
    long getUsedPermits(Quota quota, long now) {
        long usedPermits = getUsedPermits();
        // However slowly the previous quota refills, a quota change blocks a caller for at most one window. An
        // overdraft must still be refilled in full.
        return matchesLastQuota(quota)
                        || isOverdrawn(now)
                        || now - lastUsableAt < quota.window().nanos()
                ? usedPermits
                : Math.min(usedPermits, Math.max(0, quota.getCapacity() - quota.limit()));
    }

    private boolean matchesLastQuota(Quota quota) {
        return lastQuota.getCapacity() == quota.getCapacity() && lastQuota.limit() == quota.limit();
    }

    @Override
    long computeRefillWaitNanos(Quota quota, long cost, long now) {
        long refillNanos = computeNanosUntilAvailable(storedBandwidth.getCapacity() - quota.getCapacity() + cost, now);
        return matchesLastQuota(quota) || isOverdrawn(now) || cost > quota.limit()
                ? refillNanos
                : Math.min(refillNanos, lastUsableAt + quota.window().nanos() - now);
    }

    /**
     * Returns false for a fixed window that is metered or overdrawn, because one counter cannot represent both the
     * charges of the current window and the reservations for the next window.
     */
    @Override
    boolean supportsReservation(boolean metered, long now) {
        return storedBandwidth.isGready() || !(metered || isOverdrawn(now));
    }

    @Override
    long computeReservationDelayNanos(Quota quota, long cost, long waitNanos, long now) {
        if (matchesLastQuota(quota)) {
            return waitNanos;
        }
        RefillingBucket reconfiguredBucket = copyUsage();
        reconfiguredBucket.applyQuota(quota, now);
        return reconfiguredBucket.computeNanosUntilAvailable(cost, now);
    }

    private long computeNanosUntilAvailable(long permits, long now) {
        if (!storedBandwidth.isGready() && isOverdrawn(now)) {
            return permits <= state.getAvailableTokens()
                    ? 0
                    : lastQuota.window().computeWindowEnd(now) - now;
        }
        long waitNanos = state.calculateDelayNanosAfterWillBePossibleToConsume(permits, now, false);
        if (waitNanos >= MAX_WAIT_NANOS) {
            return MAX_WAIT_NANOS;
        }
        long missingPermits = permits - state.getAvailableTokens();
        if (!storedBandwidth.isGready() || missingPermits <= 0) {
            return waitNanos;
        }
        long refillPeriodNanos = storedBandwidth.getRefillPeriodNanos();
        if (Math.multiplyHigh(missingPermits, refillPeriodNanos) != 0 || missingPermits * refillPeriodNanos < 0) {
            // On overflow, Bucket4j computes both this wait and the refill with doubles, so add a margin for rounding
            // errors.
            return waitNanos + 2 + (waitNanos >> 50);
        }
        // Bucket4j rounds the wait for a greedy refill down. Round up, or a client that retries on time is rejected
        // again.
        boolean roundedDown = waitNanos * storedBandwidth.getRefillTokens() + state.getRoundingError(0)
                != missingPermits * refillPeriodNanos;
        return roundedDown ? waitNanos + 1 : waitNanos;
    }

    private void applyQuota(Quota quota, long now) {
        long usedPermits = getUsedPermits(quota, now);
        double fractionalPermit = (double) state.getRoundingError(0) / storedBandwidth.getRefillPeriodNanos();
        BucketConfiguration configuration = getConfiguration(quota);
        storedBandwidth = configuration.getBandwidths()[0];
        // Backdating the start time is the only way to initialize a Bucket4j state with a fractional permit.
        long startTime = now
                - (long)
                        (fractionalPermit * storedBandwidth.getRefillPeriodNanos() / storedBandwidth.getRefillTokens());
        state = BucketState.createInitialState(configuration, MathType.INTEGER_64_BITS, startTime);
        refillPermits(startTime);
        state.consume(usedPermits);
        refillPermits(now);
    }

    @Override
    void consumePermits(Quota quota, long cost, long usableAt, long now) {
        if (!matchesLastQuota(quota)) {
            applyQuota(quota, now);
        }
        skippedPermits = 0;
        if (!storedBandwidth.isGready() && usableAt > now) {

            // All permits of a call must belong to one window, so skip the remainder of the previous window if it is
            // smaller than cost.
            long remainingInWindow = Math.floorMod(state.getAvailableTokens(), storedBandwidth.getCapacity());
            skippedPermits = remainingInWindow < cost ? remainingInWindow : 0;
        }
        state.consume(skippedPermits + cost);
        lastUsableAt = usableAt;
    }

    @Override
    boolean restorePermits(Refund refund, long permitsRefundedSince, long now) {
        // The tolerance covers the rounding error in lastUsableAt, if the refund of a later reservation recomputed that
        // field.
        boolean isLastReservation = Math.abs(refund.getGrant().usableAt() - lastUsableAt)
                <= (now < lastUsableAt ? 2 + ((lastUsableAt - now) >> 40) : 0);
        // A settlement is refunded even while other calls are queued, because exact usage matters more than even
        // spacing of the waiting calls.
        boolean isSettlement =
                storedBandwidth.isGready() && refund.getGrant().usableAt() <= now && refund.isSettlement();
        if (state.getAvailableTokens() < 0 && now < lastUsableAt && !isLastReservation && !isSettlement) {
            // Later reservations exist. After a refund, the next call would get the same usableAt as the latest
            // reservation.
            return false;
        }
        state.addTokens(
                storedBandwidth.isGready()
                        ? computeRefundablePermits(refund, permitsRefundedSince, now)
                        : refund.permits());
        if (isLastReservation && now < lastUsableAt) {
            state.addTokens(skippedPermits);
            skippedPermits = 0;
            // The previous reservation is now the latest reservation, and so becomes refundable.
            lastUsableAt = now + computeNanosUntilAvailable(0, now);
        }
        return true;
    }

    /**
     * Returns the permits of {@code refund} that have not been refilled yet, so that no permit is restored twice. The
     * result is the larger of two estimates. The first assumes that permits are refilled in order of acquisition,
     * excluding {@code permitsRefundedSince}. The second assumes that the refill of these permits began at their
     * {@code usableAt}.
     */
    private long computeRefundablePermits(Refund refund, long permitsRefundedSince, long now) {
        long cost = refund.permits();
        double unrefilledInQueueOrder =
                computeRefilledPermits(refund.getGrant().getFullRefillTime() - now) - permitsRefundedSince;
        double unrefilledSinceUsable =
                cost - computeRefilledPermits(now - refund.getGrant().usableAt());
        return Math.clamp((long) Math.ceil(Math.max(unrefilledInQueueOrder, unrefilledSinceUsable)), 0, cost);
    }

    private double computeRefilledPermits(long elapsedNanos) {
        return (double) elapsedNanos * storedBandwidth.getRefillTokens() / storedBandwidth.getRefillPeriodNanos();
    }

    @Override
    long computeFullRefillTime(long now) {
        return now + computeNanosUntilAvailable(storedBandwidth.getCapacity(), now);
    }

    @Override
    byte[] encodeUsage() {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream(64);
        try (DataOutputStream output = new DataOutputStream(bytes)) {
            output.writeLong(lastUsableAt);
            output.writeLong(skippedPermits);
            BucketState.serialize(
                    DataOutputSerializationAdapter.INSTANCE,
                    output,
                    state,
                    Versions.getOldest(),
                    Scope.PERSISTED_STATE);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return bytes.toByteArray();
    }

    static RefillingBucket decode(ByteBuffer input, Quota storedQuota) throws IOException {
        long lastUsableAt = input.getLong();
        long skippedPermits = input.getLong();
        // Bucket4j allocates an array of whatever length the bytes specify, so validate the layout first: a type id, a
        // version, the array length and three longs.
        BucketFormat.requireValid(
                input.remaining() == 36 && input.getInt(input.position() + 8) == 3,
                "Bucket4j state does not have exactly one bandwidth");
        byte[] serialized = new byte[input.remaining()];
        input.get(serialized);
        BucketState state = BucketState.deserialize(
                DataOutputSerializationAdapter.INSTANCE, new DataInputStream(new ByteArrayInputStream(serialized)));
        BucketFormat.requireValid(
                state.getCurrentSize(0) <= storedQuota.getCapacity(), "available permits exceed the stored capacity");
        state.setConfiguration(getConfiguration(storedQuota));
        return new RefillingBucket(storedQuota, state, lastUsableAt, skippedPermits);
    }
}

package io.ratelimit.internal.engine.waiting;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketLevel;
import io.ratelimit.internal.model.BucketOutcome.Granted;
import io.ratelimit.internal.model.BucketOutcome.RefundDeclined;
import io.ratelimit.internal.model.Grant;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Receipt;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.spi.Ticker;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/**
 * Assigns this instance's reservations to its waiting calls, in order. A reservation belongs to the queue and not to
 * the call that created it: when a call is cancelled, each later call receives an earlier reservation, and the last
 * reservation is refunded. A bucket accepts a refund only for its last reservation, because otherwise two calls would
 * be assigned the same time slot.
 */
public final class ReservationQueue {
    /** Identifies a queue. Reservations with equal keys are interchangeable. */
    private record QueueKey(Quota quota, Object bucketLookupKey, long cost) {}

    /**
     * A reservation and the call that created it. Each instance is added to both sets of a {@link BucketQueue}, and is
     * removed from each set independently.
     */
    private record Reservation(
            QueueKey queueKey,
            LimitResult reservedResult,
            long sequenceNumber,
            CompletableFuture<Void> timer,
            CompletableFuture<LimitResult> grantFuture) {}

    private record BucketQueue(NavigableSet<Reservation> reservations, NavigableSet<Reservation> waiters) {}

    private static final Comparator<Reservation> RESERVATION_ORDER = Comparator.comparingLong(
                    (Reservation reservation) -> reservation.reservedResult().getUsableAt())
            .thenComparingLong(Reservation::sequenceNumber);

    private final BucketStore bucketStore;
    private final Ticker ticker;
    private final Map<QueueKey, BucketQueue> queues = new HashMap<>();
    private long nextSequenceNumber;

    public ReservationQueue(BucketStore bucketStore, Ticker ticker) {
        this.bucketStore = bucketStore;
        this.ticker = ticker;
    }

    /**
     * Returns a future that completes with the permits when they become usable, or with an unavailable result if
     * {@code cancellation} completes first.
     */
    CompletableFuture<LimitResult> awaitReservation(LimitResult reservedResult, CompletableFuture<?> cancellation) {
        long delayNanos = reservedResult.getUsableAt() - reservedResult.getDecidedAt();
        if (delayNanos == 0) {
            return completedFuture(reservedResult);
        }
        Reservation reservation;
        synchronized (this) {
            QueueKey queueKey = new QueueKey(
                    reservedResult.getQuota(),
                    reservedResult.getKey().getLookupKey(),
                    reservedResult.request().getPermits());
            reservation = new Reservation(
                    queueKey,
                    reservedResult,
                    nextSequenceNumber++,
                    ticker.after(delayNanos),
                    new CompletableFuture<>());
            getOrCreateQueue(reservation).reservations().add(reservation);
            getOrCreateQueue(reservation).waiters().add(reservation);
            refundSurplusReservations(reservation);
        }
        reservation.timer().thenRun(() -> grantReservation(reservation));
        cancellation.thenRun(() -> cancelWaiter(reservation));
        return reservation.grantFuture();
    }

    private BucketQueue getOrCreateQueue(Reservation reservation) {
        return queues.computeIfAbsent(
                reservation.queueKey(),
                queueKey -> new BucketQueue(new TreeSet<>(RESERVATION_ORDER), new TreeSet<>(RESERVATION_ORDER)));
    }

    private void grantReservation(Reservation reservation) {
        Reservation firstWaiter;
        synchronized (this) {
            firstWaiter = getOrCreateQueue(reservation).reservations().remove(reservation)
                    ? getOrCreateQueue(reservation).waiters().pollFirst()
                    : null;
            removeQueueIfEmpty(reservation);
        }
        if (firstWaiter != null) {
            firstWaiter
                    .grantFuture()
                    .complete(transferPermits(
                            reservation.reservedResult(),
                            firstWaiter.reservedResult().request()));
        }
    }

    /**
     * Returns the result of {@code waitingRequest}, which receives the permits of {@code reservedResult} now that they
     * are usable.
     */
    private static LimitResult transferPermits(LimitResult reservedResult, LimitRequest waitingRequest) {
        Receipt receipt = reservedResult.getReceipt();
        Grant grant = receipt.grant();
        BucketLevel level = new BucketLevel(
                grant.level().remaining(),
                Math.max(0, grant.level().retryNanos() - grant.getDelayNanos()),
                grant.getFullRefillTime(),
                grant.usableAt());
        return new LimitResult(
                waitingRequest,
                new Granted(receipt.withGrant(grant.transferTo(grant.command(), level))),
                reservedResult.failure());
    }

    private void cancelWaiter(Reservation waiter) {
        CompletableFuture<?> refundFuture;
        synchronized (this) {
            refundFuture = getOrCreateQueue(waiter).waiters().remove(waiter) ? refundSurplusReservations(waiter) : null;
            removeQueueIfEmpty(waiter);
        }
        if (refundFuture != null) {
            LimitResult unavailableResult =
                    LimitResult.createUnavailable(waiter.reservedResult().request(), null, ticker.now());
            refundFuture.whenComplete(
                    (ignoredResult, failure) -> waiter.grantFuture().complete(unavailableResult));
        }
    }

    /**
     * Refunds the reservations that have no waiter. The caller must hold the lock, so that the bucket receives the
     * refunds in reverse order of reservation. Each call refunds up to two reservations, which gradually clears the
     * surplus from refunds that the bucket declined earlier.
     */
    private CompletableFuture<?> refundSurplusReservations(Reservation queueMember) {
        BucketQueue queue = getOrCreateQueue(queueMember);
        List<Reservation> surplusReservations = new ArrayList<>();
        while (surplusReservations.size() < 2
                && queue.reservations().size() > queue.waiters().size()) {
            surplusReservations.add(queue.reservations().pollLast());
        }
        return bucketStore
                .applyRequests(surplusReservations.stream()
                        .map(reservation -> reservation.reservedResult().toRefundRequest())
                        .toList())
                .thenAccept(results -> IntStream.range(0, surplusReservations.size())
                        .forEach(i -> handleRefundResult(surplusReservations.get(i), results.get(i))));
    }

    /**
     * Requeues {@code reservation} for the next local call if the bucket declined the refund, which happens if another
     * instance has a later reservation. Otherwise, stops the reservation's timer.
     */
    private synchronized void handleRefundResult(Reservation reservation, StoreResult result) {
        if (!(result.outcome() instanceof RefundDeclined)) {
            reservation.timer().complete(null);
        } else if (!reservation.timer().isDone()) {
            getOrCreateQueue(reservation).reservations().add(reservation);
        }
    }

    private void removeQueueIfEmpty(Reservation queueMember) {
        if (getOrCreateQueue(queueMember).reservations().isEmpty()) {
            queues.remove(queueMember.queueKey());
        }
    }
}

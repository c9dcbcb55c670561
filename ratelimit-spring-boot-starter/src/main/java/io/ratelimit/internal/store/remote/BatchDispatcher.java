package io.ratelimit.internal.store.remote;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.algorithm.AcquireDelta;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.RemoteBucketEntry.PendingRequest;
import io.ratelimit.internal.store.remote.failover.FailoverEntry;
import io.ratelimit.internal.store.remote.failover.FailurePolicy;
import io.ratelimit.internal.store.remote.failover.PendingWriteFlusher;
import io.ratelimit.internal.store.remote.failover.PendingWrites;
import io.ratelimit.internal.store.remote.health.CircuitBreaker;
import io.ratelimit.internal.store.remote.health.PauseDetector;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongConsumer;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Sends requests to the remote store in batches of compare-and-swap (CAS) operations. The store only compares and
 * writes bytes, so all rate limit arithmetic stays in Java.
 *
 * <p>A calling thread appends its request to the {@link RemoteBucketEntry} of its key, and adds the entry to
 * the {@link PendingRequestQueue} if the entry was idle. All other work runs on the store's event loop. The event loop removes up
 * to 64 entries from the queue, and creates a {@link CasAttempt} for each entry, which applies all queued requests to a
 * copy of the cached bucket. It then sends the new states in one batch. If a CAS fails because another instance wrote
 * first, the reply contains the current state, so the retry needs no separate read.
 *
 * <p>As a result, a key has at most one CAS in flight regardless of its number of callers, and an uncontended request
 * costs one round trip. There is no batching timer: a single request is sent immediately, and batches grow under load
 * because requests accumulate while earlier batches are in flight.
 *
 * <p>Two hints reduce contention on a store that supports them. First, a CAS that only acquires permits can be appended
 * as an {@link AcquireDelta} instead of failing. Second, plain CAS starves an instance that has a higher latency to the
 * store than the other instances, so the second consecutive failure claims CAS priority, and the other instances delay
 * their writes until the claiming instance has written. {@link WritePriority} implements such claims for all other
 * stores.
 *
 * <p>Every request is completed exactly once: by a reply, by a failed round trip, by the queue timeout, by an exception
 * during its evaluation, or by {@link PendingRequestQueue#close}. A request that the store does not decide goes to the
 * {@link FailurePolicy}, except after an exception. Only a failed round trip opens the {@link CircuitBreaker}, and a
 * transient failure is retried first.
 */
final class BatchDispatcher implements PendingWriteFlusher.RequestQueue {
    private static final Logger log = LoggerFactory.getLogger(BatchDispatcher.class);
    private static final long QUEUE_TIMEOUT_NANOS = 1_000_000_000;

    /**
     * Replaces {@link #QUEUE_TIMEOUT_NANOS} for a request whose CAS has failed. It bounds the wait when other instances
     * ignore priority claims.
     */
    private static final long CONTENTION_TIMEOUT_NANOS = 20_000_000_000L;

    private static final long MIN_PRIORITY_NANOS = 25_000_000;
    private static final long CONTENTION_BACKOFF_NANOS = 1_000_000;
    private static final int MAX_TRANSIENT_RETRIES = 2;

    /** The time that a key remains in the store after its bucket has expired. */
    private static final long TTL_MARGIN_MILLIS = 1000;

    /**
     * The TTL margin with a custom clock, which may be stopped while the store continues to expire keys in real time.
     */
    private static final long CUSTOM_CLOCK_TTL_MARGIN_MILLIS = 600_000;

    private final StoreEventLoop eventLoop;
    private final CircuitBreaker breaker;
    private final InstanceMembership membership;
    private final BucketReader reader;
    private final LossRecovery recovery;
    private final WritePriority writePriority;
    private final PauseDetector pauseDetector;
    private final StoreClock storeClock;
    private final PendingRequestQueue queue;
    private final long timeoutNanos;
    private final long ttlMarginMillis;

    /**
     * True while the event loop is guaranteed to check the {@link PendingRequestQueue} again, so that no new dispatch task is
     * needed.
     */
    private final AtomicBoolean dispatchScheduled = new AtomicBoolean();

    private volatile LongConsumer roundTripListener = nanos -> {};

    // Only the event loop accesses the following fields.
    private final InFlightBatches inFlightBatches;
    private boolean dispatching;

    BatchDispatcher(
            BucketReader reader,
            FailurePolicy failurePolicy,
            LossRecovery recovery,
            WritePriority writePriority,
            PauseDetector pauseDetector,
            Duration timeout) {
        StoreDriver driver = reader.store();
        this.recovery = recovery;
        this.writePriority = writePriority;
        this.eventLoop = driver.getEventLoop();
        this.breaker = failurePolicy.breaker();
        this.membership = failurePolicy.membership();
        this.storeClock = failurePolicy.clock();
        this.reader = reader;
        this.queue = new PendingRequestQueue(failurePolicy);
        this.pauseDetector = pauseDetector;
        this.timeoutNanos = timeout.toNanos();
        this.ttlMarginMillis = storeClock.hasCustomTicker() ? CUSTOM_CLOCK_TTL_MARGIN_MILLIS : TTL_MARGIN_MILLIS;
        this.inFlightBatches = new InFlightBatches(driver);
    }

    @Override
    public CompletableFuture<StoreResult> enqueueRequest(FailoverEntry entry, BucketRequest request, long nanoTime) {
        return queue.enqueueRequest((RemoteBucketEntry) entry, request, nanoTime);
    }

    PendingRequestQueue getQueue() {
        return queue;
    }

    @Override
    public void scheduleDispatch() {
        if (!dispatchScheduled.get() && dispatchScheduled.compareAndSet(false, true)) {
            try {
                eventLoop.execute(this::dispatchBatches);
            } catch (RejectedExecutionException e) {
                // The event loop has shut down. This thread queued a request just before close(), and reached this
                // point after close() had returned.
                dispatchScheduled.set(false);
                for (RemoteBucketEntry entry = queue.readyEntries.poll();
                        entry != null;
                        entry = queue.readyEntries.poll()) {
                    queue.completeWithFailurePolicy(entry, queue.drainPendingRequests(entry), StoreFailure.SHUTDOWN);
                }
            }
        }
    }

    private void dispatchBatches() {
        if (dispatching) {
            return;
        }
        dispatching = true;
        try {
            do {
                dispatchScheduled.set(true);
                while (inFlightBatches.hasCapacity() && !queue.readyEntries.isEmpty()) {
                    sendBatch();
                }
                // If the maximum number of batches is in flight, the next reply triggers a dispatch.
                dispatchScheduled.set(!inFlightBatches.hasCapacity());
            } while (inFlightBatches.hasCapacity() && !queue.readyEntries.isEmpty());
        } finally {
            dispatching = false;
        }
    }

    private void sendBatch() {
        inFlightBatches.yieldForBatching(queue.getPendingCount());
        List<CasAttempt> batch = new ArrayList<>();
        List<StoreDriver.CasRequest> casRequests = new ArrayList<>();
        long sentAt = eventLoop.getNanoTime();
        int maxKeys = inFlightBatches.getMaxKeysPerBatch();
        while (batch.size() < maxKeys && !queue.readyEntries.isEmpty()) {
            CasAttempt attempt = prepareAttempt(queue.readyEntries.remove(), sentAt);
            if (attempt != null) {
                batch.add(attempt);
                casRequests.add(attempt.casRequest);
            }
        }
        if (!batch.isEmpty()) {
            writePriority.exchangeClaims(inFlightBatches.getLastRoundTripNanos());
            inFlightBatches.recordBatchSent(batch.size(), queue.getPendingCount());
            storeClock
                    .executeCas(
                            casRequests, timeoutNanos, (reply, failure) -> handleLateBatchReply(batch, reply, failure))
                    .whenComplete((replies, failure) -> handleBatchReply(batch, sentAt, replies, failure));
        }
    }

    private @Nullable CasAttempt prepareAttempt(RemoteBucketEntry entry, long nanoTime) {
        List<PendingRequest> pendingRequests = queue.drainPendingRequests(entry);
        try {
            boolean storeDown = breaker.isDown(entry.key);
            if (queue.isClosed() || storeDown || hasExpired(entry, pendingRequests.getLast(), nanoTime)) {
                queue.completeWithFailurePolicy(
                        entry,
                        pendingRequests,
                        queue.isClosed()
                                ? StoreFailure.SHUTDOWN
                                : storeDown ? StoreFailure.OUTAGE : StoreFailure.OVERLOAD);
                return null;
            }
            if (hasExpired(entry, pendingRequests.getFirst(), nanoTime)) {
                List<PendingRequest> expiredRequests = pendingRequests.subList(0, (int) pendingRequests.stream()
                        .takeWhile(pendingRequest -> hasExpired(entry, pendingRequest, nanoTime))
                        .count());
                queue.completeRequests(
                        expiredRequests, queue.applyFailurePolicy(entry, expiredRequests, StoreFailure.OVERLOAD));
                expiredRequests.clear();
            }
            long priorityNanos = entry.casFailureCount == 0
                    ? 0
                    : Math.max(MIN_PRIORITY_NANOS, 3 * inFlightBatches.getLastRoundTripNanos());
            synchronized (entry) {
                if (entry.casFailureCount == 0) {
                    entry.contentionStartMicros =
                            storeClock.toStoreTime(entry.key, pendingRequests.getFirst().enqueuedAt) / 1000;
                }
                long pauseNanos = writePriority.getPauseNanos(entry);
                if (pauseNanos > 0) {
                    entry.casFailureCount++;
                    requireNonNull(entry.queuedRequests).addAll(0, pendingRequests);
                    scheduleRetry(entry, pauseNanos);
                    return null;
                }
                return new CasAttempt(
                        entry,
                        pendingRequests,
                        storeClock.getCurrentTime(entry.key),
                        priorityNanos / 1000,
                        ttlMarginMillis,
                        membership.getWriterSlot());
            }
        } catch (RuntimeException | Error e) {
            failWithError(entry, pendingRequests, e);
            return null;
        }
    }

    private boolean hasExpired(RemoteBucketEntry entry, PendingRequest pendingRequest, long nanoTime) {
        long maxWaitNanos = entry.casFailureCount == 0 ? QUEUE_TIMEOUT_NANOS : CONTENTION_TIMEOUT_NANOS;
        return nanoTime - pendingRequest.enqueuedAt > maxWaitNanos
                && pauseDetector.getNanosSinceLastPause(nanoTime) > QUEUE_TIMEOUT_NANOS;
    }

    private void scheduleRetry(RemoteBucketEntry entry, long delayNanos) {
        eventLoop.schedule(
                () -> {
                    queue.readyEntries.add(entry);
                    dispatchBatches();
                },
                delayNanos);
    }

    private void handleBatchReply(
            List<CasAttempt> batch, long sentAt, List<StoreDriver.CasResult> replies, @Nullable Throwable failure) {
        Throwable cause = failure == null ? null : Futures.unwrapCause(failure);
        boolean shouldRetry = cause instanceof StoreDriver.TransientStoreException
                && batch.stream()
                        .allMatch(attempt ->
                                attempt.pendingRequests.getFirst().transientFailureCount++ < MAX_TRANSIENT_RETRIES);
        try {
            if (cause == null) {
                inFlightBatches.recordReply(eventLoop.getNanoTime() - sentAt);
                roundTripListener.accept(inFlightBatches.getLastRoundTripNanos());
            } else {
                inFlightBatches.recordFailure();
                if (!shouldRetry) {
                    breaker.recordFailure(batch.getFirst().entry.key, cause);
                }
            }
        } catch (RuntimeException | Error e) {
            log.error("Failed to record the latency or the failure of a store round trip", e);
        }
        for (int i = 0; i < batch.size(); i++) {
            CasAttempt attempt = batch.get(i);
            try {
                if (cause != null) {
                    handleFailedAttempt(attempt, cause, shouldRetry);
                } else if (replies.isEmpty()) {
                    // The store skipped the batch, because the deadline had passed or the clock estimate was wrong.
                    requeueAttempt(attempt);
                } else {
                    handleCasResult(attempt, replies.get(i), sentAt);
                }
            } catch (RuntimeException | Error e) {
                failWithError(attempt.entry, attempt.pendingRequests, e);
            }
        }
        dispatchBatches();
    }

    /**
     * Handles an attempt whose round trip failed. Completions, such as refunds, go to the failure policy, which turns
     * them into pending writes. The other requests are queued again if {@code shouldRetry} is true, and otherwise also
     * go to the failure policy.
     */
    private void handleFailedAttempt(CasAttempt attempt, Throwable cause, boolean shouldRetry) {
        RemoteBucketEntry entry = attempt.entry;
        Map<Boolean, List<PendingRequest>> requestsByRetry = attempt.pendingRequests.stream()
                .collect(Collectors.partitioningBy(
                        pendingRequest -> shouldRetry && !(pendingRequest.request.command() instanceof Completion)));
        synchronized (entry) {
            if (cause instanceof StoreDriver.NotAppliedException
                    || cause.getCause() instanceof StoreDriver.NotAppliedException) {
                attempt.completeFlush(PendingWrites.WriteOutcome.NOT_APPLIED);
            } else {
                attempt.markUnconfirmed(reader);
            }
            requireNonNull(entry.queuedRequests).addAll(0, requireNonNull(requestsByRetry.get(true)));
        }
        queue.completeWithFailurePolicy(entry, requireNonNull(requestsByRetry.get(false)), StoreFailure.OUTAGE);
    }

    private void handleLateBatchReply(
            List<CasAttempt> batch, StoreDriver.@Nullable Reply reply, @Nullable Throwable failure) {
        if (failure == null || Futures.unwrapCause(failure) instanceof StoreDriver.NotAppliedException) {
            for (int i = 0; i < batch.size(); i++) {
                synchronized (batch.get(i).entry) {
                    batch.get(i)
                            .processLateReply(
                                    reply == null || reply.results().isEmpty()
                                            ? null
                                            : reply.results().get(i),
                                    reader);
                }
            }
        }
    }

    /**
     * Handles the result of one CAS. If the CAS was not applied, first checks whether the stored bucket has a newer
     * format, or whether the store has lost data.
     */
    private void handleCasResult(CasAttempt attempt, StoreDriver.CasResult reply, long sentAt) {
        RemoteBucketEntry entry = attempt.entry;
        if (reply.isApplied()) {
            completeAttempt(attempt, reply, sentAt);
        } else if (reply.currentValue() != null && BucketFormat.isNewerFormat(reply.currentValue())) {
            handleNewerFormat(attempt);
        } else {
            CompletableFuture<Boolean> retryDecision = recovery.restoreIfLost(attempt, reply);
            if (retryDecision.isDone()) {
                retryOrCompleteAttempt(attempt, reply, sentAt, retryDecision.join());
            } else {
                retryDecision
                        .thenAccept(shouldRetry -> retryOrCompleteAttempt(attempt, reply, sentAt, shouldRetry))
                        .whenComplete((ignored, failure) -> {
                            if (failure != null) {
                                failWithError(entry, attempt.pendingRequests, failure);
                            }
                            dispatchBatches();
                        });
            }
        }
    }

    private void retryOrCompleteAttempt(
            CasAttempt attempt, StoreDriver.CasResult reply, long sentAt, boolean shouldRetry) {
        if (shouldRetry) {
            requeueAttempt(attempt);
        } else {
            completeAttempt(attempt, reply, sentAt);
        }
    }

    private void handleNewerFormat(CasAttempt attempt) {
        RemoteBucketEntry entry = attempt.entry;
        reader.logNewerFormat(attempt.pendingRequests.getFirst().request);
        synchronized (entry) {
            entry.markNewerFormat(storeClock.getCurrentTime(entry.key));
        }
        queue.completeWithFailurePolicy(entry, attempt.pendingRequests, StoreFailure.OUTAGE);
    }

    private void requeueAttempt(CasAttempt attempt) {
        synchronized (attempt.entry) {
            attempt.completeFlush(PendingWrites.WriteOutcome.NOT_APPLIED);
            requireNonNull(attempt.entry.queuedRequests).addAll(0, attempt.pendingRequests);
        }
        queue.readyEntries.add(attempt.entry);
    }

    private void completeAttempt(CasAttempt attempt, StoreDriver.CasResult reply, long sentAt) {
        RemoteBucketEntry entry = attempt.entry;
        boolean resultsValid;
        synchronized (entry) {
            resultsValid = attempt.processReply(reply, reader, sentAt);
            if (!resultsValid) {
                requireNonNull(entry.queuedRequests).addAll(0, attempt.pendingRequests);
            }
        }
        if (resultsValid) {
            queue.releaseEntry(entry);
            queue.completeRequests(attempt.pendingRequests, attempt.getResults());
        } else if (reply.status() == StoreDriver.CasStatus.PRIORITY_DENIED) {
            scheduleRetry(entry, CONTENTION_BACKOFF_NANOS);
        } else {
            writePriority.recordCasFailure(
                    entry, eventLoop.getNanoTime() - attempt.pendingRequests.getFirst().enqueuedAt);
            queue.readyEntries.add(entry);
        }
    }

    /**
     * Completes {@code pendingRequests} as unavailable after an unexpected exception, so that their callers get a
     * result and other keys are not affected.
     */
    private void failWithError(RemoteBucketEntry entry, List<PendingRequest> pendingRequests, Throwable cause) {
        synchronized (entry) {
            entry.discardPendingWrites("evaluation-error", storeClock.toStoreTime(entry.key, eventLoop.getNanoTime()));
        }
        queue.releaseEntry(entry);
        queue.completeRequests(
                pendingRequests,
                pendingRequests.stream()
                        .map(pendingRequest -> StoreResult.createUnavailable(
                                pendingRequest.request.quota(),
                                StoreFailure.ERROR,
                                storeClock.toStoreTime(entry.key, eventLoop.getNanoTime())))
                        .toList());
        log.error(
                "Failed to apply requests to a bucket: limit={}",
                pendingRequests.getFirst().request.getLimit().getName(),
                cause);
    }

    void onRoundTrip(LongConsumer listener) {
        roundTripListener = listener;
    }
}

package io.ratelimit.internal.store.remote;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.model.BucketCommand;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Completion;
import io.ratelimit.internal.model.BucketCommand.DryRun;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.BucketStore;
import io.ratelimit.internal.store.SharedKeyValueStore;
import io.ratelimit.internal.store.StoreFailure;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.cache.BucketCache;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import io.ratelimit.internal.store.remote.allowance.Prefetcher;
import io.ratelimit.internal.store.remote.allowance.ToleranceDecider;
import io.ratelimit.internal.store.remote.failover.FailurePolicy;
import io.ratelimit.internal.store.remote.failover.FallbackBucket;
import io.ratelimit.internal.store.remote.failover.LocalReceipt;
import io.ratelimit.internal.store.remote.failover.PendingWriteFlusher;
import io.ratelimit.internal.store.remote.failover.PendingWriteRegistry;
import io.ratelimit.internal.store.remote.health.CircuitBreaker;
import io.ratelimit.internal.store.remote.health.PauseDetector;
import io.ratelimit.internal.store.remote.health.Watchdog;
import io.ratelimit.internal.store.remote.keyvalue.DriverKeyValueStore;
import io.ratelimit.internal.store.remote.membership.InstanceMembership;
import io.ratelimit.internal.store.remote.membership.NamespaceMonitor;
import io.ratelimit.spi.Ticker;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.health.contributor.Status;

/**
 * Keeps buckets in a remote store that all instances share. A request is decided from the cached bucket if it is a dry
 * run, a certain rejection or within the limit's tolerance, by the {@link FailurePolicy} during an outage, and otherwise by the store through the
 * {@link BatchDispatcher}.
 */
public final class RemoteBucketStore implements BucketStore {
    private static final long STOP_STEP_TIMEOUT_SECONDS = 2;

    /** An instance is known to the others at its third heartbeat, or at its fourth if the third is early. */
    private static final long ALLOWANCE_TIMEOUT_NANOS = 4 * Watchdog.PERIOD_NANOS;

    private final StoreDriver driver;
    private final RemoteStoreOptions options;
    private final LimitRegistry limits;
    private final StoreEventLoop eventLoop;
    private final StoreClock clock;
    private final DriverKeyValueStore keyValueStore;
    private final InstanceMembership membership;
    private final CircuitBreaker breaker;
    private final FailurePolicy failurePolicy;
    private final BatchDispatcher dispatcher;
    private final BucketCache<RemoteBucketEntry> entries;
    private final PendingWriteRegistry pendingWriteRegistry = new PendingWriteRegistry();
    private final LossRecovery recovery;
    private final PreviousKeyReader previousKeyReader;
    private final PendingWriteFlusher flusher;
    private final Prefetcher prefetcher;
    private final ToleranceDecider toleranceDecider;
    private final Watchdog watchdog;
    private final LongAdder requestCount = new LongAdder();

    private boolean running;

    /**
     * The initial connection attempt of the latest start. Requests wait for this future, so that early requests do not
     * go to the failure policy.
     */
    private volatile CompletableFuture<Void> connectionAttempt = Futures.COMPLETED;

    /**
     * Creates a store that remains inactive until {@link #start} is called. Buckets use the remote store's clock,
     * unless {@code ticker} is a custom clock.
     */
    public RemoteBucketStore(StoreDriver driver, RemoteStoreOptions options, Ticker ticker, LimitRegistry limits) {
        this.driver = driver;
        this.options = options;
        this.limits = limits;
        eventLoop = driver.getEventLoop();
        clock = new StoreClock(driver, ticker);
        keyValueStore = new DriverKeyValueStore(driver, clock, options);
        NamespaceMonitor namespaceMonitor = new NamespaceMonitor(keyValueStore, options, ticker);
        membership = new InstanceMembership(driver, keyValueStore, options.keyPrefix());
        breaker = new CircuitBreaker(driver, clock, options.keyPrefix(), options.timeout());
        failurePolicy = new FailurePolicy(membership, breaker, clock, eventLoop);
        PauseDetector pauseDetector = new PauseDetector(eventLoop);
        BucketReader reader = new BucketReader(driver, clock, new LogThrottle());
        recovery = new LossRecovery(reader, options.timeout());
        previousKeyReader = new PreviousKeyReader(reader, breaker, options);
        dispatcher = new BatchDispatcher(
                reader,
                failurePolicy,
                recovery,
                new WritePriority(driver, keyValueStore, failurePolicy, options),
                pauseDetector,
                options.timeout());
        entries = new BucketCache<>(options.budget(), clock::getCurrentTime);
        flusher = new PendingWriteFlusher(pendingWriteRegistry, dispatcher, failurePolicy);
        prefetcher = new Prefetcher(this::dispatchRequest, clock, eventLoop);
        toleranceDecider =
                new ToleranceDecider(dispatcher, flusher, pendingWriteRegistry, failurePolicy, keyValueStore, options);
        breaker.requireBeforeRecovery(
                membership.getKey(),
                () -> membership.completeJoin(options.timeout().toNanos()));
        breaker.onRecovery(flusher::reconcileAfterOutage);
        LimitMaintenance limitMaintenance = new LimitMaintenance(
                this::listLimits, membership, namespaceMonitor, toleranceDecider, ticker, this::dispatchRequest);
        watchdog = new Watchdog(driver, breaker, membership, pauseDetector, options.timeout(), () -> {
            recovery.queueVerification(entries, limits.getLimits());
            flusher.flushPendingWrites();
            limitMaintenance.run();
        });
    }

    private Stream<Limit> listLimits() {
        return limits.getLimits().stream().filter(options.limitFilter());
    }

    /** Creates and starts a bucket store. This method succeeds even if the remote store is unreachable. */
    public static RemoteBucketStore open(
            StoreDriver driver, RemoteStoreOptions options, Ticker ticker, LimitRegistry limits) {
        RemoteBucketStore bucketStore = new RemoteBucketStore(driver, options, ticker, limits);
        bucketStore.start();
        return bucketStore;
    }

    @Override
    public void start() {
        startInBackground();
        connectionAttempt.join();
    }

    /**
     * Waits for the initial connection attempt. Returns its failure if the store rejected this instance's credentials
     * or writes, and otherwise null.
     */
    public @Nullable Throwable findStartupRejection() {
        connectionAttempt.join();
        Throwable failure = watchdog.getStartFailure();
        return failure != null && driver.isRejection(failure) ? failure : null;
    }

    /** Starts connecting without blocking, so that application startup can continue. */
    public synchronized void startInBackground() {
        if (!running) {
            running = true;
            prefetcher.start();
            toleranceDecider.start();
            connectionAttempt = connect();
        }
    }

    CompletableFuture<Void> connect() {
        return watchdog.start()
                .thenCompose(_ -> watchdog.getStartFailure() == null
                        ? toleranceDecider.importOverdrawnKeys()
                        : Futures.COMPLETED);
    }

    /** Leaves the set of instances. The returned future completes normally even if the store is unreachable. */
    CompletableFuture<Void> disconnect() {
        return Futures.COMPLETED
                .thenComposeAsync(_ -> toleranceDecider.publishOverdrawnKeys(), eventLoop)
                .exceptionally(_ -> null)
                .thenCompose(_ -> watchdog.stop());
    }

    @Override
    public CompletableFuture<Void> whenAllowancesReady() {
        boolean hasTolerance = listLimits()
                .anyMatch(limit -> !limit.getDefinition().tolerance().isZero());
        return hasTolerance && watchdog.getStartFailure() == null
                ? toleranceDecider
                        .whenAllowancesReady()
                        .completeOnTimeout(null, ALLOWANCE_TIMEOUT_NANOS, TimeUnit.NANOSECONDS)
                : Futures.COMPLETED;
    }

    @Override
    public SharedKeyValueStore getKeyValueStore() {
        return keyValueStore;
    }

    public String getKeyPrefix() {
        return options.keyPrefix();
    }

    public StoreDriver getDriver() {
        return driver;
    }

    @Override
    public CompletableFuture<List<StoreResult>> applyRequests(List<? extends BucketRequest> requests) {
        if (!connectionAttempt.isDone()) {
            return connectionAttempt.thenCompose(_ -> applyRequests(requests));
        }
        requestCount.add(requests.size());
        return dispatchIfPending(
                Futures.collectResults(requests.stream().map(this::applyRequest).toList()));
    }

    @Override
    public CompletableFuture<StoreResult> applySingleRequest(BucketRequest request) {
        if (!connectionAttempt.isDone()) {
            return connectionAttempt.thenCompose(_ -> applySingleRequest(request));
        }
        requestCount.increment();
        return dispatchIfPending(applyRequest(request));
    }

    /**
     * Schedules a dispatch if {@code resultFuture} is incomplete, and returns {@code resultFuture}. Requests that were
     * queued before the dispatch share a batch.
     */
    private <T> CompletableFuture<T> dispatchIfPending(CompletableFuture<T> resultFuture) {
        if (!resultFuture.isDone()) {
            dispatcher.scheduleDispatch();
        }
        return resultFuture;
    }

    private CompletableFuture<StoreResult> applyRequest(BucketRequest request) {
        entries.enforceByteBudget();
        if (!PreviousKeyReader.appliesTo(request)) {
            return prefetchOrSend(request);
        }
        RemoteBucketEntry entry = getOrCreateEntry(request);
        CompletableFuture<Void> readFuture = previousKeyReader.readIfDue(entry, request);
        if (readFuture.isDone()) {
            return prefetchOrSend(request);
        }
        synchronized (entry) {
            // The first allowance of a key does not depend on the stored usage, so it need not wait for the read.
            BucketOutcome outcome =
                    entry.isRemoved() || entry.getCachedBucket() != null || previousKeyReader.hasBacklog()
                            ? null
                            : tryDecideWithTolerance(entry, request);
            if (outcome != null) {
                return completedFuture(StoreResult.of(outcome));
            }
        }
        return readFuture.thenCompose(
                _ -> dispatchIfPending(entry.isRemoved() ? applyRequest(request) : prefetchOrSend(request)));
    }

    private CompletableFuture<StoreResult> prefetchOrSend(BucketRequest request) {
        if (!request.getLimit().getDefinition().prefetchEnabled()) {
            return sendRequest(request);
        }
        RemoteBucketEntry entry = getOrCreateEntry(request);
        return prefetcher.applyRequest(entry.key, entry.getOrCreatePrefetchBuffer(), request);
    }

    private CompletableFuture<StoreResult> dispatchRequest(BucketRequest request) {
        return dispatchIfPending(sendRequest(request));
    }

    private CompletableFuture<StoreResult> sendRequest(BucketRequest request) {
        while (true) {
            RemoteBucketEntry entry = getOrCreateEntry(request);
            synchronized (entry) {
                if (!entry.isRemoved()) {
                    return routeRequest(entry, request);
                }
            }
        }
    }

    private RemoteBucketEntry getOrCreateEntry(BucketRequest request) {
        BucketId bucketId = request.key().getId();
        RemoteBucketEntry entry = entries.findEntry(request, bucketId);
        return entry != null
                ? entry
                : entries.addEntry(
                        request,
                        bucketId,
                        new RemoteBucketEntry(options.toStoreKey(request.quota(), bucketId), pendingWriteRegistry));
    }

    private CompletableFuture<StoreResult> routeRequest(RemoteBucketEntry entry, BucketRequest request) {
        BucketOutcome toleratedOutcome = tryDecideWithTolerance(entry, request);
        if (toleratedOutcome != null) {
            return completedFuture(StoreResult.of(toleratedOutcome));
        }
        if (breaker.isDown(entry.key)) {
            return completedFuture(failurePolicy.handleRequest(
                    entry, request, dispatcher.getQueue().isClosed() ? StoreFailure.SHUTDOWN : StoreFailure.OUTAGE));
        }
        long nanoTime = eventLoop.getNanoTime();
        BucketCommand command = request.command();
        if (command instanceof Completion completion && completion.receipt() instanceof LocalReceipt) {
            // These permits are recorded locally, so apply the completion locally and then flush the change to the
            // store.
            StoreResult refundResult = failurePolicy.handleRequest(entry, request, StoreFailure.OUTAGE);
            BucketRequest flushRequest = entry.findFlushRequest(clock.getCurrentTime(entry.key));
            return flushRequest == null
                    ? completedFuture(refundResult)
                    : dispatcher.enqueueRequest(entry, flushRequest, nanoTime).thenApply(ignored -> refundResult);
        }
        // The cached bucket cannot decide a concurrency limit, because a call on another instance may complete at any
        // time.
        if ((command instanceof Acquisition || command instanceof DryRun)
                && !request.quota().isConcurrency()) {
            StoreResult localResult = tryDecideLocally(entry, request, nanoTime);
            if (localResult != null) {
                return completedFuture(localResult);
            }
        }
        CompletableFuture<StoreResult> resultFuture = dispatcher.enqueueRequest(entry, request, nanoTime);
        if (command instanceof Refund || command instanceof Clear) {
            entry.inFlightRefundCount++;
            resultFuture.thenRun(() -> {
                synchronized (entry) {
                    entry.inFlightRefundCount--;
                }
            });
        }
        return resultFuture;
    }

    private @Nullable BucketOutcome tryDecideWithTolerance(RemoteBucketEntry entry, BucketRequest request) {
        return ToleranceDecider.appliesTo(request)
                ? toleranceDecider.tryDecide(entry.getOrCreateAllowance(toleranceDecider), request)
                : null;
    }

    /** Returns the result of a dry run or a rejection that needs no round trip, or else null. */
    private @Nullable StoreResult tryDecideLocally(RemoteBucketEntry entry, BucketRequest request, long nanoTime) {
        FallbackBucket fallbackBucket = entry.getFallbackBucket();
        // This key may also have exhausted the other instances' shares, which the store shows only after those
        // instances flush.
        if (fallbackBucket != null
                && request.command().permits() > 0
                && flusher.isReconciling()
                && fallbackBucket.wasExhaustedSince(breaker.getOpenedAt())) {
            return new StoreResult(failurePolicy.buildTemporaryRejection(entry, request), StoreFailure.OUTAGE);
        }
        Bucket cachedBucket = entry.getCachedBucket();
        if (cachedBucket == null || !entry.isCacheCurrent(nanoTime)) {
            return null;
        }
        long now = clock.getCurrentTime(entry.key);
        // Neither case consumes permits, so the cached state stays equal to the stored state.
        return request.command() instanceof DryRun || request.wouldBeRejectedBy(cachedBucket, now)
                ? StoreResult.of(entry.recordUsage(request.applyTo(cachedBucket, now), request.quota()))
                : null;
    }

    @Override
    public boolean predictsRejection(BucketRequest request) {
        if (failurePolicy.deniesRequest(
                request, () -> options.toStoreKey(request.quota(), request.key().getId()))) {
            return true;
        }
        RemoteBucketEntry entry = entries.findEntry(request, request.key().getId());
        if (entry == null || request.quota().isConcurrency()) {
            return false;
        }
        synchronized (entry) {
            long now = clock.getCurrentTime(entry.key);
            FallbackBucket fallbackBucket = entry.getFallbackBucket();
            if (breaker.isDown(entry.key) && fallbackBucket != null) {
                return fallbackBucket.wouldReject(request.command(), now);
            }
            Bucket cachedBucket = entry.getCachedBucket();
            return cachedBucket != null && request.wouldBeRejectedBy(cachedBucket, now);
        }
    }

    @Override
    public Status getStatus() {
        double singleRoundTripRatio = Math.max(
                0, 1 - (double) dispatcher.getQueue().getRetriedRequestCount() / Math.max(1, requestCount.sum()));
        CircuitBreaker.Outage outage = breaker.findAnyOutage();
        RemoteStatus remoteStatus = new RemoteStatus(
                outage == null ? driver.getAddress() : outage.address(),
                outage == null ? null : outage.cause(),
                pendingWriteRegistry.getPendingBucketCount(),
                pendingWriteRegistry.getDiscardedCount(),
                driver.isEvicting(),
                recovery.getRestoredCount(),
                recovery.getDataLoss());
        return new Status(
                driver.getType(),
                outage != null || flusher.isReconciling(),
                entries.getEntryCount(),
                entries.getEvictionCount(),
                membership.getInstanceCount(),
                singleRoundTripRatio,
                remoteStatus);
    }

    @Override
    public void onRoundTrip(LongConsumer listener) {
        dispatcher.onRoundTrip(listener);
    }

    @Override
    public void stop() {
        flushAndDisconnect(() -> {});
    }

    /**
     * Refunds the prefetched permits and flushes the pending writes, because the process may not resume. Then runs
     * {@code afterFlush} and disconnects.
     */
    private synchronized void flushAndDisconnect(Runnable afterFlush) {
        connectionAttempt.join();
        toleranceDecider.stop();
        prefetcher
                .stop()
                .completeOnTimeout(null, STOP_STEP_TIMEOUT_SECONDS, TimeUnit.SECONDS)
                .join();
        if (running) {
            flusher.flushWhileProgressing(STOP_STEP_TIMEOUT_SECONDS);
        }
        afterFlush.run();
        if (running) {
            running = false;
            disconnect().join();
            driver.disconnect();
        }
    }

    @Override
    public void close() {
        flushAndDisconnect(() -> dispatcher.getQueue().close(options.timeout().toNanos()));
        pendingWriteRegistry.logUnflushedWrites(clock.getCurrentTime());
        entries.close();
        driver.close();
    }
}

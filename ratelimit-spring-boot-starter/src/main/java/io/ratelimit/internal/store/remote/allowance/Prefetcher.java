package io.ratelimit.internal.store.remote.allowance;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.model.BucketCommand.Acquire;
import io.ratelimit.internal.model.BucketCommand.Acquisition;
import io.ratelimit.internal.model.BucketCommand.Clear;
import io.ratelimit.internal.model.BucketCommand.Commit;
import io.ratelimit.internal.model.BucketCommand.Confirm;
import io.ratelimit.internal.model.BucketCommand.Consumption;
import io.ratelimit.internal.model.BucketCommand.DryRun;
import io.ratelimit.internal.model.BucketCommand.Pause;
import io.ratelimit.internal.model.BucketCommand.Peek;
import io.ratelimit.internal.model.BucketCommand.Refund;
import io.ratelimit.internal.model.BucketCommand.Reset;
import io.ratelimit.internal.model.BucketOutcome;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.StoreResult;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreEventLoop;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Serves the acquisitions of a high-traffic key from its {@link PrefetchBuffer}, without a round trip. The store sees a
 * block as one large acquisition, and the unused remainder as a refund. If this instance crashes, the store can
 * therefore overcount usage, but never undercount it.
 */
public final class Prefetcher {
    private final Function<BucketRequest, CompletableFuture<StoreResult>> requestSender;
    private final StoreClock clock;
    private final StoreEventLoop eventLoop;
    /** The blocks whose TTL has not elapsed, each mapped to its buffer. */
    private final Map<PrefetchBuffer.Block, PrefetchBuffer> activeBlocks = new ConcurrentHashMap<>();
    /** The prefetch and refund requests that have not completed yet. */
    private final Set<CompletableFuture<?>> inFlightRequests = ConcurrentHashMap.newKeySet();

    private volatile boolean stopped;

    public Prefetcher(
            Function<BucketRequest, CompletableFuture<StoreResult>> requestSender,
            StoreClock clock,
            StoreEventLoop eventLoop) {
        this.requestSender = requestSender;
        this.clock = clock;
        this.eventLoop = eventLoop;
    }

    public CompletableFuture<StoreResult> applyRequest(String key, PrefetchBuffer buffer, BucketRequest request) {
        return switch (request.command()) {
            case Acquisition acquisition
            when acquisition.permits() > 0 -> acquirePermits(buffer, request, acquisition, clock.getCurrentTime(key));
            case Consumption _ -> forwardToStore(buffer, request);
            case Refund _, DryRun _, Commit _, Confirm _ -> requestSender.apply(request);
            // Release the blocks before and after the request. A peek must not report prefetched permits as used, and a
            // reset or a pause must also release a block whose prefetch was in flight.
            case Peek _, Reset _, Clear _, Pause _ -> {
                updateBuffer(buffer::releaseAllBlocks);
                yield forwardToStore(buffer, request).whenComplete((_, _) -> updateBuffer(buffer::releaseAllBlocks));
            }
        };
    }

    private CompletableFuture<StoreResult> acquirePermits(
            PrefetchBuffer buffer, BucketRequest request, Acquisition acquisition, long now) {
        List<BucketRequest> refundRequests = new ArrayList<>(0);
        BucketOutcome bufferedOutcome = buffer.tryAcquire(acquisition, request.quota(), now, refundRequests);
        sendRefunds(refundRequests);
        CompletableFuture<StoreResult> resultFuture = bufferedOutcome != null
                ? completedFuture(StoreResult.of(bufferedOutcome))
                : forwardToStore(buffer, request);
        long blockSize = stopped ? 0 : buffer.beginPrefetch(request, now);
        if (blockSize > 0) {
            BucketRequest blockRequest = BucketRequest.of(request.key(), request.quota(), Acquire.of(blockSize, 0));
            trackRequest(requestSender
                    .apply(blockRequest)
                    .thenAccept(result -> updateBuffer(prefetchRefunds ->
                            registerBlock(buffer, buffer.completePrefetch(blockRequest, result, prefetchRefunds)))));
        }
        return resultFuture;
    }

    private CompletableFuture<StoreResult> forwardToStore(PrefetchBuffer buffer, BucketRequest request) {
        return requestSender.apply(request).thenApply(result -> {
            updateBuffer(refundRequests -> buffer.updateRemaining(result, request.quota(), refundRequests));
            return result;
        });
    }

    private void registerBlock(PrefetchBuffer buffer, PrefetchBuffer.@Nullable Block block) {
        if (block != null) {
            activeBlocks.put(block, buffer);
            eventLoop.schedule(() -> releaseBlock(block), PrefetchBuffer.BLOCK_TTL_NANOS);
        }
    }

    private void releaseBlock(PrefetchBuffer.Block block) {
        PrefetchBuffer buffer = activeBlocks.remove(block);
        if (buffer != null) {
            updateBuffer(refundRequests -> buffer.releaseBlock(block, refundRequests));
        }
    }

    public void start() {
        stopped = false;
    }

    /** Stops prefetching. The returned future completes when all unused permits have been refunded to the store. */
    public CompletableFuture<Void> stop() {
        stopped = true;
        return combineInFlightRequests().thenCompose(_ -> {
            activeBlocks.keySet().forEach(this::releaseBlock);
            return combineInFlightRequests();
        });
    }

    private CompletableFuture<Void> combineInFlightRequests() {
        return CompletableFuture.allOf(inFlightRequests.toArray(CompletableFuture<?>[]::new))
                .exceptionally(_ -> null);
    }

    /**
     * Runs {@code bufferUpdate}, and sends the refunds that it collects after the buffer's monitor has been released.
     */
    private void updateBuffer(Consumer<List<BucketRequest>> bufferUpdate) {
        List<BucketRequest> refundRequests = new ArrayList<>(0);
        bufferUpdate.accept(refundRequests);
        sendRefunds(refundRequests);
    }

    private void sendRefunds(List<BucketRequest> refundRequests) {
        refundRequests.forEach(refundRequest -> trackRequest(requestSender.apply(refundRequest)));
    }

    private void trackRequest(CompletableFuture<?> resultFuture) {
        inFlightRequests.add(resultFuture);
        resultFuture.whenComplete((_, _) -> inFlightRequests.remove(resultFuture));
    }
}

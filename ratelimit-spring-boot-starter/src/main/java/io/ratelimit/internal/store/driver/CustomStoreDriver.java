package io.ratelimit.internal.store.driver;

import static java.util.concurrent.CompletableFuture.completedFuture;

import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.spi.RateLimitStore;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledExecutorService;
import org.springframework.util.Assert;

/**
 * Adapts any {@link RateLimitStore} to {@link StoreDriver}, using only the public interface. The store is allowed to
 * block, to throw, or never to complete its result.
 */
public final class CustomStoreDriver implements StoreDriver {
    /**
     * The thread limit. It is much higher than the number of batches in flight, because a call that has timed out
     * occupies its thread until it returns.
     */
    private static final int MAX_THREADS = 64;

    /** A built-in store that is started, stopped and closed together with its bucket store. */
    public interface ManagedStore extends AutoCloseable {
        void setOpen(boolean open);

        /** Returns the value for {@link StoreDriver#getMaxBatches}. */
        int getMaxBatches();

        @Override
        void close();
    }

    private final String type;
    private final RateLimitStore store;
    private final ScheduledExecutorService eventLoopExecutor = Threads.createEventLoop("store-loop");
    private final StoreEventLoop eventLoop = StoreEventLoop.fromExecutor(eventLoopExecutor, () -> false);
    private final ExecutorService storeExecutor = Threads.createElasticPool("store", MAX_THREADS, Duration.ZERO);

    public CustomStoreDriver(RateLimitStore store) {
        this("custom", store);
    }

    public CustomStoreDriver(String type, RateLimitStore store) {
        this.type = type;
        this.store = store;
    }

    @Override
    public String getType() {
        return type;
    }

    @Override
    public StoreEventLoop getEventLoop() {
        return eventLoop;
    }

    @Override
    public CompletableFuture<Reply> executeCas(List<CasRequest> casRequests, Instant sentAt, Instant deadline) {
        RateLimitStore.Batch batch = new RateLimitStore.Batch(
                deadline, casRequests.stream().map(CasRequest::operation).toList());
        return completedFuture(batch)
                .thenComposeAsync(store::execute, storeExecutor)
                .thenApply(reply -> convertReply(reply, batch));
    }

    private static Reply convertReply(RateLimitStore.Reply reply, RateLimitStore.Batch batch) {
        int resultCount = reply.results().size();
        Assert.state(
                resultCount == batch.operations().size()
                        || (resultCount == 0 && reply.time().plusMillis(1).isAfter(batch.deadline())),
                () -> "RateLimitStore.execute() returned " + resultCount + " results for "
                        + batch.operations().size() + " operations");
        return new Reply(
                reply.time(),
                reply.results().stream()
                        .map(result -> new CasResult(
                                result.applied() ? CasStatus.APPLIED : CasStatus.NOT_APPLIED, result.current()))
                        .toList());
    }

    @Override
    public int getMaxBatches() {
        return store instanceof ManagedStore managedStore
                ? managedStore.getMaxBatches()
                : StoreDriver.super.getMaxBatches();
    }

    @Override
    public CompletableFuture<Void> connect() {
        if (store instanceof ManagedStore managedStore) {
            managedStore.setOpen(true);
        }
        return Futures.COMPLETED;
    }

    @Override
    public void disconnect() {
        if (store instanceof ManagedStore managedStore) {
            managedStore.setOpen(false);
        }
    }

    @Override
    public void close() {
        if (store instanceof ManagedStore managedStore) {
            managedStore.close();
        }
        storeExecutor.shutdown();
        eventLoopExecutor.shutdown();
    }
}

package io.ratelimit.internal.store;

import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.thread.Futures;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** Applies requests to buckets, in this instance's memory or through a shared store. */
public interface BucketStore extends AutoCloseable {

    /**
     * The health and statistics of a bucket store.
     *
     * @param degraded whether any server of the store is unreachable, or has just recovered and is being reconciled
     * @param bucketCount the number of buckets that this instance stores or caches
     * @param evictionCount the number of buckets that were evicted while they had usage that was recorded nowhere else
     * @param instanceCount the last known number of instances that share the store
     * @param singleRoundTripRatio the fraction of all requests so far that needed at most one round trip
     * @param remote the status of the remote store, or null for the in-memory store
     */
    record Status(
            String type,
            boolean degraded,
            long bucketCount,
            long evictionCount,
            int instanceCount,
            double singleRoundTripRatio,
            @Nullable RemoteStatus remote) {

        /** Returns the combined status of two stores, with the {@code type} of this status. */
        public Status mergeWith(Status other) {
            RemoteStatus mergedRemote = remote == null || other.remote == null
                    ? (remote == null ? other.remote : remote)
                    : remote.mergeWith(other.remote);
            return new Status(
                    type,
                    degraded || other.degraded,
                    bucketCount + other.bucketCount,
                    evictionCount + other.evictionCount,
                    Math.max(instanceCount, other.instanceCount),
                    Math.min(singleRoundTripRatio, other.singleRoundTripRatio),
                    mergedRemote);
        }
    }

    /**
     * The health and statistics of a remote store.
     *
     * @param address the address of the store or, during an outage, of the unreachable server
     * @param cause the cause of the outage, or null if the store is reachable
     * @param pendingBucketCount the number of buckets for which this instance has pending writes
     * @param discardedBucketCount the number of buckets whose pending writes this instance has discarded
     * @param restoredBucketCount the number of evicted or lost buckets that this instance has restored
     * @param dataLoss null unless this instance has detected that the store lost data
     */
    record RemoteStatus(
            @Nullable String address,
            @Nullable String cause,
            long pendingBucketCount,
            long discardedBucketCount,

            boolean evicting,
            long restoredBucketCount,
            @Nullable DataLoss dataLoss) {

        RemoteStatus mergeWith(RemoteStatus other) {
            RemoteStatus reportedStatus = cause == null && other.cause != null ? other : this;
            return new RemoteStatus(
                    reportedStatus.address,
                    reportedStatus.cause,
                    pendingBucketCount + other.pendingBucketCount,
                    discardedBucketCount + other.discardedBucketCount,
                    evicting || other.evicting,
                    restoredBucketCount + other.restoredBucketCount,
                    dataLoss != null ? dataLoss : other.dataLoss);
        }
    }

    /**
     * The number of buckets that this instance has restored after restarts, failovers and flushes of the store, and the
     * time of the latest restore.
     */
    record DataLoss(Instant lastRestoredAt, long restoredBuckets) implements Json.Value {}

    /**
     * Applies each request independently, and returns the results in the order of {@code requests}. This method never
     * blocks, and reports a store failure as a {@link StoreResult}. The future may complete on a thread that must not
     * run application code.
     */
    CompletableFuture<List<StoreResult>> applyRequests(List<? extends BucketRequest> requests);

    /** Applies one request. Most calls have one limit, so a store may override this method to allocate less. */
    default CompletableFuture<StoreResult> applySingleRequest(BucketRequest request) {
        return applyRequests(List.of(request)).thenApply(List::getFirst);
    }

    /** Returns the store that holds the bucket of {@code request} on the heap, or null if it is in a remote store. */
    default @Nullable LocalBucketStore findLocalStore(BucketRequest request) {
        return null;
    }

    /**
     * Returns whether the locally available state indicates that {@code request} would be rejected. This method never
     * waits for a remote store.
     */
    boolean predictsRejection(BucketRequest request);

    Status getStatus();

    /** Returns the key-value store that the instances share, or null if this store is not shared. */
    default @Nullable SharedKeyValueStore getKeyValueStore() {
        return null;
    }

    /** Sets the listener that receives the duration, in nanoseconds, of each round trip to a remote store. */
    default void onRoundTrip(LongConsumer listener) {}

    /**
     * Closes the store's connections, for example before a JVM checkpoint. The store is treated as unreachable until
     * {@link #start} is called.
     */
    default void stop() {}

    /**
     * Connects to the store, and blocks until the first attempt completes, so that an application with a healthy store
     * never starts in fallback mode.
     */
    default void start() {}

    /** Returns a future that completes when a limit with a tolerance can decide calls locally. It never fails. */
    default CompletableFuture<Void> whenAllowancesReady() {
        return Futures.COMPLETED;
    }

    @Override
    void close();
}

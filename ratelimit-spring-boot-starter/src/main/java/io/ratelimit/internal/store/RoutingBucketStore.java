package io.ratelimit.internal.store;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitDefinition;
import io.ratelimit.internal.definition.StoreType;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.health.contributor.Status;

/** Routes each request to the bucket store of its limit. A bucket store is created when a limit first needs it. */
public final class RoutingBucketStore implements BucketStore {

    /**
     * Identifies the store that holds a limit's buckets. Each namespace has a separate bucket store, because it has its
     * own keys and its own set of instances.
     */
    public record Destination(StoreType storeType, @Nullable String namespace) {
        @Override
        public String toString() {
            return "the " + Names.formatEnum(storeType) + " store"
                    + (namespace == null ? "" : " under the namespace " + namespace);
        }
    }

    private final StoreType defaultStoreType;
    private final boolean forceDefaultStore;
    private final Function<Destination, BucketStore> factory;
    private final BucketStore defaultBucketStore;
    private final LocalBucketStore adaptiveStore;
    private final Map<Destination, BucketStore> bucketStores = new ConcurrentHashMap<>();
    private volatile LongConsumer roundTripListener = nanos -> {};

    /**
     * Creates the router and the default bucket store.
     *
     * @param forceDefaultStore whether every limit uses {@code defaultStoreType} regardless of its own {@code store}
     *     setting, as in tests
     */
    public RoutingBucketStore(
            StoreType defaultStoreType,
            boolean forceDefaultStore,
            Function<Destination, BucketStore> factory,
            LocalBucketStore adaptiveStore) {
        this.adaptiveStore = adaptiveStore;
        this.defaultStoreType = defaultStoreType;
        this.forceDefaultStore = forceDefaultStore;
        this.factory = factory;
        this.defaultBucketStore = getBucketStore(defaultStoreType);
    }

    public StoreType getDefaultStoreType() {
        return defaultStoreType;
    }

    /**
     * Returns the bucket store of type {@code storeType}, or throws if the application has not configured such a store.
     */
    public BucketStore getBucketStore(StoreType storeType) {
        return getBucketStore(new Destination(storeType, null));
    }

    public BucketStore getBucketStore(Destination destination) {
        BucketStore bucketStore = bucketStores.get(destination);
        return bucketStore != null ? bucketStore : createBucketStore(destination);
    }

    private synchronized BucketStore createBucketStore(Destination destination) {
        if (!bucketStores.containsKey(destination)) {
            BucketStore bucketStore = factory.apply(destination);
            bucketStore.onRoundTrip(nanos -> roundTripListener.accept(nanos));
            bucketStores.put(destination, bucketStore);
        }
        return requireNonNull(bucketStores.get(destination));
    }

    public Destination resolveDestination(Limit limit) {
        return resolveDestination(limit, defaultStoreType, forceDefaultStore);
    }

    public static Destination resolveDestination(Limit limit, StoreType defaultStoreType, boolean forceDefaultStore) {
        StoreType storeType = forceDefaultStore
                ? defaultStoreType
                : requireNonNullElse(limit.getDefinition().store(), defaultStoreType);
        return new Destination(
                storeType,
                storeType == StoreType.MEMORY ? null : limit.getDefinition().namespace());
    }

    private BucketStore resolveBucketStore(BucketRequest request) {
        if (request.quota().isAdaptive()) {
            return adaptiveStore;
        }
        Limit limit = request.getLimit();
        LimitDefinition definition = limit.getDefinition();
        return definition.store() == null && definition.namespace() == null
                ? defaultBucketStore
                : getBucketStore(resolveDestination(limit));
    }

    @Override
    public @Nullable LocalBucketStore findLocalStore(BucketRequest request) {
        return resolveBucketStore(request).findLocalStore(request);
    }

    /**
     * Returns the key-value store of the default bucket store or, if that has none, of another bucket store without a
     * namespace. Returns null if no such store exists.
     */
    @Override
    public @Nullable SharedKeyValueStore getKeyValueStore() {
        return Stream.concat(Stream.of(defaultStoreType), Stream.of(StoreType.values()))
                .map(storeType -> bucketStores.get(new Destination(storeType, null)))
                .filter(Objects::nonNull)
                .map(BucketStore::getKeyValueStore)
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
    }

    public void stopStoresOfType(StoreType storeType) {
        bucketStores.forEach((destination, bucketStore) -> {
            if (destination.storeType() == storeType) {
                bucketStore.stop();
            }
        });
    }

    /** Returns whether any limit may use a remote store, so that a call may have to wait for a round trip. */
    public boolean isRemote() {
        return bucketStores.size() > 1 || defaultStoreType != StoreType.MEMORY;
    }

    @Override
    public CompletableFuture<List<StoreResult>> applyRequests(List<? extends BucketRequest> requests) {
        BucketStore firstStore = requests.isEmpty() ? defaultBucketStore : resolveBucketStore(requests.getFirst());
        for (int i = 1; i < requests.size(); i++) {
            if (!resolveBucketStore(requests.get(i)).equals(firstStore)) {
                return Futures.collectResults(
                        requests.stream().map(this::applySingleRequest).toList());
            }
        }
        return firstStore.applyRequests(requests);
    }

    @Override
    public CompletableFuture<StoreResult> applySingleRequest(BucketRequest request) {
        return resolveBucketStore(request).applySingleRequest(request);
    }

    @Override
    public boolean predictsRejection(BucketRequest request) {
        return resolveBucketStore(request).predictsRejection(request);
    }

    /** Returns the status of the default store, merged with the counts and the failures of all other stores. */
    @Override
    public Status getStatus() {
        return bucketStores.values().stream()
                .filter(bucketStore -> !bucketStore.equals(defaultBucketStore))
                .map(BucketStore::getStatus)
                .reduce(defaultBucketStore.getStatus(), Status::mergeWith);
    }

    @Override
    public void onRoundTrip(LongConsumer listener) {
        roundTripListener = listener;
    }

    @Override
    public void stop() {
        bucketStores.values().forEach(BucketStore::stop);
    }

    @Override
    public void start() {
        bucketStores.values().forEach(BucketStore::start);
    }

    @Override
    public CompletableFuture<Void> whenAllowancesReady() {
        return CompletableFuture.allOf(bucketStores.values().stream()
                .map(BucketStore::whenAllowancesReady)
                .toArray(CompletableFuture<?>[]::new));
    }

    @Override
    public void close() {
        bucketStores.values().forEach(BucketStore::close);
    }
}

package io.ratelimit.internal.store.cache;

import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.platform.thread.PeriodicTask;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.internal.store.BucketRequest;
import java.time.Duration;
import java.util.Comparator;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BiConsumer;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Holds a bucket store's entries, in one table per limit, within one {@link CacheBudget}.
 *
 * <p>A periodic sweep removes expired entries, which is much cheaper than an expiry timer for each entry. When the
 * cache exceeds its budget, it evicts from the largest table, so that a flood of keys for one limit cannot evict all
 * buckets of another limit.
 */
public final class BucketCache<C extends BucketEntry> implements AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(BucketCache.class);
    private static final Duration MIN_SWEEP_INTERVAL = Duration.ofSeconds(1);

    /**
     * The maximum number of evictions in one call, which is about the ratio of the largest entry size to the smallest.
     */
    private static final int MAX_EVICTIONS_PER_CALL = 32;

    /**
     * The table key of an entry whose quota series differs from the table's series, for example because of another
     * window.
     */
    private record SeriesKey(String series, Object lookupKey) {}

    private final Map<String, BucketTable<C>> tables = new ConcurrentHashMap<>();
    private final AtomicLong entryCount = new AtomicLong();
    private final LongAdder evictionCount = new LongAdder();
    private final LogThrottle evictionLogThrottle = new LogThrottle();
    private final ScheduledExecutorService sweepScheduler = Threads.createScheduler("sweeper");
    private final AtomicLong sizeInBytes = new AtomicLong();
    private final CacheBudget budget;
    private final LongSupplier clock;
    private volatile Map.@Nullable Entry<String, BucketTable<C>> largestTable;

    public BucketCache(CacheBudget budget, LongSupplier clock) {
        this.budget = budget;
        this.clock = clock;
        PeriodicTask.start(sweepScheduler, "bucket sweep", MIN_SWEEP_INTERVAL, this::sweepAndGetNextDelay);
    }

    public @Nullable C findEntry(BucketRequest request, Object lookupKey) {
        BucketTable<C> table = tables.get(request.getLimit().getName());
        return table == null ? null : table.findEntry(buildTableKey(table, request, lookupKey));
    }

    /**
     * Scans the entries of the request's limit, and returns an entry whose lookup key matches {@code keyPredicate}, or
     * null.
     */
    public @Nullable C findMatchingEntry(BucketRequest request, Predicate<Object> keyPredicate) {
        BucketTable<C> table = tables.get(request.getLimit().getName());
        return table == null
                ? null
                : table.streamKeys()
                        .map(BucketCache::toLookupKey)
                        .filter(keyPredicate)
                        .findAny()
                        .map(lookupKey -> findEntry(request, lookupKey))
                        .orElse(null);
    }

    /**
     * Adds {@code newEntry} unless {@code lookupKey} already has an entry, and returns the entry that is in the cache.
     * The caller must check {@link BucketEntry#isRemoved} after acquiring the entry's monitor.
     */
    public C addEntry(BucketRequest request, Object lookupKey, C newEntry) {
        String limitName = request.getLimit().getName();
        // Evict up to two entries, which gradually removes any excess that concurrent threads have added.
        for (int i = 0; i < 2 && entryCount.get() >= budget.maxKeys(); i++) {
            evictFromLargestTable(BucketTable::getEntryCount);
        }
        while (true) {
            BucketTable<C> table = tables.computeIfAbsent(
                    limitName, ignored -> new BucketTable<>(request.quota().series(), entryCount, sizeInBytes));
            synchronized (table) {
                if (!table.isClosed()) {
                    return table.putIfAbsent(buildTableKey(table, request, lookupKey), newEntry);
                }
            }
        }
    }

    /**
     * Evicts entries while their estimated heap size exceeds the budget. The caller must not hold any entry's monitor.
     */
    public void enforceByteBudget() {
        for (int i = 0; i < MAX_EVICTIONS_PER_CALL && sizeInBytes.get() > budget.maxBytes(); i++) {
            evictFromLargestTable(BucketTable::getSizeInBytes);
        }
    }

    /** Passes the lookup key and the entry of each bucket of {@code limitName} to {@code action}. */
    public void forEachEntry(String limitName, BiConsumer<Object, C> action) {
        BucketTable<C> table = tables.get(limitName);
        if (table != null) {
            table.forEach((key, entry) -> action.accept(toLookupKey(key), entry));
        }
    }

    private static Object toLookupKey(Object key) {
        return key instanceof SeriesKey seriesKey ? seriesKey.lookupKey() : key;
    }

    private static Object buildTableKey(BucketTable<?> table, BucketRequest request, Object lookupKey) {
        String series = request.quota().series();
        return series.equals(table.getSeries()) ? lookupKey : new SeriesKey(series, lookupKey);
    }

    private void evictFromLargestTable(ToLongFunction<BucketTable<C>> sizeFunction) {
        Map.Entry<String, BucketTable<C>> candidateTable = largestTable;
        // With many limits, finding the largest table costs more than the eviction, so the result is cached and
        // refreshed at random.
        if (candidateTable == null
                || candidateTable.getValue().getEntryCount() == 0
                || ThreadLocalRandom.current().nextInt(tables.size() / 4 + 1) == 0) {
            candidateTable = tables.entrySet().stream()
                    .max(Comparator.comparingLong(tableEntry -> sizeFunction.applyAsLong(tableEntry.getValue())))
                    .orElse(null);
            largestTable = candidateTable;
        }
        if (candidateTable != null) {
            evictEntry(candidateTable.getKey(), candidateTable.getValue());
        }
    }

    private void evictEntry(String limitName, BucketTable<C> table) {
        synchronized (table) {
            if (!table.evictEntry(clock.getAsLong())) {
                return;
            }
        }
        evictionCount.increment();
        if (evictionLogThrottle.recordOccurrence() > 0) {
            log.warn(
                    "Buckets in use are being evicted; raise ratelimit.memory.max-keys if the keys belong to legitimate callers:"
                            + " limit={} maxKeys={} evictions={}",
                    limitName,
                    entryCount.get() + 1,
                    evictionCount.sum());
        }
    }

    /** Removes every expired entry that is not busy, and every table that is then empty. */
    public void removeExpiredEntries() {
        tables.forEach((limitName, table) -> {
            table.removeExpiredEntries(clock.getAsLong());
            synchronized (table) {
                if (table.closeIfEmpty()) {
                    tables.remove(limitName, table);
                }
            }
        });
    }

    /** Removes the expired entries, and returns a delay that limits sweeping to 5% of one CPU core. */
    private Duration sweepAndGetNextDelay() {
        long startNanos = System.nanoTime();
        removeExpiredEntries();
        return Duration.ofNanos(Math.max(MIN_SWEEP_INTERVAL.toNanos(), 20 * (System.nanoTime() - startNanos)));
    }

    public long getEntryCount() {
        return entryCount.get();
    }

    public long getEvictionCount() {
        return evictionCount.sum();
    }

    @Override
    public void close() {
        Threads.stopExecutor(sweepScheduler);
    }
}

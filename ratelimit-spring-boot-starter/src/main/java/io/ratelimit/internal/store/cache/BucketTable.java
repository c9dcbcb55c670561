package io.ratelimit.internal.store.cache;

import static java.util.Objects.requireNonNullElse;

import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The cache entries of one limit. Reads require no lock. Callers of all other methods, except
 * {@link #removeExpiredEntries}, must hold the table's monitor.
 *
 * <p>Eviction removes the entries with the lowest {@linkplain BucketEntry#computeRetentionPriority retention priority},
 * without sorting. A cursor scans the entries repeatedly, and builds a histogram of their priorities. Each scan evicts
 * the entries that are in the lowest 1/16 of the previous scan's histogram.
 */
final class BucketTable<C extends BucketEntry> {

    private static final int EVICTION_DIVISOR = 16;

    private final String series;
    private final AtomicLong totalEntryCount;
    private final AtomicLong tableBytes = new AtomicLong();
    private final LongConsumer sizeDeltaListener;
    private final Map<Object, C> entries = new ConcurrentHashMap<>();
    private boolean closed;

    private Iterator<Map.Entry<Object, C>> evictionCursor = Collections.emptyIterator();
    private final int[] priorityHistogram = new int[BucketEntry.PRIORITY_COUNT];

    /**
     * The priority below which the current scan evicts entries. The fractional part is the probability of evicting an
     * entry whose priority equals the integer part.
     */
    private double evictionThreshold;

    BucketTable(String series, AtomicLong totalEntryCount, AtomicLong totalBytes) {
        this.sizeDeltaListener = deltaBytes -> {
            tableBytes.addAndGet(deltaBytes);
            totalBytes.addAndGet(deltaBytes);
        };
        this.series = series;
        this.totalEntryCount = totalEntryCount;
    }

    String getSeries() {
        return series;
    }

    long getSizeInBytes() {
        return tableBytes.get();
    }

    long getEntryCount() {
        return entries.size();
    }

    @Nullable
    C findEntry(Object key) {
        return entries.get(key);
    }

    Stream<Object> streamKeys() {
        return entries.keySet().stream();
    }

    C putIfAbsent(Object key, C newEntry) {
        C existingEntry = entries.putIfAbsent(key, newEntry);
        if (existingEntry == null) {
            totalEntryCount.incrementAndGet();
            synchronized (newEntry) {
                newEntry.startAccounting(sizeDeltaListener);
            }
        }
        return requireNonNullElse(existingEntry, newEntry);
    }

    /**
     * Evicts one entry, unless all entries are busy. Returns whether the evicted entry had local-only usage, which is
     * now lost.
     */
    boolean evictEntry(long now) {
        for (int scanCount = 0; scanCount < 3; ) {
            if (!evictionCursor.hasNext()) {
                startEvictionScan();
                scanCount++;
                continue;
            }
            Map.Entry<Object, C> mapEntry = evictionCursor.next();
            C entry = mapEntry.getValue();
            int priority = entry.computeRetentionPriority(now);
            if (priority + ThreadLocalRandom.current().nextDouble() < evictionThreshold) {
                synchronized (entry) {
                    if (!entry.isBusy() && !entry.isRemoved()) {
                        boolean usageLost = entry.hasLocalOnlyUsage(now);
                        removeEntry(mapEntry.getKey(), entry, now);
                        return usageLost;
                    }
                }
            }
            synchronized (entry) {
                priorityHistogram[priority] += entry.isBusy() ? 0 : 1;
            }
        }
        return false;
    }

    private void startEvictionScan() {
        double remainingEvictions =
                Math.ceil((double) Arrays.stream(priorityHistogram).sum() / EVICTION_DIVISOR);
        evictionThreshold = 0;
        for (int priority = 0; remainingEvictions > 0; remainingEvictions -= priorityHistogram[priority++]) {
            evictionThreshold = priority + Math.min(1, remainingEvictions / priorityHistogram[priority]);
        }
        Arrays.fill(priorityHistogram, 0);
        evictionCursor = entries.entrySet().iterator();
    }

    void removeExpiredEntries(long now) {
        entries.forEach((key, entry) -> {
            // The table's monitor must be acquired before the entry's, so the entry is checked twice.
            if (isExpired(entry, now)) {
                synchronized (this) {
                    synchronized (entry) {
                        if (entry.isExpired(now) && !entry.isBusy() && !entry.isRemoved()) {
                            removeEntry(key, entry, now);
                        }
                    }
                }
            }
        });
    }

    private static boolean isExpired(BucketEntry entry, long now) {
        synchronized (entry) {
            return entry.isExpired(now);
        }
    }

    void forEach(BiConsumer<Object, C> action) {
        entries.forEach(action);
    }

    private void removeEntry(Object key, C entry, long now) {
        entry.markRemoved(now);
        entries.remove(key);
        totalEntryCount.decrementAndGet();
    }

    boolean closeIfEmpty() {
        closed = entries.isEmpty();
        return closed;
    }

    boolean isClosed() {
        return closed;
    }
}

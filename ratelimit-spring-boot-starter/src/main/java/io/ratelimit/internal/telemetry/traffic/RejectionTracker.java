package io.ratelimit.internal.telemetry.traffic;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.observer.DecisionObserver;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.model.BucketOutcome.Rejected;
import io.ratelimit.internal.platform.json.Json;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Tracks each limit's most rejected buckets on this instance, using the Space-Saving algorithm: a new bucket replaces
 * the entry with the lowest weight, and inherits that weight. Memory use is bounded, and a large number of distinct
 * keys does not displace the frequently rejected buckets.
 */
public final class RejectionTracker implements DecisionObserver {
    private static final int SET_COUNT = 64;
    private static final int SLOTS_PER_SET = 4;
    private static final int MAX_LISTED_BUCKETS = 10;

    record BucketRejections(BucketId bucketId, long rejected) implements Json.Value {}

    /** The slots that a bucket's hash selects. Recording a rejection scans and locks only one set. */
    private static final class SlotSet {
        private final @Nullable Object[] handles = new Object[SLOTS_PER_SET];
        private final long[] weights = new long[SLOTS_PER_SET];
        private final long[] rejectionCounts = new long[SLOTS_PER_SET];

        synchronized void recordRejection(Object handle) {
            int minWeightIndex = 0;
            for (int i = 0; i < SLOTS_PER_SET; i++) {
                if (handle.equals(handles[i])) {
                    weights[i]++;
                    rejectionCounts[i]++;
                    return;
                }
                minWeightIndex = weights[i] < weights[minWeightIndex] ? i : minWeightIndex;
            }
            handles[minWeightIndex] = handle;
            weights[minWeightIndex]++;
            rejectionCounts[minWeightIndex] = 1;
        }

        synchronized List<String> listKeys() {
            return Stream.of(handles)
                    .filter(String.class::isInstance)
                    .map(String.class::cast)
                    .toList();
        }

        synchronized List<BucketRejections> listRejections(Limit limit) {
            return IntStream.range(0, SLOTS_PER_SET)
                    .filter(i -> rejectionCounts[i] > 0)
                    .mapToObj(i -> new BucketRejections(
                            handles[i] instanceof String key
                                    ? limit.computeBucketId(key, false)
                                    : (BucketId) requireNonNull(handles[i]),
                            rejectionCounts[i]))
                    .toList();
        }
    }

    /** The slot sets of each limit. The keys are weak, so the entries of a removed limit are garbage-collected. */
    private final LoadingCache<Limit, SlotSet[]> slotSetsByLimit = Caffeine.newBuilder()
            .weakKeys()
            .executor(Runnable::run)
            .build(limit -> Stream.generate(SlotSet::new).limit(SET_COUNT).toArray(SlotSet[]::new));

    @Override
    public void onDecision(LimitResult result, long elapsedNanos) {
        if (result.outcome() instanceof Rejected) {
            Object handle = result.getKey().getLookupKey();
            slotSetsByLimit.get(result.getKey().getLimit())[Math.floorMod(handle.hashCode(), SET_COUNT)]
                    .recordRejection(handle);
        }
    }

    private Stream<BucketRejections> streamRejections(Limit limit) {
        return Stream.ofNullable(slotSetsByLimit.getIfPresent(limit))
                .flatMap(Stream::of)
                .flatMap(slotSet -> slotSet.listRejections(limit).stream());
    }

    /**
     * Returns a bucket key that includes the key text, if {@code bucketKey} has only an id and this tracker holds the
     * matching text. Otherwise returns {@code bucketKey} unchanged.
     */
    public BucketKey restoreKey(BucketKey bucketKey) {
        return Stream.ofNullable(bucketKey.isIdOnly() ? slotSetsByLimit.getIfPresent(bucketKey.getLimit()) : null)
                .flatMap(Stream::of)
                .flatMap(slotSet -> slotSet.listKeys().stream())
                .map(key -> BucketKey.of(bucketKey.getLimit(), key, CallContext.NONE))
                .filter(candidate -> candidate.getId().equals(bucketKey.getId()))
                .findAny()
                .orElse(bucketKey);
    }

    public boolean containsBucket(BucketKey bucketKey) {
        return streamRejections(bucketKey.getLimit())
                .anyMatch(rejections -> rejections.bucketId().equals(bucketKey.getId()));
    }

    public List<BucketRejections> listMostRejected(Limit limit) {
        return streamRejections(limit)
                .sorted(Comparator.comparingLong(BucketRejections::rejected).reversed())
                .limit(MAX_LISTED_BUCKETS)
                .toList();
    }
}

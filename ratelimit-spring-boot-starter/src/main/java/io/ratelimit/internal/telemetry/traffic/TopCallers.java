package io.ratelimit.internal.telemetry.traffic;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.model.BucketId;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.telemetry.calltrace.MemoryBudget;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Tracks the callers of one limit that have the highest counts in each of the last ten minutes. Request threads only
 * update counts; the maintenance thread does the sorting.
 */
final class TopCallers {
    static final int MINUTE_COUNT = 10;

    /**
     * The maximum number of callers retained per minute. It exceeds {@link #MAX_LISTED_CALLERS} because, with a low
     * limit, many callers have the same count within one minute.
     */
    private static final int MAX_RETAINED_CALLERS = 300;

    private static final int MAX_LISTED_CALLERS = 30;
    private static final int MAX_SET_COUNT = 256;
    private static final int MAX_KEY_LENGTH = 64;

    /** The heap size of a slot whose key has the maximum length. */
    private static final int SLOT_BYTES = 200;

    /** The heap size of a retained entry that holds a bucket id. */
    private static final int RETAINED_ENTRY_BYTES = 60;

    /** The heap size of a retained entry that holds a key, excluding the key's characters. */
    private static final int RETAINED_KEY_ENTRY_BYTES = 72;

    /**
     * One caller in a list of top callers.
     *
     * @param key the caller's key, or null unless the limit has {@code showKey} enabled
     * @param calls the number of settled permits or of rejected calls, depending on the list
     * @param everyone true for a global bucket, and otherwise null
     */
    record Caller(
            String bucketId,
            @Nullable String key,
            long calls,
            @Nullable Boolean everyone) implements Json.Value {
        /** Sums the counts of each caller, and returns the {@code maxCount} callers with the highest totals. */
        static List<Caller> selectTop(Stream<Caller> callers, int maxCount) {
            return callers
                    .collect(Collectors.toMap(Caller::bucketId, caller -> caller, Caller::mergeWith))
                    .values()
                    .stream()
                    .sorted(Comparator.comparingLong(Caller::calls).reversed().thenComparing(Caller::bucketId))
                    .limit(maxCount)
                    .toList();
        }

        Caller toDisplayForm(Limit limit) {
            boolean isGlobalBucket = Stream.concat(
                            Stream.of(limit.computeBucketId("", true)),
                            limit.getBindings().stream()
                                    .map(Limit.BindingDescriptor::constantKey)
                                    .filter(Objects::nonNull)
                                    .map(constantKey -> limit.computeBucketId(constantKey, false)))
                    .anyMatch(id -> id.toString().equals(bucketId));
            return new Caller(
                    bucketId, limit.getDefinition().showsKeys() ? key : null, calls, isGlobalBucket ? true : null);
        }

        private Caller mergeWith(Caller other) {
            return new Caller(bucketId, key != null ? key : other.key, calls + other.calls, everyone);
        }
    }

    /** The bucket id and the prefix of a key that is longer than {@link #MAX_KEY_LENGTH}. */
    private record TruncatedKey(BucketId id, String prefix) {}

    /**
     * The data of one minute. The maintenance thread reduces {@code counts} to {@code retainedEntries} after the minute
     * ends, and then sets {@code counts} to null.
     */
    private static final class MinuteCallerCounts {
        final long epochMinute;

        @Nullable
        CallerCounts counts;

        List<CallerCounts.Entry> retainedEntries = List.of();

        MinuteCallerCounts(long epochMinute, CallerCounts counts) {
            this.epochMinute = epochMinute;
            this.counts = counts;
        }
    }

    private final Limit limit;
    private final MemoryBudget budget;
    private final Deque<MinuteCallerCounts> minutes = new ArrayDeque<>(MINUTE_COUNT + 2);

    TopCallers(Limit limit, MemoryBudget budget) {
        this.limit = limit;
        this.budget = budget;
    }

    synchronized void addCount(BucketKey key, int hash, long amount, long minute) {
        if (minutes.isEmpty() || minute > minutes.getLast().epochMinute || minutes.getLast().counts == null) {
            // The current minute's slots use a quarter of the budget. The previous minute's slots use another quarter
            // until they are reduced.
            int setCount = Math.clamp(
                    budget.getBytesPerCallerList() / 4 / SLOT_BYTES / CallerCounts.SLOTS_PER_SET, 1, MAX_SET_COUNT);
            minutes.removeIf(minuteBucket -> minuteBucket.epochMinute < minute - MINUTE_COUNT);
            // A late call must not reopen a minute that has already been reduced.
            minutes.add(new MinuteCallerCounts(
                    minutes.isEmpty() ? minute : Math.max(minute, minutes.getLast().epochMinute + 1),
                    new CallerCounts(setCount)));
            budget.requestMaintenance();
        }
        requireNonNull(minutes.getLast().counts).addCount(toHandle(key), hash, amount);
    }

    /** Subtracts a refund of {@code amount} permits from the {@code minute} in which the permits were counted. */
    synchronized void subtractCount(BucketKey key, int hash, long amount, long minute) {
        MinuteCallerCounts matchingMinute = minutes.reversed().stream()
                .filter(minuteBucket -> minuteBucket.epochMinute <= minute)
                .findFirst()
                .orElse(null);
        if (matchingMinute != null && matchingMinute.counts != null) {
            matchingMinute.counts.addCount(toHandle(key), hash, -amount);
        } else if (matchingMinute != null) {
            Object caller = toRetainedHandle(toHandle(key));
            matchingMinute.retainedEntries = matchingMinute.retainedEntries.stream()
                    .map(entry -> entry.caller().equals(caller)
                            ? new CallerCounts.Entry(caller, Math.max(0, entry.count() - amount))
                            : entry)
                    .toList();
        }
    }

    private Object toHandle(BucketKey key) {
        String text = key.getText();
        return key.getLookupKey() instanceof BucketId id
                        && text != null
                        && limit.getDefinition().showsKeys()
                ? new TruncatedKey(id, text.substring(0, MAX_KEY_LENGTH) + "…")
                : key.getLookupKey();
    }

    private Object toRetainedHandle(Object handle) {
        return handle instanceof String key && !limit.getDefinition().showsKeys()
                ? limit.computeBucketId(key, false)
                : handle;
    }

    /** Reduces each minute before {@code currentMinute} to its highest counts. */
    void reduceFinishedMinutes(long currentMinute) {

        for (MinuteCallerCounts minute : copyMinutes(currentMinute)) {
            if (minute.epochMinute < currentMinute && hasSlots(minute)) {
                List<CallerCounts.Entry> retainedEntries = selectEntriesWithinBudget(copyEntries(minute));
                synchronized (this) {
                    minute.retainedEntries = retainedEntries;
                    minute.counts = null;
                }
            }
        }
    }

    private List<CallerCounts.Entry> selectEntriesWithinBudget(List<CallerCounts.Entry> entries) {
        List<CallerCounts.Entry> retainedEntries = new ArrayList<>();
        long freeBytes = budget.getBytesPerCallerList() / 2 / MINUTE_COUNT;
        for (CallerCounts.Entry entry : selectTopEntries(entries, MAX_RETAINED_CALLERS)) {
            Object caller = toRetainedHandle(entry.caller());
            freeBytes -= switch (caller) {
                case String key -> RETAINED_KEY_ENTRY_BYTES + 2 * key.length();
                case BucketId _ -> RETAINED_ENTRY_BYTES;
                default -> SLOT_BYTES + RETAINED_ENTRY_BYTES;
            };
            if (freeBytes < 0 && !retainedEntries.isEmpty()) {
                break;
            }
            retainedEntries.add(new CallerCounts.Entry(caller, entry.count()));
        }
        return List.copyOf(retainedEntries);
    }

    /** Returns the callers with the highest totals over {@code currentMinute} and the ten preceding minutes. */
    List<Caller> listCallers(long currentMinute) {
        Map<Object, Long> totals = copyMinutes(currentMinute).stream()
                .flatMap(minute -> selectTopEntries(copyEntries(minute), MAX_RETAINED_CALLERS).stream())
                .collect(Collectors.toMap(
                        entry -> toRetainedHandle(entry.caller()), CallerCounts.Entry::count, Long::sum));
        List<CallerCounts.Entry> entries = totals.entrySet().stream()
                .map(total -> new CallerCounts.Entry(total.getKey(), total.getValue()))
                .toList();
        return selectTopEntries(entries, MAX_LISTED_CALLERS).stream()
                .map(entry -> toCaller(entry).toDisplayForm(limit))
                .toList();
    }

    private synchronized List<MinuteCallerCounts> copyMinutes(long currentMinute) {
        minutes.removeIf(minuteBucket -> minuteBucket.epochMinute < currentMinute - MINUTE_COUNT);
        return List.copyOf(minutes);
    }

    private synchronized boolean hasSlots(MinuteCallerCounts minute) {
        return minute.counts != null;
    }

    private synchronized List<CallerCounts.Entry> copyEntries(MinuteCallerCounts minute) {
        return minute.counts == null ? minute.retainedEntries : minute.counts.copyEntries();
    }

    private static List<CallerCounts.Entry> selectTopEntries(List<CallerCounts.Entry> entries, int maxCount) {
        return entries.stream()
                .filter(entry -> entry.count() > 0)
                .sorted(Comparator.comparingLong(CallerCounts.Entry::count).reversed())
                .limit(maxCount)
                .toList();
    }

    private Caller toCaller(CallerCounts.Entry entry) {
        return switch (entry.caller()) {
            case String key -> new Caller(limit.computeBucketId(key, false).toString(), key, entry.count(), null);
            case TruncatedKey key -> new Caller(key.id().toString(), key.prefix(), entry.count(), null);
            default -> new Caller(entry.caller().toString(), null, entry.count(), null);
        };
    }
}

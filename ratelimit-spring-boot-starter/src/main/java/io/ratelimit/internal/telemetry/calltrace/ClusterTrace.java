package io.ratelimit.internal.telemetry.calltrace;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * The calls to one limit on all instances, over the time span for which every instance's trace is complete.
 *
 * @param sampleLevel the sample level; the trace contains one in 2^sampleLevel callers
 * @param callsPerCaller for each caller, the calls to each of the caller's buckets, in chronological order
 */
public record ClusterTrace(
        long startNanos, long endNanos, int sampleLevel, List<List<List<TraceEvent>>> callsPerCaller) {

    /**
     * Merges the instances' {@code snapshots} into one trace.
     *
     * @param bucketPerInstance whether each instance counts a caller in a separate bucket
     */
    public static ClusterTrace of(
            List<TraceSnapshot> snapshots, long earliestNanos, long endNanos, boolean bucketPerInstance) {
        long startNanos =
                snapshots.stream().mapToLong(TraceSnapshot::completeSince).reduce(earliestNanos, Math::max);
        int sampleLevel =
                snapshots.stream().mapToInt(TraceSnapshot::sampleLevel).max().orElse(0);
        Map<Integer, List<List<TraceEvent>>> callsByCaller = new HashMap<>();
        for (TraceSnapshot snapshot : snapshots) {
            snapshot.calls().stream()
                    .filter(call -> call.timeNanos() >= startNanos
                            && call.timeNanos() <= endNanos
                            && TraceEvent.isSampled(call.callerHash(), sampleLevel))
                    .collect(Collectors.groupingBy(TraceEvent::callerHash))
                    .forEach((callerHash, calls) -> callsByCaller
                            .computeIfAbsent(callerHash, _ -> new ArrayList<>(1))
                            .add(calls));
        }
        return new ClusterTrace(
                startNanos,
                endNanos,
                sampleLevel,
                callsByCaller.values().stream()
                        .map(callsPerInstance -> bucketPerInstance
                                ? callsPerInstance
                                : List.of(callsPerInstance.stream()
                                        .flatMap(List::stream)
                                        .sorted(Comparator.comparingLong(TraceEvent::timeNanos))
                                        .toList()))
                        .toList());
    }
}

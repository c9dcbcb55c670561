package io.ratelimit.internal.telemetry.calltrace;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.model.Quota;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/**
 * Sorts and compacts the events of a trace. Sorting is slow, so request threads and store threads must not call this
 * class.
 */
public final class TraceCompactor {
    /** The number of time quanta in a bucket's refill time. Only calls in the same quantum are merged. */
    public static final int QUANTA_PER_WINDOW = 50;

    /** The maximum number of a caller's events to search for a settlement's call, or for a call to merge with. */
    private static final int SEARCH_DEPTH = 64;

    private static final long MAX_MERGED_PERMITS = 1L << 50;

    private TraceCompactor() {}

    /** Returns the calls in {@code events}, sorted by caller and time, with each settlement applied to its call. */
    static List<TraceEvent> applySettlements(List<TraceEvent> events) {
        List<TraceEvent> calls = new ArrayList<>(events.size());
        // The sort is stable, so a settlement follows its call.
        for (TraceEvent event :
                events.stream().sorted(TraceEvent.BY_CALLER_AND_TIME).toList()) {
            if (!event.isSettlement()) {
                calls.add(event);
                continue;
            }
            int index = findLastIndex(
                    calls,
                    event,
                    call -> call.kind() == TraceEvent.Kind.ADMITTED
                            && call.cost() == event.cost()
                            && (call.callCount() > 1 || call.settledPermits() == call.cost()));
            if (index >= 0) {
                calls.set(index, calls.get(index).withSettlement(event));
            }
        }
        return calls;
    }

    /** Merges the calls of one caller that have the same cost and outcome, within one quantum of time. */
    static List<TraceEvent> mergeCalls(List<TraceEvent> calls, Quota quota) {
        double burstRatio = Math.min(1, (double) quota.getCapacity() / Math.max(1, quota.limit()));
        long quantumNanos = Math.max(1, (long) (quota.window().nanos() * burstRatio) / QUANTA_PER_WINDOW);
        List<TraceEvent> mergedCalls = new ArrayList<>();
        for (TraceEvent call : calls) {
            int index = findLastIndex(
                    mergedCalls,
                    call,
                    earlierCall -> earlierCall.timeNanos() / quantumNanos == call.timeNanos() / quantumNanos
                            && canMerge(earlierCall, call, quota));
            if (index >= 0) {
                mergedCalls.set(index, mergedCalls.get(index).mergeWith(call));
            } else {
                mergedCalls.add(call);
            }
        }
        return mergedCalls;
    }

    private static boolean canMerge(TraceEvent earlierCall, TraceEvent laterCall, Quota quota) {
        return earlierCall.kind() == laterCall.kind()
                && earlierCall.kind() != TraceEvent.Kind.CLEARED
                && earlierCall.cost() == laterCall.cost()
                && earlierCall.profile().equals(laterCall.profile())
                && earlierCall.callCount() < Integer.MAX_VALUE - laterCall.callCount()
                && earlierCall.settledPermits() + laterCall.settledPermits() < MAX_MERGED_PERMITS
                && (!quota.window().isCalendar()
                        || laterCall.timeNanos()
                                < requireNonNullElse(earlierCall.profile().anchor(), quota.getAnchor())
                                        .getPeriodAt(earlierCall.timeNanos(), quota.window())
                                        .end());
    }

    /**
     * Returns the index of the last element of {@code events} that matches {@code predicate}, or -1. Only the trailing
     * elements with the same caller as {@code event} are searched, up to {@link #SEARCH_DEPTH} elements.
     */
    private static int findLastIndex(List<TraceEvent> events, TraceEvent event, Predicate<TraceEvent> predicate) {
        for (int i = events.size() - 1;
                i >= Math.max(0, events.size() - SEARCH_DEPTH) && events.get(i).callerHash() == event.callerHash();
                i--) {
            if (predicate.test(events.get(i))) {
                return i;
            }
        }
        return -1;
    }
}

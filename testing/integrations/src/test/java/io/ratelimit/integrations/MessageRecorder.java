package io.ratelimit.integrations;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;

/** Records the messages that each listener has processed. The text of a message is its index in the send order. */
class MessageRecorder {

    private final Map<String, List<Integer>> indexesByListener = new ConcurrentHashMap<>();
    private final List<Throwable> failures = new CopyOnWriteArrayList<>();

    void recordMessage(String listenerName, String message) {
        getIndexes(listenerName).add(Integer.valueOf(message));
    }

    List<Integer> getIndexes(String listenerName) {
        return indexesByListener.computeIfAbsent(listenerName, _ -> new CopyOnWriteArrayList<>());
    }

    int getCount(String listenerName) {
        return getIndexes(listenerName).size();
    }

    /** Returns the exceptions that were passed to the application's error handlers. */
    List<Throwable> getFailures() {
        return failures;
    }

    static List<Integer> listIndexes(int startIndex, int endIndex) {
        return IntStream.range(startIndex, endIndex).boxed().toList();
    }
}

package io.ratelimit.benchmarks.kafka;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/** The parsed output that the consumer processes have printed so far. */
record ConsumerLog(List<ProcessedRecord> records, List<List<Integer>> assignments, long errorCount) {
    static final String PROCESSED_PREFIX = "processed ";
    static final String ASSIGNED_PREFIX = "assigned ";

    record ProcessedRecord(int index, long epochMicros) {}

    /**
     * Parses the consumers' log files. In the result, {@code records} is sorted by time, and {@code assignments} has
     * one list per consumer, with the partition count of each assignment.
     */
    static ConsumerLog read(List<Path> files) throws IOException {
        List<ProcessedRecord> records = new ArrayList<>();
        List<List<Integer>> assignments = new ArrayList<>();
        long errorCount = 0;
        for (Path file : files) {
            String text = Files.readString(file);
            List<String> lines =
                    text.substring(0, text.lastIndexOf('\n') + 1).lines().toList();
            lines.stream()
                    .filter(line -> line.startsWith(PROCESSED_PREFIX))
                    .map(line -> line.split(" ", -1))
                    .forEach(fields ->
                            records.add(new ProcessedRecord(Integer.parseInt(fields[1]), Long.parseLong(fields[2]))));
            assignments.add(lines.stream()
                    .filter(line -> line.startsWith(ASSIGNED_PREFIX))
                    .map(line -> Integer.valueOf(line.substring(ASSIGNED_PREFIX.length())))
                    .toList());
            errorCount +=
                    lines.stream().filter(line -> line.startsWith("ERROR")).count();
        }
        records.sort(Comparator.comparingLong(ProcessedRecord::epochMicros));
        return new ConsumerLog(records, assignments, errorCount);
    }

    boolean isBalanced() {
        return assignments.stream()
                .allMatch(partitionCounts -> !partitionCounts.isEmpty()
                        && partitionCounts.getLast() == Scenario.PARTITION_COUNT / Scenario.CONSUMER_COUNT);
    }

    long countAssignments() {
        return assignments.stream().mapToLong(List::size).sum();
    }

    long countDistinctRecords() {
        return records.stream().map(ProcessedRecord::index).distinct().count();
    }

    /** Counts the records that were not the next expected record of their partition. Duplicates are included. */
    long countOutOfSequence() {
        int[] nextIndexes = IntStream.range(0, Scenario.PARTITION_COUNT).toArray();
        long outOfSequenceCount = 0;
        for (ProcessedRecord processedRecord : records) {
            int partition = processedRecord.index() % Scenario.PARTITION_COUNT;
            if (processedRecord.index() == nextIndexes[partition]) {
                nextIndexes[partition] += Scenario.PARTITION_COUNT;
            } else {
                outOfSequenceCount++;
            }
        }
        return outOfSequenceCount;
    }

    /** Returns the maximum number of records that were processed in any period of length {@code interval}. */
    int findPeakCount(Duration interval) {
        int peakCount = 0;
        int firstIndex = 0;
        for (int lastIndex = 0; lastIndex < records.size(); lastIndex++) {
            while (records.get(lastIndex).epochMicros()
                            - records.get(firstIndex).epochMicros()
                    >= interval.toNanos() / 1000) {
                firstIndex++;
            }
            peakCount = Math.max(peakCount, lastIndex - firstIndex + 1);
        }
        return peakCount;
    }

    /**
     * Returns the number of distinct records divided by the permits that the limit allows in the elapsed time. One
     * window is added to the elapsed time, because the permits of the last window are available at its start.
     */
    double computeUtilization(Scenario scenario) {
        double elapsedSeconds =
                (records.getLast().epochMicros() - records.getFirst().epochMicros()) / 1e6;
        return countDistinctRecords() / ((elapsedSeconds / scenario.windowSeconds + 1) * scenario.limit);
    }
}

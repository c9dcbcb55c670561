package io.ratelimit.benchmarks;

import io.ratelimit.benchmarks.plan.BenchmarkRow;
import io.ratelimit.benchmarks.plan.Contender;
import io.ratelimit.benchmarks.plan.Metric;
import io.ratelimit.benchmarks.plan.Workload;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;

/** Collects the measured values of every round, and formats their medians as a Markdown table. */
final class ResultTable {
    private record Series(String group, Workload workload, Contender contender, Metric metric) {}

    private final Map<Series, List<Double>> valuesBySeries = new HashMap<>();

    void addValue(BenchmarkRow row, Contender contender, Metric metric, double value) {
        valuesBySeries
                .computeIfAbsent(
                        new Series(row.getGroup(), row.workload(), contender, metric), series -> new ArrayList<>())
                .add(value);
    }

    static String formatHeader() {
        return "| Row | Workload | This starter (range) | Compared with (best first) | Ratio | Target |\n|---|---|---|---|---|---|";
    }

    String formatRow(BenchmarkRow row) {
        Metric metric = row.metric();
        double[] sortedValues = getSortedValues(row, Contender.STARTER);
        List<Contender> peers = getMeasuredPeers(row);
        return String.join(
                " | ",
                "| " + row.id(),
                row.title(),
                "%s (%s to %s)"
                        .formatted(
                                metric.formatWithUnit(computeMedian(row, Contender.STARTER)),
                                metric.formatNumber(sortedValues[0]),
                                metric.formatNumber(sortedValues[sortedValues.length - 1])),
                peers.stream()
                        .map(peer -> peer.getLabel() + " " + metric.formatWithUnit(computeMedian(row, peer)))
                        .collect(Collectors.joining("; ")),
                peers.isEmpty() || metric == Metric.OVERSHOOT
                        ? ""
                        : String.format(Locale.ROOT, "%.2fx", computeSpeedup(row, peers.getFirst())),
                formatTarget(row, peers) + " |");
    }

    private String formatTarget(BenchmarkRow row, List<Contender> peers) {
        Metric metric = row.metric();
        double starterMedian = computeMedian(row, Contender.STARTER);
        return switch (peers.isEmpty() && row.targetType() != BenchmarkRow.TargetType.BOUND
                ? BenchmarkRow.TargetType.NONE
                : row.targetType()) {
            case NONE -> "";
            case BOUND ->
                (metric.isHigherBetter() ? "over " : "under ")
                        + metric.formatWithUnit(row.target())
                        + formatTargetStatus(metric.computeSpeedup(starterMedian, row.target()) > 1);
            case RATIO ->
                row.target() + "x" + formatTargetStatus(computeSpeedup(row, peers.getFirst()) >= row.target());
            case MARGIN ->
                "within " + metric.formatWithUnit(row.target())
                        + formatTargetStatus(starterMedian - computeMedian(row, peers.getFirst()) < row.target());
        };
    }

    private static String formatTargetStatus(boolean targetMet) {
        return targetMet ? ": met" : ": **missed**";
    }

    /** Returns the peers of {@code row} that have measured values, sorted from best to worst. */
    List<Contender> getMeasuredPeers(BenchmarkRow row) {
        return row.peers().stream()
                .filter(peer -> getSortedValues(row, peer).length > 0)
                .sorted(Comparator.comparingDouble(peer -> computeSpeedup(row, peer)))
                .toList();
    }

    double computeSpeedup(BenchmarkRow row, Contender peer) {
        return row.metric().computeSpeedup(computeMedian(row, Contender.STARTER), computeMedian(row, peer));
    }

    double computeMedian(BenchmarkRow row, Contender contender) {
        double[] values = getSortedValues(row, contender);
        return (values[(values.length - 1) / 2] + values[values.length / 2]) / 2;
    }

    private double[] getSortedValues(BenchmarkRow row, Contender contender) {
        double baseline = row.metric().isOverhead() && contender != Contender.NO_LIMITER
                ? computeMedian(row, Contender.NO_LIMITER)
                : 0;
        return valuesBySeries
                .getOrDefault(new Series(row.getGroup(), row.workload(), contender, row.metric()), List.of())
                .stream()
                .mapToDouble(value -> value - baseline)
                .sorted()
                .toArray();
    }
}

package io.ratelimit.benchmarks.plan;

import java.util.List;

/**
 * A row of the result table. Rows of one group that have equal workloads are measured in the same rounds.
 *
 * @param id the row's identifier. The part before the first hyphen names a group, and each group runs in new JVMs.
 */
public record BenchmarkRow(
        String id,
        String title,
        Workload workload,
        Metric metric,
        TargetType targetType,
        double target,
        List<Contender> peers) {
    /** The meaning of a row's {@code target}. */
    public enum TargetType {
        NONE,
        /** The target is an absolute bound on this starter's result. */
        BOUND,
        /** The target is the minimum speedup of this starter over the best peer. */
        RATIO,
        /** The target is the maximum amount by which this starter's result may exceed the best peer's result. */
        MARGIN
    }

    static BenchmarkRow of(String id, String title, Workload workload, Metric metric) {
        return new BenchmarkRow(id, title, workload, metric, TargetType.NONE, 0, List.of());
    }

    BenchmarkRow withTarget(TargetType newTargetType, double newTarget, Contender... newPeers) {
        return new BenchmarkRow(id, title, workload, metric, newTargetType, newTarget, List.of(newPeers));
    }

    BenchmarkRow withBound(double newTarget) {
        return withTarget(TargetType.BOUND, newTarget);
    }

    BenchmarkRow withMinSpeedup(double ratio, Contender... newPeers) {
        return withTarget(TargetType.RATIO, ratio, newPeers);
    }

    /** Returns a copy of this row whose only peer is {@link Contender#OTHER_BUILD}. */
    public BenchmarkRow withOtherBuildAsPeer() {
        return withMinSpeedup(0.9, Contender.OTHER_BUILD);
    }

    public String getGroup() {
        return id.substring(0, id.indexOf('-'));
    }
}

package io.ratelimit.benchmarks.driver;

import io.ratelimit.benchmarks.plan.Metric;
import java.io.Serializable;
import java.util.Map;

/**
 * The result of one round.
 *
 * @param callCount the total number of calls, including the calls that were not timed
 */
public record Sample(long callCount, Map<Metric, Double> metrics) implements Serializable {

    static final Sample NONE = new Sample(0, Map.of());
}

package io.ratelimit.internal.algorithm.adaptive;

import static io.ratelimit.internal.algorithm.adaptive.OverloadSimulation.MILLISECOND_NANOS;
import static io.ratelimit.internal.algorithm.adaptive.OverloadSimulation.SECOND_NANOS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.ratelimit.internal.algorithm.adaptive.OverloadSimulation.Results;
import io.ratelimit.internal.algorithm.adaptive.OverloadSimulation.Traffic;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.FieldSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the overload scenarios in simulated time. Set {@code -Dsimulation.seed} to use other random numbers. */
class OverloadScenariosTest {
    private static final long SEED = Long.getLong("simulation.seed", 1);

    private record Service(int capacity, long latencyMillis) {
        long getLatencyNanos() {
            return latencyMillis * MILLISECOND_NANOS;
        }

        /** Returns 5 s, or the time for 60 latencies and 600 calls, because the estimator learns from completed calls. */
        long getAdaptationNanos() {
            return Math.max(5 * SECOND_NANOS, getLatencyNanos() * Math.max(60, 600 / capacity));
        }

        /** Returns a duration that contains several probes, and enough calls to measure a rate of 0.1%. */
        long getMeasurementNanos() {
            return Math.max(3 * SECOND_NANOS, getLatencyNanos() * Math.max(300, 20_000 / capacity));
        }

        OverloadSimulation startAtLoad(double load) {
            OverloadSimulation simulation = new OverloadSimulation(SEED, capacity, getLatencyNanos());
            simulation.load = load;
            return simulation;
        }

        OverloadSimulation warmUp() {
            OverloadSimulation simulation = startAtLoad(0.7);
            simulation.runFor(getAdaptationNanos());
            return simulation;
        }

        Results measure(OverloadSimulation simulation) {
            Results results = simulation.runFor(getMeasurementNanos());
            simulation.runFor(20 * getLatencyNanos() + 300 * MILLISECOND_NANOS);
            return results;
        }

        Results adaptAndMeasure(OverloadSimulation simulation) {
            simulation.runFor(getAdaptationNanos());
            return measure(simulation);
        }
    }

    private static final List<Service> SERVICES = List.of(
            new Service(4, 1),
            new Service(4, 20),
            new Service(4, 2000),
            new Service(10, 20),
            new Service(50, 1),
            new Service(50, 200),
            new Service(400, 20),
            new Service(400, 2000));

    /** Includes a service that handles 400,000 calls a second, which is too slow to simulate in every scenario. */
    private static final List<Service> SERVICES_WITH_FASTEST =
            Stream.concat(SERVICES.stream(), Stream.of(new Service(400, 1))).toList();

    @ParameterizedTest
    @FieldSource("SERVICES_WITH_FASTEST")
    void healthyTrafficIsNotShedFromColdStart(Service service) {
        assertThat(service.measure(service.startAtLoad(0.7)).getShedFraction()).isLessThan(0.001);
    }

    @ParameterizedTest
    @ValueSource(ints = {4, 10, 50, 400})
    void mixOfFastAndSlowHandlersIsNotShed(int capacity) {
        // The handlers take 2 ms and 200 ms.
        Service service = new Service(capacity, 22);
        OverloadSimulation simulation = service.startAtLoad(0.7);
        simulation.mixesHandlers = true;
        assertThat(service.measure(simulation).getShedFraction()).isLessThan(0.001);

        simulation.load = 3;
        simulation.runFor(4 * service.getAdaptationNanos());
        assertThat(simulation.computeGoodput(service.measure(simulation))).isGreaterThan(0.9);
    }

    @ParameterizedTest
    @FieldSource("SERVICES_WITH_FASTEST")
    void backlogOfPauseIsNotShed(Service service) {
        // A low earlier load leaves the estimator with little knowledge of the capacity.
        OverloadSimulation simulation = service.startAtLoad(0.3);
        simulation.runFor(service.getAdaptationNanos());
        simulation.load = 0.7;
        simulation.stallFor(500 * MILLISECOND_NANOS);
        assertThat(service.measure(simulation).getShedFraction()).isLessThan(0.01);
    }

    @ParameterizedTest
    @FieldSource("SERVICES_WITH_FASTEST")
    void slowerDependencyWithoutQueueIsNotShed(Service service) {
        OverloadSimulation simulation = service.warmUp();
        simulation.slotCount *= 3;
        simulation.latencyFactor = 3;
        assertThat(service.measure(simulation).getShedFraction()).isLessThan(0.01);
    }

    @ParameterizedTest
    @FieldSource("SERVICES")
    void muchSlowerDependencyBecomesTheNewBaseline(Service service) {
        OverloadSimulation simulation = service.warmUp();
        simulation.slotCount *= 20;
        simulation.latencyFactor = 20;
        simulation.runFor(20 * service.getAdaptationNanos() / (service.latencyMillis() == 1 ? 10 : 1));
        assertThat(service.measure(simulation).getShedFraction()).isZero();
    }

    @ParameterizedTest
    @CsvSource({"2, 50", "20, 10", "50, 10"})
    void stableBacklogOfSlowerDependencyCostsFewCalls(long latencyMillis, int latencyFactor) {
        OverloadSimulation simulation = new OverloadSimulation(SEED, 1000, latencyMillis * MILLISECOND_NANOS);
        // The load is 200 calls a second.
        simulation.load = 0.0002 * latencyMillis;
        simulation.runFor(10 * SECOND_NANOS);
        simulation.latencyFactor = latencyFactor;

        assertThat(simulation.runFor(60 * SECOND_NANOS).getShedFraction()).isLessThan(0.015);
        assertThat(simulation.isOverloaded()).isFalse();
    }

    @Test
    void enforcingAfterOverloadInShadowModeFindsTheCapacity() {
        Service service = new Service(4, 50);
        OverloadSimulation simulation = service.warmUp();
        simulation.isShadow = true;
        simulation.load = 1.7;
        simulation.runFor(15 * SECOND_NANOS);
        simulation.load = 0.1;
        simulation.runFor(15 * SECOND_NANOS);
        simulation.isShadow = false;
        simulation.load = 3;

        simulation.runFor(5 * SECOND_NANOS);

        assertThat(simulation.getActivePermits()).isLessThan(15);
    }

    @Test
    void stableQueueOfClosedLoopClientsMovesIntoTheFairQueue() {
        OverloadSimulation simulation = new Service(10, 20).warmUp();
        simulation.traffic = Traffic.ONE_TENANT;

        simulation.runClosedLoop(80, 5 * SECOND_NANOS);

        assertThat(simulation.getActivePermits()).isBetween(6L, 20L);
    }

    @ParameterizedTest
    @FieldSource("SERVICES_WITH_FASTEST")
    void threefoldLoadKeepsGoodputAndProtectsQuietTenants(Service service) {
        assertOverloadIsContained(service, 3, Traffic.QUIET_TENANTS, 0.99);
    }

    @ParameterizedTest
    @FieldSource("SERVICES")
    void tenfoldLoadKeepsGoodputAndProtectsQuietTenants(Service service) {
        assertOverloadIsContained(service, 10, Traffic.QUIET_TENANTS, 0.99);
    }

    @ParameterizedTest
    @FieldSource("SERVICES")
    void higherPriorityIsProtected(Service service) {
        assertOverloadIsContained(service, 3, Traffic.PRIORITIES, 0.995);
        assertOverloadIsContained(service, 10, Traffic.PRIORITIES, 0.995);
    }

    private static void assertOverloadIsContained(Service service, double load, Traffic traffic, double minSuccess) {
        OverloadSimulation simulation = service.warmUp();
        simulation.load = load;
        simulation.traffic = traffic;
        assertTargetsAreMet(service, simulation, service.adaptAndMeasure(simulation), minSuccess);
    }

    private static void assertTargetsAreMet(
            Service service, OverloadSimulation simulation, Results results, double minSuccess) {
        Results unloadedResults = service.measure(service.startAtLoad(OverloadSimulation.PROTECTED_LOAD));
        assertThat(simulation.computeGoodput(results)).isGreaterThan(0.95);
        assertThat(results.getProtectedSuccess()).isGreaterThan(minSuccess);
        assertThat(results.getProtectedLatency(0.99)).isLessThan(2 * unloadedResults.getProtectedLatency(0.99));
    }

    @ParameterizedTest
    @FieldSource("SERVICES")
    void limitFollowsTheCapacityForLoneTenantAndEndsWithTheOverload(Service service) {
        OverloadSimulation simulation = service.warmUp();
        simulation.traffic = Traffic.ONE_TENANT;
        simulation.load = 3;
        for (int slotCount : List.of(service.capacity(), service.capacity() / 2, service.capacity())) {
            simulation.slotCount = slotCount;
            assertThat(simulation.computeGoodput(service.adaptAndMeasure(simulation)))
                    .isGreaterThan(0.9);
            assertThat(simulation.getActivePermits()).isLessThan(2L * slotCount + 4);
        }

        simulation.load = 0.7;

        assertThat(service.adaptAndMeasure(simulation).getShedFraction()).isLessThan(0.001);
        assertThat(simulation.isOverloaded()).isFalse();
    }

    @ParameterizedTest
    @CsvSource({"4, 20, 5", "50, 1, 5", "50, 200, 5", "50, 500, 5", "400, 2000, 6"})
    void limitFollowsTheCapacityWithinSeconds(int capacity, long latencyMillis, int shrinkSeconds) {
        Service service = new Service(capacity, latencyMillis);
        OverloadSimulation simulation = service.warmUp();
        simulation.traffic = Traffic.ONE_TENANT;
        simulation.load = 3;
        simulation.runFor(3 * service.getAdaptationNanos());

        simulation.slotCount = capacity / 2;
        simulation.runFor(shrinkSeconds * SECOND_NANOS);
        assertThat(simulation.getActivePermits()).isLessThan(capacity + 4);

        simulation.runFor(service.getAdaptationNanos());
        simulation.slotCount = capacity;
        simulation.runFor(5 * SECOND_NANOS);
        Results results = simulation.runFor(5 * SECOND_NANOS);
        simulation.runFor(service.getAdaptationNanos());
        assertThat(simulation.computeGoodput(results)).isGreaterThan(0.9);
    }

    /** Each interval has few calls, so the test sums the results of several seeds. */
    @ParameterizedTest
    @CsvSource({
        "4, 20, 3, 20",
        "4, 200, 3, 20",
        "50, 200, 3, 20",
        "400, 2000, 3, 20",
        "4, 1000, 3, 500",
        "4, 2000, 3, 500",
        "4, 2000, 10, 500",
        "10, 2000, 10, 100"
    })
    void sheddingStopsFiveSecondsAfterTheOverload(int capacity, long latencyMillis, double load, int seedCount) {
        Service service = new Service(capacity, latencyMillis);
        long shedCount = 0;
        long arrivalCount = 0;
        for (int seed = 0; seed < seedCount; seed++) {
            OverloadSimulation simulation = new OverloadSimulation(SEED + seed, capacity, service.getLatencyNanos());
            simulation.load = 0.7;
            simulation.runFor(service.getAdaptationNanos());
            simulation.load = load;
            simulation.runFor(service.getAdaptationNanos());
            simulation.load = 0.7;
            simulation.runFor(5 * SECOND_NANOS);

            Results results = simulation.runFor(20 * service.getLatencyNanos());

            shedCount += results.shedCount;
            arrivalCount += results.arrivalCount;
        }
        assertThat((double) shedCount / arrivalCount).isLessThan(0.001);
    }

    @Test
    void shortPausesDuringOverloadDoNotLowerTheLimit() {
        Service service = new Service(10, 20);
        OverloadSimulation simulation = service.warmUp();
        simulation.load = 10;
        simulation.runFor(service.getAdaptationNanos());
        List<Results> intervals = new ArrayList<>();

        for (int i = 0; i < 50; i++) {
            simulation.stallFor(80 * MILLISECOND_NANOS);
            intervals.add(simulation.runFor(2 * SECOND_NANOS));
        }

        simulation.runFor(SECOND_NANOS);
        assertThat(intervals)
                .allSatisfy(results -> assertThat(results.getProtectedSuccess()).isGreaterThan(0.99));
    }

    @ParameterizedTest
    @FieldSource("SERVICES")
    void startUnderOverloadFindsTheCapacity(Service service) {
        OverloadSimulation simulation = service.startAtLoad(10);
        simulation.runFor(service.getAdaptationNanos());
        assertTargetsAreMet(service, simulation, service.adaptAndMeasure(simulation), 0.99);
    }

    @ParameterizedTest
    @CsvSource({"4, 1", "4, 20", "10, 20", "4, 2000", "400, 2000"})
    void limitDoesNotDriftInThirtyMinutesOfOverload(int capacity, long latencyMillis) {
        Service service = new Service(capacity, latencyMillis);
        OverloadSimulation simulation = service.warmUp();
        simulation.load = 10;
        Results firstResults = service.adaptAndMeasure(simulation);

        simulation.runFor(30 * 60 * SECOND_NANOS);

        Results lastResults = service.measure(simulation);
        assertTargetsAreMet(service, simulation, lastResults, 0.99);
        assertThat(lastResults.getProtectedLatency(0.5))
                .isCloseTo(firstResults.getProtectedLatency(0.5), withinPercentage(15));
    }

    @ParameterizedTest
    @FieldSource("SERVICES")
    void streamsAndImmediateFailuresDoNotDistortTheEstimate(Service service) {
        OverloadSimulation simulation = service.warmUp();
        simulation.failureFraction = 0.9;
        simulation.openStreams(1000);
        assertThat(service.adaptAndMeasure(simulation).getShedFraction()).isZero();

        simulation.load = 3;

        Results results = service.adaptAndMeasure(simulation);
        assertThat(simulation.computeGoodput(results)).isGreaterThan(0.9);
        assertThat(results.getProtectedSuccess()).isGreaterThan(0.98);
    }
}

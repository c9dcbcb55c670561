package io.ratelimit.internal.store.remote;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs the seeded store failure simulations. Set {@code -Dsimulation.seeds=10000} to run more seeds. */
@ExtendWith(SuppressStoreWarnings.class)
class SimulationTest {
    private static List<String> findViolations(int seedCount, boolean misreportsLostWrites) {
        return IntStream.range(0, seedCount)
                .boxed()
                .flatMap(seed -> new StoreFaultSimulation(seed, misreportsLostWrites)
                        .run().stream().limit(1).map(violation -> "seed " + seed + ": " + violation))
                .toList();
    }

    @Test
    void usageInvariantsHoldUnderInjectedStoreFaults() {
        assertThat(findViolations(Integer.getInteger("simulation.seeds", 300), false))
                .isEmpty();
    }

    @Test
    void faultSimulationDetectsDuplicateWrite() {
        assertThat(findViolations(60, true)).anyMatch(violation -> violation.contains("stored"));
    }

    private static List<String> findQuotaViolations(int seedCount, boolean misreportsLostWrites) {
        return IntStream.range(0, seedCount)
                .boxed()
                .flatMap(seed -> new QuotaSimulation(seed, misreportsLostWrites)
                        .run().stream().limit(1).map(violation -> "seed " + seed + ": " + violation))
                .toList();
    }

    @Test
    void calendarUsageIsNeverCountedTwice() {
        assertThat(findQuotaViolations(Integer.getInteger("simulation.seeds", 300), false))
                .isEmpty();
    }

    @Test
    void quotaSimulationDetectsDuplicateWrite() {
        assertThat(findQuotaViolations(30, true)).anyMatch(violation -> violation.contains("counted twice"));
    }

    /** Uses seeds for which the first read after a store restart fails, and no call uses the bucket afterwards. */
    @ParameterizedTest
    @ValueSource(ints = {1420, 5939, 6098})
    void anIdleBucketIsRestoredAlthoughItsFirstReadFails(int seed) {
        assertThat(new QuotaSimulation(seed, false).run()).isEmpty();
    }
}

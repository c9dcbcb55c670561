package io.ratelimit.internal.store.remote;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs the seeded tolerance simulations. Set {@code -Dsimulation.seeds=1000} to run more seeds. */
@ExtendWith(SuppressStoreWarnings.class)
class ToleranceSimulationTest {
    @ParameterizedTest
    @CsvSource({
        "TOKEN_BUCKET, 2s",
        "FIXED_WINDOW, 2s",
        "SLIDING_WINDOW, 2s",
        "TOKEN_BUCKET, 3000d",
        "FIXED_WINDOW, 3000d",
        "SLIDING_WINDOW, 30d",
        "FIXED_WINDOW, month"
    })
    void overshootIsBoundedAndEachCallIsCountedOnce(Algorithm algorithm, String window) {
        List<String> violations = new ArrayList<>();
        int localDecisionCount = 0;
        int seedCount = Integer.getInteger("simulation.seeds", 40);
        for (int seed = 0; seed < seedCount; seed++) {
            ToleranceSimulation simulation =
                    new ToleranceSimulation(seed, algorithm, window, ToleranceSimulation.InjectedBug.NONE);
            for (String violation : simulation.run()) {
                violations.add("seed " + seed + ", " + violation);
            }
            localDecisionCount += simulation.localDecisionCount;
        }
        assertThat(violations).isEmpty();
        assertThat(localDecisionCount).isGreaterThan(200 * seedCount);
    }

    @ParameterizedTest
    @CsvSource({"UNDIVIDED_ALLOWANCE, overshoot", "REPEATED_WRITE, counted twice"})
    void simulationDetectsInjectedBug(ToleranceSimulation.InjectedBug bug, String expectedViolation) {
        assertThat(IntStream.range(0, 30)
                        .boxed()
                        .flatMap(seed ->
                                new ToleranceSimulation(seed, Algorithm.FIXED_WINDOW, "month", bug).run().stream()))
                .anyMatch(violation -> violation.contains(expectedViolation));
    }
}

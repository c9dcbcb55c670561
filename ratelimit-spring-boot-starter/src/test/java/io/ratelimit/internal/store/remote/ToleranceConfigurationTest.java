package io.ratelimit.internal.store.remote;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.Decision;
import io.ratelimit.RateLimiter;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.Percentage;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.store.BucketStore;
import java.math.BigInteger;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.FieldSource;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

/** Tests the {@code tolerance} property in an application context. */
class ToleranceConfigurationTest {
    private static final List<String> ATTRIBUTES_OF_EACH_ALGORITHM = List.of(
            "window: 1d",
            "window: 1d, algorithm: fixed-window",
            "window: 1d, algorithm: sliding-window",
            "window: month");

    private static ApplicationContextRunner createRunner(String attributes) {
        return Contexts.createRunnerWithYaml("ratelimit.limits.api: {limit: 10000, " + attributes + "}");
    }

    @ParameterizedTest
    @CsvSource({"1%, 1%", "'\" 1 % \"', 1%", "0.50%, 0.5%", ".25%, 0.25%", "50%, 50%", "0, 0%", "0.0, 0%", "0%, 0%"})
    void percentageIsParsed(String text, String expectedTolerance) {
        createRunner("window: 1m, tolerance: " + text)
                .run(context -> assertThat(context.getBean(LimitRegistry.class)
                                .getDeclaredLimit("api")
                                .getDefinition()
                                .tolerance())
                        .hasToString(expectedTolerance));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        window: 1m, tolerance: 1                         | percent sign
        window: 1m, tolerance: 0.01                      | percent sign
        window: 1m, tolerance: -1%                       | negative
        window: 1m, tolerance: 50.1%                     | out of range
        window: 1m, tolerance: 0.00001%                  | decimal places
        algorithm: concurrency, tolerance: 1%            | concurrency
        window: 1m, tolerance: 1%, hosts: [api.example]  | outbound
        window: 1m, tolerance: 1%, direction: outbound   | outbound
        window: 1m, tolerance: 1%, lockout: 5m           | lockout
        window: 1m, tolerance: 1%, prefetch: true        | prefetch
        """)
    void startupFailsWhenToleranceIsInvalid(String attributes, String expectedCause) {
        Contexts.assertStartupFails(createRunner(attributes), "api.tolerance", expectedCause);
    }

    @Test
    void percentageOfAnyTotalIsExact() {
        Random random = new Random(24);
        for (int i = 0; i < 1000; i++) {
            long total = random.nextLong(ConfigValue.MAX_PERMITS >> random.nextInt(48));
            long partsPerMillion = random.nextLong(500_001);
            assertThat(new Percentage(partsPerMillion).applyTo(total))
                    .isEqualTo(BigInteger.valueOf(total)
                            .multiply(BigInteger.valueOf(partsPerMillion))
                            .divide(BigInteger.valueOf(1_000_000))
                            .longValueExact());
        }
    }

    private static long countAllowed(ApplicationContext context, int callCount) {
        return Stream.generate(() -> context.getBean(RateLimiter.class).tryAcquire("api", "acme"))
                .limit(callCount)
                .filter(Decision::allowed)
                .count();
    }

    @Test
    void memoryStoreStaysExact() {
        createRunner("window: 1d, tolerance: 50%")
                .run(context -> assertThat(countAllowed(context, 10_100)).isEqualTo(10_000));
    }

    @ParameterizedTest
    @FieldSource("ATTRIBUTES_OF_EACH_ALGORITHM")
    void gracefulStopWritesPendingUsageToRedis(String attributes) {
        ApplicationContextRunner runner =
                Contexts.configureStore("redis", createRunner(attributes + ", tolerance: 10%"));
        runner.run(context -> assertThat(countAllowed(context, 77)).isEqualTo(77));
        runner.run(context -> assertThat(
                        context.getBean(RateLimiter.class).peek("api", "acme").remaining())
                .isEqualTo(10_000 - 77));
    }

    /** Two instances write alternately, so that Redis appends most flushes as acquire deltas. */
    @ParameterizedTest
    @FieldSource("ATTRIBUTES_OF_EACH_ALGORITHM")
    void alternatingInstancesCountEachCallOnceInRedis(String attributes) {
        ApplicationContextRunner runner =
                Contexts.configureStore("redis", createRunner(attributes + ", tolerance: 10%"));
        runner.run(first -> runner.run(second -> {
            for (ApplicationContext context : List.of(first, second)) {
                assertThat(isDecidedLocally(context)).isTrue();
            }
            for (int i = 0; i < 30; i++) {
                ApplicationContext context = i % 2 == 0 ? first : second;
                assertThat(countAllowed(context, 7)).isEqualTo(7);
                assertThat(context.getBean(RateLimiter.class)
                                .peek("api", "acme")
                                .remaining())
                        .isEqualTo(10_000 - 7 * (i + 1));
            }
        }));
    }

    private static boolean isDecidedLocally(ApplicationContext context) {
        context.getBean(RateLimiter.class).tryAcquire("api", "probe");
        return context.getBean(BucketStore.class).getStatus().remote().pendingBucketCount() > 0;
    }
}

package io.ratelimit.compatibility.kit;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.test.AutoConfigureRateLimits;
import io.ratelimit.test.RateLimitTester;
import java.time.Duration;
import org.junit.jupiter.api.RepeatedTest;
import org.springframework.beans.factory.annotation.Autowired;

/** Tests of {@link RateLimitTester}. Each subclass runs them in a different type of test context. */
@AutoConfigureRateLimits
abstract class TesterSuite {
    @Autowired
    private RateLimitTester tester;

    abstract int getStatus(String path) throws Exception;

    /**
     * The first repetition exhausts the bucket, so the second repetition verifies that buckets are reset between tests.
     */
    @RepeatedTest(2)
    void bucketStartsFullAndRefillsWhenClockAdvances() throws Exception {
        assertThat(getStatus("/orders/42")).isEqualTo(200);
        tester.exhaust("orders", "42");
        assertThat(getStatus("/orders/42")).isEqualTo(429);

        tester.advance(Duration.ofSeconds(12));
        assertThat(getStatus("/orders/42")).isEqualTo(200);
        assertThat(getStatus("/orders/42")).isEqualTo(429);
    }
}

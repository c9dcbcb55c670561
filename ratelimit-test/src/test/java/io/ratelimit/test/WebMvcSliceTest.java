package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.webmvc.test.autoconfigure.WebMvcTest;
import org.springframework.test.web.servlet.assertj.MockMvcTester;

@WebMvcTest
@AutoConfigureRateLimits
class WebMvcSliceTest {

    @Autowired
    private MockMvcTester mvc;

    @Autowired
    private RateLimitTester tester;

    @Test
    void rejectedCustomerIsAllowedAfterClockAdvances() {
        tester.exhaust("order-controller-orders", 42);
        assertThat(mvc.get().uri("/orders/42")).hasStatus(429).hasHeader("Retry-After", "12");
        assertThat(mvc.get().uri("/orders/43")).hasStatusOk().hasHeader("X-RateLimit-Remaining", "4");

        tester.advance(Duration.ofSeconds(12));
        assertThat(mvc.get().uri("/orders/42")).hasStatusOk();
    }

    @Nested
    class NestedTestClass {

        @RepeatedTest(2)
        void pathLimitBucketIsFullAtStartOfEachTest() {
            assertThat(mvc.get().uri("/api/stock")).hasStatusOk();
            assertThat(mvc.get().uri("/api/stock")).hasStatus(429);
        }
    }
}

package io.ratelimit.test;

import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.webflux.test.autoconfigure.WebFluxTest;
import org.springframework.test.web.reactive.server.WebTestClient;

@WebFluxTest
@AutoConfigureRateLimits
class WebFluxSliceTest {

    @Autowired
    private WebTestClient client;

    @Autowired
    private RateLimitTester tester;

    @Test
    void annotationRejectsUntilClockAdvances() {
        tester.exhaust("order-controller-orders", "42");
        client.get().uri("/orders/42").exchange().expectStatus().isEqualTo(429);

        tester.advance(Duration.ofSeconds(12));
        client.get()
                .uri("/orders/42")
                .exchange()
                .expectHeader()
                .valueEquals("X-RateLimit-Remaining", "0")
                .expectStatus()
                .isOk();
    }

    @Test
    void pathLimitAppliesInWebFluxSlice() {
        client.get().uri("/api/stock").exchange().expectStatus().isOk();
        client.get().uri("/api/stock").exchange().expectStatus().isEqualTo(429);
    }
}

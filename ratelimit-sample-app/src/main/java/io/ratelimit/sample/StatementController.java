package io.ratelimit.sample;

import java.time.Duration;
import java.util.concurrent.Semaphore;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/**
 * A slow endpoint, which can serve 80 requests per second. It needs no annotation, because the {@code overload} limit in
 * {@code application.yml} protects every path.
 */
@RestController
final class StatementController {
    private static final Duration QUERY_DURATION = Duration.ofMillis(50);

    /** Simulates a pool of four database connections. */
    private final Semaphore connections = new Semaphore(4, true);

    @GetMapping("/statements")
    String generateStatement() throws InterruptedException {
        connections.acquire();
        try {
            Thread.sleep(QUERY_DURATION);
            return "Your statement";
        } finally {
            connections.release();
        }
    }
}

package io.ratelimit.sample;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Runs three processes that share a limit of 1,000 with a tolerance of 6%, which is an allowance of 20 each. */
class ToleranceProcessesTest {
    private static final int LIMIT = 1000;
    private static final int TOLERATED_PERMITS = 60;

    @Test
    void threeProcessesStayWithinTheToleranceAndCountEachCallOnce() throws Exception {
        try (RedisServer redis = RedisServer.start();
                SampleProcess first = startProcess(redis);
                SampleProcess second = startProcess(redis);
                SampleProcess third = startProcess(redis)) {
            List<SampleProcess> processes = List.of(first, second, third);
            for (SampleProcess process : processes) {
                process.waitUntilReady();
            }
            // The caller exhausts the limit on one process, and then moves to two processes that have not seen its key.
            long firstAllowedCount = countAllowed(List.of(first), LIMIT + 100);
            long allowedCount = firstAllowedCount + countAllowed(processes, 600);

            assertThat(firstAllowedCount).isEqualTo(LIMIT);
            assertThat(allowedCount).isBetween(LIMIT + 1L, (long) LIMIT + TOLERATED_PERMITS);
            await().untilAsserted(() -> assertThat(first.getHttpClient()
                            .get("/actuator/ratelimits/tolerant?key=acme")
                            .body())
                    .contains("\"tolerance\":\"6%\"")
                    .containsPattern("\"used\":" + allowedCount + "\\D"));
        }
    }

    private static SampleProcess startProcess(RedisServer redis) throws IOException {
        return new SampleProcess(List.of(
                "spring.profiles.active=redis",
                "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort(),
                "ratelimit.redis.timeout=10s",
                "ratelimit.limits.global.mode=off",
                "ratelimit.limits.tolerant.paths=/customers/{customer}/unknown",
                "ratelimit.limits.tolerant.key=pathVariable('customer')",
                "ratelimit.limits.tolerant.limit=" + LIMIT,
                "ratelimit.limits.tolerant.window=year",
                "ratelimit.limits.tolerant.tolerance=6%"));
    }

    /** Returns the number of requests that pass the limit. The path has no handler, so they get a 404. */
    private static long countAllowed(List<SampleProcess> processes, int requestCount) throws InterruptedException {
        List<TestHttpClient> clients =
                processes.stream().map(SampleProcess::getHttpClient).toList();
        try (ExecutorService executor = Executors.newFixedThreadPool(12)) {
            List<Integer> statuses = executor
                    .invokeAll(IntStream.range(0, requestCount)
                            .<Callable<Integer>>mapToObj(i -> () -> clients.get(i % clients.size())
                                    .get("/customers/acme/unknown")
                                    .status())
                            .toList())
                    .stream()
                    .map(Future::resultNow)
                    .toList();
            assertThat(statuses).containsOnly(404, 429);
            return Collections.frequency(statuses, 404);
        }
    }
}

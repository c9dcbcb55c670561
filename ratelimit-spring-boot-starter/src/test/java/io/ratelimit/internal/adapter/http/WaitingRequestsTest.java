package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.util.StringUtils;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/**
 * Tests that the server stays responsive while requests wait for permits. The clock is manual, so a request waits until
 * the test advances the clock.
 */
@Timeout(120)
@Tag("slow")
class WaitingRequestsTest {
    private static final String PATH_LIMIT_PROPERTIES = """
            ratelimit.limits.path.paths=/path
            ratelimit.limits.path.key=param('k')
            ratelimit.limits.path.limit=1
            ratelimit.limits.path.window=1s
            ratelimit.limits.path.max-wait=1h
            management.endpoints.web.exposure.include=health
            """;
    private static final String THREAD_POOL_PROPERTIES = "server.tomcat.threads.max=24\nserver.jetty.threads.max=24";

    private static TestApp startApp(Server server, String... properties) {
        return server.start(
                List.of(ApiController.class, ThrottledService.class),
                StringUtils.addStringToArray(properties, PATH_LIMIT_PROPERTIES));
    }

    /**
     * Consumes the key's only permit, sends {@code requestCount} concurrent requests to {@code path}, and returns when
     * each request is either waiting or complete.
     */
    private static List<CompletableFuture<Reply>> sendBurst(TestApp app, String path, int requestCount) {
        int initialWaiterCount = app.getClock().getPendingTimerCount();
        assertThat(app.getHttpClient().get(path).status()).isLessThan(300);
        List<CompletableFuture<Reply>> replies = IntStream.range(0, requestCount)
                .mapToObj(i -> app.getHttpClient().sendRequestAsync("GET", path, null))
                .toList();
        await().atMost(Duration.ofSeconds(20))
                .until(() -> replies.stream().filter(CompletableFuture::isDone).count()
                                + app.getClock().getPendingTimerCount()
                                - initialWaiterCount
                        == requestCount);
        return replies;
    }

    private static long countWithStatus(List<CompletableFuture<Reply>> replies, int status) {
        return replies.stream().filter(reply -> reply.join().status() == status).count();
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, /path", "TOMCAT, /plain", "TOMCAT, /code", "JETTY, /plain"})
    void capsWaitersAtHalfOfThreadsAndAtOneQuarterPerKey(Server server, String path) {
        try (TestApp app = startApp(server, THREAD_POOL_PROPERTIES)) {
            List<List<CompletableFuture<Reply>>> repliesByKey = Stream.of("a", "b", "c")
                    .map(key -> sendBurst(app, path + "?k=" + key, 40))
                    .toList();
            assertThat(app.getHttpClient().get("/actuator/health").status()).isEqualTo(200);

            app.getClock().advanceTime(Duration.ofMinutes(1));
            assertThat(repliesByKey)
                    .map(replies -> countWithStatus(replies, 200))
                    .containsExactly(6L, 6L, 0L);
            assertThat(repliesByKey)
                    .map(replies -> countWithStatus(replies, 429))
                    .containsExactly(34L, 34L, 40L);

            sendBurst(app, path + "?k=d", 10);
            assertThat(app.getClock().getPendingTimerCount())
                    .as("waiter count after the earlier waiters have completed")
                    .isEqualTo(6);
        }
    }

    @Test
    void waitersOnVirtualThreadsAreNotCapped() {
        try (TestApp app = startApp(Server.TOMCAT, THREAD_POOL_PROPERTIES, "spring.threads.virtual.enabled=true")) {
            sendBurst(app, "/plain?k=a", 40);

            assertThat(app.getClock().getPendingTimerCount()).isEqualTo(40);
        }
    }

    @Test
    void waitersOnNonRequestThreadsAreNotCapped() {
        try (TestApp app = startApp(Server.TOMCAT, THREAD_POOL_PROPERTIES)) {
            List<CompletableFuture<String>> calls = IntStream.range(0, 31)
                    .mapToObj(i -> CompletableFuture.supplyAsync(
                            app.getBean(ThrottledService.class)::call, task -> new Thread(task).start()))
                    .toList();
            await().until(() -> app.getClock().getPendingTimerCount() == 30);

            app.getClock().advanceTime(Duration.ofMinutes(1));
            assertThat(calls).map(CompletableFuture::join).containsOnly("paced");
        }
    }

    @Test
    void synchronousWebFluxHandlerWaitsWithoutBlockingThread() {
        try (TestApp app = startApp(Server.NETTY)) {
            int requestCount = 2 * Schedulers.DEFAULT_BOUNDED_ELASTIC_SIZE + 10;
            List<CompletableFuture<Reply>> replies = sendBurst(app, "/plain?k=a", requestCount);
            assertThat(app.getHttpClient().get("/actuator/health").status()).isEqualTo(200);

            app.getClock().advanceTime(Duration.ofHours(1));
            assertThat(replies)
                    .map(reply -> reply.join().body())
                    .hasSize(requestCount)
                    .containsOnly("plain a");
        }
    }

    @ParameterizedTest
    @CsvSource({"/created, 201 7", "/nothing, '204 '", "/failing, 418 handled"})
    void handlerResponseIsUnchangedAfterWaiting(String path, String expectedResponse) {
        try (TestApp app = startApp(Server.NETTY)) {
            List<CompletableFuture<Reply>> replies = new ArrayList<>(List.of(
                    CompletableFuture.completedFuture(app.getHttpClient().get(path))));
            replies.add(app.getHttpClient().sendRequestAsync("GET", path, null));
            await().until(() -> app.getClock().getPendingTimerCount() == 1);

            app.getClock().advanceTime(Duration.ofHours(1));
            assertThat(replies)
                    .map(reply -> reply.join().status() + " " + reply.join().body())
                    .containsOnly(expectedResponse);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"/path", "/plain", "/mono"})
    void capsNonBlockingWaitersAtMaxWaitingRequests(String path) {
        try (TestApp app = startApp(Server.NETTY, "ratelimit.max-waiting-requests=20")) {
            List<List<CompletableFuture<Reply>>> repliesByKey = Stream.of("a", "b", "c")
                    .map(key -> sendBurst(app, path + "?k=" + key, 15))
                    .toList();

            app.getClock().advanceTime(Duration.ofMinutes(1));
            assertThat(repliesByKey)
                    .map(replies -> countWithStatus(replies, 200))
                    .containsExactly(10L, 10L, 0L);
        }
    }

    @Test
    void rejectsInsteadOfBlockingEventLoop() {
        try (TestApp app = startApp(Server.NETTY)) {
            assertThat(sendBurst(app, "/service", 1))
                    .map(reply -> reply.getNow(null))
                    .extracting(Reply::status)
                    .containsExactly(429);
        }
    }

    @ParameterizedTest
    @CsvSource({"TOMCAT, /plain", "JETTY, /path", "NETTY, /plain", "NETTY, /mono"})
    void shutdownReturns503ToEveryWaiter(Server server, String path) {
        TestApp app = startApp(server, "server.shutdown=graceful", "spring.lifecycle.timeout-per-shutdown-phase=10s");
        List<CompletableFuture<Reply>> replies = sendBurst(app, path + "?k=a", 15);

        app.close();
        assertThat(replies)
                .map(reply -> reply.join().status() + " " + reply.join().getHeader("Cache-Control"))
                .containsOnly("503 no-store");
    }

    static class ThrottledService {
        @RateLimited(limit = 1, window = "1s", maxWait = "1h")
        public String call() {
            return "paced";
        }
    }

    @RestController
    static class ApiController {
        private final RateLimiter limiter;
        private final ThrottledService throttledService;

        ApiController(RateLimiter limiter, ThrottledService throttledService) {
            this.limiter = limiter;
            this.throttledService = throttledService;
        }

        @GetMapping("/path")
        public void getWithPathLimit() {}

        @GetMapping("/plain")
        @RateLimited(key = "#k", limit = 1, window = "1s", maxWait = "1h")
        public String getText(@RequestParam String k) {
            return "plain " + k;
        }

        @GetMapping("/mono")
        @RateLimited(key = "#k", limit = 1, window = "1s", maxWait = "1h")
        public Mono<String> getMono(@RequestParam String k) {
            return Mono.just(k);
        }

        @GetMapping("/code")
        public ResponseEntity<Void> acquireProgrammatically(@RequestParam String k) {
            return ResponseEntity.status(
                            limiter.acquire("path", k, 1, Duration.ofHours(1)).allowed() ? 200 : 429)
                    .build();
        }

        @GetMapping("/service")
        public Mono<String> callService() {
            return Mono.just(throttledService.call());
        }

        @GetMapping("/created")
        @ResponseStatus(HttpStatus.CREATED)
        @RateLimited(limit = 1, window = "1s", maxWait = "1h")
        public int respondCreated() {
            return 7;
        }

        @GetMapping("/nothing")
        @ResponseStatus(HttpStatus.NO_CONTENT)
        @RateLimited(limit = 1, window = "1s", maxWait = "1h")
        public void getNoContent() {}

        @GetMapping("/failing")
        @ResponseStatus(HttpStatus.CREATED)
        @RateLimited(limit = 1, window = "1s", maxWait = "1h")
        public String throwException() {
            throw new ArithmeticException("handled");
        }

        @ExceptionHandler
        public ResponseEntity<String> handleException(ArithmeticException failure) {
            return ResponseEntity.status(418).body(failure.getMessage());
        }
    }
}

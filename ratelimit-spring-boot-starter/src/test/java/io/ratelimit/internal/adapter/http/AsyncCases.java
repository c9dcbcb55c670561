package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;

/**
 * Tests asynchronous handlers and services in an application with Spring Security and a catch-all exception handler.
 */
abstract class AsyncCases extends WebCases {
    private static final String[] ALICE_HEADER = {
        "Authorization", TestHttpClient.buildBasicAuthorization("alice", "secret")
    };
    private static final String[] BOB_HEADER = {"Authorization", TestHttpClient.buildBasicAuthorization("bob", "secret")
    };

    AsyncCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        definePathLimit("refunded", "/open/mono", 100, "key=all");
        return List.of(ApiController.class, ReportService.class, CatchAllAdvice.class, stack.securityConfiguration());
    }

    @ParameterizedTest
    @ValueSource(strings = {"flux", "events", "future"})
    void asyncHandlerSendsQuotaHeadersAndIsRejectedAtLimit(String returnType) {
        assertRemainingDecrements("/open/" + returnType, 200);
        assertThat(readJson(http.get("/open/" + returnType), "$.error")).containsEntry("code", "RATE_LIMIT_EXCEEDED");
    }

    @Test
    void monoHandlerRejectionRefundsPathLimit() {
        assertRemainingDecrements("/open/mono", 200);
        assertThat(getRemaining("refunded", "all")).isEqualTo(96);
    }

    @Test
    void reactiveServiceResolvesAuthenticatedUser() {
        assertThat(http.collectStatuses(2, "/report", ALICE_HEADER)).containsExactly(200, 429);
        assertThat(http.collectStatuses(2, "/report", BOB_HEADER)).containsExactly(200, 429);
    }

    @Test
    void rejectionDuringMonoAssemblyReturns429() {
        assertThat(http.get("/open/assembling").status()).isEqualTo(429);
    }

    static class ReportService {
        @RateLimited(key = "user", limit = 1, window = "1m")
        public Mono<String> getReport() {
            return Mono.just("report");
        }

        @RateLimited(limit = 0, window = "1m")
        public String callWithZeroLimit() {
            return "never";
        }
    }

    @RestController
    static class ApiController {
        private final ReportService reportService;

        ApiController(ReportService reportService) {
            this.reportService = reportService;
        }

        @GetMapping("/open/mono")
        @RateLimited(limit = 4, window = "1m")
        public Mono<String> getMono() {
            return Mono.just("ok");
        }

        @GetMapping("/open/flux")
        @RateLimited(limit = 4, window = "1m")
        public Flux<Integer> getFlux() {
            return Flux.range(0, 10);
        }

        @GetMapping(path = "/open/events", produces = "text/event-stream")
        @RateLimited(limit = 4, window = "1m")
        public Flux<Integer> streamEvents() {
            return Flux.range(0, 10);
        }

        @GetMapping("/open/future")
        @RateLimited(limit = 4, window = "1m")
        public CompletableFuture<String> getFuture() {
            return CompletableFuture.supplyAsync(() -> "ok");
        }

        @GetMapping("/report")
        public Mono<String> getReport() {
            return reportService.getReport();
        }

        @GetMapping("/open/assembling")
        public Mono<String> rejectDuringAssembly() {
            return Mono.just(reportService.callWithZeroLimit());
        }
    }
}

package io.ratelimit.internal.adapter.http;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/**
 * Tests a limit on all paths. Quota headers are disabled, problem details are enabled, and the web server processes
 * forwarded headers.
 */
abstract class ProbeCases extends WebCases {

    ProbeCases(WebStack stack) {
        super(stack);
    }

    @Override
    protected List<Class<?>> configureApp() {
        addProperties(
                "ratelimit.headers=none",
                stack.propertyPrefix() + ".problemdetails.enabled=true",
                "server.forward-headers-strategy=native",
                "management.endpoint.health.probes.enabled=true",
                "management.endpoint.health.probes.add-additional-paths=true");
        definePathLimit("everything", "/**", 5);
        return List.of(ApiController.class, CatchAllAdvice.class);
    }

    @Test
    void healthProbesAreNotCounted() {
        assertThat(http.collectStatuses(20, "/actuator/health/liveness")).containsOnly(200);
        assertThat(http.collectStatuses(6, "/api")).containsExactly(200, 200, 200, 200, 200, 429);
        assertThat(getStatuses("/actuator/health", "/livez", "/actuator/healthy"))
                .containsExactly(200, 200, 429);
    }

    @Test
    void usesClientAddressResolvedByServer() {
        http.get("/api", FORWARDED_FOR, "203.0.113.1");

        assertThat(getRemaining("everything", "203.0.113.1")).isEqualTo(4);
    }

    @ParameterizedTest
    @CsvSource({"/api, 203.0.113.2, 5, everything", "/annotated, 203.0.113.3, 1, annotated"})
    void rejectionIsProblemDetailWithoutQuotaHeadersDespiteCatchAllAdvice(
            String path, String clientAddress, int limit, String limitName) {
        Reply reply =
                sendRequests(limit + 1, path, FORWARDED_FOR, clientAddress).get(limit);

        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.getHeader("Content-Type")).startsWith("application/problem+json");
        assertThat(reply.getHeader(RETRY_AFTER)).isEqualTo(String.valueOf(60 / limit));
        assertThat(reply.headers().map().keySet()).noneMatch(header -> header.matches("(?i).*ratelimit.*"));
        assertThat(readJson(reply, "$"))
                .containsEntry("status", 429)
                .containsEntry("title", "Too Many Requests")
                .containsEntry("instance", path)
                .containsEntry("code", "RATE_LIMIT_EXCEEDED")
                .containsEntry("resource", limitName)
                .containsEntry("limit", limit)
                .containsKeys("detail", "remaining", "resetTime", "bucketId", "timestamp", "requestId");
    }

    @RestController
    static class ApiController {
        @GetMapping("/api")
        public void getWithPathLimit() {}

        @GetMapping("/annotated")
        @RateLimited(name = "annotated", limit = 1, window = "1m")
        public void getWithAnnotation() {}
    }
}

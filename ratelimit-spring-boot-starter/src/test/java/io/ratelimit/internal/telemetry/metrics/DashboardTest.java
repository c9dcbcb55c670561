package io.ratelimit.internal.telemetry.metrics;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.Prometheus;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Runs each query of docs/grafana.json in a real Prometheus that scrapes a real application. */
@Tag("server")
class DashboardTest {
    @Test
    void everyDashboardQueryReturnsData() throws IOException {
        List<String> queries =
                JsonPath.read(Files.readString(Path.of("../docs/grafana.json")), "$.panels[*].targets[*].expr");
        try (TestApp app = Server.TOMCAT.start(
                        List.of(),
                        """
        management.endpoints.web.exposure.include=prometheus
        ratelimit.store=redis
        ratelimit.redis.timeout=10s
        ratelimit.limits.api.limit=1
        ratelimit.limits.api.window=1h
        ratelimit.limits.api.lockout=1m
        ratelimit.limits.jobs.limit=1
        ratelimit.limits.jobs.algorithm=concurrency
        """,
                        "spring.data.redis.url=redis://127.0.0.1:"
                                + RedisServer.getShared().getPort(),
                        "ratelimit.redis.key-prefix=" + UUID.randomUUID() + ":");
                Prometheus prometheus = new Prometheus(app.getHttpClient().getPort(), "/actuator/prometheus")) {
            assertThat(queries).hasSizeGreaterThan(10);
            for (String query : queries) {
                String expandedQuery = query.replace("$__rate_interval", "1m")
                        .replace("$job", "app")
                        .replace("$limit", ".+");
                await().atMost(Duration.ofMinutes(1)).untilAsserted(() -> {
                    app.getBean(RateLimiter.class).tryAcquire("api", "alice");
                    app.getBean(RateLimiter.class)
                            .tryAcquire("api", UUID.randomUUID().toString());
                    String responseBody = prometheus.executeQuery(expandedQuery).body();
                    assertThat(responseBody)
                            .as(query)
                            .contains("\"status\":\"success\"", "\"value\"")
                            .doesNotContain("NaN");
                });
            }
        }
    }
}

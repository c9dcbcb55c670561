package io.ratelimit.sample;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/**
 * Tests the sample's limits on two instances. The windows are extended so that no permit is replenished during a test.
 */
class TwoInstancesTest {

    private static final int REQUEST_COUNT = 400;

    @AutoClose
    private static TwoInstanceCluster cluster;

    /**
     * Starts the cluster before the first test. With {@code @BeforeAll}, a missing Redis would omit the tests from the
     * report instead of reporting them as skipped.
     */
    @BeforeEach
    void startClusterOnce() throws IOException {
        if (cluster == null) {
            cluster = TwoInstanceCluster.start(
                    // The timeout is long so that a slow build machine is not detected as a Redis outage.
                    "ratelimit.redis.timeout=10s",
                    "ratelimit.limits.gateway.burst=10000",
                    "ratelimit.limits.global.limit=10000",
                    "ratelimit.limits.global.window=365d",
                    "ratelimit.limits.payments.limit=120",
                    "ratelimit.limits.payments.window=365d",
                    "ratelimit.limits.sms.window=365d",
                    "ratelimit.limits.api-quota.limit=150",
                    "ratelimit.limits.api-quota.window=365d");
        }
    }

    @Test
    void tokenBucketAllowsExactlyItsLimitAcrossInstances() {
        List<Reply> replies = cluster.sendConcurrentRequests(
                REQUEST_COUNT, (http, i) -> http.sendRequest("POST", "/customers/42/payments?cents=1", null));

        assertThat(countByStatus(replies)).isEqualTo(Map.of(200, 120L, 429, 280L));
    }

    @Test
    void slidingWindowAllowsExactlyItsLimitAcrossInstances() {
        List<Reply> replies = cluster.sendConcurrentRequests(
                REQUEST_COUNT,
                (http, i) -> http.sendRequest("POST", "/customers/c" + i + "/payments?cents=1&phone=0", null));

        assertThat(countByStatus(replies)).isEqualTo(Map.of(200, 400L));
        assertThat(replies.stream()
                        .filter(reply -> reply.body().contains("\"receiptSent\":true"))
                        .count())
                .isEqualTo(100);
    }

    @Test
    void fixedWindowAllowsExactlyItsLimitAcrossInstances() {
        List<Reply> replies =
                cluster.sendConcurrentRequests(REQUEST_COUNT, (http, i) -> http.get("/api/totals", "X-Api-Key", "a"));

        assertThat(countByStatus(replies)).isEqualTo(Map.of(200, 150L, 429, 250L));
    }

    @Test
    void policyChangePropagatesToOtherInstanceAndPreservesUsage() throws IOException {
        TestHttpClient firstClient = cluster.first().getHttpClient();
        TestHttpClient secondClient = cluster.second().getHttpClient();
        String[] adminHeader = cluster.first().signIn("admin");
        String[] aliceHeader = cluster.second().signIn("alice");
        String[] bobHeader = cluster.second().signIn("bob");
        String policyTemplate = "{\"resource\": \"/reports\", \"windowSeconds\": 31536000, %s}";
        Reply createReply = firstClient.sendRequest(
                "POST", "/api/v1/rate-limits", policyTemplate.formatted("\"limit\": 2"), adminHeader);
        assertThat(createReply.status()).isEqualTo(201);
        Supplier<String> aliceQuotaSupplier = () -> secondClient
                .sendRequest(
                        "POST",
                        "/api/v1/rate-limits/check",
                        "{\"resource\": \"/reports\", \"action\": \"GET\"}",
                        aliceHeader)
                .body();
        waitUntilPropagated("A new limit", () -> aliceQuotaSupplier.get().contains("\"limit\":2"));
        assertThat(secondClient.collectStatuses(3, "/reports", aliceHeader)).containsExactly(404, 404, 429);

        firstClient.sendRequest(
                "PUT",
                "/api/v1/rate-limits/" + JsonPath.read(createReply.body(), "$.id"),
                policyTemplate.formatted("\"limit\": 5"),
                adminHeader);
        waitUntilPropagated(
                "A limit increase",
                () -> secondClient.get("/reports", aliceHeader).status() == 404);
        assertThat(secondClient.collectStatuses(3, "/reports", aliceHeader)).containsExactly(404, 404, 429);

        firstClient.sendRequest(
                "POST",
                "/api/v1/rate-limits",
                policyTemplate.formatted("\"limit\": 7, \"userId\": \"alice\""),
                adminHeader);
        waitUntilPropagated(
                "An override", () -> secondClient.get("/reports", aliceHeader).status() == 404);
        assertThat(secondClient.collectStatuses(2, "/reports", aliceHeader)).containsExactly(404, 429);
        assertThat(secondClient.get("/reports", bobHeader).getHeader("X-RateLimit-Limit"))
                .isEqualTo("5");

        String rejectionBody = secondClient.get("/reports", aliceHeader).body();
        firstClient.sendRequest(
                "DELETE",
                "/actuator/ratelimits/" + JsonPath.read(rejectionBody, "$.error.details.resource") + "/bucket?bucketId="
                        + JsonPath.read(rejectionBody, "$.error.details.bucketId"),
                null,
                adminHeader);
        waitUntilPropagated(
                "A reset", () -> secondClient.get("/reports", aliceHeader).status() == 404);
        assertThat(secondClient.get("/reports", aliceHeader).getHeader("X-RateLimit-Remaining"))
                .isEqualTo("5");
    }

    /**
     * Waits until {@code condition} returns true. The propagation delay is printed but not asserted, because it depends
     * on the machine's load.
     */
    private static void waitUntilPropagated(String changeDescription, Callable<Boolean> condition) {
        long startNanos = System.nanoTime();
        await().pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(25))
                .atMost(Duration.ofSeconds(20))
                .until(condition);
        System.out.println(changeDescription + " reached the other instance in "
                + (System.nanoTime() - startNanos) / 1_000_000 + " ms");
    }

    private static Map<Integer, Long> countByStatus(List<Reply> replies) {
        return replies.stream().collect(groupingBy(Reply::status, counting()));
    }
}

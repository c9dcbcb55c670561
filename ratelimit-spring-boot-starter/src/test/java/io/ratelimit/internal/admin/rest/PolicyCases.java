package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the effect of policies on HTTP requests. */
abstract class PolicyCases extends ApiCases {
    @Override
    List<String> getProperties() {
        return Stream.of(
                        "orders.paths=/orders/**",
                        "orders.key=caller",
                        "orders.limit=2",
                        "orders.window=1h",
                        "inbox.paths=/inbox",
                        "inbox.key=user",
                        "inbox.limit=2",
                        "inbox.window=1h",
                        "login.paths=/login",
                        "login.limit=2",
                        "login.window=1h")
                .map("ratelimit.limits."::concat)
                .toList();
    }

    @Test
    void overridePreservesUsageAndStopsApplyingWhenDeleted() {
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(2);
        String policyPath = createPolicy("orders", 5, "");
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(3);
        Map<String, Object> originalPolicy = readJsonObject(sendGet("admin", policyPath), "$");
        app.getClock().advanceTime(Duration.ofSeconds(1));
        Reply updateReply = sendApiRequest(
                "admin",
                "PUT",
                policyPath,
                sendGet("admin", policyPath).body().replace("\"limit\":5", "\"limit\":\"7\""));
        assertThat(readJsonObject(updateReply, "$"))
                .containsEntry("id", originalPolicy.get("id"))
                .containsEntry("createdAt", originalPolicy.get("createdAt"))
                .doesNotContainEntry("updatedAt", originalPolicy.get("updatedAt"))
                .containsKey("note");
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(2);
        sendApiRequest("admin", "DELETE", policyPath, null);
        assertThat(countAllowedRequests("bob", "GET", "/orders")).isEqualTo(2);
    }

    @ParameterizedTest
    @ValueSource(strings = {"orders", "inbox"})
    void userPolicyTakesPrecedenceOverLimitWidePolicyUntilExpiry(String limitName) {
        String policyPath = createPolicy(limitName, 6, "'userId': 'alice', 'ttl': '1h'");
        createPolicy(limitName, 3, "");
        assertThat(countAllowedRequests("alice", "GET", "/" + limitName)).isEqualTo(6);
        assertThat(countAllowedRequests("bob", "GET", "/" + limitName)).isEqualTo(3);
        app.getClock().advanceTime(Duration.ofHours(2));
        assertThat(countAllowedRequests("alice", "GET", "/" + limitName)).isEqualTo(3);
        assertErrorField(sendGet("admin", policyPath), 404, "id");
    }

    @Test
    void runtimePathLimitCountsListedActionsUntilDeleted() {
        String policyPath = createPolicy("/files/{id}/**", 2, "'actions': ['post', 'GET']");
        assertThat(countAllowedRequests("alice", "POST", "/files/1/a")).isEqualTo(2);
        assertThat(countAllowedRequests("alice", "HEAD", "/files/2")).isZero();
        assertThat(countAllowedRequests("alice", "PUT", "/files/2")).isEqualTo(12);
        assertThat(countAllowedRequests(ANONYMOUS, "GET", "/files/2")).isEqualTo(2);
        sendApiRequest("admin", "DELETE", policyPath, null);
        assertThat(countAllowedRequests("alice", "POST", "/files/1/a")).isEqualTo(12);
    }

    @Test
    void peekUsesWindowOfActionAndStatsCoverAllWindows() {
        String policyPath = "/"
                + readJsonObject(
                                sendApiRequest(
                                        "admin",
                                        "POST",
                                        "",
                                        "{'resource': 'orders', 'limit': 1, 'windowSeconds': 60, 'actions': ['POST']}"),
                                "$")
                        .get("id");
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(2);

        RateLimiter limiter = app.getBean(RateLimiter.class);
        assertThat(limiter.peek("orders", "user:alice").allowed()).isTrue();
        assertThat(postCheck("alice", "{'resource': 'orders'}")).containsEntry("allowed", true);
        assertThat(postCheck("alice", "{'resource': 'orders', 'action': 'GET'}"))
                .containsEntry("allowed", false);
        assertThat(readJsonObject(sendGet("alice", policyPath + "/stats"), "$")).containsEntry("tokensRemaining", 0);
        assertThat(limiter.tryAcquire("orders", "user:alice").allowed()).isTrue();
    }

    @Test
    void resourceNameFrom429IdentifiesPathLimit() {
        String policyPath = createPolicy("/named", 0, "'actions': ['GET']");
        String limitName = (String) readJsonObject(app.getHttpClient().get("/named"), "$.error.details")
                .get("resource");
        assertThat(readJsonObject(sendApiRequest("admin", "PUT", policyPath, buildPolicyJson(limitName, 3, "")), "$"))
                .containsEntry("resource", "/named");
        createPolicy(limitName, 5, "'userId': 'alice'");
        assertThat(countAllowedRequests("alice", "GET", "/named")).isEqualTo(5);
        assertThat(countAllowedRequests("bob", "GET", "/named")).isEqualTo(3);
        assertErrorField(
                sendApiRequest("admin", "PUT", policyPath, buildPolicyJson(limitName, 3, "'actions': ['PUT']")),
                400,
                "actions");
    }

    @Test
    void runtimeLimitAcceptsKeyTypeAndAlgorithm() {
        createPolicy("/by-ip", 2, "'keyType': 'ip', 'algorithm': 'sliding-window'");
        createPolicy("/by-key", 2, "'keyType': 'header:X-Api-Key'");
        assertThat(countAllowedRequests("alice", "GET", "/by-ip")).isEqualTo(2);
        assertThat(countAllowedRequests("alice", "GET", "/by-key", "X-Api-Key", "a"))
                .isEqualTo(2);
        assertThat(countAllowedRequests("bob", "GET", "/by-key", "X-Api-Key", "a"))
                .isZero();
        assertThat(countAllowedRequests("bob", "GET", "/by-key", "X-Api-Key", "b"))
                .isEqualTo(2);
        app.getClock().advanceTime(Duration.ofMinutes(31));
        assertThat(countAllowedRequests("bob", "GET", "/by-ip")).isZero();
        assertThat(countAllowedRequests("bob", "GET", "/by-key", "X-Api-Key", "a"))
                .isEqualTo(1);
    }

    @ParameterizedTest
    @ValueSource(strings = {"/mine", "global"})
    void perUserRuntimeLimitDoesNotAffectOtherUsers(String resource) {
        createPolicy(
                resource,
                2,
                "'userId': 'alice', 'burst': 4" + (resource.equals("global") ? ", 'actions': ['PUT']" : ""));
        app.getClock().advanceTime(Duration.ofSeconds(1));
        createPolicy(resource, 1, "'userId': 'bob'");
        assertThat(countAllowedRequests("alice", "PUT", "/mine")).isEqualTo(4);
        assertThat(countAllowedRequests("bob", "GET", "/mine")).isEqualTo(1);
        assertThat(countAllowedRequests("carol", "GET", "/mine")).isEqualTo(12);
        assertErrorField(
                sendApiRequest(
                        "admin",
                        "POST",
                        "",
                        buildPolicyJson(resource, 1, "'userId': 'carol', 'algorithm': 'FIXED_WINDOW'")),
                400,
                "algorithm");
    }

    @Test
    void namedRuntimeLimitIsSharedByCheckStatsAndRateLimiter() {
        String policyPath = createPolicy("exports", 2, "'actions': ['POST']");
        String consumeBody = "{'resource': 'exports', 'userId': 'alice', 'action': 'POST', 'consume': true}";
        assertThat(postCheck("alice", "{'resource': 'exports'}"))
                .containsEntry("allowed", true)
                .containsEntry("remaining", 2)
                .containsEntry("limit", 2);
        assertThat(postCheck("service", consumeBody))
                .containsEntry("allowed", true)
                .containsEntry("remaining", 1);
        assertThat(app.getBean(RateLimiter.class)
                        .tryAcquire("exports", "user:alice")
                        .remaining())
                .isZero();
        assertThat(postCheck("service", consumeBody)).containsEntry("allowed", false);
        assertThat(postCheck("alice", "{'resource': 'exports'}")).containsEntry("allowed", false);
        assertThat(postCheck("alice", "{'resource': 'exports', 'action': 'GET'}"))
                .containsEntry("allowed", true)
                .containsEntry("limit", null);
        assertThat(readJsonObject(sendGet("alice", policyPath + "/stats"), "$"))
                .containsEntry("requestsInWindow", 2)
                .containsEntry("tokensRemaining", 0);
        assertThat(readJsonObject(sendGet("bob", policyPath + "/stats"), "$")).containsEntry("requestsInWindow", 0);
    }

    @Test
    void checkAndStatsReadSameBucketsAsRequests() {
        String policyPath = createPolicy("orders", 4, "'userId': 'alice'");
        app.getHttpClient().get("/orders/1", buildAuthHeaders("alice"));
        countAllowedRequests(ANONYMOUS, "GET", "/orders");
        assertThat(postCheck("alice", "{'resource': '/orders?page=2', 'action': 'GET'}"))
                .containsEntry("remaining", 3);
        assertThat(postCheck(ANONYMOUS, "{'resource': '/orders'}")).containsEntry("allowed", false);
        assertThat(readJsonObject(sendGet("admin", policyPath + "/stats"), "$"))
                .containsEntry("requestsInWindow", 1)
                .containsEntry("tokensRemaining", 3);
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(3);
    }

    @Test
    void globalLimitAppliesPerCallerAcrossPaths() {
        assertThat(sendGet("alice", "/global").status()).isEqualTo(404);
        sendApiRequest("admin", "PUT", "/global", "{'limit': 3, 'windowSeconds': 60, 'actions': ['GET']}");
        assertThat(readJsonObject(sendGet("alice", "/global"), "$"))
                .containsKeys("createdAt", "updatedAt")
                .hasSize(5)
                .containsAllEntriesOf(Map.of("limit", 3, "windowSeconds", 60, "actions", List.of("GET")));
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(2);
        assertThat(countAllowedRequests("alice", "GET", "/other")).isEqualTo(1);
        assertThat(countAllowedRequests("alice", "POST", "/other")).isEqualTo(12);
        assertThat(countAllowedRequests("bob", "GET", "/other")).isEqualTo(3);
        assertThat(sendApiRequest("admin", "DELETE", "/global", null).status()).isEqualTo(200);
        assertThat(countAllowedRequests("alice", "GET", "/other")).isEqualTo(12);
        assertThat(sendApiRequest("admin", "DELETE", "/global", null).status()).isEqualTo(404);
    }

    @Test
    void runtimeLimitsDoNotApplyToManagementEndpoints() {
        createPolicy("/**", 0, "");
        createPolicy("/**", 0, "'keyType': 'ip', 'actions': ['GET']");
        createPolicy("global", 0, "");
        assertThat(countAllowedRequests("admin", "GET", "/other")).isZero();
        assertThat(sendGet("admin", "").status()).isEqualTo(200);
        assertThat(app.getHttpClient().get("/actuator/ratelimits").status()).isEqualTo(200);
        assertThat(postCheck("admin", "{'resource': '/actuator/ratelimits'}")).containsEntry("allowed", true);
    }

    @Test
    void actuatorIsReadOnlyByDefault() {
        assertThat(app.getHttpClient().get("/actuator/ratelimits/orders").body())
                .contains("\"limit\":2");
        assertThat(countAllowedRequests("admin", "GET", "/orders")).isEqualTo(2);
        app.getHttpClient()
                .sendRequest("POST", "/actuator/ratelimits/orders", "{\"limit\": 9}", buildAuthHeaders("admin"));
        app.getHttpClient()
                .sendRequest(
                        "DELETE", "/actuator/ratelimits/orders/bucket?key=user:admin", null, buildAuthHeaders("admin"));
        assertThat(countAllowedRequests("admin", "GET", "/orders")).isZero();
    }
}

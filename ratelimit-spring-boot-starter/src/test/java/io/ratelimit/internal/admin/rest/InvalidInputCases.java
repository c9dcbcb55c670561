package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Policy;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests that invalid input produces an error that names the invalid field, and changes no policy. */
abstract class InvalidInputCases extends PolicyCases {
    List<Policy> getStoredPolicies() {
        return app.getBean(PolicyService.class)
                .getRegistry()
                .streamPoliciesAfter("")
                .toList();
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
    limit         | -1
    limit         | 1.5
    limit         | 1e400
    limit         | 99999999999999999999
    limit         | 1000000000000000
    limit         | null
    limit         | [1]
    limit         | '#{1+1}'
    windowSeconds | 0
    windowSeconds | 315360001
    windowSeconds | '${server.port}'
    resource      | ''
    resource      | {}
    resource      | 'T(java.lang.Math).random()'
    resource      | 'x; DROP TABLE y'
    resource      | '/a/{b'
    resource      | '/a/**/b'
    resource      | '/a/{b:.*}'
    resource      | '/#{1+1}'
    resource      | '/a\\u0000'
    resource      | '/LONG'
    resource      | 'LONG'
    resource      | 'Management_Api.policies'
    userId        | ' '
    userId        | 'a\\nb'
    userId        | '\\ud800'
    userId        | 'LONG'
    userid        | 'alice'
    key           | '#p0'
    keyType       | 'header:a\\u0027)+ip'
    keyType       | 'user'
    algorithm     | 'leaky'
    actions       | []
    actions       | ['FETCH']
    actions       | [null]
    burst         | 0
    mode          | 'loud'
    ttl           | 60
    ttl           | '99999999999999999d'
    expiresAt     | '2020-01-01T00:00:00Z'
    expiresAt     | '+99999-01-01T00:00:00Z'
    bucketId      | 'alice'
    tier          | 'pro'
    """)
    void invalidPolicyFieldIsNamedInError(String field, String value) {
        Map<String, String> fields = new HashMap<>(Map.of("resource", "'new'", "limit", "1", "windowSeconds", "60"));
        fields.put(field, value.replace("LONG", "x".repeat(201)));
        String body = fields.entrySet().stream()
                .map(entry -> "'" + entry.getKey() + "':" + entry.getValue())
                .collect(Collectors.joining(",", "{", "}"));
        assertErrorField(sendApiRequest("admin", "POST", "", body), 400, field);
        assertThat(getStoredPolicies()).isEmpty();
    }

    @Test
    void invalidBodyLeavesPolicyUnchanged() {
        String policyPath = createPolicy("orders", 3, "");
        List<Policy> policiesBefore = getStoredPolicies();
        for (String body : List.of(
                "", "{", "[]", "null", "{} {}", "{'a':1,'a':2}", "[".repeat(9000), "{'a':" + "9".repeat(5000) + "}")) {
            assertErrorField(sendApiRequest("admin", "PUT", policyPath, body), 400, "body");
            assertErrorField(sendApiRequest("admin", "PUT", "/global", body), 400, "body");
            assertErrorField(sendApiRequest(ANONYMOUS, "POST", "/check", body), 400, "body");
        }
        assertErrorField(sendApiRequest("admin", "PUT", policyPath, " ".repeat(20_000) + "{}"), 413, "body");
        assertErrorField(
                sendApiRequest(
                        "admin", "PUT", policyPath, buildPolicyJson("orders", 9, ""), "Content-Type", "text/plain"),
                400,
                "Content-Type");
        assertErrorField(
                sendApiRequest(
                        "admin",
                        "PUT",
                        policyPath,
                        buildPolicyJson("orders", 9, ""),
                        "X-Idempotency-Key",
                        "k".repeat(201)),
                400,
                "X-Idempotency-Key");
        assertErrorField(
                sendApiRequest("admin", "PUT", policyPath, buildPolicyJson("login", 9, "'userId': 'alice'")),
                400,
                "userId");
        assertErrorField(
                sendApiRequest("admin", "PUT", policyPath, buildPolicyJson("orders", 9, "'keyType': 'ip'")),
                400,
                "keyType");
        assertErrorField(
                sendApiRequest("admin", "PUT", "/global", "{'limit': 1, 'windowSeconds': 1, 'userId': 'a'}"),
                400,
                "userId");
        assertThat(getStoredPolicies()).isEqualTo(policiesBefore);
    }

    @Test
    void invalidQueryOrUnknownIdIsNamedInError() {
        assertErrorField(sendGet("admin", "?cursor=1%27--"), 400, "cursor");
        assertErrorField(sendGet("admin", "?limit=0"), 400, "limit");
        assertErrorField(sendGet("admin", "?limit=101"), 400, "limit");
        assertErrorField(sendGet("admin", "/" + UUID.randomUUID() + "/stats"), 404, "id");
        assertErrorField(sendApiRequest("admin", "PUT", "/unknown", buildPolicyJson("orders", 1, "")), 404, "id");
        assertErrorField(sendApiRequest("admin", "POST", "/check", "{'resource': 'unknown'}"), 404, "resource");
        assertErrorField(sendApiRequest("admin", "POST", "/check", "{'resource': '/%zz'}"), 400, "resource");
        assertErrorField(
                sendApiRequest("admin", "POST", "/check", "{'resource': 'login', 'userId': 'bob'}"), 400, "resource");
        assertErrorField(
                sendApiRequest("admin", "POST", "/check", "{'resource': 'orders', 'action': 'x'}"), 400, "action");
        assertErrorField(
                sendApiRequest("admin", "POST", "/check", "{'resource': 'orders', 'consume': 2}"), 400, "consume");
    }

    @ParameterizedTest
    @ValueSource(strings = {"#{1+1}", "${server.port}", "@clock.now()", "1; DROP TABLE x --"})
    void userIdIsTreatedAsLiteralText(String userId) {
        String policyPath = createPolicy("orders", 7, "'userId': '" + userId + "'");
        assertThat(readJsonObject(sendGet("admin", policyPath), "$")).containsEntry("userId", userId);
        assertThat(postCheck("service", "{'resource': 'orders', 'userId': '" + userId + "'}"))
                .containsEntry("limit", 7);
    }
}

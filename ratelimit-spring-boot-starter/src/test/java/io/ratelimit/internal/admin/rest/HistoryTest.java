package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.TestHttpClient.Reply;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Tests the change history, the undo operation and the policy search. */
class HistoryTest extends ApiCases {
    @Override
    List<String> getProperties() {
        return List.of(
                "management.endpoint.ratelimits.access=unrestricted",
                "ratelimit.limits.orders.paths=/orders",
                "ratelimit.limits.orders.key=caller",
                "ratelimit.limits.orders.limit=2",
                "ratelimit.limits.orders.window=1h");
    }

    private Map<String, Object> getChange(int historyIndex) {
        return readJsonObject(sendGet("admin", "/history"), "$.items[" + historyIndex + "]");
    }

    /**
     * Blocks a user with an actuator override, and returns the override's path. Unlike a policy that is created through
     * the management API, the override depends on the policy that defines the limit.
     */
    private String createBlockOverride() {
        return "/"
                + readJsonObject(
                                app.getHttpClient()
                                        .sendRequest(
                                                "POST",
                                                "/actuator/ratelimits/reports",
                                                "{\"key\": \"user:bob\", \"limit\": 0}"),
                                "$")
                        .get("id");
    }

    private Reply undoChange(Map<String, Object> change) {
        return sendApiRequest("admin2", "POST", "/history/" + change.get("id") + "/undo", "{'reason': 'a slip'}");
    }

    @Test
    void historyRecordsActorChangeAndReasonAndUndoesInReverseOrder() {
        String policyPath = createPolicy("orders", 3, "'userId': 'alice', 'reason': 'ticket <7>'");
        Map<String, Object> createChange = getChange(0);
        sendApiRequest("admin", "PUT", policyPath, buildPolicyJson("orders", 5, "'userId': 'alice'"));
        Map<String, Object> updateChange = getChange(0);
        sendApiRequest("admin", "DELETE", policyPath, null);

        Reply historyReply = sendGet("admin", "/history?resource=orders&limit=3");
        assertThat(readJsonList(historyReply, "$.items[*].before[*].limit")).containsExactly(5, 3);
        assertThat(readJsonList(historyReply, "$.items[*].after[*].limit")).containsExactly(5, 3);
        assertThat(readJsonList(historyReply, "$.items[*].canUndo")).containsExactly(true, false, false);
        assertThat(createChange).containsEntry("by", "admin").containsEntry("reason", "ticket <7>");
        assertErrorField(undoChange(updateChange), 409, "change");

        assertThat(undoChange(getChange(0)).status()).isEqualTo(200);
        assertThat(readJsonObject(sendGet("alice", policyPath), "$")).containsEntry("limit", 5);
        assertThat(getChange(0)).containsEntry("by", "admin2").containsEntry("reason", "a slip");
        undoChange(updateChange);
        assertThat(countAllowedRequests("alice", "GET", "/orders")).isEqualTo(3);
        undoChange(createChange);
        assertThat(sendGet("admin", policyPath).status()).isEqualTo(404);
        assertErrorField(undoChange(createChange), 409, "change");
    }

    @Test
    void undoRestoresDeletedRuntimeLimit() {
        sendApiRequest("admin", "DELETE", createPolicy("/reports/**", 1, ""), null);
        undoChange(getChange(0));
        assertThat(countAllowedRequests("bob", "GET", "/reports/1")).isOne();
    }

    @Test
    void rejectsUndoThatConflictsWithOtherPolicies() {
        String policyPath = createPolicy("reports", 1, "");
        Map<String, Object> createChange = getChange(0);
        String overridePath = createBlockOverride();
        assertErrorField(undoChange(createChange), 409, "change");

        sendApiRequest("admin", "DELETE", overridePath, null);
        Map<String, Object> deleteChange = getChange(0);
        createBlockOverride();
        assertThat(getChange(1)).containsEntry("id", deleteChange.get("id")).containsEntry("canUndo", false);
        sendApiRequest("admin", "DELETE", policyPath, null);
        assertThat(undoChange(deleteChange).body()).contains("no longer exists");
    }

    @Test
    void historyRequiresAdminAndValidatesChangeIdAndReason() {
        createPolicy("orders", 3, "");
        assertThat(sendGet("alice", "/history").status()).isEqualTo(403);
        assertThat(sendApiRequest("alice", "POST", "/history/" + getChange(0).get("id") + "/undo", "{}")
                        .status())
                .isEqualTo(403);
        assertErrorField(undoChange(Map.of("id", "999999")), 404, "change");
        assertErrorField(undoChange(Map.of("id", "latest")), 404, "change");
        assertErrorField(
                sendApiRequest(
                        "admin", "POST", "", buildPolicyJson("other", 1, "'reason': '" + "x".repeat(1000) + "'")),
                400,
                "reason");
    }

    @Test
    void filtersPoliciesByResourceAndUser() {
        createPolicy("orders", 3, "");
        createPolicy("orders", 4, "'userId': 'alice'");
        createPolicy("/reports/**", 5, "'userId': 'alice'");
        createPolicy("orders", 6, "'userId': 'bob'");
        assertThat(readJsonList(sendGet("admin", "?resource=orders"), "$.items[*].limit"))
                .containsExactlyInAnyOrder(3, 4, 6);
        assertThat(readJsonList(sendGet("admin", "?userId=alice"), "$.items[*].limit"))
                .containsExactlyInAnyOrder(4, 5);
        assertThat(readJsonList(sendGet("admin", "?userId=alice&resource=/reports/**"), "$.items[*].limit"))
                .containsExactly(5);
        assertThat(readJsonList(sendGet("bob", "?userId=alice"), "$.items")).isEmpty();
    }

    @Test
    void responseFlagsWriteThatCreatesNewLimit() {
        assertThat(readJsonObject(sendApiRequest("admin", "POST", "", buildPolicyJson("ordres", 3, "")), "$"))
                .containsEntry("newLimit", true)
                .hasEntrySatisfying("note", note -> assertThat(note.toString()).contains("new limit, 'ordres'"));
        assertThat(readJsonObject(
                        sendApiRequest("admin", "POST", "", buildPolicyJson("ordres", 3, "'userId': 'bob'")), "$"))
                .doesNotContainKey("newLimit");
        assertThat(readJsonObject(sendApiRequest("admin", "POST", "", buildPolicyJson("orders", 3, "")), "$"))
                .doesNotContainKey("newLimit");
    }

    @Test
    void historyListsABucketResetInTheDocumentedSchema() {
        assertThat(app.getHttpClient()
                        .sendRequest("DELETE", "/actuator/ratelimits/orders/bucket?key=user:bob", null)
                        .status())
                .isEqualTo(200);
        assertThat(getChange(0)).containsKey("reset").containsEntry("canUndo", false);
    }

    @Test
    void listChangesDoNotFillPageOfPolicyChanges() {
        createPolicy("orders", 3, "'userId': 'alice'");
        app.getHttpClient().sendRequest("POST", "/actuator/ratelimits/_denylist", "{\"entry\": \"203.0.113.7\"}");
        assertThat(app.getHttpClient().get("/actuator/ratelimits/_denylist").body())
                .contains("203.0.113.7");

        assertThat(readJsonObject(sendGet("admin", "/history?limit=1"), "$.items[0]"))
                .containsEntry("resource", "orders");
        app.getHttpClient().sendRequest("DELETE", "/actuator/ratelimits/_denylist?entry=203.0.113.7", null);
    }
}

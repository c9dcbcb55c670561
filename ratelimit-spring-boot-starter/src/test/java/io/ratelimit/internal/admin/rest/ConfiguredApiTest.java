package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.adapter.http.TestApp;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Tests the management API with a declared global limit, a custom admin role, and problem details enabled. */
class ConfiguredApiTest extends ApiCases {
    @Override
    List<String> getProperties() {
        return Stream.of(
                        "limits.global.paths=/**",
                        "limits.global.methods=GET",
                        "limits.global.key=caller",
                        "limits.global.limit=2",
                        "limits.global.window=1h",
                        "limits.management-api-check.limit=1",
                        "api.admin-role=OPS",
                        "error-format=problem")
                .map("ratelimit."::concat)
                .toList();
    }

    @Test
    void declaredGlobalLimitIsRestoredWhenOverrideIsDeleted() {
        Map<String, Object> declaredLimit = Map.of(
                "limit",
                2,
                "windowSeconds",
                3600,
                "actions",
                List.of("GET"),
                "createdAt",
                TestApp.START_TIME.toString(),
                "updatedAt",
                TestApp.START_TIME.toString());
        assertThat(countAllowedRequests("ops", "GET", "/a")).isEqualTo(2);
        assertThat(readJsonObject(sendGet("ops", "/global"), "$")).isEqualTo(declaredLimit);
        String raisedLimitBody = "{'limit': 5, 'windowSeconds': 3600}";
        assertThat(sendApiRequest("admin", "PUT", "/global", raisedLimitBody).status())
                .isEqualTo(403);
        sendApiRequest("ops", "PUT", "/global", raisedLimitBody);
        assertThat(readJsonObject(sendGet("ops", "/global"), "$"))
                .containsEntry("limit", 5)
                .containsEntry("actions", List.of("GET"));
        assertThat(countAllowedRequests("ops", "GET", "/b")).isEqualTo(3);
        assertThat(sendApiRequest("ops", "DELETE", "/global", null).status()).isEqualTo(200);
        assertThat(readJsonObject(sendGet("ops", "/global"), "$")).isEqualTo(declaredLimit);
    }

    @Test
    void managementApiLimitsAreConfigurable() {
        assertThat(postCheck("alice", "{}")).containsEntry("status", 400).containsEntry("field", "resource");
        assertThat(postCheck("alice", "{}")).containsEntry("status", 429);
    }
}

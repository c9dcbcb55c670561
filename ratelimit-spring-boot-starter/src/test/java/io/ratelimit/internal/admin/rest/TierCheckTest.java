package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Tests that {@code /check} resolves the same tier for a user as that user's own requests do. */
class TierCheckTest extends ApiCases {
    @Override
    List<String> getProperties() {
        List<String> properties = new ArrayList<>();
        Map.of("by-name", "user == 'alice' ? 'pro' : ''", "by-role", "hasRole('ALICE') ? 'pro' : ''")
                .forEach((limitName, tierExpression) -> Stream.of(
                                "paths=/" + limitName,
                                "key=caller",
                                "limit=2",
                                "window=1h",
                                "tiers.pro=9",
                                "tier=" + tierExpression)
                        .forEach(attribute -> properties.add("ratelimit.limits." + limitName + "." + attribute)));
        return properties;
    }

    @Test
    void usernameBasedTierIsEvaluatedForAnyUser() {
        assertThat(postCheck("service", "{'resource': 'by-name', 'userId': 'alice', 'consume': true}"))
                .containsEntry("limit", 9)
                .containsEntry("remaining", 8);
        assertThat(countAllowedRequests("alice", "GET", "/by-name")).isEqualTo(8);
    }

    @Test
    void roleBasedTierIsEvaluatedOnlyForAuthenticatedCaller() {
        assertThat(postCheck("alice", "{'resource': 'by-role'}")).containsEntry("limit", 9);
        String bodyTemplate = "{'resource': 'by-role', 'userId': 'alice', 'consume': true%s}";
        assertThat(sendApiRequest("service", "POST", "/check", bodyTemplate.formatted(""))
                        .status())
                .isEqualTo(400);
        assertThat(postCheck("service", bodyTemplate.formatted(", 'tier': 'pro'")))
                .containsEntry("remaining", 8);
    }
}

package io.ratelimit.internal.admin.rest;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests that a check through the management API applies the allowlist and the denylist to its user. */
class ListedUserCheckTest extends ApiCases {
    @Override
    List<String> getProperties() {
        return List.of(
                "ratelimit.allowlist=user:monitor",
                "ratelimit.denylist=user:mallory",
                "ratelimit.limits.orders.paths=/orders",
                "ratelimit.limits.orders.key=caller",
                "ratelimit.limits.orders.limit=1",
                "ratelimit.limits.orders.window=1h");
    }

    @ParameterizedTest
    @CsvSource({"alice, true, false", "monitor, true, true", "mallory, false, false"})
    void checkAppliesListsToItsUser(String user, boolean firstAllowed, boolean secondAllowed) {
        String body = "{'resource': 'orders', 'userId': '" + user + "', 'consume': true}";

        assertThat(List.of(
                        postCheck("admin", body).get("allowed"),
                        postCheck("admin", body).get("allowed")))
                .containsExactly(firstAllowed, secondAllowed);
    }
}

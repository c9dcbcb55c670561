package io.ratelimit.internal.store.jdbc;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.policy.PolicyService;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Tests two applications that share one database and each define a limit named {@code api}. */
class SharedDatabaseTest {
    private final TestDatabase database = TestDatabase.create("h2");

    private TestApp startApplication(String name, String... properties) {
        return Server.TOMCAT.start(
                List.of(),
                database.toProperties(),
                ActuatorClient.PROPERTIES,
                "spring.application.name=" + name,
                "ratelimit.limits.api.limit=100",
                "ratelimit.limits.api.window=1h",
                String.join("\n", properties));
    }

    private static long readLimit(TestApp app) {
        app.getBean(PolicyService.class).refreshPolicies();
        return app.createRequest("api", "acme").peek().limit();
    }

    @Test
    void policiesAndHistoryAreScopedByKeyPrefix() {
        try (TestApp shop = startApplication("shop");
                TestApp billing = startApplication("billing")) {
            ActuatorClient.of(shop).post("api", "{'limit': 0}");

            assertThat(readLimit(billing)).isEqualTo(100);
            assertThat(ActuatorClient.of(billing).<List<?>>readJsonValue("_history", "$.changes"))
                    .isEmpty();
            assertThat(ActuatorClient.of(billing)
                            .post("api/undo", "{'change': '1'}")
                            .status())
                    .isEqualTo(404);
            assertThat(ActuatorClient.of(billing).delete("api/override").status())
                    .isEqualTo(404);

            ActuatorClient.of(billing).post("api", "{'limit': 7}");

            assertThat(readLimit(shop)).isZero();
            assertThat(ActuatorClient.of(shop).<List<?>>readJsonValue("_history", "$.changes[*].after[0].limit"))
                    .isEqualTo(List.of(0));
            try (TestApp secondShop = startApplication("shop")) {
                assertThat(readLimit(secondShop)).isZero();
            }
        }
    }

    @Test
    void startupIgnoresKeySecretOfAnotherApplication() {
        try (TestApp shop = startApplication("shop", "ratelimit.key-secret=first")) {
            ActuatorClient.of(shop).post("api", "{'limit': 0, 'key': 'acme'}");
        }
        try (TestApp billing = startApplication("billing", "ratelimit.key-secret=second")) {
            assertThat(readLimit(billing)).isEqualTo(100);
        }
    }

    @Test
    void aRowWithoutKeyPrefixAppliesToEveryApplicationUntilItIsDeleted() {
        try (TestApp shop = startApplication("shop");
                TestApp billing = startApplication("billing")) {
            database.createTemplate()
                    .update("INSERT INTO ratelimit_policy VALUES (1, 'stored', 'POLICY', 1, ?, TRUE)", """
                    {"id":"stored","resource":"api","limitName":"api","limit":5,"createdAt":"2027-01-01T00:00:00Z",\
                    "updatedAt":"2027-01-01T00:00:00Z","updatedBy":"admin"}""");
            database.createTemplate().update("UPDATE ratelimit_head SET revision = 1");
            assertThat(List.of(readLimit(shop), readLimit(billing))).containsExactly(5L, 5L);

            ActuatorClient.of(shop).post("api", "{'limit': 9}");
            ActuatorClient.of(shop).post("api", "{'limit': 0}");
            assertThat(List.of(readLimit(shop), readLimit(billing))).containsExactly(0L, 5L);

            ActuatorClient.of(billing).delete("api/override");
            assertThat(List.of(readLimit(shop), readLimit(billing))).containsExactly(0L, 100L);
        }
    }
}

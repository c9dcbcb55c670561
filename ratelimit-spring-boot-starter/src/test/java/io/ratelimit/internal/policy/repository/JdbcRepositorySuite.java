package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimiter;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.telemetry.events.RejectionHistory;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.springframework.test.util.ReflectionTestUtils;

/** The repository tests that must pass on every SQL database. */
abstract class JdbcRepositorySuite extends SharedRepositorySuite<JdbcBackend> {
    @Override
    void storeFirstFormat() {
        backend.runScript("classpath:stored/policies.sql");
    }

    private List<String> queryColumn(String query) {
        return backend.jdbcClient.sql(query).query(String.class).list();
    }

    @Test
    void policiesPersistAfterAllInstancesAndRedisRestart() {
        try (RedisBackend redisBackend = new RedisBackend()) {
            String[] redisProperties = redisBackend.getProperties().toArray(String[]::new);
            backend.startInstance(redisProperties).createPolicy("api", 7);

            backend.stopInstances();
            redisBackend.endOutage();

            assertThat(backend.startInstance(redisProperties).getEffectiveLimit("api", "anyone"))
                    .isEqualTo(7);
            backend.stopInstances();
        }
    }

    @Test
    void everyChangeIsCommittedWhenAutoCommitIsDisabled() {
        PolicyTestInstance app = backend.startInstance("spring.datasource.hikari.auto-commit=false");
        app.overrideField("api", "limit", 5);
        app.getPolicyService()
                .deletePolicy(
                        Actor.of("carol", CallContext.NONE, null),
                        app.overrideField("api", "limit", 6).getId());
        backend.clock.advanceTime(Duration.ofDays(31));

        assertThat(app.refreshAndListPolicies()).isEmpty();
        assertThat(
                        queryColumn(
                                "SELECT kind FROM ratelimit_policy WHERE NOT is_current AND id NOT LIKE 'change-%' ORDER BY revision"))
                .containsExactly("POLICY", "POLICY", "DELETED");
        assertThat(queryColumn("SELECT body FROM ratelimit_policy WHERE id NOT LIKE 'change-%' ORDER BY revision"))
                .satisfiesExactly(
                        body -> assertThat(body).contains("\"limit\":5"),
                        body -> assertThat(body).contains("\"limit\":6"),
                        body -> assertThat(body).contains("\"deletedBy\":\"carol\""));
    }

    @Test
    void purgesDeletedPolicyAfter180DaysAndKeepsActivePolicyRows() {
        PolicyTestInstance app = backend.startInstance();
        app.overrideField("api", "limit", 5);
        String activePolicyId = app.overrideField("api", "limit", 6).getId();
        String deletedPolicyId = app.getPolicyService()
                .deletePolicy(
                        PolicyTestInstance.ADMIN, app.createPolicy("gone", 1).getId())
                .getId();
        String query = "SELECT id FROM ratelimit_policy ORDER BY revision";

        backend.clock.advanceTime(Duration.ofDays(179));
        app.refreshAndListPolicies();
        assertThat(queryColumn(query))
                .containsSubsequence(activePolicyId, activePolicyId, deletedPolicyId, deletedPolicyId);
        backend.clock.advanceTime(Duration.ofDays(2));
        await().untilAsserted(() -> {
            assertThat(app.refreshAndListPolicies()).hasSize(1);
            assertThat(queryColumn(query)).containsExactly(activePolicyId, activePolicyId);
        });
        assertThat(backend.startInstance().getEffectiveLimit("api", "anyone")).isEqualTo(6);
    }

    @Test
    void startupFailsOnMissingTablesOrUnknownSchemaVersion() {
        assertThatThrownBy(() -> backend.startInstance("ratelimit.jdbc.initialize-schema=never"))
                .hasMessageContainingAll("tables are missing", "initialize-schema=always");

        backend.createTables();
        assertThat(backend.startInstance("ratelimit.jdbc.initialize-schema=never")
                        .getPolicyService()
                        .getStatus()
                        .reachable())
                .isTrue();

        backend.jdbcClient.sql("UPDATE ratelimit_head SET schema_version = 2").update();
        assertThatThrownBy(backend::startInstance).hasMessageContainingAll("schema_version", "supports version 1");
    }

    @Test
    void rejectionsAreStoredOnceUntilRetentionExpires() {
        PolicyTestInstance app = backend.startInstance(
                "ratelimit.jdbc.refusal-history=true", "spring.datasource.hikari.auto-commit=false");
        RejectionHistory history = app.getBean(RejectionHistory.class);
        String query =
                "SELECT CONCAT(limit_name, ' ', bucket_id, ' ', calls) FROM ratelimit_refusal ORDER BY refused_at";
        IntStream.range(0, 3)
                .forEach(callIndex -> app.getBean(RateLimiter.class).tryAcquire("api", "alice"));
        await().until(() -> !queryColumn(query).isEmpty());
        RateLimitEvent retriedEvent = new RateLimitEvent(
                UUID.randomUUID(),
                RateLimitEvent.Type.EXCEEDED,
                Contexts.START_TIME.plusSeconds(1),
                "sms",
                null,
                "id",
                "x".repeat(2000),
                1,
                0,
                40,
                true,
                0,
                0);
        history.onEvent(retriedEvent);
        history.onEvent(retriedEvent);

        backend.clock.advanceTime(Duration.ofDays(90));
        ReflectionTestUtils.invokeMethod(history, "purgeExpiredRejections");
        assertThat(queryColumn(query))
                .containsExactly(
                        "api " + app.getBean(LimitRegistry.class).computeBucketId("api", "alice") + " 1", "sms id 40");

        backend.clock.advanceTime(Duration.ofSeconds(1));
        ReflectionTestUtils.invokeMethod(history, "purgeExpiredRejections");
        assertThat(queryColumn(query)).containsExactly("sms id 40");
    }
}

package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.Postgres;
import java.time.Duration;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("server")
class PostgresRepositoryTest extends JdbcRepositorySuite {
    @Override
    JdbcBackend createBackend() {
        Postgres postgres = new Postgres();
        return new JdbcBackend(postgres.getUrl(), Postgres.USER, Postgres.PASSWORD) {
            @Override
            void startOutage() {
                postgres.rejectConnections();
            }

            @Override
            void endOutage() {
                postgres.allowConnections();
            }
        };
    }

    @Test
    void createsNoTablesByDefault() {
        assertThatThrownBy(() -> backend.startInstance("ratelimit.jdbc.initialize-schema=embedded"))
                .hasMessageContaining("tables are missing");
    }

    @Test
    void instanceStartsDuringDatabaseOutageAndSyncsAfterRecovery() {
        backend.startInstance().createPolicy("api", 7);
        backend.stopInstances();
        backend.startOutage();

        PolicyTestInstance app = backend.startInstance("ratelimit.jdbc.initialize-schema=never");
        assertThat(app.getEffectiveLimit("api", "anyone")).isEqualTo(2);

        backend.endOutage();
        await().atMost(Duration.ofSeconds(30)).until(() -> app.getEffectiveLimit("api", "anyone") == 7);
    }
}

package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.internal.policy.model.ManagementException;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.UUID;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("slow")
class H2RepositoryTest extends JdbcRepositorySuite {
    @Override
    JdbcBackend createBackend() {
        return new JdbcBackend("jdbc:h2:mem:" + UUID.randomUUID() + ";DB_CLOSE_DELAY=-1", "sa", "") {
            @Override
            void startOutage() {
                jdbcClient.sql("ALTER TABLE ratelimit_head RENAME TO away").update();
            }

            @Override
            void endOutage() {
                jdbcClient.sql("ALTER TABLE away RENAME TO ratelimit_head").update();
            }
        };
    }

    @Test
    void createsTablesInEmbeddedDatabaseByDefault() {
        backend.startInstance("ratelimit.jdbc.initialize-schema=embedded").createPolicy("api", 7);

        assertThat(readAllEntries(backend.openRepository()))
                .extracting(Entry::kind)
                .containsOnlyOnce(Entry.Kind.POLICY);
    }

    @Test
    void writeTimesOutBeforePoolConnectionTimeout() throws SQLException {
        PolicyTestInstance app = backend.startInstance(
                "spring.datasource.hikari.maximum-pool-size=1", "spring.datasource.hikari.connection-timeout=600000");

        try (Connection onlyConnection = app.getBean(DataSource.class).getConnection()) {
            assertThat(onlyConnection.isClosed()).isFalse();
            assertThatThrownBy(() -> app.createPolicy("api", 7)).isInstanceOf(ManagementException.class);
            assertThat(app.getPolicyService().getStatus().reachable()).isFalse();
        }

        await().until(() -> app.refreshAndListPolicies().isEmpty()
                && app.getPolicyService().getStatus().reachable());
    }
}

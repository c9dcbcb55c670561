package io.ratelimit.internal.policy.repository;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.FaultInjectingProxy;
import io.ratelimit.internal.policy.model.ManagementException;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Tests the policy repository on PostgreSQL when the database connections stop responding. */
@Timeout(120)
@Tag("server")
class HungDatabaseTest {
    private static final Duration TIMEOUT = Duration.ofSeconds(40);

    private JdbcBackend backend;
    private FaultInjectingProxy proxy;
    private PolicyTestInstance app;

    @BeforeEach
    void startInstanceBehindProxy() throws IOException {
        backend = new PostgresRepositoryTest().createBackend();
        URI databaseUri = URI.create(backend.dataSource.getJdbcUrl().substring("jdbc:".length()));
        proxy = new FaultInjectingProxy(databaseUri.getPort());
        app = backend.startInstance(
                "spring.datasource.url=jdbc:postgresql://127.0.0.1:" + proxy.getPort() + databaseUri.getPath()
                        + "?prepareThreshold=0",
                "spring.datasource.hikari.maximum-pool-size=3",
                "ratelimit.jdbc.refusal-history=true");
    }

    @AfterEach
    void closeProxyAndBackend() throws IOException {
        if (proxy != null) {
            proxy.close();
            backend.close();
        }
    }

    @Test
    void policySyncResumesAfterAllPooledConnectionsHang() {
        PolicyTestInstance otherApp = backend.startInstance();
        proxy.blackholeConnections(3, "FROM ratelimit_head");
        await().atMost(TIMEOUT).until(() -> proxy.countSilentConnections() == 3);

        otherApp.createPolicy("api", 7);

        await().atMost(TIMEOUT)
                .until(() -> app.getEffectiveLimit("api", "anyone") == 7 && proxy.countOpenSilentConnections() == 0);
        assertThat(app.getPolicyService().getStatus().reachable()).isTrue();
    }

    @Test
    void hungWriteDoesNotBlockOtherWriters() {
        PolicyTestInstance otherApp = backend.startInstance();
        proxy.blackholeConnections(1, "INSERT INTO ratelimit_policy");

        assertThatThrownBy(() -> app.createPolicy("api", 5)).isInstanceOf(ManagementException.class);

        await().atMost(TIMEOUT).ignoreExceptions().until(() -> otherApp.overrideField("api", "limit", 7) != null);
        await().atMost(TIMEOUT).until(() -> app.getEffectiveLimit("api", "anyone") == 7);
    }

    @Test
    void rejectionIsStoredWhenFirstInsertHangs() {
        proxy.blackholeConnections(1, "INSERT INTO ratelimit_refusal");

        IntStream.range(0, 3)
                .forEach(callIndex -> app.getBean(RateLimiter.class).tryAcquire("api", "alice"));

        await().atMost(TIMEOUT)
                .until(() -> proxy.countOpenSilentConnections() == 0
                        && backend.jdbcClient
                                        .sql("SELECT id FROM ratelimit_refusal")
                                        .query()
                                        .listOfRows()
                                        .size()
                                == 1);
        assertThat(proxy.countSilentConnections()).isOne();
    }
}

package io.ratelimit.internal.store.jdbc;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.Postgres;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.store.BucketStore;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.StatementCallback;
import org.springframework.transaction.support.TransactionTemplate;

/** Tests that the limiter changes no connection setting that is visible to the application. */
@Tag("server")
class ApplicationConnectionsTest {
    private static final String LIMITS = """
            ratelimit.limits.api.limit=1000
            ratelimit.limits.api.window=month
            ratelimit.jdbc.refusal-history=true
            """;
    private static final Map<String, String> SETTINGS_QUERIES = Map.of(
            "postgres", "SELECT name, setting FROM pg_settings ORDER BY name",
            "mariadb", "SHOW SESSION VARIABLES WHERE Variable_name REGEXP 'timeout|isolation|autocommit|read_only'",
            "h2",
                    "SELECT SETTING_NAME, SETTING_VALUE FROM INFORMATION_SCHEMA.SETTINGS WHERE SETTING_NAME LIKE '%TIMEOUT'");
    private static final String DBCP = """
            spring.datasource.type=org.apache.commons.dbcp2.BasicDataSource
            spring.datasource.dbcp2.max-total=2
            spring.datasource.dbcp2.test-on-borrow=false
            """;

    @Test
    void applicationTransactionsThroughPgBouncerStaySerializable() {
        Postgres postgres = new Postgres();
        postgres.setDefault("default_transaction_isolation", "serializable");
        try (TestApp app = TestApp.startWithoutServer(
                List.of(),
                TestDatabase.of(postgres.getPgBouncerUrl()).toProperties(),
                LIMITS,
                "ratelimit.on-store-failure=deny")) {
            List<String> isolationLevels = new ArrayList<>();
            for (int i = 0; i < 50; i++) {
                app.createRequest("api", "acme").tryAcquire();
                isolationLevels.add(app.getBean(TransactionTemplate.class)
                        .execute(_ -> app.getBean(JdbcTemplate.class)
                                .queryForObject("SHOW transaction_isolation", String.class)));
            }

            assertThat(isolationLevels).containsOnly("serializable");
            assertThat(app.createRequest("api", "acme").usage().used()).isEqualTo(50);
        }
    }

    @Test
    void h2DoesNotApplyLimiterQueryTimeoutToApplicationQueries() {
        try (TestApp app = TestApp.startWithoutServer(
                List.of(),
                TestDatabase.create("h2").toProperties(),
                LIMITS,
                "spring.datasource.hikari.maximum-pool-size=1")) {
            // H2 keeps the timeout in the session, and reports it for every new statement.
            StatementCallback<Integer> readTimeout = Statement::getQueryTimeout;

            assertThat(app.getBean(JdbcTemplate.class).execute(readTimeout)).isZero();
        }
    }

    @ParameterizedTest
    @CsvSource({"postgres, hikari", "postgres, dbcp", "mariadb, hikari", "mariadb, dbcp", "h2, hikari", "h2, dbcp"})
    void connectionSettingsAreUnchangedAfterChecksPolicyWritesSweepsAndAnOutage(String product, String poolType)
            throws SQLException {
        TestDatabase database = TestDatabase.create(product);
        Map<String, String> expectedSettings;
        try (Connection connection =
                DriverManager.getConnection(database.url(), database.user(), database.password())) {
            expectedSettings = readSettings(connection, product);
        }
        try (TestApp app = Server.TOMCAT.start(
                List.of(),
                database.toProperties(),
                LIMITS,
                ActuatorClient.PROPERTIES,
                poolType.equals("dbcp") ? DBCP : "")) {
            DataSource dataSource = app.getBean(DataSource.class);
            assertThat(ActuatorClient.of(app).post("api", "{'limit': 20}").status())
                    .isEqualTo(200);
            assertThat(app.countAllowed(25, "api", "acme")).isEqualTo(20);
            try (JdbcStore store = new JdbcStore(dataSource, Duration.ofSeconds(5))) {
                store.deleteExpiredRows();
            }
            JdbcTemplate adminTemplate = database.createTemplate();
            adminTemplate.execute("ALTER TABLE ratelimit_bucket RENAME TO unavailable");
            app.waitUntilStoreIsDown();
            app.countAllowed(3, "api", "globex");
            adminTemplate.execute("ALTER TABLE unavailable RENAME TO ratelimit_bucket");
            app.waitUntilStoreIsUp();
            // Stopping the store returns its connection to the pool, so both pooled connections can be checked.
            app.getBean(BucketStore.class).stop();

            try (Connection firstConnection = dataSource.getConnection();
                    Connection secondConnection = dataSource.getConnection()) {
                assertThat(readSettings(firstConnection, product)).isEqualTo(expectedSettings);
                assertThat(readSettings(secondConnection, product)).isEqualTo(expectedSettings);
            }
        }
    }

    @Test
    void globalLoginTimeoutIsUnchanged() {
        try (TestApp app = TestApp.startWithoutServer(
                List.of(),
                TestDatabase.create("h2").toProperties(),
                LIMITS,
                "spring.datasource.hikari.connection-timeout=17000")) {
            app.createRequest("api", "acme").tryAcquire();

            assertThat(DriverManager.getLoginTimeout()).isEqualTo(17);
        }
    }

    private static Map<String, String> readSettings(Connection connection, String product) throws SQLException {
        Map<String, String> settings = new TreeMap<>(Map.of(
                "autoCommit", String.valueOf(connection.getAutoCommit()),
                "isolation", String.valueOf(connection.getTransactionIsolation()),
                "networkTimeout", String.valueOf(connection.getNetworkTimeout())));
        try (Statement statement = connection.createStatement();
                ResultSet rows = statement.executeQuery(SETTINGS_QUERIES.get(product))) {
            settings.put("queryTimeout", String.valueOf(statement.getQueryTimeout()));
            while (rows.next()) {
                settings.put(rows.getString(1), rows.getString(2));
            }
        }
        return settings;
    }
}

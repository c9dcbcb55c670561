package io.ratelimit.internal.policy.repository;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.fixtures.MariaDb;
import io.ratelimit.internal.store.jdbc.Databases;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.simple.SimpleJdbcInsert;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;

@Tag("server")
class MariaDbRepositoryTest extends JdbcRepositorySuite {

    @Override
    JdbcBackend createBackend() {
        return new JdbcBackend(new MariaDb().getUrl(), MariaDb.USER, "") {
            @Override
            void startOutage() {
                jdbcClient.sql("RENAME TABLE ratelimit_head TO away").update();
            }

            @Override
            void endOutage() {
                jdbcClient.sql("RENAME TABLE away TO ratelimit_head").update();
            }
        };
    }

    /** Copies the fixture rows through H2 into the current tables, because no earlier release supported MySQL. */
    @Override
    void storeFirstFormat() {
        backend.createTables();
        try (HikariDataSource sourceDatabase = Databases.createH2Pool()) {
            new ResourceDatabasePopulator(new ClassPathResource("stored/policies.sql")).execute(sourceDatabase);
            backend.jdbcClient.sql("DELETE FROM ratelimit_head").update();
            for (String table : List.of("ratelimit_head", "ratelimit_policy")) {
                new JdbcTemplate(sourceDatabase)
                        .queryForList("SELECT * FROM " + table)
                        .forEach(new SimpleJdbcInsert(backend.dataSource).withTableName(table)::execute);
            }
        }
    }
}

package io.ratelimit.internal.policy.repository;

import com.zaxxer.hikari.HikariDataSource;
import io.ratelimit.internal.store.jdbc.SchemaInitialization;
import io.ratelimit.internal.store.jdbc.SchemaInitializer;
import java.util.List;
import org.springframework.core.io.DefaultResourceLoader;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

/** A repository backend on a database that initially has no tables. */
abstract class JdbcBackend extends RepositoryBackend.SharedBackend {
    final HikariDataSource dataSource = new HikariDataSource();
    final JdbcClient jdbcClient = JdbcClient.create(dataSource);
    private final Repository repository =
            new JdbcRepository(dataSource, "ratelimit:", new SchemaInitializer(SchemaInitialization.NEVER));

    JdbcBackend(String url, String user, String password) {
        dataSource.setJdbcUrl(url);
        dataSource.setUsername(user);
        dataSource.setPassword(password);
        dataSource.setMinimumIdle(1);
    }

    @Override
    List<String> getProperties() {
        return List.of(
                "spring.datasource.url=" + dataSource.getJdbcUrl(),
                "spring.datasource.username=" + dataSource.getUsername(),
                "spring.datasource.password=" + dataSource.getPassword(),
                "spring.datasource.hikari.minimum-idle=1",
                "spring.datasource.hikari.connection-timeout=1000",
                "ratelimit.repository=jdbc",
                "ratelimit.jdbc.initialize-schema=always");
    }

    void runScript(String scriptLocation) {
        new ResourceDatabasePopulator(new DefaultResourceLoader().getResource(scriptLocation)).execute(dataSource);
    }

    void createTables() {
        new JdbcTemplate(dataSource).execute(new SchemaInitializer(SchemaInitialization.ALWAYS));
    }

    @Override
    Repository openRepository() {
        createTables();
        return repository;
    }

    @Override
    void deleteAllData() {
        new TransactionTemplate(new JdbcTransactionManager(dataSource)).executeWithoutResult(status -> {
            jdbcClient.sql("UPDATE ratelimit_head SET revision = 0, digest = 0").update();
            jdbcClient.sql("DELETE FROM ratelimit_policy").update();
        });
    }

    @Override
    void storeUnknownKind() {
        createTables();
        jdbcClient
                .sql("INSERT INTO ratelimit_policy VALUES (1, 'x', 'RULE', 1, '{}', TRUE)")
                .update();
        jdbcClient.sql("UPDATE ratelimit_head SET revision = 1").update();
    }

    @Override
    public void close() {
        super.close();
        repository.close();
        dataSource.close();
    }
}

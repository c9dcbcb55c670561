package io.ratelimit.internal.store.jdbc;

import io.ratelimit.fixtures.MariaDb;
import io.ratelimit.fixtures.Postgres;
import java.net.URI;
import java.util.UUID;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

/** A new, empty database, and the properties that configure the database as an application's store. */
public record TestDatabase(String url, String user, String password) {

    /** Creates a database for {@code product}, which is {@code postgres}, {@code mariadb} or {@code h2}. */
    public static TestDatabase create(String product) {
        return switch (product) {
            case "postgres" -> of(new Postgres().getUrl());
            case "mariadb" -> new TestDatabase(new MariaDb().getUrl(), MariaDb.USER, "");
            default -> new TestDatabase("jdbc:h2:mem:" + UUID.randomUUID() + ";DB_CLOSE_DELAY=-1", "sa", "");
        };
    }

    public static TestDatabase of(String postgresUrl) {
        return new TestDatabase(postgresUrl, Postgres.USER, Postgres.PASSWORD);
    }

    public int getPort() {
        return URI.create(url.substring("jdbc:".length())).getPort();
    }

    /** Returns the same database behind a proxy that listens on {@code proxyPort}. */
    public TestDatabase withPort(int proxyPort) {
        return new TestDatabase(url.replace(":" + getPort() + "/", ":" + proxyPort + "/"), user, password);
    }

    public JdbcTemplate createTemplate() {
        return new JdbcTemplate(new DriverManagerDataSource(url, user, password));
    }

    public String toProperties() {
        return """
                spring.datasource.url=%s
                spring.datasource.username=%s
                spring.datasource.password=%s
                spring.datasource.hikari.maximum-pool-size=2
                ratelimit.store=jdbc
                ratelimit.jdbc.initialize-schema=always
                """.formatted(url, user, password);
    }
}

package io.ratelimit.internal.platform.sql;

import static java.util.Objects.requireNonNull;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.StatementCallback;

/** The SQL dialects that the rate limiter distinguishes. */
public enum SqlDialect {
    POSTGRESQL,
    /** MySQL and MariaDB. */
    MYSQL,
    H2,
    /** Any other database, which is assumed to support standard SQL. */
    OTHER;

    public static SqlDialect of(Connection connection) throws SQLException {
        return switch (connection.getMetaData().getDatabaseProductName()) {
            case "PostgreSQL" -> POSTGRESQL;
            case "MySQL", "MariaDB" -> MYSQL;
            case "H2" -> H2;
            default -> OTHER;
        };
    }

    public static SqlDialect of(JdbcTemplate jdbc) {
        StatementCallback<SqlDialect> dialectCallback = statement -> of(statement.getConnection());
        return requireNonNull(jdbc.execute(dialectCallback));
    }

    /** Returns the class path location of the script that creates the tables. */
    public String getSchemaLocation() {
        return "io/ratelimit/repository/" + (this == MYSQL ? "schema-mysql.sql" : "schema.sql");
    }

    /** Returns the instructions for creating missing tables, for use in error messages. */
    public String getSchemaSetupHint() {
        return "Set ratelimit.jdbc.initialize-schema=always, or run classpath:" + getSchemaLocation()
                + " with your migrations";
    }

    /** Returns the SQL clause that limits a query to {@code maxRows} rows. */
    public String buildLimitClause(int maxRows) {
        return this == MYSQL ? "LIMIT " + maxRows : "FETCH FIRST " + maxRows + " ROWS ONLY";
    }

    /**
     * Converts {@code time} to a JDBC parameter in UTC. MySQL gets a {@link LocalDateTime}, because it has no timestamp
     * type with a time zone, and its drivers would convert an offset to the connection's time zone.
     */
    public Object toSqlTimestamp(Instant time) {
        return this == MYSQL ? LocalDateTime.ofInstant(time, ZoneOffset.UTC) : time.atOffset(ZoneOffset.UTC);
    }
}

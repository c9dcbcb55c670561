package io.ratelimit.internal.startup;

import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.properties.RateLimitProperties;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.springframework.context.ApplicationContext;
import org.springframework.util.ClassUtils;

/** Looks up the application's {@link DataSource}, and runs the application's migrations. */
public final class ApplicationDatabase {
    public static final String MIGRATIONS_BEAN = "io.ratelimit.migrations";

    private ApplicationDatabase() {}

    /** Returns the data source for the rejection history. Throws if the repository type is not {@code jdbc}. */
    public static DataSource getHistoryDataSource(RateLimitProperties properties, ApplicationContext context) {
        if (!RepositoryFactory.isJdbc(properties)) {
            throw new InvalidLimitException(
                    "ratelimit.jdbc.refusal-history",
                    "is true, but the repository is not jdbc",
                    "Set ratelimit.repository=jdbc");
        }
        return getDataSource(RepositoryFactory.REPOSITORY_PROPERTY, context);
    }

    static DataSource getDataSource(String origin, ApplicationContext context) {
        DataSource dataSource = Stream.of(
                                "org.springframework.jdbc.core.JdbcTemplate",
                                "org.springframework.boot.jdbc.DataSourceUnwrapper")
                        .allMatch(className -> ClassUtils.isPresent(className, context.getClassLoader()))
                ? context.getBeanProvider(DataSource.class).getIfUnique()
                : null;
        if (dataSource == null) {
            throw new InvalidLimitException(
                    origin,
                    "is 'jdbc', but there is no single DataSource",
                    "Add spring-boot-starter-jdbc and a driver, or mark one DataSource @Primary");
        }
        return dataSource;
    }

    /** Runs the application's database migrations if the repository type is {@code jdbc}. */
    public static void runMigrationsIfJdbc(RateLimitProperties properties, ApplicationContext context) {
        if (RepositoryFactory.isJdbc(properties)) {
            runMigrations(context);
        }
    }

    /**
     * Runs the application's database migrations by requesting a bean that depends on them. With lazy initialization,
     * Flyway, Liquibase and {@code spring.sql.init} do not run otherwise.
     */
    static void runMigrations(ApplicationContext context) {
        context.getBean(MIGRATIONS_BEAN);
    }
}

package io.ratelimit.internal.platform.sql;

import java.sql.SQLException;
import java.sql.SQLTimeoutException;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Distinguishes temporary database failures from permanent rejections of the credentials or of a statement. */
public final class SqlErrors {
    /**
     * The SQL states for connection failures, rollbacks, exhausted resources, locks, shutdowns, system errors,
     * read-only transactions and timeouts. The states that start with 9 are H2's.
     */
    private static final Pattern TEMPORARY_STATE =
            Pattern.compile("(08|40|53|55|57|58|70).*|25006|HYT00|900(20|67|97|98)|90121");

    /** MySQL's codes for connection limits, shutdowns, lock timeouts, full disks and read-only servers. */
    private static final Set<Integer> TEMPORARY_MYSQL_CODES =
            Set.of(1021, 1040, 1047, 1053, 1114, 1129, 1203, 1205, 1226, 1290, 1792, 1836, 1927, 3100);

    /** Login errors that PgBouncer and the PostgreSQL driver report with the SQL state of a connection failure. */
    private static final Pattern LOGIN_REJECTION =
            Pattern.compile("authentication failed|no password was provided|no such (user|database)");

    private SqlErrors() {}

    /** Returns the {@link SQLException} in {@code failure} if no retry can succeed, and otherwise null. */
    public static @Nullable SQLException findRejection(Throwable failure) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .filter(cause -> cause instanceof SQLException error && error.getSQLState() != null)
                .map(SQLException.class::cast)
                .findFirst()
                .filter(SqlErrors::isRejection)
                .orElse(null);
    }

    private static boolean isRejection(SQLException error) {
        return LOGIN_REJECTION.matcher(String.valueOf(error.getMessage())).find()
                || !(error instanceof SQLTimeoutException
                        || TEMPORARY_STATE.matcher(error.getSQLState()).matches()
                        || TEMPORARY_MYSQL_CODES.contains(error.getErrorCode()));
    }
}

package io.ratelimit.internal.policy.repository;

import static java.util.Objects.requireNonNull;

import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.platform.sql.BoundedDatabase;
import io.ratelimit.internal.platform.sql.SqlDialect;
import io.ratelimit.internal.platform.sql.SqlErrors;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.dao.ConcurrencyFailureException;
import org.springframework.dao.DataAccessException;
import org.springframework.data.domain.Page;
import org.springframework.jdbc.BadSqlGrammarException;
import org.springframework.jdbc.core.ConnectionCallback;
import org.springframework.jdbc.core.ResultSetExtractor;
import org.springframework.jdbc.datasource.init.ScriptException;

/**
 * Stores entries in the {@code ratelimit_policy} table. The rows of replaced and deleted policies are retained, so the
 * table is also the history of all changes.
 */
public final class JdbcRepository implements Repository {

    private static final Logger log = LoggerFactory.getLogger(JdbcRepository.class);
    private static final int SCHEMA_VERSION = 1;
    private static final Duration TIMEOUT = Duration.ofSeconds(5);

    /** Reads the head and a page of entries in one statement, so that both come from the same snapshot. */
    private static final String SELECT_PAGE_SQL = """
            SELECT h.schema_version, h.revision AS head, h.digest, p.revision, p.id, p.kind, p.version, p.body
            FROM ratelimit_head h LEFT JOIN (
              SELECT * FROM ratelimit_policy WHERE is_current = TRUE AND revision > ? ORDER BY revision %s
            ) p ON 1 = 1
            ORDER BY p.revision""";

    private static final String UPDATE_HEAD_SQL =
            "UPDATE ratelimit_head SET revision = ?, digest = ? WHERE revision = ? AND digest = ?";

    /**
     * Sets an idle timeout for the current transaction only. PostgreSQL may not detect a dead connection, and would
     * then keep the head row locked.
     */
    private static final String IDLE_TRANSACTION_TIMEOUT_SQL =
            " AND set_config('idle_in_transaction_session_timeout', '10s', TRUE) IS NOT NULL";

    /**
     * Selects the ids that have history rows to purge: deleted policies with no recent version, and change records,
     * whose ids are reused.
     */
    private static final String SELECT_PURGEABLE_IDS_SQL = """
        SELECT DISTINCT id FROM ratelimit_policy p WHERE is_current = FALSE AND version < ? AND (id LIKE 'change-%%' OR NOT EXISTS (
          SELECT 1 FROM ratelimit_policy q WHERE q.id = p.id AND (q.is_current = TRUE OR q.version >= ?))) %s""";

    private final BoundedDatabase database;

    private final String keyPrefix;
    private final ConnectionCallback<?> schemaInitializer;
    private volatile boolean initialized;

    /** Creates the repository. {@code schemaInitializer} runs before each read until it has succeeded once. */
    public JdbcRepository(DataSource dataSource, String keyPrefix, ConnectionCallback<?> schemaInitializer) {
        this.database = new BoundedDatabase(dataSource, "jdbc");
        this.keyPrefix = keyPrefix;
        this.schemaInitializer = schemaInitializer;
    }

    @Override
    public String getApplicationScope() {
        return keyPrefix;
    }

    @Override
    public String getType() {
        return "jdbc";
    }

    @Override
    public Page readPageAfter(long revision) {
        ScriptException schemaFailure = null;
        try {
            schemaFailure = initializeSchema();
            return readPage(revision);
        } catch (InvalidLimitException e) {
            throw schemaFailure != null ? schemaFailure : e;
        } catch (DataAccessException e) {
            SQLException rejection = SqlErrors.findRejection(e);
            throw rejection == null ? e : InvalidLimitException.ofRejection("The jdbc repository", rejection);
        }
    }

    /**
     * Initializes the schema if necessary. Returns a temporary failure instead of throwing it, because a read-only
     * database can still serve existing tables. Returns null on success.
     */
    private @Nullable ScriptException initializeSchema() {
        try {
            if (!initialized) {
                database.executeWithConnection(TIMEOUT, schemaInitializer);
                initialized = true;
            }
            return null;
        } catch (ScriptException e) {
            return e;
        }
    }

    private Page readPage(long revision) {
        return database.executeRead(TIMEOUT, jdbc -> {
            SqlDialect dialect = SqlDialect.of(jdbc);
            try {
                ResultSetExtractor<Page> pageExtractor = rows -> extractPage(rows, dialect);
                return requireNonNull(jdbc.query(
                        SELECT_PAGE_SQL.formatted(dialect.buildLimitClause(PAGE_SIZE)), pageExtractor, revision));
            } catch (BadSqlGrammarException e) {
                throw createMissingSchemaException(dialect);
            }
        });
    }

    private static Page extractPage(ResultSet rows, SqlDialect dialect) throws SQLException {
        if (!rows.next()) {
            throw createMissingSchemaException(dialect);
        }
        if (rows.getInt("schema_version") != SCHEMA_VERSION) {
            throw new ConfigValue(rows.getString("schema_version"), "ratelimit_head.schema_version")
                    .createInvalidException(
                            "but this release supports version " + SCHEMA_VERSION,
                            "Run the release that created these tables");
        }
        Head head = new Head(rows.getLong("head"), rows.getLong("digest"));
        List<Entry> entries = new ArrayList<>();
        long lastRevision = 0;
        int rowCount = 0;
        for (boolean hasRow = rows.getString("id") != null; hasRow; hasRow = rows.next()) {
            rowCount++;
            lastRevision = rows.getLong("revision");
            try {
                entries.add(new Entry(
                        rows.getString("id"),
                        Entry.Kind.valueOf(rows.getString("kind")),
                        rows.getLong("version"),
                        rows.getString("body")));
            } catch (IllegalArgumentException e) {
                log.warn("A stored policy cannot be read, and is skipped: revision={}", lastRevision);
            }
        }
        return Page.of(head, entries, rowCount, lastRevision);
    }

    private static InvalidLimitException createMissingSchemaException(SqlDialect dialect) {
        return new InvalidLimitException(
                "ratelimit.repository",
                "is 'jdbc', but its tables are missing or not readable",
                dialect.getSchemaSetupHint());
    }

    @Override
    public boolean appendEntries(
            Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
        try {
            return appendInTransaction(expectedHead, newHead, addedEntries, removedEntries);
        } catch (ConcurrencyFailureException e) {
            // Above READ COMMITTED, a concurrent update of the head is reported as a serialization failure (40001).
            if (e.getCause() instanceof SQLException error && "40001".equals(error.getSQLState())) {
                return false;
            }
            throw e;
        }
    }

    private boolean appendInTransaction(
            Head expectedHead, Head newHead, List<Entry> addedEntries, List<Entry> removedEntries) {
        return database.executeWrite(TIMEOUT, jdbc -> {
            // The lock on the head row serializes writers.
            String updateHeadSql = SqlDialect.of(jdbc) == SqlDialect.POSTGRESQL
                    ? UPDATE_HEAD_SQL + IDLE_TRANSACTION_TIMEOUT_SQL
                    : UPDATE_HEAD_SQL;
            if (jdbc.update(
                            updateHeadSql,
                            newHead.revision(),
                            newHead.digest(),
                            expectedHead.revision(),
                            expectedHead.digest())
                    == 0) {
                return false;
            }
            List<Object[]> receiptRows = new ArrayList<>();
            List<Object[]> historyRows = new ArrayList<>();
            for (Entry entry : removedEntries) {
                (entry.kind() == Entry.Kind.RECEIPT ? receiptRows : historyRows)
                        .add(new Object[] {entry.id(), entry.version()});
            }
            List<Object[]> insertRows = new ArrayList<>();
            long revision = newHead.revision() - addedEntries.size();
            for (Entry entry : addedEntries) {
                revision++;
                insertRows.add(new Object[] {revision, entry.id(), entry.kind().name(), entry.version(), entry.body()});
            }
            jdbc.batchUpdate("DELETE FROM ratelimit_policy WHERE id = ? AND version = ?", receiptRows);
            jdbc.batchUpdate(
                    "UPDATE ratelimit_policy SET is_current = FALSE WHERE id = ? AND version = ?", historyRows);
            jdbc.batchUpdate(
                    "INSERT INTO ratelimit_policy (revision, id, kind, version, body, is_current) VALUES (?, ?, ?, ?, ?, TRUE)",
                    insertRows);
            return true;
        });
    }

    @Override
    public boolean purgeHistory(long beforeMillis) {
        return database.executeWrite(TIMEOUT, jdbc -> {
            List<Object[]> purgeableRows = jdbc.query(
                    SELECT_PURGEABLE_IDS_SQL.formatted(SqlDialect.of(jdbc).buildLimitClause(PAGE_SIZE)),
                    (row, index) -> new Object[] {row.getString("id"), beforeMillis},
                    beforeMillis,
                    beforeMillis);
            jdbc.batchUpdate(
                    "DELETE FROM ratelimit_policy WHERE id = ? AND version < ? AND is_current = FALSE", purgeableRows);
            return purgeableRows.size() == PAGE_SIZE;
        });
    }

    @Override
    public void close() {
        database.close();
    }
}

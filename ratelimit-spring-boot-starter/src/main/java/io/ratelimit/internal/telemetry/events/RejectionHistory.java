package io.ratelimit.internal.telemetry.events;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.RateLimitEvent;
import io.ratelimit.RateLimitListener;
import io.ratelimit.internal.platform.sql.BoundedDatabase;
import io.ratelimit.internal.platform.sql.SqlDialect;
import io.ratelimit.internal.platform.thread.PeriodicTask;
import io.ratelimit.internal.platform.thread.Threads;
import io.ratelimit.spi.Ticker;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.ScheduledExecutorService;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.util.StringUtils;

/** Records rejections in a database table by bucket id, and purges the expired rows every hour. */
public final class RejectionHistory implements RateLimitListener, AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(RejectionHistory.class);
    private static final int MAX_ENDPOINT_LENGTH = 900;
    private static final Duration INSERT_TIMEOUT = Duration.ofSeconds(5);
    private static final Duration PURGE_TIMEOUT = Duration.ofMinutes(30);

    private final BoundedDatabase database;
    private final Duration retention;
    private final Ticker ticker;
    private final ScheduledExecutorService purgeExecutor = Threads.createScheduler("history");

    public RejectionHistory(DataSource dataSource, Duration retention, Ticker ticker) {
        this.database = new BoundedDatabase(dataSource, "history");
        this.retention = retention;
        this.ticker = ticker;
        PeriodicTask.start(purgeExecutor, "rejection history purge", Duration.ofMinutes(1), () -> {
            purgeExpiredRejections();
            return Duration.ofHours(1);
        });
    }

    @Override
    public void onEvent(RateLimitEvent event) {
        if (event.type() != RateLimitEvent.Type.EXCEEDED) {
            return;
        }
        try {
            String endpoint = StringUtils.truncate(requireNonNullElse(event.endpoint(), ""), MAX_ENDPOINT_LENGTH);
            executeUpdate(
                    INSERT_TIMEOUT,
                    "INSERT INTO ratelimit_refusal (id, refused_at, limit_name, bucket_id, endpoint, calls, shadow) VALUES (?, ?, ?, ?, ?, ?, ?)",
                    event.id().toString(),
                    event.time(),
                    event.limitName(),
                    event.bucketId(),
                    endpoint,
                    event.count(),
                    event.shadow());
        } catch (DuplicateKeyException e) {
            log.debug("An earlier attempt already stored this rejection: id={}", event.id());
        }
    }

    void purgeExpiredRejections() {
        try {
            executeUpdate(
                    PURGE_TIMEOUT,
                    "DELETE FROM ratelimit_refusal WHERE refused_at < ?",
                    Ticker.instant(ticker.now()).minus(retention));
        } catch (RuntimeException e) {
            log.warn("Failed to purge expired rejections. The next attempt is in one hour", e);
        }
    }

    private void executeUpdate(Duration timeout, String sql, Object... parameters) {
        database.executeWrite(timeout, jdbc -> {
            SqlDialect dialect = SqlDialect.of(jdbc);
            return jdbc.update(
                    sql,
                    Stream.of(parameters)
                            .map(value -> value instanceof Instant time ? dialect.toSqlTimestamp(time) : value)
                            .toArray());
        });
    }

    @Override
    public void close() {
        Threads.stopExecutor(purgeExecutor);
        database.close();
    }
}

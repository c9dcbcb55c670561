package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Decision;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.EveryAlgorithm;
import io.ratelimit.internal.store.LimitCheck;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.spi.Ticker;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests acquire deltas. The instances use one bucket alternately, so each instance's cached state is always stale. */
class AcquireDeltaTest {
    @AutoClose
    private final StoreFixture fixture = StoreFixture.createOnRedis();

    private final AtomicInteger roundTripCount = new AtomicInteger();

    private LimiterTestApp startInstance(Algorithm algorithm, long limit) {
        LimiterTestApp app = fixture.startInstance(algorithm, limit, "1h");
        app.store().onRoundTrip(elapsedNanos -> roundTripCount.incrementAndGet());
        return app;
    }

    private long acquireAndGetRemaining(LimiterTestApp app, long cost) {
        Decision decision = app.limiter().tryAcquire("api", "a", cost);
        return decision.allowed() ? decision.remaining() : -1;
    }

    @EveryAlgorithm
    void acquireIsExactAndNeedsSecondRoundTripOnlyAfterEightDeltas(Algorithm algorithm) {
        List<LimiterTestApp> apps = List.of(startInstance(algorithm, 100), startInstance(algorithm, 100));

        for (int callNumber = 1; callNumber <= 30; callNumber++) {
            assertThat(acquireAndGetRemaining(apps.get(callNumber % 2), 2)).isEqualTo(100 - 2 * callNumber);
            assertThat(roundTripCount).hasValue(callNumber + (callNumber - 1) / 9);
        }
    }

    @EveryAlgorithm
    void rejectedAcquireLeavesStoredBytesUnchanged(Algorithm algorithm) {
        acquireAndGetRemaining(startInstance(algorithm, 5), 2);
        acquireAndGetRemaining(startInstance(algorithm, 5), 2);
        byte[] bytesBefore = fixture.readStoredBytes();

        assertThat(acquireAndGetRemaining(startInstance(algorithm, 5), 2)).isEqualTo(-1);
        assertThat(fixture.readStoredBytes()).isEqualTo(bytesBefore);
        assertThat(acquireAndGetRemaining(startInstance(algorithm, 5), 1)).isZero();
    }

    @EveryAlgorithm
    void headroomStoredUnderDifferentLimitIsNotUsed(Algorithm algorithm) {
        acquireAndGetRemaining(startInstance(algorithm, 100), 3);
        LimiterTestApp lowerLimitApp = startInstance(algorithm, 4);

        assertThat(acquireAndGetRemaining(lowerLimitApp, 2)).isEqualTo(-1);
        assertThat(acquireAndGetRemaining(lowerLimitApp, 1)).isZero();
    }

    @EveryAlgorithm
    void permitAcquiredAsDeltaIsRefunded(Algorithm algorithm) {
        LimiterTestApp otherApp = startInstance(algorithm, 5);
        LimiterTestApp app = startInstance(algorithm, 5);
        acquireAndGetRemaining(otherApp, 1);
        LimitCheck deltaCheck = app.admitChecks(app.createCheck("api", "a"));
        acquireAndGetRemaining(otherApp, 1);

        app.refundPermit(deltaCheck);

        assertThat(otherApp.getRemaining("api", "a")).isEqualTo(3);
    }

    @EveryAlgorithm
    void permitAcquiredExactlyAtResetTimeIsRefunded(Algorithm algorithm) {
        LimiterTestApp otherApp = startInstance(algorithm, 1000);
        LimiterTestApp app = startInstance(algorithm, 1000);
        Instant resetTime = otherApp.limiter().tryAcquire("api", "a").resetTime();
        fixture.advanceClockTo(Duration.between(StoreFixture.START, resetTime).toMillis());
        LimitCheck admittedCheck = app.admitChecks(app.createCheck("api", "a"));
        acquireAndGetRemaining(otherApp, 1);

        app.refundPermit(admittedCheck);

        assertThat(otherApp.getRemaining("api", "a")).isEqualTo(999);
    }

    @ParameterizedTest
    @ValueSource(longs = {10_000, 9973})
    void storedRefillTimeOfMonthlyQuotaIsNotBeforeResetTime(long limit) {
        LimiterTestApp firstApp = fixture.startInstance(Algorithm.TOKEN_BUCKET, limit, "30d");
        acquireAndGetRemaining(firstApp, 5000);
        fixture.advanceClockTo(250_000);
        Instant resetTime = fixture.startInstance(Algorithm.TOKEN_BUCKET, limit, "30d")
                .limiter()
                .tryAcquire("api", "a")
                .resetTime();

        assertThat(Ticker.instant(ByteBuffer.wrap(fixture.readStoredBytes()).getLong(9)))
                .isBetween(resetTime, resetTime.plusMillis(1));
    }

    @EveryAlgorithm
    void corruptTimestampCausesNoOutage(Algorithm algorithm) {
        LimiterTestApp app = startInstance(algorithm, 100);
        acquireAndGetRemaining(app, 1);
        acquireAndGetRemaining(startInstance(algorithm, 100), 1);
        RedisServer.getShared()
                .runCommands(redis ->
                        redis.setrange(redis.keys(fixture.keyPrefix + "api:*").get(0), 9, "\0"));

        assertThat(acquireAndGetRemaining(app, 1)).isPositive();
    }

    @EveryAlgorithm
    void peekNeedsNoSuccessfulCas(Algorithm algorithm) {
        acquireAndGetRemaining(startInstance(algorithm, 5), 2);

        assertThat(startInstance(algorithm, 5).getRemaining("api", "a")).isEqualTo(3);
        assertThat(roundTripCount).hasValue(2);
    }

    @ParameterizedTest
    @CsvSource({"TOKEN_BUCKET, 20", "SLIDING_WINDOW, 61"})
    void bucketIsNotTreatedAsFullWhileDeltaIsUnexpired(Algorithm algorithm, long elapsedMinutes) {
        LimiterTestApp firstApp = startInstance(algorithm, 4);
        acquireAndGetRemaining(firstApp, 1);
        fixture.advanceClockTo(120_000);
        acquireAndGetRemaining(startInstance(algorithm, 4), 1);
        fixture.advanceClockTo(elapsedMinutes * 60_000);

        assertThat(acquireAndGetRemaining(firstApp, 4)).isEqualTo(-1);
    }

    @Test
    void acquireWithStaleTimestampDoesNotMakeResetTimeEarlier() {
        LimiterTestApp currentClockApp = startInstance(Algorithm.TOKEN_BUCKET, 4);
        fixture.advanceClockTo(60_000);
        acquireAndGetRemaining(currentClockApp, 1);
        ManualTicker laggingTicker = new ManualTicker(StoreFixture.START);
        try (LimiterTestApp laggingApp = LimiterTestApp.create(
                laggingTicker, StoreFixture.createRedisStoreFactory(fixture.keyPrefix, laggingTicker))) {
            laggingApp
                    .defineLimit("api", Algorithm.TOKEN_BUCKET, 4, "1h")
                    .store()
                    .onRoundTrip(elapsedNanos -> {
                        // The first CAS attempt has a timestamp one minute before the write of currentClockApp. The
                        // retry has the current time.
                        laggingTicker.advanceTime(Duration.between(
                                Ticker.instant(laggingTicker.now()), StoreFixture.START.plusSeconds(60)));
                    });
            acquireAndGetRemaining(laggingApp, 1);
        }

        assertThat(currentClockApp.limiter().peek("api", "a").resetTime())
                .isEqualTo(StoreFixture.START.plus(Duration.ofMinutes(31)));
    }
}

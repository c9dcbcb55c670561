package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.ScriptOutputType;
import io.ratelimit.Decision;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvFileSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;

/**
 * Tests that buckets stored by earlier releases keep their usage. Add lines to the fixture {@code stored/buckets.csv},
 * but never change an existing line.
 */
class StoredBytesTest {
    @AutoClose
    private final StoreFixture fixture = StoreFixture.createOnRedis();

    private void writeStoredValue(String key, String hexValue) {
        RedisServer.getShared()
                .runCommands(redis -> redis.eval(
                        "return redis.call('SET', KEYS[1], (ARGV[1]:gsub('..', function(pair) return string.char(tonumber(pair, 16)) end)))",
                        ScriptOutputType.STATUS,
                        new String[] {fixture.keyPrefix + key},
                        hexValue));
    }

    /**
     * Reads buckets in which 2 permits were acquired at 0 s and 3 permits at 10 s. The last four rows store the second
     * acquisition as an acquire delta.
     */
    @ParameterizedTest
    @CsvFileSource(resources = "/stored/buckets.csv", numLinesToSkip = 1)
    void bucketStoredByEarlierReleaseKeepsItsUsage(
            Algorithm algorithm, long limit, long remainingAt30s, String key, String hexValue) {
        writeStoredValue(key, hexValue);
        LimiterTestApp app = fixture.startInstance(algorithm, limit, "1h");
        fixture.advanceClockTo(30_000);

        assertThat(app.limiter().tryAcquire("api", "alice").remaining()).isEqualTo(remainingAt30s - 1);
        fixture.advanceClockTo(3_700_000);
        assertThat(app.getRemaining("api", "alice")).isEqualTo(limit);
    }

    @Test
    @ExtendWith(OutputCaptureExtension.class)
    void corruptValueResetsOnlyItsBucketAndIsLoggedOnce(CapturedOutput log) {
        LimiterTestApp app = fixture.startInstance(Algorithm.TOKEN_BUCKET, 5, "1h");
        List<String> callers =
                IntStream.range(0, 40).mapToObj(i -> "caller" + i).toList();
        callers.forEach(caller -> app.countAllowed("api", caller, 1));
        String corruptKey = fixture.keyPrefix + "api:token-bucket:1h:{"
                + app.createCheck("api", "caller20").getBucketId() + "}";
        RedisServer.getShared().runCommands(redis -> redis.del(corruptKey) + redis.sadd(corruptKey, "a set"));

        List<CompletableFuture<Decision>> decisionFutures = callers.stream()
                .map(caller -> app.limiter().tryAcquireAsync("api", caller, 1))
                .toList();

        assertThat(decisionFutures)
                .map(call -> call.join().remaining())
                .containsOnly(3L, 4L)
                .containsOnlyOnce(4L);
        assertThat(log.getAll()).containsOnlyOnce("cannot be read");
    }
}

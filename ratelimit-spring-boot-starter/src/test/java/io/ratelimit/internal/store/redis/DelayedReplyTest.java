package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.lettuce.core.api.sync.RedisCommands;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.StatusOutput;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.CommandType;
import io.ratelimit.RateLimitUnavailableException;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.LimiterTestApp;
import io.ratelimit.internal.store.StoreFixture;
import io.ratelimit.internal.store.driver.RemoteStoreOptions;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Tests the store with a dedicated Redis server whose replies are delayed with {@code CLIENT PAUSE}. */
@Timeout(60)
class DelayedReplyTest {

    private final RedisServer server = RedisServer.start();
    private final ManualTicker ticker = new ManualTicker(StoreFixture.START);

    private LimiterTestApp startInstance(Duration timeout) {
        LettuceConnectionFactory factory = new LettuceConnectionFactory("127.0.0.1", server.getPort());
        RemoteStoreOptions options = new RemoteStoreOptions("test:", timeout, 1000);
        return LimiterTestApp.create(ticker, StoreFixture.createRedisStoreFactory(factory, options, ticker))
                .defineLimit("api", Algorithm.TOKEN_BUCKET, 5, "1m");
    }

    private void runClientCommand(String... arguments) {
        CommandArgs<String, String> commandArgs = new CommandArgs<>(StringCodec.UTF8).addValues(arguments);
        server.runCommands(
                redis -> redis.dispatch(CommandType.CLIENT, new StatusOutput<>(StringCodec.UTF8), commandArgs));
    }

    private void pauseWrites() {
        runClientCommand("PAUSE", "120000", "WRITE");
    }

    private void awaitBlockedClients(int expectedCount) {
        await().until(() ->
                server.runCommands(redis -> redis.info("clients")).contains("blocked_clients:" + expectedCount));
    }

    @AfterEach
    void stopServer() {
        server.close();
    }

    @Test
    void roundTripWithoutReplyTimesOut() {
        try (LimiterTestApp app = startInstance(Duration.ofSeconds(1))) {
            assertThat(app.countAllowed("api", "a", 1)).isOne();
            pauseWrites();
            assertThatThrownBy(() -> app.limiter().tryAcquire("api", "a"))
                    .isInstanceOf(RateLimitUnavailableException.class)
                    .hasMessageContaining("unreachable");
            runClientCommand("UNPAUSE");
        }
    }

    @Test
    void applicationCallbackNeverRunsOnLettuceThread() {
        try (LimiterTestApp app = startInstance(Duration.ofSeconds(30))) {
            assertThat(captureCallbackThreadName(app, () -> {})).isEqualTo("ratelimit-callback");
            assertThat(captureCallbackThreadName(app, app.engine()::close)).doesNotContainIgnoringCase("lettuce");
        }
    }

    private String captureCallbackThreadName(LimiterTestApp app, Runnable actionWhilePaused) {
        pauseWrites();
        CompletableFuture<String> threadName = new CompletableFuture<>();
        app.limiter()
                .tryAcquireAsync("api", "a", 1)
                .thenRun(() -> threadName.complete(Thread.currentThread().getName()));
        actionWhilePaused.run();
        runClientCommand("UNPAUSE");
        return threadName.join();
    }

    @Test
    void closingDuringHeartbeatCausesNoOutage() {
        LimiterTestApp app = startInstance(Duration.ofSeconds(30));
        pauseWrites();
        awaitBlockedClients(1);

        CompletableFuture<Void> closeFuture = CompletableFuture.runAsync(app::close);
        await().until(() -> app.admitChecksAsync(app.createCheck("api", "a")).isDone());
        runClientCommand("UNPAUSE");
        closeFuture.join();

        assertThat(app.store().getStatus().degraded()).isFalse();
    }

    @Test
    void scriptIsReloadedAfterScriptFlush() {
        try (LimiterTestApp app = startInstance(Duration.ofSeconds(30))) {
            app.countAllowed("api", "a", 2);
            server.runCommands(RedisCommands::scriptFlush);
            assertThat(app.countAllowed("api", "a", 5)).isEqualTo(3);
        }
    }
}

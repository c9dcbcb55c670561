package io.ratelimit.internal.store.redis;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.ratelimit.Contexts;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisCommandProxy;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.fixtures.Servers;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Tests which Redis server the limiter connects to, and which Redis replies cause startup to fail. */
class RedisStartupTest {
    private static final String LIMITS = """
            ratelimit.store=redis
            ratelimit.redis.timeout=10s
            ratelimit.limits.api.limit=100
            ratelimit.limits.api.window=1h
            """;

    private static TestApp startInstance(String url) {
        return TestApp.startWithoutServer(List.of(), LIMITS, "ratelimit.redis.url=" + url);
    }

    @ParameterizedTest
    @CsvSource({
        "limiter:wrong@, '', WRONGPASS",
        "noscripts:secret@, '', NOPERM",
        "otherkeys:secret@, '', NOPERM",
        "nowrites:secret@, '', can't run this command",
        "'', /99, DB index is out of range"
    })
    void startupFailsWhenLoginOrWriteIsRejected(String credentials, String database, String expectedCause) {
        try (RedisProcess redis = RedisProcess.startWith(
                "user limiter on >secret ~* +@all",
                "user noscripts on >secret ~* +@all -@scripting",
                "user otherkeys on >secret ~cache:* +@all",
                "user nowrites on >secret ~* +@all -@write")) {
            assertThatThrownBy(() -> startInstance("redis://" + credentials + redis.getAddress() + database)
                            .close())
                    .hasMessageContainingAll("redis store", expectedCause)
                    .hasMessageNotContaining("secret");
        }
    }

    @Test
    void startupFailsForWrongPasswordWhenFirstHandshakeIsInterrupted() throws IOException {
        try (RedisProcess redis = RedisProcess.startWith("user limiter on >secret ~* +@all");
                RedisCommandProxy proxy = new RedisCommandProxy(redis.getPort())) {
            AtomicBoolean isFirstCommand = new AtomicBoolean(true);
            // Redis closes the connection without a reply when it receives a command that starts an HTTP request.
            proxy.setCommandRewriter(command -> isFirstCommand.getAndSet(false) ? List.of("POST") : command);

            assertThatThrownBy(() -> startInstance("redis://limiter:wrong@127.0.0.1:" + proxy.getPort())
                            .close())
                    .hasMessageContainingAll("redis store", "WRONGPASS");
        }
    }

    @Test
    void startupSucceedsWhenRedisIsReplica() {
        try (RedisProcess replica = RedisProcess.startWith("replicaof 127.0.0.1 " + Servers.findFreePort());
                TestApp app = startInstance("redis://" + replica.getAddress())) {
            assertThat(app.countAllowed(2, "api", "acme")).isEqualTo(2);

            replica.executeCommand("REPLICAOF", "NO", "ONE");
            app.waitUntilStoreIsUp();
            assertThat(app.createRequest("api", "acme").usage().used()).isEqualTo(2);
        }
    }

    @Test
    void policiesApplyWhenLuaReceivesScoresAsNumbers() throws IOException {
        try (RedisProcess redis = RedisProcess.startWith();
                RedisCommandProxy proxy = new RedisCommandProxy(redis.getPort())) {
            proxy.prefixScripts("""
                    local server = redis
                    local redis = setmetatable({call = function(...)
                      local reply = server.call(...)
                      for _, argument in ipairs({...}) do
                        if argument == 'WITHSCORES' then
                          for i = 2, #reply, 2 do reply[i] = tonumber(reply[i]) end
                        end
                      end
                      return reply
                    end}, {__index = server})""");
            String url = "redis://127.0.0.1:" + proxy.getPort();
            try (TestApp writer =
                    Server.TOMCAT.start(List.of(), LIMITS, ActuatorClient.PROPERTIES, "ratelimit.redis.url=" + url)) {
                assertThat(ActuatorClient.of(writer).post("api", "{'limit': 7}").status())
                        .isEqualTo(200);
            }
            try (TestApp reader = startInstance(url)) {
                assertThat(reader.createRequest("api", "acme").peek().limit()).isEqualTo(7);
            }
        }
    }

    @Test
    void aPrimaryJedisFactoryIsPreferredToALettuceFactory() {
        try (RedisProcess primary = RedisProcess.startWith();
                RedisProcess secondary = RedisProcess.startWith()) {
            Contexts.createRunnerWithYaml("ratelimit: {limits.api: {limit: 5, window: 1h}, redis.timeout: 10s}")
                    .withBean(
                            "jedis",
                            RedisConnectionFactory.class,
                            () -> new JedisConnectionFactory(
                                    new RedisStandaloneConfiguration("127.0.0.1", primary.getPort())),
                            definition -> definition.setPrimary(true))
                    .withBean(
                            "lettuce",
                            RedisConnectionFactory.class,
                            () -> new LettuceConnectionFactory("127.0.0.1", secondary.getPort()))
                    .run(context -> {
                        context.getBean(RateLimiter.class).tryAcquire("api", "acme");

                        assertThat(primary.<List<String>>runCommands(redis -> redis.keys("*:api:*")))
                                .hasSize(1);
                        assertThat(secondary.<List<String>>runCommands(redis -> redis.keys("*")))
                                .isEmpty();
                    });
        }
    }
}

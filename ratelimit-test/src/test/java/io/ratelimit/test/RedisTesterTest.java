package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.RedisServer;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

@AutoConfigureRateLimits(inMemory = false)
@DirtiesContext
class RedisTesterTest extends TesterCases {

    private static RedisServer redis;

    @BeforeAll
    static void startRedis() {
        redis = RedisServer.getShared();
    }

    @DynamicPropertySource
    static void registerRedisProperties(DynamicPropertyRegistry properties) {
        properties.add("spring.data.redis.url", () -> "redis://127.0.0.1:" + redis.getPort());
        properties.add("ratelimit.redis.timeout", () -> "10s");
    }

    @Test
    void storesBucketsInRedisUnderTestPrefix() {
        tester.exhaust("reports", "own");
        List<String> keys = redis.runCommands(commands -> commands.keys("*:reports:*"));
        assertThat(keys).anyMatch(key -> key.startsWith("ratelimit-test:"));

        String applicationKey = keys.get(0).replaceFirst("ratelimit-test:[^:]+", "ratelimit:application");
        redis.runCommands(commands -> commands.set(applicationKey, "theirs"));
        tester.clearState();
        assertThat(limiter.peek("reports", "own").remaining()).isEqualTo(2);
        assertThat(redis.<String>runCommands(commands -> commands.get(applicationKey)))
                .isEqualTo("theirs");
    }
}

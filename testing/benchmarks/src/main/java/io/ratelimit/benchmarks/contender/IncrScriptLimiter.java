package io.ratelimit.benchmarks.contender;

import static java.util.Objects.requireNonNull;

import io.ratelimit.benchmarks.plan.Workload;
import java.util.List;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;

/**
 * A typical hand-written fixed window limiter: a Lua script that increments a counter, and sets the counter's TTL on
 * the first call.
 */
final class IncrScriptLimiter implements Limiter {
    private static final RedisScript<Long> INCREMENT_SCRIPT = RedisScript.of("""
        local count = redis.call('INCR', KEYS[1])
        if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
        return count""", Long.class);

    private final LettuceConnectionFactory connectionFactory;
    private final StringRedisTemplate redis;
    private final Workload workload;

    IncrScriptLimiter(Workload workload, int redisPort) {
        this.workload = workload;
        connectionFactory = ConnectionFactories.createConnectionFactory(workload, redisPort);
        redis = new StringRedisTemplate(connectionFactory);
    }

    @Override
    public boolean tryAcquire(String key) {
        return requireNonNull(redis.execute(
                        INCREMENT_SCRIPT,
                        List.of("script:" + key),
                        Long.toString(workload.window().toMillis())))
                <= workload.limit();
    }

    @Override
    public void close() {
        connectionFactory.destroy();
    }
}

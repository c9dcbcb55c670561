package io.ratelimit.benchmarks.contender;

import static java.util.Objects.requireNonNull;

import io.ratelimit.benchmarks.plan.Workload;
import java.util.List;
import org.springframework.beans.factory.support.DefaultListableBeanFactory;
import org.springframework.cloud.gateway.filter.ratelimit.RedisRateLimiter;
import org.springframework.cloud.gateway.support.ConfigurationService;
import org.springframework.core.convert.support.DefaultConversionService;
import org.springframework.core.io.ClassPathResource;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.ReactiveStringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import org.springframework.validation.beanvalidation.LocalValidatorFactoryBean;

/** Calls Spring Cloud Gateway's {@link RedisRateLimiter} and its Lua script directly, without running a gateway. */
final class GatewayLimiter implements Limiter {

    private static final String ROUTE_ID = "route";

    private final LettuceConnectionFactory connectionFactory;
    private final RedisRateLimiter limiter;

    @SuppressWarnings("unchecked") // A class literal cannot express List<Long>.
    GatewayLimiter(Workload workload, int redisPort) {
        connectionFactory = ConnectionFactories.createConnectionFactory(workload, redisPort);
        RedisScript<?> script =
                RedisScript.of(new ClassPathResource("META-INF/scripts/request_rate_limiter.lua"), List.class);
        limiter = new RedisRateLimiter(
                new ReactiveStringRedisTemplate(connectionFactory),
                (RedisScript<List<Long>>) script,
                new ConfigurationService(
                        new DefaultListableBeanFactory(),
                        DefaultConversionService::new,
                        LocalValidatorFactoryBean::new));
        // RedisRateLimiter refills a whole number of tokens per second, so a lower rate is configured by charging
        // several tokens per call.
        long windowSeconds = workload.window().toSeconds();
        int cost = (int) Math.max(1, windowSeconds / workload.limit());
        long capacity = (long) workload.limit() * cost;
        limiter.getConfig()
                .put(
                        ROUTE_ID,
                        new RedisRateLimiter.Config()
                                .setReplenishRate((int) (capacity / windowSeconds))
                                .setBurstCapacity(capacity)
                                .setRequestedTokens(cost));
    }

    @Override
    public boolean tryAcquire(String key) {
        var response = requireNonNull(limiter.isAllowed(ROUTE_ID, key).block());
        if ("-1".equals(response.getHeaders().get(RedisRateLimiter.REMAINING_HEADER))) {
            throw new IllegalStateException("Gateway allowed a call because Redis failed");
        }
        return response.isAllowed();
    }

    @Override
    public void close() {
        connectionFactory.destroy();
    }
}

package io.ratelimit.compatibility;

import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Instant;
import java.util.List;
import java.util.UUID;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;

/** A running application whose clock does not advance. */
public record App(ConfigurableApplicationContext context, TestHttpClient http) implements AutoCloseable {
    @SpringBootConfiguration(proxyBeanMethods = false)
    @EnableAutoConfiguration
    static class DefaultConfiguration {
        @Bean
        ManualTicker ticker() {
            return new ManualTicker(Instant.now());
        }
    }

    public static App start(String store, List<Class<?>> beanClasses, String... properties) {
        SpringApplicationBuilder builder = new SpringApplicationBuilder(
                        DefaultConfiguration.class, CompatibilitySecurityConfiguration.class)
                .sources(beanClasses.toArray(Class<?>[]::new))
                .properties(
                        "server.address=127.0.0.1",
                        "server.port=0",
                        "server.shutdown=immediate",
                        "ratelimit.store=" + store)
                .properties(properties);
        if (store.equals("redis")) {
            builder.properties(
                    "spring.data.redis.host=127.0.0.1",
                    "spring.data.redis.port=" + RedisServer.getShared().getPort(),
                    "ratelimit.redis.timeout=10s",
                    "ratelimit.on-store-failure=deny",
                    "ratelimit.redis.key-prefix=" + UUID.randomUUID() + ":");
        }
        ConfigurableApplicationContext context = builder.run();
        return new App(
                context,
                new TestHttpClient(context.getEnvironment().getRequiredProperty("local.server.port", int.class)));
    }

    @Override
    public void close() {
        context.close();
    }
}

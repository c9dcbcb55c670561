package io.ratelimit;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.ratelimit.autoconfigure.RateLimitAutoConfiguration;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.config.InvalidLimitException;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.util.UUID;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.aop.AopAutoConfiguration;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.boot.env.YamlPropertySourceLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.io.ByteArrayResource;

/** Helpers for minimal application contexts that have a manual clock and no web server. */
public final class Contexts {

    public static final Instant START_TIME = Instant.parse("2027-01-01T00:00:00Z");

    private Contexts() {}

    public static ApplicationContextRunner createRunner(Class<?>... beanClasses) {
        ApplicationContextRunner runner = new ApplicationContextRunner()
                .withConfiguration(AutoConfigurations.of(AopAutoConfiguration.class, RateLimitAutoConfiguration.class))
                .withBean(ManualTicker.class, () -> new ManualTicker(START_TIME));
        for (Class<?> beanClass : beanClasses) {
            runner = runner.withBean(beanClass.getName(), beanClass);
        }
        return runner;
    }

    public static ApplicationContextRunner createRunnerWithYaml(String yaml, Class<?>... beanClasses) {
        return createRunner(beanClasses).withInitializer(context -> {
            try {
                new YamlPropertySourceLoader()
                        .load("yaml", new ByteArrayResource(yaml.getBytes(UTF_8)))
                        .forEach(context.getEnvironment().getPropertySources()::addLast);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }

    /**
     * Configures {@code runner} for {@code storeType}, which is {@code memory} or {@code redis}. The Redis store uses
     * the shared server with a unique key prefix.
     */
    public static ApplicationContextRunner configureStore(String storeType, ApplicationContextRunner runner) {
        return storeType.equals("memory")
                ? runner
                : runner.withConfiguration(AutoConfigurations.of(DataRedisAutoConfiguration.class))
                        .withPropertyValues(
                                "ratelimit.store=redis",
                                "spring.data.redis.host=127.0.0.1",
                                "spring.data.redis.port="
                                        + RedisServer.getShared().getPort(),
                                "ratelimit.redis.timeout=10s",
                                "ratelimit.on-store-failure=deny",
                                "ratelimit.redis.key-prefix=" + UUID.randomUUID() + ":");
    }

    /** Runs {@code call} {@code callCount} times, and returns the number of calls that were allowed. */
    public static int countAllowedCalls(int callCount, Runnable call) {
        int allowedCount = 0;
        for (int i = 0; i < callCount; i++) {
            Throwable thrown = catchThrowable(call::run);
            if (thrown == null) {
                allowedCount++;
            } else {
                assertThat(thrown).isInstanceOf(RateLimitExceededException.class);
            }
        }
        return allowedCount;
    }

    public static void assertStartupFails(ApplicationContextRunner runner, String... expectedMessageParts) {
        runner.run(context -> assertThat(context)
                .getFailure()
                .satisfies(failure -> assertThat(NestedExceptionUtils.getMostSpecificCause(failure))
                        .isInstanceOf(InvalidLimitException.class)
                        .hasMessageContainingAll(expectedMessageParts)));
    }
}

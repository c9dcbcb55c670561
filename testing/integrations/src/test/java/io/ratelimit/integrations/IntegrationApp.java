package io.ratelimit.integrations;

import static io.ratelimit.fixtures.Polling.waitUntil;

import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.definition.statistics.LimitStatistics;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.context.ConfigurableApplicationContext;

/** An application with the auto-configurations of one library, and a clock that only the test advances. */
record IntegrationApp(ConfigurableApplicationContext context, ManualTicker clock) implements AutoCloseable {
    static final Instant START_TIME = Instant.parse("2027-01-01T00:00:00Z");

    private static final Pattern OPTIONAL_CONFIGURATION_PATTERN = Pattern.compile(
            "kafka|jms|artemis|rabbit|amqp|\\.ai\\.|cloud|actuate|health|micrometer|redis|webmvc|servlet|tomcat|client");

    /**
     * Starts an application with {@code classes} as its beans.
     *
     * @param includedRegex a pattern for the class names of the optional auto-configurations to include
     * @param properties the application's properties. Each element has one or more {@code name=value} lines.
     */
    static IntegrationApp start(String includedRegex, List<Class<?>> classes, String... properties) {
        ManualTicker clock = new ManualTicker(START_TIME);
        Pattern includedPattern = Pattern.compile(includedRegex);
        String excludedClassNames = ImportCandidates.load(AutoConfiguration.class, null).getCandidates().stream()
                .filter(className ->
                        OPTIONAL_CONFIGURATION_PATTERN.matcher(className).find()
                                && !includedPattern.matcher(className).find())
                .collect(Collectors.joining(","));
        ConfigurableApplicationContext context = new SpringApplicationBuilder(BaseConfiguration.class)
                .sources(classes.toArray(Class<?>[]::new))
                .properties(
                        "spring.autoconfigure.exclude=" + excludedClassNames,
                        "spring.main.web-application-type=none",
                        "spring.main.banner-mode=off",
                        "server.address=127.0.0.1",
                        "server.port=0",
                        "logging.level.root=warn",
                        "ratelimit.store=memory",
                        "ratelimit.redis.timeout=10s")
                .properties(Stream.of(properties).flatMap(String::lines).toArray(String[]::new))
                .initializers(
                        startingContext -> startingContext.getBeanFactory().registerSingleton("clock", clock))
                .registerShutdownHook(false)
                .run();
        return new IntegrationApp(context, clock);
    }

    <T> T getBean(Class<T> type) {
        return context.getBean(type);
    }

    /** Advances the clock in steps of two seconds until {@code condition} returns true. */
    void advanceUntil(Callable<Boolean> condition) {
        waitUntil(() -> {
            clock.advanceTime(Duration.ofSeconds(2));
            return condition.call();
        });
    }

    LimitStatistics getStatistics(String limitName) {
        return getBean(LimitRegistry.class).findLimit(limitName).getStatistics();
    }

    @Override
    public void close() {
        context.close();
    }

    @EnableAutoConfiguration
    static class BaseConfiguration {}
}

package io.ratelimit.internal.adapter.http;

import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.Polling;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.platform.clock.ManualTicker;
import io.ratelimit.internal.store.BucketStore;
import java.time.Instant;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;

/** A running application on an ephemeral loopback port, with the memory store and a manual clock. */
public final class TestApp implements AutoCloseable {

    /** The initial time of the clock, which is aligned to a full hour. */
    public static final Instant START_TIME = Instant.parse("2027-01-01T00:00:00Z");

    private final ManualTicker clock = new ManualTicker(START_TIME);
    private final ConfigurableApplicationContext context;

    private TestApp(boolean securityEnabled, List<Class<?>> classes, List<String> properties) {

        context = new SpringApplicationBuilder(BaseConfiguration.class)
                .sources(classes.toArray(Class<?>[]::new))
                .properties(
                        "server.address=127.0.0.1",
                        "server.port=0",
                        "server.shutdown=immediate",
                        "spring.main.banner-mode=off",
                        "logging.level.root=warn",
                        "logging.level.io.ratelimit=info",
                        "management.health.redis.enabled=false",
                        "ratelimit.store=memory",
                        "springdoc.api-docs.enabled=false",
                        UnusedAutoConfigurations.toProperty(securityEnabled, classes, properties))
                .properties(properties.toArray(String[]::new))
                .initializers(
                        startingContext -> startingContext.getBeanFactory().registerSingleton("clock", clock))
                .registerShutdownHook(false)
                .run();
    }

    /**
     * Starts an application without Spring Security. Each element of {@code properties} has the form
     * {@code name=value}, and overrides the defaults of this class.
     */
    public static TestApp start(List<Class<?>> classes, List<String> properties) {
        return new TestApp(false, classes, properties);
    }

    /** Starts an application with Spring Security, which one of {@code classes} is expected to configure. */
    public static TestApp startSecuredApp(List<Class<?>> classes, List<String> properties) {
        return new TestApp(true, classes, properties);
    }

    /**
     * Starts an application without a web server. Each element of {@code properties} may contain several properties,
     * one per line.
     */
    public static TestApp startWithoutServer(List<Class<?>> classes, String... properties) {
        return start(
                classes,
                Stream.concat(
                                Stream.of("spring.main.web-application-type=none"),
                                Stream.of(properties).flatMap(String::lines))
                        .filter(line -> !line.isBlank())
                        .toList());
    }

    public RateLimitRequest createRequest(String limitName, Object key) {
        return getBean(RateLimiter.class).request(limitName, key);
    }

    /** Calls {@code tryAcquire()} {@code callCount} times, and returns the number of allowed calls. */
    public long countAllowed(int callCount, String limitName, Object key) {
        return IntStream.range(0, callCount)
                .filter(i -> createRequest(limitName, key).tryAcquire().allowed())
                .count();
    }

    public void waitUntilStoreIsDown() {
        Polling.waitUntil(() -> getBean(BucketStore.class).getStatus().degraded());
    }

    /** Waits until the store is reachable and this instance has flushed all pending writes. */
    public void waitUntilStoreIsUp() {
        Polling.waitUntil(() -> {
            BucketStore.Status status = getBean(BucketStore.class).getStatus();
            return !status.degraded() && status.remote().pendingBucketCount() == 0;
        });
    }

    public void waitUntilInstanceCountIs(int instanceCount) {
        Polling.waitUntil(() -> getBean(BucketStore.class).getStatus().instanceCount() == instanceCount);
    }

    public TestHttpClient getHttpClient() {
        return new TestHttpClient(context.getEnvironment().getRequiredProperty("local.server.port", Integer.class));
    }

    public ManualTicker getClock() {
        return clock;
    }

    public <T> T getBean(Class<T> type) {
        return context.getBean(type);
    }

    public ConfigurableApplicationContext getContext() {
        return context;
    }

    @Override
    public void close() {
        context.close();
    }

    @EnableAutoConfiguration
    static class BaseConfiguration {}
}

package io.ratelimit.benchmarks.contender;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.benchmarks.plan.Contender;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.BiConsumer;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.http.HttpStatus;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;
import reactor.core.publisher.Mono;

/** A web application with trivial endpoints, which are limited by this starter, limited by a peer, or unlimited. */
public final class BenchmarkServer implements AutoCloseable {
    private static final int PATH_LIMIT_COUNT = 500;

    private final Workload workload;
    private final boolean starterEnabled;
    private final StarterApp app;

    private final @Nullable Limiter peerLimiter;

    public BenchmarkServer(Workload workload, Contender contender, int redisPort) throws IOException {
        this.workload = workload;
        starterEnabled = contender == Contender.STARTER || contender == Contender.BASELINE;
        peerLimiter = starterEnabled || contender == Contender.NO_LIMITER
                ? null
                : Limiter.open(contender, workload, redisPort);
        boolean reactive = workload.hasOption(WorkloadOption.WEBFLUX);
        SpringApplicationBuilder builder = ApplicationBuilders.createBuilder(
                        reactive ? NettyConfiguration.class : EndpointController.class)
                .web(reactive ? WebApplicationType.REACTIVE : WebApplicationType.SERVLET)
                .properties(
                        "server.address=127.0.0.1",
                        "server.port=0",
                        "server.shutdown=immediate",
                        "ratelimit.enabled=" + starterEnabled,
                        "spring.autoconfigure.exclude=" + listExcludedAutoConfigurations());
        if (!starterEnabled) {
            PeerController controller = new PeerController(peerLimiter == null ? _ -> true : peerLimiter::tryAcquire);
            builder.initializers(
                    startingContext -> startingContext.getBeanFactory().registerSingleton("peer", controller));
        }
        if (usesPathLimits()) {
            builder.properties(
                    "ratelimit.limits.calls.paths=/path/{customer}",
                    "ratelimit.limits.calls.key=pathVariable('customer')");
        }
        for (int i = 1; i < (workload.hasOption(WorkloadOption.MANY_PATHS) ? PATH_LIMIT_COUNT : 0); i++) {
            // Every fifth pattern starts with a path variable, so it has to be matched against every request.
            String prefix = "ratelimit.limits.other" + i;
            builder.properties(
                    prefix + ".paths=" + (i % 5 == 0 ? "/{tenant}" : "/api") + "/v" + i + "/**",
                    prefix + ".limit=1",
                    prefix + ".window=1m");
        }
        if (usesActuator()) {
            builder.properties(
                    "management.endpoints.web.exposure.include=ratelimits",
                    "management.endpoint.ratelimits.access=unrestricted");
        }
        if (workload.hasOption(WorkloadOption.API_CHECK)) {
            builder.properties(
                    "ratelimit.api.enabled=true",
                    "ratelimit.limits.management-api-check.limit=1000000000",
                    "ratelimit.limits.own.limit=5",
                    "ratelimit.limits.own.window=1m");
        }
        app = new StarterApp(builder, contender == Contender.BASELINE ? workload.toBaseline() : workload, redisPort);
    }

    /**
     * Returns the class names of the auto-configurations to exclude, separated by commas. The peers'
     * auto-configurations are excluded because the peers share the class path. Spring's metrics are excluded because
     * their overhead would slow every contender, and make the limiter's relative overhead look smaller.
     */
    private String listExcludedAutoConfigurations() {
        return ImportCandidates.load(AutoConfiguration.class, null).getCandidates().stream()
                .filter(className -> !className.startsWith("io.ratelimit.")
                        && (!className.startsWith("org.springframework.boot.")
                                || className.matches("(?i).*(micrometer|metrics|observation|health|jdbc).*")))
                .collect(Collectors.joining(","));
    }

    private boolean usesPathLimits() {
        return workload.hasOption(WorkloadOption.ONE_PATH) || workload.hasOption(WorkloadOption.MANY_PATHS);
    }

    private boolean usesActuator() {
        return workload.hasOption(WorkloadOption.ACTUATOR_READ) || workload.hasOption(WorkloadOption.ACTUATOR_WRITE);
    }

    public int getPort() {
        return app.context.getEnvironment().getRequiredProperty("local.server.port", Integer.class);
    }

    /**
     * Returns the request's path and body, in which {@code KEY} is a placeholder for the key. The body is empty for a
     * GET request.
     */
    public List<String> getRequestTemplate() {
        if (!starterEnabled) {
            return List.of(workload.hasOption(WorkloadOption.WEBFLUX) ? "/peer-mono/KEY" : "/peer/KEY", "");
        }
        if (usesActuator()) {
            return workload.hasOption(WorkloadOption.ACTUATOR_READ)
                    ? List.of("/actuator/ratelimits/calls?key=KEY", "")
                    : List.of("/actuator/ratelimits/calls", "{\"key\": \"KEY\", \"limit\": 5}");
        }
        if (workload.hasOption(WorkloadOption.API_CHECK)) {
            return List.of("/api/v1/rate-limits/check", "{\"resource\": \"own\"}");
        }
        return List.of(
                usesPathLimits()
                        ? "/path/KEY"
                        : workload.hasOption(WorkloadOption.WEBFLUX) ? "/mono/KEY" : "/hello/KEY",
                "");
    }

    /**
     * Returns the number of requests that the limit has checked, or an empty result if the limit does not apply to the
     * workload's requests.
     */
    public OptionalLong getCheckCount() {
        if (!starterEnabled || usesActuator() || workload.hasOption(WorkloadOption.API_CHECK)) {
            return OptionalLong.empty();
        }
        app.verifyNoStoreFailures();
        return OptionalLong.of(app.getLimit().getStatistics().getCheckCount());
    }

    @Override
    public void close() {
        app.close();
        if (peerLimiter != null) {
            peerLimiter.close();
        }
    }

    /** The endpoints of every other contender. They send the same three quota headers as the starter, with constant values. */
    @RestController
    record PeerController(Predicate<String> limiter) {
        @GetMapping("/peer/{customer}")
        String getGreeting(@PathVariable String customer, HttpServletResponse response) {
            checkLimit(customer, response::setHeader);
            return "hello";
        }

        @GetMapping("/peer-mono/{customer}")
        Mono<String> getGreetingMono(@PathVariable String customer, ServerHttpResponse response) {
            checkLimit(customer, response.getHeaders()::set);
            return Mono.just("hello");
        }

        private void checkLimit(String customer, BiConsumer<String, String> headerSetter) {
            if (!limiter.test(customer)) {
                throw new ResponseStatusException(HttpStatus.TOO_MANY_REQUESTS);
            }
            headerSetter.accept("X-RateLimit-Limit", "86400");
            headerSetter.accept("X-RateLimit-Remaining", "86399");
            headerSetter.accept("X-RateLimit-Reset", "1800000000");
        }
    }

    @EnableAutoConfiguration
    @RestController
    static class EndpointController {
        @GetMapping("/hello/{customer}")
        @RateLimited(name = StarterApp.LIMIT_NAME, key = "#customer")
        public String getGreeting(@PathVariable String customer) {
            return "hello";
        }

        @GetMapping("/mono/{customer}")
        @RateLimited(name = StarterApp.LIMIT_NAME, key = "#customer")
        public Mono<String> getGreetingMono(@PathVariable String customer) {
            return Mono.just("hello");
        }

        @GetMapping("/path/{customer}")
        public String getGreetingWithPathLimit(@PathVariable String customer) {
            return "hello";
        }
    }

    @Import(EndpointController.class)
    static class NettyConfiguration {
        @Bean
        NettyReactiveWebServerFactory netty() {
            return new NettyReactiveWebServerFactory();
        }
    }
}

package io.ratelimit.benchmarks.overload;

import io.ratelimit.RateLimiter;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.sql.SQLException;
import java.util.Optional;
import java.util.stream.Collectors;
import org.springframework.boot.Banner;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/**
 * The application under load, in its own process. The first segment of a path selects the {@link Protection}, so that all
 * contenders share one warmed-up JVM. The process exits when its standard input closes.
 */
public final class OverloadServer {
    static final String PORT_PREFIX = "port=";

    private OverloadServer() {}

    /** @param args the name of a {@link Stack}, and a JDBC URL */
    public static void main(String[] args) throws IOException, SQLException {
        Stack stack = Stack.valueOf(args[0]);
        Backend backend = new Backend(args[1]);
        boolean reactive = stack == Stack.WEBFLUX || stack == Stack.WEBFLUX_CPU;
        ConfigurableApplicationContext context = new SpringApplicationBuilder(
                        reactive ? ReactiveController.class : ServletController.class, ControlController.class)
                .web(reactive ? WebApplicationType.REACTIVE : WebApplicationType.SERVLET)
                .bannerMode(Banner.Mode.OFF)
                .initializers(starting -> starting.getBeanFactory().registerSingleton("backend", backend))
                .properties(
                        "server.address=127.0.0.1",
                        "server.port=0",
                        // Tomcat closes the connection after each 503, so the default of 100 would drop connection
                        // attempts.
                        "server.tomcat.accept-count=2000",
                        "spring.threads.virtual.enabled=" + (stack == Stack.VIRTUAL || stack == Stack.VIRTUAL_CPU),
                        "spring.autoconfigure.exclude=" + listUnusedAutoConfigurations(),
                        "ratelimit.store=memory",
                        "ratelimit.trusted-proxies=127.0.0.1",
                        "ratelimit.overload.enabled=true",
                        "ratelimit.limits.overload.paths=/STARTER/**",
                        "ratelimit.limits.overload.priority=pathIn('/STARTER/checkout/**') ? 1 : 0")
                .run();
        System.out.println(PORT_PREFIX + context.getEnvironment().getRequiredProperty("local.server.port"));
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }

    private static String listUnusedAutoConfigurations() {
        return ImportCandidates.load(AutoConfiguration.class, null).getCandidates().stream()
                .filter(className -> !className.startsWith("io.ratelimit.")
                        && (!className.startsWith("org.springframework.boot.")
                                || className.matches("(?i).*(micrometer|metrics|observation|redis|jdbc|kafka).*")))
                .collect(Collectors.joining(","));
    }

    @RestController
    @EnableAutoConfiguration
    static class ControlController {
        private final Backend backend;
        private final RateLimiter limiter;

        ControlController(Backend backend, RateLimiter limiter) {
            this.backend = backend;
            this.limiter = limiter;
        }

        @GetMapping("/reset")
        void resetLimiters(@RequestParam int fixedLimit) {
            backend.resetPeers(fixedLimit);
            limiter.reset("overload", "all");
        }

        @GetMapping("/compilation-millis")
        String getCompilationMillis() {
            return Long.toString(ManagementFactory.getCompilationMXBean().getTotalCompilationTime());
        }

        @GetMapping("/withhold")
        void withholdConnections(@RequestParam int count) throws SQLException {
            backend.withholdConnections(count);
        }
    }

    /** Has a second handler for slow queries, as an application has for each of its endpoints. */
    @RestController
    static class ServletController {
        private final Backend backend;

        ServletController(Backend backend) {
            this.backend = backend;
        }

        @GetMapping("/{protection}/{section}/slow")
        ResponseEntity<Void> serveSlowRequest(@PathVariable Protection protection, @RequestParam long endsAt)
                throws InterruptedException {
            return serveRequest(protection, "slow", endsAt);
        }

        @GetMapping("/{protection}/{section}/{workload}")
        ResponseEntity<Void> serveRequest(
                @PathVariable Protection protection, @PathVariable String workload, @RequestParam long endsAt)
                throws InterruptedException {
            Optional<Runnable> releaseAction = backend.tryAcquire(protection);
            try {
                return ResponseEntity.status(releaseAction.isEmpty() ? 503 : backend.serveRequest(workload, endsAt))
                        .build();
            } finally {
                releaseAction.ifPresent(Runnable::run);
            }
        }
    }

    @RestController
    static class ReactiveController {
        private final Scheduler scheduler = Schedulers.fromExecutor(Thread::startVirtualThread);
        private final Backend backend;

        ReactiveController(Backend backend) {
            this.backend = backend;
        }

        @Bean
        static NettyReactiveWebServerFactory server() {
            return new NettyReactiveWebServerFactory();
        }

        @GetMapping("/{protection}/{section}/slow")
        Mono<ResponseEntity<Void>> serveSlowRequest(@PathVariable Protection protection, @RequestParam long endsAt) {
            return serveRequest(protection, "slow", endsAt);
        }

        @GetMapping("/{protection}/{section}/{workload}")
        Mono<ResponseEntity<Void>> serveRequest(
                @PathVariable Protection protection, @PathVariable String workload, @RequestParam long endsAt) {
            return backend.tryAcquire(protection)
                    .map(releaseAction -> Mono.fromCallable(() -> backend.serveRequest(workload, endsAt))
                            .subscribeOn(workload.equals("compute") ? Schedulers.immediate() : scheduler)
                            .doFinally(_ -> releaseAction.run()))
                    .orElseGet(() -> Mono.just(503))
                    .map(status -> ResponseEntity.status(status).build());
        }
    }
}

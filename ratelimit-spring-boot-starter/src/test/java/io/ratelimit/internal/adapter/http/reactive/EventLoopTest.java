package io.ratelimit.internal.adapter.http.reactive;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.RedisProcess;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;
import reactor.netty.resources.LoopResources;

/**
 * Tests that waiting requests do not block the event loop. The server has only one event loop, so blocking it would
 * stall all other requests.
 */
@Timeout(120)
class EventLoopTest {
    private static final List<String> PATHS = List.of("/path", "/mono", "/future", "/plain");

    @AutoClose
    private final RedisProcess redis = RedisProcess.startWith();

    private TestApp startApp(String... additionalProperties) {
        List<String> properties = new ArrayList<>(WebFluxTest.STACK.properties());
        properties.addAll(List.of(additionalProperties));
        properties.addAll(List.of(
                "spring.data.redis.url=redis://127.0.0.1:" + redis.getPort(),
                "ratelimit.redis.timeout=60s",
                "ratelimit.limits.path.paths=/path"));
        for (String path : PATHS) {
            Stream.of("limit=1", "window=1m", "key=@probe.arrives(ip)")
                    .forEach(setting -> properties.add("ratelimit.limits." + path.substring(1) + "." + setting));
        }
        return TestApp.start(List.of(SingleEventLoopConfiguration.class, ApiController.class), properties);
    }

    private static List<CompletableFuture<Integer>> postToAllPaths(TestApp app) {
        return PATHS.stream()
                .map(path -> CompletableFuture.supplyAsync(
                        () -> app.getHttpClient()
                                .sendRequest("POST", path, "{}")
                                .status(),
                        task -> new Thread(task).start()))
                .toList();
    }

    @Test
    void waitingForRedisDoesNotBlockEventLoop() {
        try (TestApp app = startApp("ratelimit.store=redis")) {
            redis.suspendProcess();
            List<CompletableFuture<Integer>> pendingStatuses = postToAllPaths(app);
            await().until(() ->
                    app.getBean(KeyEvaluationCounter.class).evaluationCount.get() == PATHS.size());

            assertThat(app.getHttpClient().get("/free").body()).contains("only-loop");
            assertThat(pendingStatuses).noneMatch(CompletableFuture::isDone);

            redis.resumeProcess();
            assertThat(pendingStatuses).map(CompletableFuture::join).containsOnly(200);
            assertThat(postToAllPaths(app)).map(CompletableFuture::join).containsOnly(429);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"memory", "redis"})
    void waitingForPermitDoesNotBlockEventLoop(String store) {
        Stream<String> maxWaitProperties =
                PATHS.stream().map(path -> "ratelimit.limits." + path.substring(1) + ".max-wait=90s");
        try (TestApp app = startApp(Stream.concat(maxWaitProperties, Stream.of("ratelimit.store=" + store))
                .toArray(String[]::new))) {
            assertThat(postToAllPaths(app)).map(CompletableFuture::join).containsOnly(200);
            List<CompletableFuture<Integer>> pendingStatuses = postToAllPaths(app);
            await().until(() -> app.getClock().getPendingTimerCount() == PATHS.size());

            assertThat(app.getHttpClient().get("/free").body()).contains("only-loop");

            app.getClock().advanceTime(Duration.ofMinutes(1));
            assertThat(pendingStatuses).map(CompletableFuture::join).containsOnly(200);
        }
    }

    public static class KeyEvaluationCounter {
        final AtomicInteger evaluationCount = new AtomicInteger();

        public String arrives(String ip) {
            evaluationCount.incrementAndGet();
            return requireNonNull(ip);
        }
    }

    static class SingleEventLoopConfiguration {
        @Bean(destroyMethod = "dispose")
        LoopResources loop() {
            return LoopResources.create("only-loop", 1, true);
        }

        @Bean
        NettyReactiveWebServerFactory netty(LoopResources eventLoop) {
            NettyReactiveWebServerFactory factory = new NettyReactiveWebServerFactory();
            factory.addServerCustomizers(server -> server.runOn(eventLoop));
            return factory;
        }

        @Bean
        KeyEvaluationCounter probe() {
            return new KeyEvaluationCounter();
        }
    }

    @RestController
    static class ApiController {
        @RequestMapping({"/free", "/path"})
        public String getThreadName() {
            return Thread.currentThread().getName();
        }

        @PostMapping("/mono")
        @RateLimited(name = "mono")
        public Mono<String> echoMono(@RequestBody String body) {
            return Mono.just(body);
        }

        @PostMapping("/future")
        @RateLimited(name = "future")
        public CompletableFuture<String> echoFuture(@RequestBody String body) {
            return CompletableFuture.completedFuture(body);
        }

        @PostMapping("/plain")
        @RateLimited(name = "plain")
        public String echoText(@RequestBody String body) {
            return body;
        }
    }
}

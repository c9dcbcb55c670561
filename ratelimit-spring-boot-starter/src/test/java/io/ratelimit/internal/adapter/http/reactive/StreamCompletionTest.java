package io.ratelimit.internal.adapter.http.reactive;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.netty.util.internal.ThreadExecutorMap;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.internal.adapter.http.TestApp;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Flux;

/** Tests that on WebFlux a call under a path limit completes when its response stream terminates. */
@Timeout(60)
class StreamCompletionTest {
    @RestController
    static class ApiController {
        static final CompletableFuture<Void> CANCELLED = new CompletableFuture<>();

        @GetMapping(path = "/streams/finite", produces = "text/event-stream")
        public Flux<String> getFiniteStream() {
            return Flux.just("a", "b");
        }

        @GetMapping(path = "/streams/endless", produces = "text/event-stream")
        public Flux<String> getInfiniteStream() {
            // Completes CANCELLED in the event loop's next task, after the filter has handled the cancellation.
            return Flux.just("a")
                    .concatWith(Flux.never())
                    .doOnCancel(() -> ThreadExecutorMap.currentExecutor().execute(() -> CANCELLED.complete(null)));
        }
    }

    @Test
    void evaluatesCountWhenOnStreamCompletionButNotOnClientDisconnect() throws IOException {
        List<String> properties = new ArrayList<>(List.of("spring.main.web-application-type=reactive"));
        Stream.of("paths=/streams/**", "key=all", "limit=5", "window=1h", "count-when=status != 200")
                .forEach(attribute -> properties.add("ratelimit.limits.streams." + attribute));
        try (TestApp app = TestApp.start(List.of(ApiController.class, NettyConfiguration.class), properties)) {
            RateLimitRequest limitRequest = app.getBean(RateLimiter.class).request("streams", "all");
            // Repeats the request, because stream completion races with Netty's release of the connection.
            for (int i = 0; i < 100; i++) {
                app.getHttpClient().get("/streams/finite");
                await().pollDelay(Duration.ZERO).until(() -> limitRequest.peek().remaining() == 5);
            }
            try (Socket client = new Socket(
                    "127.0.0.1",
                    app.getContext().getEnvironment().getRequiredProperty("local.server.port", Integer.class))) {
                client.getOutputStream().write("GET /streams/endless HTTP/1.1\r\nHost: a\r\n\r\n".getBytes(UTF_8));
                assertThat(client.getInputStream().read()).isPositive();
            }
            ApiController.CANCELLED.join();
            assertThat(limitRequest.peek().remaining()).isEqualTo(4);
        }
    }

    static class NettyConfiguration {
        @Bean
        NettyReactiveWebServerFactory netty() {
            return new NettyReactiveWebServerFactory();
        }
    }
}

package io.ratelimit.internal.adapter.http.reactive;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.netty.buffer.UnpooledByteBufAllocator;
import io.netty.channel.ChannelOption;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebStack;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.boot.web.server.WebServerFactoryCustomizer;
import org.springframework.cloud.gateway.route.RouteLocator;
import org.springframework.cloud.gateway.route.builder.RouteLocatorBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.core.io.buffer.DataBuffer;
import org.springframework.http.HttpEntity;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;
import reactor.core.publisher.Mono;
import reactor.netty.DisposableServer;
import reactor.netty.http.server.HttpServer;

/** Tests limits in Spring Cloud Gateway with an upstream server, and that rejected requests leak no buffers. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class GatewayTest {
    /**
     * An allocator whose metrics report unreleased buffers immediately. Netty's leak detector would report them only
     * after garbage collection.
     */
    private static final UnpooledByteBufAllocator BUFFER_ALLOCATOR = new UnpooledByteBufAllocator(true);

    private static final String BODY = "x".repeat(200_000);

    @AutoClose("disposeNow")
    private final DisposableServer upstream = HttpServer.create()
            .host("127.0.0.1")
            .handle((request, response) -> request.uri().contains("busy")
                    ? response.status(429)
                            .header("X-RateLimit-Limit", "10")
                            .header("X-RateLimit-Remaining", "0")
                            .header("Retry-After", "7")
                            .send()
                    : response.sendString(Mono.just(request.uri())))
            .bindNow();

    @AutoClose
    private final TestApp app = Server.NETTY.start(
            List.of(RoutingController.class), "gateway=true", "upstream=http://127.0.0.1:" + upstream.port(), """
            ratelimit.limits.export.paths=/api/export
            ratelimit.limits.export.limit=2
            ratelimit.limits.export.window=1h
            ratelimit.limits.closed.paths=/api/closed/**,/body
            ratelimit.limits.closed.exclude-paths=/api/closed/public/**
            ratelimit.limits.closed.limit=0
            ratelimit.limits.closed.window=1h
            ratelimit.limits.tenant.paths=/api/tenants/{id}/**
            ratelimit.limits.tenant.key=pathVariable('id')
            ratelimit.limits.tenant.limit=1
            ratelimit.limits.tenant.window=1h
            ratelimit.limits.busy.paths=/api/busy
            ratelimit.limits.busy.limit=100
            ratelimit.limits.busy.window=1h
            """);

    @Test
    void countsNonCanonicalPathAsItsNormalizedForm() {
        assertThat(app.getHttpClient().collectStatuses(3, "/api//export")).containsExactly(200, 200, 429);
        assertThat(Stream.of(
                        "/api/./export",
                        "/api/x/../export",
                        "/api/export/",
                        "/api/%2e/export",
                        "/api/x%2F..%2Fexport",
                        "/api/a%5Cb/../export",
                        "/api/a%2Fb/../export",
                        "/api/..;x/../export",
                        "/api/x//../../export"))
                .allSatisfy(path ->
                        assertThat(app.getHttpClient().get(path).status()).isEqualTo(429));
    }

    @Test
    void traversalFromExcludedPathDoesNotBypassLimit() {
        assertThat(app.getHttpClient().get("/api/closed/public/a").status()).isEqualTo(200);
        assertThat(Stream.of(
                        "/api/closed/public/../a",
                        "/api/closed/public/%2e%2e/a",
                        "/api/closed/public/..%2Fa",
                        "/api/closed/public/..;/a"))
                .allSatisfy(path ->
                        assertThat(app.getHttpClient().get(path).status()).isEqualTo(429));
    }

    @Test
    void ambiguousPathChargesBothKeys() {
        assertThat(Stream.of("/api/tenants/a/../b/x", "/api/tenants/a/x", "/api/tenants/b/x")
                        .map(path -> app.getHttpClient().get(path).status()))
                .containsExactly(200, 429, 429);
    }

    @Test
    void preservesQuotaHeadersOfUpstreamRejection() {
        Reply reply = app.getHttpClient().get("/api/busy");

        assertThat(Stream.of("X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After")
                        .map(reply::getHeader))
                .containsExactly("10", "0", "", "7");
    }

    @ParameterizedTest
    @CsvSource({"/body, X-Any", "/body, Origin", "/buffer, X-Any", "/entity, X-Any", "/invalid, X-Any"})
    void rejectedRequestLeaksNoBuffer(String path, String headerName) {
        long initialUsedBytes = BUFFER_ALLOCATOR.metric().usedDirectMemory();

        for (int i = 0; i < 20; i++) {
            assertThat(app.getHttpClient()
                            .sendRequest("POST", path, BODY, "Content-Type", "text/plain", headerName, WebStack.ORIGIN)
                            .status())
                    .isEqualTo(path.equals("/invalid") ? 400 : 429);
        }
        await().untilAsserted(() ->
                assertThat(BUFFER_ALLOCATOR.metric().usedDirectMemory()).isLessThanOrEqualTo(initialUsedBytes));
    }

    @RestController
    static class RoutingController {
        @Bean
        WebServerFactoryCustomizer<NettyReactiveWebServerFactory> buffers() {
            return factory -> factory.addServerCustomizers(
                    server -> server.childOption(ChannelOption.ALLOCATOR, BUFFER_ALLOCATOR));
        }

        @Bean
        RouteLocator routes(RouteLocatorBuilder routeBuilder, Environment environment) {
            String upstreamUrl = environment.getProperty("upstream");
            return routeBuilder
                    .routes()
                    .route(route -> route.path("/api/**").uri(upstreamUrl))
                    .route(route -> route.path("/body")
                            .and()
                            .readBody(String.class, body -> true)
                            .uri(upstreamUrl))
                    .build();
        }

        @PostMapping("/buffer")
        @RateLimited(limit = 0, window = "1h")
        public Mono<String> postBuffer(@RequestBody DataBuffer body) {
            return Mono.just("never");
        }

        @PostMapping("/entity")
        @RateLimited(limit = 0, window = "1h")
        public void postEntity(HttpEntity<DataBuffer> body) {}

        @PostMapping("/invalid")
        @RateLimited(limit = 1, window = "1h", cost = "header('Content-Type')")
        public void postWithInvalidCost(@RequestBody DataBuffer body) {}
    }
}

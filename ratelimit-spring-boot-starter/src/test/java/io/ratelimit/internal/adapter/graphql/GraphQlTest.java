package io.ratelimit.internal.adapter.graphql;

import static org.assertj.core.api.Assertions.assertThat;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.ActuatorClient;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.graphql.ResponseError;
import org.springframework.graphql.client.WebSocketGraphQlClient;
import org.springframework.graphql.data.method.annotation.QueryMapping;
import org.springframework.graphql.server.WebGraphQlInterceptor;
import org.springframework.graphql.server.webmvc.GraphQlWebSocketHandler;
import org.springframework.security.authentication.TestingAuthenticationToken;
import org.springframework.security.core.context.ReactiveSecurityContextHolder;
import org.springframework.stereotype.Controller;
import org.springframework.web.reactive.config.WebFluxConfigurer;
import org.springframework.web.reactive.socket.client.ReactorNettyWebSocketClient;
import org.springframework.web.reactive.socket.server.WebSocketService;
import org.springframework.web.reactive.socket.server.support.HandshakeWebSocketService;
import org.springframework.web.reactive.socket.server.upgrade.ReactorNettyRequestUpgradeStrategy;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.servlet.handler.SimpleUrlHandlerMapping;
import org.springframework.web.socket.server.standard.StandardWebSocketUpgradeStrategy;
import org.springframework.web.socket.server.support.DefaultHandshakeHandler;
import reactor.core.publisher.Mono;

@ExtendWith(OutputCaptureExtension.class)
class GraphQlTest {

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void limitsEachCallerAndReturnsErrorCodeAndRetryAfter(Server server, CapturedOutput output) {
        try (TestApp app = server.start(
                List.of(QuoteController.class),
                "ratelimit.trusted-proxies=127.0.0.1",
                "spring.graphql.schema.locations=classpath:schema/")) {
            for (String field : List.of("plain", "mono", "later")) {
                List<String> responseBodies = Stream.of(1, 2, 1)
                        .map(clientOctet -> app.getHttpClient()
                                .sendRequest(
                                        "POST",
                                        "/graphql",
                                        "{\"query\": \"{" + field + "}\"}",
                                        "X-Forwarded-For",
                                        "203.0.113." + clientOctet)
                                .body())
                        .toList();

                assertThat(responseBodies.subList(0, 2)).containsOnly("{\"data\":{\"" + field + "\":\"ok\"}}");
                assertThat(JsonPath.<Map<String, Object>>read(responseBodies.get(2), "$.errors[0].extensions"))
                        .containsEntry("code", "RATE_LIMIT_EXCEEDED")
                        .containsEntry("retryAfter", 60);
            }
            assertThat(output.getOut()).doesNotContain("ERROR");
        }
    }

    @Test
    void userAuthenticatedByInterceptorHasSeparateBucket() {
        try (TestApp app = Server.NETTY.start(
                List.of(QuoteController.class, AuthenticationInterceptorConfiguration.class),
                "spring.graphql.schema.locations=classpath:schema/")) {
            assertThat(Stream.of("a", "b", "a")
                            .map(username -> app.getHttpClient()
                                    .sendRequest("POST", "/graphql", "{\"query\": \"{plain}\"}", "X-User", username)
                                    .body()
                                    .contains("errors")))
                    .containsExactly(false, false, true);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "NETTY"})
    void listsApplyOverHttpAndToOpenWebSocket(Server server) throws Exception {
        try (TestApp app = server.start(
                List.of(
                        QuoteController.class,
                        server == Server.NETTY ? NettyUpgradeConfiguration.class : TomcatUpgradeConfiguration.class),
                ActuatorClient.PROPERTIES,
                "ratelimit.trusted-proxies=127.0.0.1",
                "ratelimit.allowlist=203.0.113.0/24",
                "spring.graphql.websocket.path=/socket",
                "spring.graphql.schema.locations=classpath:schema/")) {
            Supplier<TestHttpClient.Reply> httpQuery = () -> app.getHttpClient()
                    .sendRequest("POST", "/graphql", "{\"query\": \"{plain mono}\"}", "X-Forwarded-For", "203.0.113.1");
            WebSocketGraphQlClient client = WebSocketGraphQlClient.builder(
                            "ws://127.0.0.1:" + app.getHttpClient().getPort() + "/socket",
                            new ReactorNettyWebSocketClient())
                    .header("X-Forwarded-For", "203.0.113.1")
                    .build();
            Supplier<List<ResponseError>> socketQuery = () -> client.document("{plain mono}")
                    .execute()
                    .block(Duration.ofSeconds(10))
                    .getErrors();
            for (int i = 0; i < 2; i++) {
                assertThat(httpQuery.get().body()).contains("ok").doesNotContain("errors");
                assertThat(socketQuery.get()).isEmpty();
            }

            ActuatorClient.of(app).post("_denylist", "{'entry': '203.0.113.1'}");

            assertThat(httpQuery.get().status()).isEqualTo(403);
            assertThat(socketQuery.get())
                    .extracting(error -> error.getExtensions().get("code"))
                    .containsExactly("DENIED");
            client.stop().block(Duration.ofSeconds(10));
        }
    }

    /** Several servers are on the class path, so Spring would select the upgrade strategy of another server. */
    static class NettyUpgradeConfiguration implements WebFluxConfigurer {
        @Override
        public WebSocketService getWebSocketService() {
            return new HandshakeWebSocketService(new ReactorNettyRequestUpgradeStrategy());
        }
    }

    static class TomcatUpgradeConfiguration {
        @Bean
        HandlerMapping socketMapping(GraphQlWebSocketHandler handler) {
            DefaultHandshakeHandler handshakeHandler =
                    new DefaultHandshakeHandler(new StandardWebSocketUpgradeStrategy());
            return new SimpleUrlHandlerMapping(
                    Map.of("/socket", handler.initWebSocketHttpRequestHandler(handshakeHandler)), -10);
        }
    }

    static class AuthenticationInterceptorConfiguration {
        @Bean
        WebGraphQlInterceptor signIn() {
            return (request, chain) -> chain.next(request)
                    .contextWrite(ReactiveSecurityContextHolder.withAuthentication(
                            new TestingAuthenticationToken(request.getHeaders().getFirst("X-User"), "", "USER")));
        }
    }

    @Controller
    static class QuoteController {
        @Autowired
        private ObjectProvider<QuoteController> selfProvider;

        @QueryMapping
        @RateLimited(limit = 1, window = "1m")
        public String plain() {
            return "ok";
        }

        @QueryMapping
        @RateLimited(limit = 1, window = "1m")
        public Mono<String> mono() {
            return Mono.just("ok");
        }

        /** Returns a {@link Callable}, so that the rate-limited method runs outside the request thread. */
        @QueryMapping
        public Callable<String> later() {
            return selfProvider.getObject()::loadQuote;
        }

        @RateLimited(limit = 1, window = "1m")
        public String loadQuote() {
            return "ok";
        }
    }
}

package io.ratelimit.internal.adapter.outbound;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.sun.net.httpserver.HttpServer;
import io.ratelimit.Contexts;
import io.ratelimit.RateLimitExchangeFilter;
import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.RateLimitRequest;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.fixtures.TestHttpClient.Reply;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.store.RoutingBucketStore;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.restclient.RestTemplateBuilder;
import org.springframework.boot.restclient.RestTemplateCustomizer;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.http.client.ReactorResourceFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestClientException;
import org.springframework.web.client.support.RestClientAdapter;
import org.springframework.web.reactive.function.client.WebClient;
import org.springframework.web.reactive.function.client.WebClientException;
import org.springframework.web.service.annotation.GetExchange;
import org.springframework.web.service.invoker.HttpServiceProxyFactory;
import reactor.core.publisher.Mono;

/** Tests two applications that share a provider's quota through a namespace. Both use a manual clock. */
@Timeout(120)
@ExtendWith(OutputCaptureExtension.class)
@SuppressWarnings("removal")
class OutboundTest {
    private static final String NAMESPACE = UUID.randomUUID().toString();
    private static final AtomicInteger RECEIVED_REQUEST_COUNT = new AtomicInteger();
    private static HttpServer providerServer;
    private static TestApp shopApp;
    private static TestApp billingApp;

    interface ProviderClient {
        @GetExchange
        String get(URI url);
    }

    private enum ClientType {
        REST_CLIENT,
        REST_TEMPLATE,
        WEB_CLIENT,
        HTTP_EXCHANGE,
        REST_CLIENT_MANUAL,
        WEB_CLIENT_MANUAL,
        REST_CLIENT_DUPLICATE_INTERCEPTOR,
        WEB_CLIENT_DUPLICATE_FILTER;

        ProviderClient createClient(TestApp app) {
            RestClient.Builder restClientBuilder =
                    this == REST_CLIENT_MANUAL ? RestClient.builder() : app.getBean(RestClient.Builder.class);
            WebClient.Builder webClientBuilder =
                    this == WEB_CLIENT_MANUAL ? WebClient.builder() : app.getBean(WebClient.Builder.class);
            if (compareTo(REST_CLIENT_MANUAL) >= 0) {
                restClientBuilder.requestInterceptor(app.getBean(RateLimitInterceptor.class));
                webClientBuilder.filter(app.getBean(RateLimitExchangeFilter.class));
            }
            return switch (this) {
                case REST_TEMPLATE ->
                    url -> app.getContext()
                            .getBeanProvider(RestTemplateBuilder.class)
                            // Spring Boot defines no RestTemplateBuilder bean on WebFlux.
                            .getIfAvailable(() -> new RestTemplateBuilder(app.getBean(RestTemplateCustomizer.class)))
                            .build()
                            .getForObject(url, String.class);
                case HTTP_EXCHANGE ->
                    HttpServiceProxyFactory.builderFor(RestClientAdapter.create(restClientBuilder.build()))
                            .build()
                            .createClient(ProviderClient.class);
                case REST_CLIENT, REST_CLIENT_MANUAL, REST_CLIENT_DUPLICATE_INTERCEPTOR ->
                    url -> restClientBuilder.build().get().uri(url).retrieve().body(String.class);
                default ->
                    url -> webClientBuilder
                            .build()
                            .get()
                            .uri(url)
                            .retrieve()
                            .bodyToMono(String.class)
                            .block();
            };
        }
    }

    @RestController
    static class RelayController {
        @Autowired
        ObjectProvider<WebClient.Builder> webClientBuilders;

        /**
         * Creates dedicated Reactor Netty resources, because the global resources are disposed when the first
         * application closes.
         */
        @Bean
        static ReactorResourceFactory dedicatedResourceFactory() {
            ReactorResourceFactory resourceFactory = new ReactorResourceFactory();
            resourceFactory.setUseGlobalResources(false);
            return resourceFactory;
        }

        @GetMapping("/relay")
        Mono<String> relayRequest() {
            return webClientBuilders
                    .getObject()
                    .build()
                    .get()
                    .uri(buildProviderUrl("/paced"))
                    .retrieve()
                    .bodyToMono(String.class);
        }
    }

    private static URI buildProviderUrl(String path) {
        return URI.create("http://127.0.0.1:" + providerServer.getAddress().getPort() + path);
    }

    @BeforeAll
    static void startServers() throws IOException {
        providerServer = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        providerServer.createContext("/", exchange -> {
            RECEIVED_REQUEST_COUNT.incrementAndGet();
            String retryAfter = exchange.getRequestURI().getQuery();
            if (exchange.getRequestURI().getPath().endsWith("broken")) {
                exchange.close();
                return;
            }
            if (retryAfter != null) {
                exchange.getResponseHeaders().add("Retry-After", retryAfter);
            }
            exchange.sendResponseHeaders(retryAfter == null ? 200 : 429, 2);
            exchange.getResponseBody().write("ok".getBytes(UTF_8));
            exchange.close();
        });
        providerServer.start();
        shopApp = startApp(Server.TOMCAT, "shop", "1s");
        billingApp = startApp(Server.NETTY, "billing", "1s");
    }

    private static TestApp startApp(Server server, String applicationName, String window) {
        String host = "127.0.0.1:" + providerServer.getAddress().getPort();
        return server.start(List.of(RelayController.class), """
                spring.application.name=%s
                spring.data.redis.port=%d
                management.endpoints.web.exposure.include=ratelimits
                ratelimit.store=redis
                ratelimit.redis.timeout=10s
                ratelimit.limits.provider.hosts=%s
                ratelimit.limits.provider.paths=/paced/**
                ratelimit.limits.provider.namespace=%s
                ratelimit.limits.provider.limit=10
                ratelimit.limits.provider.window=%s
                ratelimit.limits.provider.algorithm=sliding-window
                ratelimit.limits.tenant.hosts=%3$s
                ratelimit.limits.tenant.paths=/tenants/{id}
                ratelimit.limits.tenant.methods=GET
                ratelimit.limits.tenant.key=header('X-Key') ?: pathVariable('id')
                ratelimit.limits.tenant.count-when=status == 200
                ratelimit.limits.tenant.limit=1
                ratelimit.limits.tenant.window=1m
                ratelimit.limits.running.hosts=%3$s
                ratelimit.limits.running.paths=/running/**
                ratelimit.limits.running.algorithm=concurrency
                ratelimit.limits.running.limit=1
                """.formatted(
                        applicationName + NAMESPACE, RedisServer.getShared().getPort(), host, NAMESPACE, window));
    }

    @AfterAll
    static void stopServers() {
        shopApp.close();
        billingApp.close();
        providerServer.stop(0);
    }

    @BeforeEach
    void resetState() {
        advanceClocks(Duration.ofHours(2));
        RECEIVED_REQUEST_COUNT.set(0);
    }

    private static void advanceClocks(Duration duration) {
        shopApp.getClock().advanceTime(duration);
        billingApp.getClock().advanceTime(duration);
    }

    private static void waitUntilPaused(Duration expectedRetryAfter) {
        await().until(() -> billingApp
                .getBean(RateLimiter.class)
                .peek("provider", "127.0.0.1")
                .retryAfter()
                .equals(expectedRetryAfter));
    }

    @ParameterizedTest
    @EnumSource
    void applicationsShareNamespacedQuotaAndKeepOtherLimitsSeparate(ClientType clientType) {
        assertThat(Contexts.countAllowedCalls(
                        6, () -> clientType.createClient(shopApp).get(buildProviderUrl("/paced"))))
                .isEqualTo(6);
        assertThat(Contexts.countAllowedCalls(
                        6, () -> clientType.createClient(billingApp).get(buildProviderUrl("/paced/a"))))
                .isEqualTo(4);
        assertThat(RECEIVED_REQUEST_COUNT).hasValue(10);
        for (TestApp app : List.of(shopApp, billingApp)) {
            assertThat(Contexts.countAllowedCalls(
                            2, () -> clientType.createClient(app).get(buildProviderUrl("/tenants/1"))))
                    .isOne();
            assertThat(clientType.createClient(app).get(buildProviderUrl("/unlimited")))
                    .isEqualTo("ok");
        }
    }

    @ParameterizedTest
    @EnumSource
    void provider429PropagatesToCallerAndPausesAllApplications(ClientType clientType) {
        assertThatThrownBy(() -> clientType.createClient(shopApp).get(buildProviderUrl("/paced?30")))
                .hasMessageContaining("429");
        waitUntilPaused(Duration.ofSeconds(30));
        advanceClocks(Duration.ofMillis(29_999));
        assertThat(Contexts.countAllowedCalls(
                        3, () -> clientType.createClient(billingApp).get(buildProviderUrl("/paced"))))
                .isZero();
        advanceClocks(Duration.ofMillis(1));
        assertThat(Contexts.countAllowedCalls(
                        3, () -> clientType.createClient(billingApp).get(buildProviderUrl("/paced"))))
                .isOne();
        assertThat(RECEIVED_REQUEST_COUNT).hasValue(2);
    }

    @Test
    void pauseIsCappedAtOneHourAndInboundCallerReceives503() {
        assertThatThrownBy(() ->
                        ClientType.REST_CLIENT.createClient(shopApp).get(buildProviderUrl("/paced?" + "9".repeat(400))))
                .hasMessageContaining("429");
        waitUntilPaused(Duration.ofHours(1));
        for (TestApp app : List.of(shopApp, billingApp)) {
            Reply reply = app.getHttpClient().get("/relay");
            assertThat(reply.status()).isEqualTo(503);
            assertThat(reply.getHeader("Retry-After")).isEqualTo("3600");
            assertThat(reply.getHeader("X-RateLimit-Limit")).isEmpty();
        }
    }

    @Test
    void expressionsReadOutgoingRequestAndResponse() {
        RestClient restClient = shopApp.getBean(RestClient.Builder.class).build();
        assertThatThrownBy(() -> restClient
                        .get()
                        .uri(buildProviderUrl("/tenants/1?0"))
                        .retrieve()
                        .toBodilessEntity())
                .hasMessageContaining("429");
        await().until(() ->
                shopApp.getBean(RateLimiter.class).peek("tenant", "1").allowed());
        restClient
                .get()
                .uri(buildProviderUrl("/tenants/1"))
                .header("X-Key", "k")
                .retrieve()
                .toBodilessEntity();
        restClient.post().uri(buildProviderUrl("/tenants/1")).retrieve().toBodilessEntity();
        assertThat(Stream.of("1", "k")
                        .map(key -> shopApp.getBean(RateLimiter.class)
                                .peek("tenant", key)
                                .allowed()))
                .containsExactly(true, false);
    }

    @ParameterizedTest
    @EnumSource(names = {"REST_CLIENT", "REST_TEMPLATE", "WEB_CLIENT"})
    void concurrencyPermitIsReleasedOnSuccessAndFailure(ClientType clientType) {
        RateLimitRequest concurrencyRequest = shopApp.getBean(RateLimiter.class).request("running", "127.0.0.1");
        assertThat(clientType.createClient(shopApp).get(buildProviderUrl("/running")))
                .isEqualTo("ok");
        await().until(() -> concurrencyRequest.usage().used() == 0);
        for (String path : List.of("/running?0", "/running/broken")) {
            assertThatThrownBy(() -> clientType.createClient(shopApp).get(buildProviderUrl(path)))
                    .isInstanceOfAny(RestClientException.class, WebClientException.class);
            await().until(() -> concurrencyRequest.usage().used() == 0);
        }
        assertThat(shopApp.getBean(RestClient.Builder.class)
                        .build()
                        .get()
                        .uri(buildProviderUrl("/running"))
                        .<Long>exchange((request, response) ->
                                concurrencyRequest.usage().used()))
                .isOne();
    }

    @Test
    void streamedBodyHoldsConcurrencyPermitUntilClosed() throws IOException {
        RateLimitRequest concurrencyRequest = shopApp.getBean(RateLimiter.class).request("running", "127.0.0.1");
        await().until(() -> concurrencyRequest.usage().used() == 0);
        try (InputStream body = shopApp.getBean(RestClient.Builder.class)
                .build()
                .get()
                .uri(buildProviderUrl("/running"))
                .retrieve()
                .body(InputStream.class)) {
            assertThat(concurrencyRequest.usage().used()).isOne();
        }
        await().until(() -> concurrencyRequest.usage().used() == 0);
    }

    @Test
    void eachApplicationReportsConflictingLimitDefinition(CapturedOutput output) {
        await().until(() ->
                shopApp.getBean(RoutingBucketStore.class).getStatus().instanceCount() == 2);
        assertThat(shopApp.getHttpClient().get("/actuator/ratelimits/provider").body())
                .contains(NAMESPACE, "\"maxPause\":\"1h\"")
                .doesNotContain("disagreement");
        try (TestApp mismatchedApp = startApp(Server.TOMCAT, "odd", "2s")) {
            await().untilAsserted(() -> {
                assertThat(shopApp.getHttpClient()
                                .get("/actuator/ratelimits/provider")
                                .body())
                        .contains("odd" + NAMESPACE + " has the window 2s");
                assertThat(mismatchedApp
                                .getHttpClient()
                                .get("/actuator/ratelimits/provider")
                                .body())
                        .contains("shop" + NAMESPACE + " has the window 1s");
                assertThat(output).contains("disagree on a limit", "has the window 2s", "has the window 1s");
            });
        }
    }
}

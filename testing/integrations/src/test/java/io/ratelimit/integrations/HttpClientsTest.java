package io.ratelimit.integrations;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static io.ratelimit.fixtures.Polling.waitUntilAsserted;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import feign.Retryer;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimiter;
import io.ratelimit.fixtures.RedisServer;
import io.ratelimit.internal.engine.RateLimitEngine;
import java.io.ByteArrayInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.SequenceInputStream;
import java.net.URI;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.function.ThrowingConsumer;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.ai.openai.OpenAiChatModel;
import org.springframework.boot.restclient.RestTemplateBuilder;
import org.springframework.cloud.openfeign.EnableFeignClients;
import org.springframework.cloud.openfeign.FeignClient;
import org.springframework.context.annotation.Bean;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.io.InputStreamResource;
import org.springframework.core.io.Resource;
import org.springframework.http.client.JdkClientHttpRequestFactory;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.http.client.support.HttpRequestWrapper;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestTemplate;
import org.springframework.web.service.annotation.GetExchange;
import org.springframework.web.service.annotation.HttpExchange;
import org.springframework.web.service.annotation.PostExchange;
import org.springframework.web.service.registry.ImportHttpServices;
import reactor.core.Disposable;

/** Tests every HTTP client that the {@code hosts} property applies to, on two instances that share a limit on Redis. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@SuppressWarnings("removal")
class HttpClientsTest {
    private final MockProvider provider = new MockProvider();
    private final HttpClientCalls calls = new HttpClientCalls(provider);
    private final String applicationName = UUID.randomUUID().toString();
    private final Map<String, IntegrationApp> apps = new HashMap<>();

    /** The application with the default settings. The tests also use it as the second instance. */
    private IntegrationApp otherInstance;

    HttpClientsTest() throws IOException {}

    @FeignClient(name = "provider", url = "${url}")
    interface FeignProvider {
        @GetMapping("/")
        String get();
    }

    @HttpExchange
    interface ServiceProvider {
        @GetExchange("/")
        String get();

        @PostExchange("/")
        String upload(@RequestBody Resource body);
    }

    @EnableFeignClients(clients = FeignProvider.class)
    @ImportHttpServices(group = "provider", types = ServiceProvider.class)
    static class ClientConfiguration {}

    static class FeignRetryConfiguration {
        @Bean
        Retryer retryer() {
            return new Retryer.Default(1, 1, 2);
        }
    }

    /**
     * An HTTP client under test.
     *
     * @param retries whether the client retries a request after a 503 response
     */
    record Client(String name, String library, boolean retries, ThrowingConsumer<IntegrationApp> call) {
        @Override
        public String toString() {
            return name;
        }
    }

    Stream<Client> listClients() {
        return calls.listClients();
    }

    /**
     * Returns the application that uses the HTTP library {@code library}, and starts it on first use. The clocks of all
     * applications show the same time. Only the {@code http-components} application has Spring AI and Feign's Apache
     * client.
     */
    private IntegrationApp getApp(String library) {
        return apps.computeIfAbsent(library, _ -> {
            boolean usesApache = library.equals("http-components");
            IntegrationApp app = IntegrationApp.start(
                    "boot.*client|Observation|cloud.openfeign"
                            + (usesApache ? "|ChatAutoConfiguration|ToolCalling" : ""),
                    usesApache
                            ? List.of(ClientConfiguration.class)
                            : List.of(ClientConfiguration.class, FeignRetryConfiguration.class),
                    """
                    url=%1$s
                    spring.application.name=%2$s
                    spring.http.clients.imperative.factory=%3$s
                    spring.http.clients.reactive.connector=%4$s
                    spring.http.serviceclient.provider.base-url=%1$s
                    spring.cloud.openfeign.httpclient.hc5.enabled=%5$s
                    spring.ai.openai.base-url=%1$s
                    spring.ai.openai.api-key=test
                    spring.ai.anthropic.base-url=%1$s
                    spring.ai.anthropic.api-key=test
                    spring.ai.chat.client.enabled=false
                    ratelimit.store=redis
                    ratelimit.redis.url=redis://127.0.0.1:%6$d
                    ratelimit.limits.provider.hosts=127.0.0.1
                    ratelimit.limits.provider.limit=3
                    ratelimit.limits.provider.window=1m
                    ratelimit.limits.running.hosts=127.0.0.1
                    ratelimit.limits.running.algorithm=concurrency
                    ratelimit.limits.running.limit=1
                    """.formatted(
                                    provider.getUrl(),
                                    applicationName,
                                    library,
                                    library.equals("simple") ? "jdk" : library,
                                    usesApache,
                                    RedisServer.getShared().getPort()));
            if (otherInstance != null) {
                app.clock()
                        .advanceTime(Duration.ofNanos(
                                otherInstance.clock().now() - app.clock().now()));
            }
            return app;
        });
    }

    @BeforeEach
    void resetQuota() {
        otherInstance = getApp("simple");
        apps.values().forEach(app -> app.clock().advanceTime(Duration.ofHours(2)));
        provider.requestCount.set(0);
        provider.receivedBytes.set(0);
        provider.failures.clear();
    }

    @AfterEach
    void waitUntilPermitsAreReleased() {
        waitUntil(() -> readUsage("running") == 0);
    }

    @AfterAll
    void stopAppsAndProvider() {
        apps.values().forEach(IntegrationApp::close);
        provider.close();
    }

    private long readUsage(String limitName) {
        return otherInstance
                .getBean(RateLimiter.class)
                .request(limitName, "127.0.0.1")
                .usage()
                .used();
    }

    private Duration readRetryAfter() {
        return otherInstance
                .getBean(RateLimiter.class)
                .peek("provider", "127.0.0.1")
                .retryAfter();
    }

    private static void assertRejected(Client client, IntegrationApp app) {
        assertThat(NestedExceptionUtils.getMostSpecificCause(
                        catchThrowable(() -> client.call().accept(app))))
                .isInstanceOf(RateLimitExceededException.class);
    }

    @ParameterizedTest
    @MethodSource("listClients")
    void providerReceivesExactlyTheCountedRequests(Client client) throws Throwable {
        IntegrationApp app = getApp(client.library());
        provider.failures.add(new MockProvider.Failure(503, "Retry-After", "0"));

        assertThat(catchThrowable(() -> client.call().accept(app)) == null)
                .as("retried")
                .isEqualTo(client.retries());
        waitUntilAsserted(() -> assertThat(readUsage("provider"))
                .isEqualTo(provider.requestCount.get())
                .isEqualTo(client.retries() ? 2 : 1));

        for (int usedCount = provider.requestCount.get(); usedCount < 3; usedCount++) {
            client.call().accept(app);
        }
        assertRejected(client, app);
        assertThat(provider.requestCount).hasValue(3);
    }

    /** The pause lasts one minute, so a client's retry after one second must not reach the provider. */
    @ParameterizedTest
    @MethodSource("listClients")
    void providerRejectionPausesOtherInstance(Client client) {
        IntegrationApp app = getApp(client.library());
        provider.failures.add(new MockProvider.Failure(429, "RateLimit", "default;a=0;w=60"));

        assertThat(catchThrowable(() -> client.call().accept(app))).isNotNull();

        waitUntilAsserted(() -> assertThat(readRetryAfter()).hasSeconds(60));
        assertThatThrownBy(() -> calls.sendGet(
                        otherInstance.getBean(RestClient.Builder.class).build()))
                .isInstanceOf(RateLimitExceededException.class);
        assertThat(provider.requestCount).hasValue(1);
    }

    @Test
    void retryWaitsForPauseCausedByPreviousResponse() {
        IntegrationApp app = getApp("http-components");
        provider.failures.add(new MockProvider.Failure(429, "Retry-After", "1"));

        CompletableFuture<String> response = CompletableFuture.supplyAsync(
                () -> calls.sendGet(app.getBean(RestClient.Builder.class).build()));

        waitUntil(() -> readRetryAfter().equals(Duration.ofSeconds(1))
                && app.getBean(RateLimitEngine.class).getWaiterCount() == 1);
        assertThat(provider.requestCount).hasValue(1);
        apps.values().forEach(instance -> instance.clock().advanceTime(Duration.ofSeconds(1)));
        assertThat(response).succeedsWithin(Duration.ofSeconds(30));
        assertThat(readUsage("provider")).isEqualTo(2);
    }

    @Test
    void retryIsNotSentAfterCancellation() {
        provider.failures.add(new MockProvider.Failure(503, "Retry-After", "0"));
        Disposable call = calls.sendGetAsync(getApp("http-components")).subscribe();
        waitUntil(() -> provider.requestCount.get() == 1);

        call.dispose();

        // Apache HttpClient would retry after one second.
        await().during(Duration.ofMillis(1500)).until(() -> provider.requestCount.get() == 1);
    }

    @Test
    void allowsSequentialWebClientCallsUnderConcurrencyLimitOfOne() {
        IntegrationApp app = getApp("reactor");

        assertThat(calls.sendGetAsync(app)
                        .flatMap(_ -> calls.sendGetAsync(app))
                        .flatMap(_ -> calls.sendGetAsync(app))
                        .block())
                .contains("ok");
    }

    @Test
    void enqueuedOkHttpCallFailsWithRejectionAsCause() throws IOException {
        IntegrationApp app = getApp("http-components");
        app.getBean(RateLimiter.class).request("provider", "127.0.0.1").cost(3).tryAcquire();

        assertThatThrownBy(
                        () -> app.getBean(OpenAiChatModel.class).stream("hello").blockLast())
                .hasRootCauseInstanceOf(RateLimitExceededException.class);
        assertThat(provider.requestCount).hasValue(0);
    }

    @Test
    void restTemplateStaysLimitedAfterRequestFactoryIsReplaced() {
        RestTemplate template = getApp("jdk").getBean(RestTemplateBuilder.class).build();
        template.setRequestFactory(new JdkClientHttpRequestFactory());

        IntStream.range(0, 3).forEach(_ -> template.getForObject(provider.getUrl(), String.class));

        assertThatThrownBy(() -> template.getForObject(provider.getUrl(), String.class))
                .isInstanceOf(RateLimitExceededException.class);
    }

    @Test
    void hostRewrittenByInterceptorIsLimitedByOriginalName() {
        IntegrationApp app = getApp("jdk");
        RestClient client = app.getBean(RestClient.Builder.class)
                .requestInterceptor((request, body, execution) -> execution.execute(
                        new HttpRequestWrapper(request) {
                            @Override
                            public URI getURI() {
                                return URI.create(provider.getUrl().replace("127.0.0.1", "localhost"));
                            }
                        },
                        body))
                .build();

        calls.sendGet(client);

        assertThat(readUsage("provider")).isOne();
    }

    /**
     * The second half of the body is not produced until the provider has received part of the first half, so a client
     * that buffers the body fails this test.
     */
    @ParameterizedTest
    @ValueSource(
            strings = {
                "RestClient",
                "RestClient to another host",
                "RestClient with its own factory",
                "RestTemplate",
                "HTTP service group"
            })
    void streamsUploadWithoutBuffering(String clientName) {
        IntegrationApp app = getApp("jdk");
        byte[] halfBody = new byte[1 << 20];
        InputStream secondHalf = new FilterInputStream(new ByteArrayInputStream(halfBody)) {
            @Override
            public int read(byte[] buffer, int offset, int length) throws IOException {
                if (provider.receivedBytes.get() == 0) {
                    waitUntil(() -> provider.receivedBytes.get() > 0);
                }
                return super.read(buffer, offset, length);
            }
        };
        Resource body =
                new InputStreamResource(new SequenceInputStream(new ByteArrayInputStream(halfBody), secondHalf));
        String url = clientName.endsWith("another host")
                ? provider.getUrl().replace("127.0.0.1", "localhost")
                : provider.getUrl();
        RestClient.Builder builder = app.getBean(RestClient.Builder.class);

        switch (clientName) {
            case "RestTemplate" ->
                app.getBean(RestTemplateBuilder.class).build().postForObject(url, body, String.class);
            case "HTTP service group" -> app.getBean(ServiceProvider.class).upload(body);
            case "RestClient with its own factory" ->
                builder.requestFactory(new SimpleClientHttpRequestFactory())
                        .build()
                        .post()
                        .uri(url)
                        .body(body)
                        .retrieve()
                        .toBodilessEntity();
            default -> builder.build().post().uri(url).body(body).retrieve().toBodilessEntity();
        }

        assertThat(provider.receivedBytes).hasValue(2L * halfBody.length);
        assertThat(readUsage("provider")).isEqualTo(clientName.endsWith("another host") ? 0 : 1);
    }
}

package io.ratelimit.integrations;

import io.ratelimit.RateLimitInterceptor;
import io.ratelimit.RateLimitOkHttpInterceptor;
import io.ratelimit.integrations.HttpClientsTest.Client;
import io.ratelimit.integrations.HttpClientsTest.FeignProvider;
import io.ratelimit.integrations.HttpClientsTest.ServiceProvider;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;
import org.springframework.ai.anthropic.AnthropicChatModel;
import org.springframework.ai.openai.OpenAiChatModel;
import org.springframework.boot.restclient.RestTemplateBuilder;
import org.springframework.http.HttpRequest;
import org.springframework.http.client.BufferingClientHttpRequestFactory;
import org.springframework.http.client.ClientHttpRequestExecution;
import org.springframework.http.client.ClientHttpResponse;
import org.springframework.http.client.JdkClientHttpRequestFactory;
import org.springframework.util.Assert;
import org.springframework.web.client.RestClient;
import org.springframework.web.client.RestTemplate;
import org.springframework.web.reactive.function.client.WebClient;
import reactor.core.publisher.Mono;

/** Defines how to send one request to the {@link MockProvider} through each HTTP client. */
@SuppressWarnings("removal")
record HttpClientCalls(MockProvider provider) {
    private static final String APACHE = "http-components";
    private static final String JDK = "jdk";

    Stream<Client> listClients() {
        return Stream.of(listDefaultClients(), listCustomizedClients(), listThirdPartyClients())
                .flatMap(List::stream);
    }

    private List<Client> listDefaultClients() {
        List<Client> clients = new ArrayList<>();
        for (String library : List.of("http-components", "jetty", "reactor", "jdk", "simple")) {

            boolean retries = library.equals("http-components");
            clients.add(new Client(
                    "RestClient on " + library,
                    library,
                    retries,
                    app -> sendGet(app.getBean(RestClient.Builder.class).build())));
            clients.add(new Client(
                    "RestTemplate on " + library,
                    library,
                    retries,
                    app -> app.getBean(RestTemplateBuilder.class)
                            .build()
                            .getForObject(provider.getUrl(), String.class)));
            if (!library.equals("simple")) {
                clients.add(new Client(
                        "WebClient on " + library,
                        library,
                        retries,
                        app -> sendGetAsync(app).block()));
            }
        }
        return clients;
    }

    private List<Client> listCustomizedClients() {
        return List.of(
                new Client(
                        "RestClient with its own factory",
                        JDK,
                        false,
                        app -> sendGet(app.getBean(RestClient.Builder.class)
                                .requestFactory(new JdkClientHttpRequestFactory())
                                .build())),
                new Client(
                        "RestClient mutated",
                        JDK,
                        false,
                        app -> sendGet(app.getBean(RestClient.Builder.class)
                                .build()
                                .mutate()
                                .requestFactory(new JdkClientHttpRequestFactory())
                                .build())),
                new Client(
                        "RestClient with the bean too",
                        APACHE,
                        true,
                        app -> sendGet(app.getBean(RestClient.Builder.class)
                                .requestInterceptor(app.getBean(RateLimitInterceptor.class))
                                .build())),
                new Client(
                        "RestClient with a retrying interceptor",
                        JDK,
                        true,
                        app -> sendGet(app.getBean(RestClient.Builder.class)
                                .requestInterceptor(HttpClientCalls::retryOnce)
                                .build())),
                new Client("RestTemplate with a later interceptor", JDK, true, app -> {
                    RestTemplate template =
                            app.getBean(RestTemplateBuilder.class).build();
                    template.getInterceptors().add(HttpClientCalls::retryOnce);
                    template.getForObject(provider.getUrl(), String.class);
                }),
                new Client("RestTemplate with a buffering factory", JDK, false, app -> {
                    RestTemplate template =
                            app.getBean(RestTemplateBuilder.class).build();
                    template.setRequestFactory(new BufferingClientHttpRequestFactory(template.getRequestFactory()));
                    template.getForObject(provider.getUrl(), String.class);
                }),
                new Client(
                        "HTTP service group",
                        APACHE,
                        true,
                        app -> app.getBean(ServiceProvider.class).get()));
    }

    private List<Client> listThirdPartyClients() {
        return List.of(
                new Client(
                        "Feign on Apache",
                        APACHE,
                        true,
                        app -> app.getBean(FeignProvider.class).get()),
                new Client(
                        "Feign with a Retryer",
                        JDK,
                        true,
                        app -> app.getBean(FeignProvider.class).get()),
                new Client("OkHttp", APACHE, true, this::callOkHttp),
                new Client(
                        "Spring AI OpenAI",
                        APACHE,
                        true,
                        app -> app.getBean(OpenAiChatModel.class).call("hello")),
                new Client(
                        "Spring AI Anthropic",
                        APACHE,
                        true,
                        app -> app.getBean(AnthropicChatModel.class).call("hello")));
    }

    String sendGet(RestClient client) {
        return client.get().uri(provider.getUrl()).retrieve().body(String.class);
    }

    Mono<String> sendGetAsync(IntegrationApp app) {
        return app.getBean(WebClient.Builder.class)
                .build()
                .get()
                .uri(provider.getUrl())
                .retrieve()
                .bodyToMono(String.class);
    }

    static ClientHttpResponse retryOnce(HttpRequest request, byte[] body, ClientHttpRequestExecution execution)
            throws IOException {
        ClientHttpResponse response = execution.execute(request, body);
        if (response.getStatusCode().value() != 503) {
            return response;
        }
        // The first response is deliberately not closed, because many real interceptors do not close it.
        return execution.execute(request, body);
    }

    okhttp3.Call createOkHttpCall(IntegrationApp app) {
        return new OkHttpClient.Builder()
                .addInterceptor(app.getBean(RateLimitOkHttpInterceptor.class))
                .build()
                .newCall(new Request.Builder().url(provider.getUrl()).build());
    }

    void callOkHttp(IntegrationApp app) throws IOException {
        try (Response response = createOkHttpCall(app).execute()) {
            Assert.state(response.isSuccessful(), "The provider's status is " + response.code());
        }
    }
}

package io.ratelimit.sample;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBooleanProperty;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.context.event.EventListener;
import org.springframework.core.env.Environment;
import org.springframework.stereotype.Component;

/**
 * With {@code --sample.overload=true}, sends {@link StatementController} three times the requests that it can serve. One
 * noisy tenant sends most of them, and three quiet tenants send the rest.
 */
@Component
@ConditionalOnBooleanProperty("sample.overload")
final class DemoOverload {
    private static final Logger log = LoggerFactory.getLogger(DemoOverload.class);
    private static final Duration REQUEST_INTERVAL = Duration.ofMillis(4);

    /** The number of requests to send. At one request per {@link #REQUEST_INTERVAL}, they last about five minutes. */
    private static final int REQUEST_COUNT = 75_000;

    private final DemoTokens tokens;
    private final Environment environment;

    DemoOverload(DemoTokens tokens, Environment environment) {
        this.tokens = tokens;
        this.environment = environment;
    }

    @EventListener(ApplicationReadyEvent.class)
    void start() {
        Thread.ofVirtual()
                .start(() -> sendRequests("http://127.0.0.1:" + environment.getProperty("local.server.port")));
    }

    /** Sends each request without waiting for the earlier responses, as independent clients would. */
    private void sendRequests(String baseUrl) {
        Map<String, HttpRequest> requestsByTenant = new HashMap<>();
        try (HttpClient client = HttpClient.newHttpClient()) {
            for (int requestIndex = 0; requestIndex < REQUEST_COUNT; requestIndex++) {
                HttpRequest request = requestsByTenant.computeIfAbsent(
                        requestIndex % 10 == 0 ? "quiet-" + (1 + requestIndex % 3) : "noisy",
                        tenant -> HttpRequest.newBuilder(URI.create(baseUrl + "/statements"))
                                .header("Authorization", "Bearer " + tokens.issueToken(tenant))
                                .timeout(Duration.ofSeconds(10))
                                .build());
                Thread.ofVirtual().start(() -> sendRequest(client, request));
                Thread.sleep(REQUEST_INTERVAL);
            }
        } catch (InterruptedException e) {
            log.info("The demonstration overload has stopped: {}", e.toString());
        }
    }

    private static void sendRequest(HttpClient client, HttpRequest request) {
        try {
            client.send(request, HttpResponse.BodyHandlers.discarding());
        } catch (IOException | InterruptedException e) {
            log.debug("A demonstration request failed: {}", e.toString());
        }
    }
}

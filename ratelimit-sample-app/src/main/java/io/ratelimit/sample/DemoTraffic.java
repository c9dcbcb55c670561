package io.ratelimit.sample;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.context.event.EventListener;
import org.springframework.core.env.Environment;
import org.springframework.stereotype.Component;

/**
 * Logs the URL of the console at startup. With {@code --sample.traffic=true}, it also sends requests to this service,
 * so that the console has traffic to display.
 */
@Component
final class DemoTraffic {
    private static final Logger log = LoggerFactory.getLogger(DemoTraffic.class);
    private static final int CUSTOMER_COUNT = 300;
    private static final Duration REQUEST_INTERVAL = Duration.ofMillis(100);
    /** The number of requests to send. At one request per {@link #REQUEST_INTERVAL}, they last about 30 minutes. */
    private static final int REQUEST_COUNT = 18_000;

    private final DemoTokens tokens;
    private final Environment environment;

    DemoTraffic(DemoTokens tokens, Environment environment) {
        this.tokens = tokens;
        this.environment = environment;
    }

    @EventListener(ApplicationReadyEvent.class)
    void start() {
        String baseUrl = "http://127.0.0.1:" + environment.getProperty("local.server.port");
        log.info(
                "The console is at {}/actuator/ratelimits-console. To change limits there, first sign in as admin at {}/login",
                baseUrl,
                baseUrl);
        if (environment.getProperty("sample.traffic", Boolean.class, false)) {
            Thread.ofVirtual().start(() -> sendRequests(baseUrl));
        }
    }

    /**
     * Sends requests with a skewed distribution, in which a few customers make most of the requests. Each request is
     * authenticated, so it does not consume the quota of the loopback address, which your own requests use.
     */
    private void sendRequests(String baseUrl) {
        try (HttpClient client = HttpClient.newHttpClient()) {
            for (int requestIndex = 0; requestIndex < REQUEST_COUNT; requestIndex++) {
                String customer = "customer-" + (int) Math.pow(CUSTOMER_COUNT, Math.random());
                HttpRequest.Builder request = requestIndex % 4 == 0
                        ? HttpRequest.newBuilder(URI.create(baseUrl + "/api/totals"))
                                .header("X-Api-Key", customer)
                        : HttpRequest.newBuilder(URI.create(baseUrl + "/customers/" + customer + "/payments?cents=500"))
                                .POST(HttpRequest.BodyPublishers.noBody());
                client.send(
                        request.header("Authorization", "Bearer " + tokens.issueToken(customer))
                                .build(),
                        HttpResponse.BodyHandlers.discarding());
                Thread.sleep(REQUEST_INTERVAL);
            }
        } catch (IOException | InterruptedException e) {
            log.info("The demonstration traffic has stopped: {}", e.toString());
        }
    }
}

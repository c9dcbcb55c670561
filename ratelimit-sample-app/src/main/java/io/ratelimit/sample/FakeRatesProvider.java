package io.ratelimit.sample;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayDeque;
import java.util.Deque;
import org.springframework.stereotype.Component;

/**
 * A stub for an exchange rate API, on its own loopback port. It allows ten requests in any one second, and rejects
 * further requests with status 429.
 */
@Component
final class FakeRatesProvider implements AutoCloseable {
    private final HttpServer server =
            HttpServer.create(new InetSocketAddress(InetAddress.getByAddress(new byte[] {127, 0, 0, 1}), 0), 0);
    private final Deque<Long> requestTimesNanos = new ArrayDeque<>();

    FakeRatesProvider() throws IOException {
        server.createContext("/v1/rates", this::handleRequest);
        server.start();
    }

    String getUrl() {
        return "http://127.0.0.1:" + server.getAddress().getPort();
    }

    private void handleRequest(HttpExchange exchange) throws IOException {
        long now = System.nanoTime();
        requestTimesNanos.removeIf(requestTimeNanos -> now - requestTimeNanos >= 1_000_000_000);
        try (exchange) {
            if (requestTimesNanos.size() >= 10) {
                exchange.getResponseHeaders().set("Retry-After", "1");
                exchange.sendResponseHeaders(429, -1);
            } else {
                requestTimesNanos.add(now);
                exchange.sendResponseHeaders(200, 0);
                exchange.getResponseBody().write("1.08".getBytes(UTF_8));
            }
        }
    }

    @Override
    public void close() {
        server.stop(0);
    }
}

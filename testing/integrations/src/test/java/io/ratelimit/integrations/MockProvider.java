package io.ratelimit.integrations;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A mock HTTP API on loopback. It counts requests, and responds with a body that both the OpenAI SDK and the Anthropic
 * SDK accept.
 */
final class MockProvider implements AutoCloseable {
    private static final byte[] BODY = """
            {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "type": "message", "role": "assistant",
             "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}],
             "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn",
             "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "input_tokens": 1, "output_tokens": 1}}
            """.getBytes(UTF_8);

    /** An error response with one header, which the provider sends once. */
    record Failure(int status, String headerName, String headerValue) {}

    final AtomicInteger requestCount = new AtomicInteger();
    final AtomicLong receivedBytes = new AtomicLong();
    final Queue<Failure> failures = new ConcurrentLinkedQueue<>();
    private final HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);

    MockProvider() throws IOException {
        server.createContext("/", exchange -> {
            requestCount.incrementAndGet();
            byte[] buffer = new byte[8192];
            for (int length = 0; length >= 0; length = exchange.getRequestBody().read(buffer)) {
                receivedBytes.addAndGet(length);
            }
            Failure failure = failures.poll();
            if (failure != null) {
                exchange.getResponseHeaders().add(failure.headerName(), failure.headerValue());
            }
            exchange.getResponseHeaders().add("Content-Type", "application/json");
            exchange.sendResponseHeaders(failure == null ? 200 : failure.status(), BODY.length);
            exchange.getResponseBody().write(BODY);
            exchange.close();
        });
        server.start();
    }

    String getUrl() {
        return "http://127.0.0.1:" + server.getAddress().getPort();
    }

    @Override
    public void close() {
        server.stop(0);
    }
}

package io.ratelimit.internal.adapter.http;

import static io.ratelimit.fixtures.Polling.waitUntil;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.RateLimited;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.webmvc.error.ErrorController;
import org.springframework.core.io.ByteArrayResource;
import org.springframework.core.io.Resource;
import org.springframework.http.ResponseEntity;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestClient;
import reactor.core.publisher.Mono;

/** Tests that a handler holds its concurrency permit until the response is written, and then releases the permit. */
class ResponseConcurrencyTest {

    @RestController
    @RateLimited(name = "downloads", key = "all", algorithm = Algorithm.CONCURRENCY, limit = 1)
    static class DownloadController {
        /**
         * A response body larger than the socket buffers, so the server cannot finish writing before the client reads.
         */
        private static final byte[] CONTENT = new byte[30_000_000];

        @GetMapping("/resource")
        ResponseEntity<Resource> downloadResource() {
            return ResponseEntity.ok(new ByteArrayResource(CONTENT));
        }

        @GetMapping("/future")
        CompletableFuture<ResponseEntity<Resource>> downloadAsync() {
            return CompletableFuture.completedFuture(downloadResource());
        }

        @GetMapping("/mono")
        Mono<Resource> downloadReactively() {
            return Mono.just(new ByteArrayResource(CONTENT));
        }

        @GetMapping("/bytes")
        byte[] downloadBytes() {
            return CONTENT;
        }

        @GetMapping("/text")
        String getText() {
            return "ok";
        }

        @GetMapping("/empty")
        ResponseEntity<Void> getNoContent() {
            return ResponseEntity.noContent().build();
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY", "NETTY"})
    void rejectsSecondRequestWhileDownloadIsBeingSent(Server server) throws IOException {
        try (TestApp app = server.start(List.of(DownloadController.class))) {
            for (String path : List.of("/resource", "/future", "/mono", "/bytes")) {
                try (Socket socket = new Socket(
                        InetAddress.getLoopbackAddress(), app.getHttpClient().getPort())) {
                    socket.getOutputStream()
                            .write(("GET " + path + " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").getBytes(UTF_8));
                    assertThat(new String(socket.getInputStream().readNBytes(12), UTF_8))
                            .isEqualTo("HTTP/1.1 200");

                    assertThat(app.getHttpClient().get("/text").status())
                            .as(path)
                            .isEqualTo(429);
                }
                waitUntil(() -> app.getHttpClient().get("/text").status() == 200);
            }
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY", "NETTY"})
    void sequentialRequestsOnDifferentConnectionsAreNeverRejected(Server server) {
        try (TestApp app = server.start(List.of(DownloadController.class))) {
            for (String path : List.of("/text", "/empty")) {
                assertThat(IntStream.range(0, 200).map(_ -> requestOnNewConnection(app, path)))
                        .as(path)
                        .doesNotContain(429);
            }
        }
    }

    @RestController
    static class ErrorPageController implements ErrorController {
        @GetMapping("/error")
        @RateLimited(key = "all", algorithm = Algorithm.CONCURRENCY, limit = 1)
        String getErrorPage() {
            return "error page";
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"TOMCAT", "JETTY"})
    void errorPageReleasesConcurrencyPermit(Server server) {
        try (TestApp app = server.start(List.of(ErrorPageController.class))) {
            assertThat(List.of("/missing", "/absent", "/unknown"))
                    .map(path -> app.getHttpClient().get(path).body())
                    .containsOnly("error page");
        }
    }

    private static int requestOnNewConnection(TestApp app, String path) {
        return RestClient.builder()
                .requestFactory(new SimpleClientHttpRequestFactory())
                .build()
                .get()
                .uri("http://127.0.0.1:" + app.getHttpClient().getPort() + path)
                .header("Connection", "close")
                .exchange((_, response) -> {
                    response.getBody().readAllBytes();
                    return response.getStatusCode().value();
                });
    }
}

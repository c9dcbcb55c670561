package io.ratelimit.compatibility.kit;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.autoconfigure.web.reactive.WebFluxTest;
import org.springframework.test.web.reactive.server.WebTestClient;

@WebFluxTest
class Boot3WebFluxSliceTest extends TesterSuite {
    @Autowired
    private WebTestClient client;

    @Override
    int getStatus(String path) {
        return client.get()
                .uri(path)
                .exchange()
                .returnResult(String.class)
                .getStatus()
                .value();
    }
}

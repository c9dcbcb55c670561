package io.ratelimit.compatibility.kit;

import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.webflux.test.autoconfigure.WebFluxTest;
import org.springframework.test.web.reactive.server.WebTestClient;

@WebFluxTest
class Boot4WebFluxSliceTest extends TesterSuite {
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

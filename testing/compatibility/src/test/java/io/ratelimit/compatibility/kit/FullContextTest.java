package io.ratelimit.compatibility.kit;

import io.ratelimit.fixtures.TestHttpClient;
import org.junit.jupiter.api.Tag;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.test.web.server.LocalServerPort;

@Tag("mvc")
@SpringBootTest(webEnvironment = SpringBootTest.WebEnvironment.RANDOM_PORT, properties = "server.address=127.0.0.1")
class FullContextTest extends TesterSuite {
    @LocalServerPort
    private int port;

    @Override
    int getStatus(String path) {
        return new TestHttpClient(port).get(path).status();
    }
}

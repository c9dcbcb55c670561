package io.ratelimit.compatibility;

import java.util.List;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.springframework.web.reactive.function.client.WebClient;

class WebFluxTest extends SmokeSuite {
    @Override
    List<String> listAbsentClasses() {
        return List.of("jakarta.servlet.Filter", "org.springframework.web.servlet.DispatcherServlet");
    }

    @Override
    ThrowingCallable createOutboundCall(App app, String url) {
        return () -> app.context()
                .getBean(WebClient.Builder.class)
                .build()
                .get()
                .uri(url)
                .retrieve()
                .toBodilessEntity()
                .block();
    }
}

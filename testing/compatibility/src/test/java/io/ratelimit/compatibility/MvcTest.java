package io.ratelimit.compatibility;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.TestHttpClient;
import java.util.List;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.web.client.RestClient;

@Tag("mvc")
class MvcTest extends SmokeSuite {
    @Override
    List<String> listAbsentClasses() {
        return List.of("org.springframework.web.reactive.DispatcherHandler");
    }

    @Test
    void managementApiCreatesOverrideAndSpringdocDocumentsLimit() {
        try (App app = App.start("memory", List.of(Api.class), "ratelimit.api.enabled=true")) {
            String apiPath = "/api/v1/rate-limits";
            String policyJson = "{\"resource\": \"orders\", \"limit\": 1, \"windowSeconds\": 60}";
            assertThat(app.http()
                            .sendRequest("POST", apiPath, policyJson, buildAuthorizationHeader("bob"))
                            .status())
                    .isEqualTo(403);
            TestHttpClient.Reply createReply =
                    app.http().sendRequest("POST", apiPath, policyJson, buildAuthorizationHeader("alice"));

            assertThat(createReply.status()).isEqualTo(201);
            assertThat(createReply.body())
                    .contains("\"resource\":\"orders\"", "\"limit\":1")
                    .containsPattern("\"createdAt\":\"\\d{4}-");
            assertThat(app.http().collectStatuses(2, "/orders/a")).containsExactly(200, 429);
            assertThat(app.http().get("/v3/api-docs").body()).contains("\"429\"", "Retry-After");
        }
    }

    @Override
    ThrowingCallable createOutboundCall(App app, String url) {
        return () -> app.context()
                .getBean(RestClient.Builder.class)
                .build()
                .get()
                .uri(url)
                .retrieve()
                .toBodilessEntity();
    }
}

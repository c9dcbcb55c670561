package io.ratelimit.internal.adapter.openapi;

import static org.assertj.core.api.Assertions.assertThat;

import com.jayway.jsonpath.JsonPath;
import io.ratelimit.annotation.Mode;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.config.ConfigValue;
import io.ratelimit.internal.policy.PolicyService;
import io.ratelimit.internal.policy.model.Actor;
import io.ratelimit.internal.policy.model.PolicyInput;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.web.bind.annotation.DeleteMapping;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class OpenApiTest {
    @AutoClose
    private final TestApp app = TestApp.start(
            List.of(ApiController.class),
            List.of(
                    "spring.main.web-application-type=servlet",
                    "springdoc.api-docs.enabled=true",
                    "springdoc.group-configs[0].group=orders",
                    "springdoc.group-configs[0].paths-to-match=/orders/**",
                    "ratelimit.limits.orders.tiers.pro=50",
                    "ratelimit.limits.note-paths.paths=/notes",
                    "ratelimit.limits.note-paths.limit=9",
                    "ratelimit.limits.note-paths.window=1m",
                    "ratelimit.limits.reads.paths=/orders/*",
                    "ratelimit.limits.reads.methods=GET",
                    "ratelimit.limits.reads.limit=1000",
                    "ratelimit.limits.reads.window=1h"));

    @RestController
    static class ApiController {
        @GetMapping("/orders/{id}")
        @RateLimited(name = "orders", limit = 5, window = "60s", tier = "header('X-Plan')")
        public String getOrder(@PathVariable String id) {
            return id;
        }

        @DeleteMapping("/orders/{id}")
        @RateLimited(limit = 5, window = "1m", mode = Mode.SHADOW)
        public void cancelOrder(@PathVariable String id) {}

        @GetMapping("/search")
        @RateLimited(name = "search", limit = 5, window = "1m")
        public void search() {}

        @GetMapping("/notes")
        @RateLimited(name = "notes", limit = 5, window = "1m")
        public void listNotes() {}

        @PostMapping("/notes")
        @RateLimited(name = "notes")
        public void addNote() {}
    }

    private <T> T readApiDocs(String groupPath, String jsonPath) {
        return JsonPath.read(app.getHttpClient().get("/v3/api-docs" + groupPath).body(), "$.paths" + jsonPath);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "/orders"})
    void operationDocumentsLimitsHeadersAndRejectionResponse(String groupPath) {
        String operationPath = "['/orders/{id}'].get";

        assertThat(this.<String>readApiDocs(groupPath, operationPath + ".description"))
                .isEqualTo(
                        "Rate limit `orders`: 5 per minute for each client; 50 on the pro plan.\n\nRate limit `reads`: 1000 per hour for each address.");
        assertThat(this.<Integer>readApiDocs(groupPath, operationPath + ".x-rate-limits.reads.limit"))
                .isEqualTo(1000);
        assertThat(this.<Map<String, ?>>readApiDocs(groupPath, operationPath + ".responses.200.headers"))
                .containsOnlyKeys("X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset");
        assertThat(this.<Map<String, ?>>readApiDocs(groupPath, operationPath + ".responses.429.headers"))
                .containsKeys("Retry-After", "X-RateLimit-Limit");
        assertThat(this.<String>readApiDocs(
                        groupPath,
                        operationPath + ".responses.429.content['application/json'].example.error.details.resetTime"))
                .isEqualTo("2027-01-01T00:01:00Z");
        assertThat(this.<Map<String, ?>>readApiDocs(groupPath, "['/orders/{id}'].delete.responses"))
                .doesNotContainKey("429");
    }

    @Test
    void methodSpecificOverrideAppearsOnlyOnMatchingOperations() {
        for (String limitName : List.of("notes", "note-paths")) {
            app.getBean(PolicyService.class)
                    .createPolicy(
                            Actor.of("admin", CallContext.NONE, null),
                            policyFactory -> policyFactory.createPolicy(
                                    new ConfigValue(limitName, "resource"),
                                    PolicyInput.of(Map.of("limit", "2", "windowSeconds", "60", "actions", "POST"))));
        }

        assertThat(this.<List<Integer>>readApiDocs("", "['/notes'].get.x-rate-limits.*.limit"))
                .containsExactly(5, 9);
        assertThat(this.<List<Integer>>readApiDocs("", "['/notes'].post.x-rate-limits.*.limit"))
                .containsExactly(2, 2);
    }

    @Test
    void documentReflectsEffectiveLimits() {
        assertThat(this.<String>readApiDocs("", "['/search'].get.description")).contains("5 per minute");

        app.getBean(PolicyService.class)
                .createPolicy(
                        Actor.of("admin", CallContext.NONE, null),
                        policyFactory -> policyFactory.createPolicy(
                                new ConfigValue("search", "resource"),
                                PolicyInput.of(Map.of("limit", "7", "windowSeconds", "7200"))));

        assertThat(this.<String>readApiDocs("", "['/search'].get.description"))
                .isEqualTo("Rate limit `search`: 7 per 2 hours for each client.");
    }
}

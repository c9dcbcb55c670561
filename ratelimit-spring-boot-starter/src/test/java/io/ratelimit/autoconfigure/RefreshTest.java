package io.ratelimit.autoconfigure;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.internal.adapter.http.Server;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.adapter.http.WebCases;
import io.ratelimit.internal.adapter.http.servlet.ServletStack;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import io.ratelimit.internal.engine.plan.LimitBinder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.test.system.CapturedOutput;
import org.springframework.boot.test.system.OutputCaptureExtension;
import org.springframework.cloud.context.refresh.ContextRefresher;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Tests Spring Cloud's {@code /actuator/refresh} after the configuration file has changed. */
@ExtendWith(OutputCaptureExtension.class)
class RefreshTest {
    private static final String API_LIMIT_PROPERTIES =
            "ratelimit.limits.api.paths=/api\nratelimit.limits.api.window=1h\nratelimit.limits.api.limit=";

    private Path configFile;
    private TestApp app;

    @BeforeEach
    void startApp(@TempDir Path directory) throws IOException {
        configFile = Files.writeString(directory.resolve("limits.properties"), API_LIMIT_PROPERTIES + "1\nwindow=1h");
        app = Server.TOMCAT.start(
                List.of(ApiController.class, WebCases.WildcardController.class, ServletStack.NativeApiController.class),
                "spring.config.location=" + configFile.toUri(),
                "management.endpoints.web.exposure.include=refresh,ratelimits",
                "ratelimit.api.enabled=true",
                "management.endpoint.ratelimits.access=unrestricted");
    }

    @AfterEach
    void stopApp() {
        app.close();
    }

    private void refreshConfiguration(String... propertyLines) throws IOException {
        Files.writeString(configFile, "window=1h\n" + String.join("\n", propertyLines));
        assertThat(app.getHttpClient()
                        .sendRequest("POST", "/actuator/refresh", "{}")
                        .status())
                .isEqualTo(200);
    }

    @Test
    void refreshAppliesNewLimitAndKeepsUsage() throws IOException {
        assertThat(app.getHttpClient().collectStatuses(2, "/api")).containsExactly(200, 429);
        assertThat(app.getHttpClient().collectStatuses(2, "/method")).containsExactly(200, 429);

        refreshConfiguration(API_LIMIT_PROPERTIES + 5, "ratelimit.limits.method.limit=2");
        assertThat(app.getHttpClient().collectStatuses(5, "/api")).containsExactly(200, 200, 200, 200, 429);
        assertThat(app.getHttpClient().collectStatuses(2, "/method")).containsExactly(200, 429);
    }

    @Test
    void refreshAddsAndRemovesActualCost() throws IOException {
        Limit limit = app.getBean(LimitRegistry.class).getDeclaredLimit("api");

        refreshConfiguration(API_LIMIT_PROPERTIES + 5, "ratelimit.limits.api.actual-cost=2");
        assertThat(limit.isMetered()).isTrue();

        refreshConfiguration(API_LIMIT_PROPERTIES + 5);
        assertThat(limit.isMetered()).isFalse();
    }

    @Test
    void refreshUpdatesPathsKeysAndPlaceholdersAndKeepsOverrides() throws IOException {
        app.getHttpClient().sendRequest("POST", "/actuator/ratelimits/method", "{\"limit\": 2}");

        refreshConfiguration(
                API_LIMIT_PROPERTIES.replace("api", "new") + 1,
                "ratelimit.limits.method.key=header('X-Key')",
                "window=1d");
        assertThat(app.getHttpClient().collectStatuses(2, "/api")).containsOnly(200);
        assertThat(app.getHttpClient().collectStatuses(2, "/new")).containsExactly(200, 429);
        assertThat(app.getHttpClient().collectStatuses(3, "/method", "X-Key", "a"))
                .containsExactly(200, 200, 429);
        assertThat(app.getHttpClient().get("/method", "X-Key", "b").status()).isEqualTo(200);
        assertThat(app.getHttpClient().get("/actuator/ratelimits/method").body())
                .contains("\"window\":\"1d\"", "\"key\":\"header('X-Key')\"");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "ratelimit.limits.api.window=60",
                "ratelimit.limits.method.key=#missing",
                "ratelimit.limits.api.paths=/api/.*"
            })
    void invalidRefreshKeepsPreviousLimitsAndIsReported(String invalidProperty, CapturedOutput output)
            throws IOException {
        refreshConfiguration(API_LIMIT_PROPERTIES + 5, invalidProperty);

        assertThat(app.getHttpClient().collectStatuses(2, "/api")).containsExactly(200, 429);
        assertThat(app.getHttpClient().collectStatuses(2, "/method")).containsExactly(200, 429);
        assertThat(List.of(
                        output.getOut(),
                        app.getHttpClient().get("/actuator/ratelimits").body()))
                .allSatisfy(text -> assertThat(text).contains(invalidProperty.replace("=", " is '")));

        refreshConfiguration(API_LIMIT_PROPERTIES + 5);
        assertThat(app.getHttpClient().get("/actuator/ratelimits").body()).doesNotContain("rejectedConfiguration");
    }

    @Test
    void refreshRejectsStoreChange() throws IOException {
        refreshConfiguration(API_LIMIT_PROPERTIES + 5, "ratelimit.limits.api.store=jdbc");

        assertThat(app.getHttpClient().collectStatuses(2, "/api")).containsExactly(200, 429);
        assertThat(app.getHttpClient().get("/actuator/ratelimits").body())
                .contains("from the memory store to the jdbc store");
    }

    @Test
    void runtimeLimitOverridesLimitDeclaredByLaterRefresh() throws IOException {
        app.getHttpClient()
                .sendRequest(
                        "POST",
                        "/api/v1/rate-limits",
                        "{\"resource\": \"x\", \"limit\": 10, \"windowSeconds\": 60}",
                        "X-User",
                        "admin");

        refreshConfiguration("ratelimit.limits.x.limit=100", "ratelimit.limits.x.window=1m");
        assertThat(app.getBean(RateLimiter.class).peek("x", "a").limit()).isEqualTo(10);
    }

    @Test
    void refreshLogsPropertiesThatRequireRestart(CapturedOutput output) throws IOException {
        refreshConfiguration(API_LIMIT_PROPERTIES + 1, "ratelimit.key-secret=hush");

        assertThat(output.getOut())
                .contains("only after a restart: [ratelimit.key-secret]")
                .doesNotContain("hush");
    }

    @RestController
    static class ApiController {
        @GetMapping("/method")
        @RateLimited(name = "method", limit = 1, window = "${window}")
        public void handleLimitedRequest() {}
    }

    @Test
    void refreshAcceptsEmptiedLists() throws IOException {
        refreshConfiguration(API_LIMIT_PROPERTIES + 5, "ratelimit.denylist=127.0.0.1");
        assertThat(app.getHttpClient().collectStatuses(1, "/api")).containsExactly(403);

        Files.writeString(
                configFile,
                "window=1h\nratelimit.denylist=\nratelimit.allowlist=${MISSING:}\n" + API_LIMIT_PROPERTIES + 5);
        app.getBean(ContextRefresher.class).refresh();

        assertThat(app.getHttpClient().collectStatuses(1, "/api")).containsExactly(200);
    }

    @Test
    void programmaticCheckKeepsItsExpressionsDuringRefresh() throws IOException {
        String[] properties = {
            "ratelimit.limits.seats.limit=1",
            "ratelimit.limits.seats.window=1h",
            "ratelimit.limits.seats.limit-from=#key.length()"
        };
        refreshConfiguration(properties);
        List<Long> observedLimits = new CopyOnWriteArrayList<>();
        LimitBinder observer = _ -> observedLimits.add(
                app.getBean(RateLimiter.class).request("seats", "acme").peek().limit());
        app.getContext().getBeanFactory().registerSingleton("observer", observer);

        refreshConfiguration(properties);

        assertThat(observedLimits).containsExactly(4L, 4L);
    }
}

package io.ratelimit.test;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.io.DefaultResourceLoader;

/** Compiles and runs the examples in the README. */
class ReadmeTest {

    @EnableAutoConfiguration
    static class Application {}

    @TempDir
    private Path directory;

    private Path extractExample(String language, String fileName) throws IOException {
        String[] parts = Files.readString(Path.of("../README.md")).split("```" + language + "\n");
        assertThat(parts)
                .as("README.md must contain exactly one %s example", language)
                .hasSize(2);
        return Files.writeString(directory.resolve(fileName), parts[1].split("```")[0]);
    }

    @Test
    void readmeExamplesEnforceDocumentedLimits() throws Exception {
        Path sourceFile = extractExample("java", "OrderController.java");
        assertThat(ToolProvider.getSystemJavaCompiler()
                        .run(
                                null,
                                null,
                                null,
                                "-parameters",
                                "-proc:none",
                                "-cp",
                                System.getProperty("java.class.path"),
                                sourceFile.toString()))
                .isZero();

        try (URLClassLoader loader = new URLClassLoader(
                        new URL[] {directory.toUri().toURL()}, getClass().getClassLoader());
                ConfigurableApplicationContext app = new SpringApplicationBuilder(
                                new DefaultResourceLoader(loader),
                                Application.class,
                                loader.loadClass("OrderController"))
                        .initializers((GenericApplicationContext context) ->
                                context.registerBean(ManualTicker.class, () -> new ManualTicker(Instant.now())))
                        .run(
                                "--server.port=0",
                                "--server.address=127.0.0.1",
                                "--ratelimit.store=memory",
                                "--ratelimit.trusted-proxies=127.0.0.1",
                                "--spring.config.location="
                                        + extractExample("yaml", "application.yml")
                                                .toUri())) {
            TestHttpClient http =
                    new TestHttpClient(app.getEnvironment().getRequiredProperty("local.server.port", Integer.class));

            assertThat(http.collectStatuses(6, "/orders")).containsExactly(200, 200, 200, 200, 200, 429);
            assertThat(http.get("/orders", "X-Forwarded-For", "203.0.113.1").body())
                    .isEqualTo("Your orders");
            assertThat(http.get("/api/anything").getHeader("X-RateLimit-Remaining"))
                    .isEqualTo("999");
        }
    }
}

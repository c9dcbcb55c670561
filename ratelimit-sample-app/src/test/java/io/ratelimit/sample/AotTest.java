package io.ratelimit.sample;

import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.fixtures.JavaProcess;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.SpringApplicationAotProcessor;

/**
 * Runs the sample in AOT mode. The test performs the same steps as Maven's {@code process-aot} goal, but writes to a
 * temporary directory, because the regular jar is built from {@code target/classes}.
 */
class AotTest {

    private static final String DATASOURCE_PROPERTY = "spring.datasource.url=jdbc:h2:mem:payments";

    @TempDir
    private Path outputDirectory;

    @Test
    void enforcesLimitsInAotModeOnJvm() throws Exception {
        generateAotSources();
        String classPath = String.join(
                File.pathSeparator,
                resolveOutputPath("classes"),
                resolveOutputPath("resources"),
                SampleProcess.CLASS_PATH);
        compileAotSources(classPath);

        try (SampleProcess sample = new SampleProcess(
                List.of("-cp", classPath, "-Dspring.aot.enabled=true"),
                List.of(DATASOURCE_PROPERTY, "ratelimit.limits.payments.window=365d"))) {
            sample.waitUntilReady();
            TestHttpClient http = sample.getHttpClient();

            assertThat(sample.readLog()).contains("Starting AOT-processed");
            assertThat(IntStream.range(0, 6)
                            .map(i -> http.sendRequest("POST", "/customers/42/payments?cents=1", null)
                                    .status()))
                    .containsExactly(200, 200, 200, 200, 200, 429);
            assertThat(http.sendRequest("POST", "/customers/acme/payments?cents=1", null)
                            .getHeader("X-RateLimit-Limit"))
                    .isEqualTo("100");
            assertThat(http.get("/api/totals").getHeader("X-RateLimit-Limit")).isEqualTo("1000");
            assertThat(http.get("/actuator/ratelimits").body()).contains("\"payments\"");
            assertThat(http.get("/api/v1/rate-limits", sample.signIn("admin")).status())
                    .isEqualTo(200);
        }
    }

    private void generateAotSources() throws Exception {
        Path logFile = outputDirectory.resolve("aot.log");
        Process processor = new ProcessBuilder(JavaProcess.buildCommand(List.of(
                        "-cp",
                        SampleProcess.CLASS_PATH,
                        SpringApplicationAotProcessor.class.getName(),
                        PaymentsApplication.class.getName(),
                        resolveOutputPath("sources"),
                        resolveOutputPath("resources"),
                        resolveOutputPath("classes"),
                        "io.ratelimit",
                        "payments",
                        "--" + DATASOURCE_PROPERTY)))
                .redirectErrorStream(true)
                .redirectOutput(logFile.toFile())
                .start();
        try {
            assertThat(processor.waitFor(3, TimeUnit.MINUTES)).isTrue();
            assertThat(processor.exitValue()).as(Files.readString(logFile)).isZero();
        } finally {
            processor.destroyForcibly();
        }
    }

    private void compileAotSources(String classPath) throws IOException {
        try (Stream<Path> files = Files.walk(outputDirectory.resolve("sources"))) {
            String[] arguments = Stream.concat(
                            Stream.of(
                                    "-parameters", "-proc:none", "-cp", classPath, "-d", resolveOutputPath("classes")),
                            files.filter(Files::isRegularFile).map(Path::toString))
                    .toArray(String[]::new);
            assertThat(ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments))
                    .isZero();
        }
    }

    private String resolveOutputPath(String name) {
        return outputDirectory.resolve(name).toString();
    }
}

package io.ratelimit.autoconfigure;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.ratelimit.Contexts;
import io.ratelimit.annotation.RateLimited;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.util.StringUtils;

/**
 * Runs an application in a forked JVM whose class path lacks the optional libraries. A filtering class loader is not
 * used, because it would hide linkage errors.
 */
@Tag("slow")
class OptionalLibrariesTest {

    private static final String OPTIONAL_JARS_REGEX =
            "redis|lettuce|security|actuator|health|micrometer-(core|trac|reg|jak)|micrometer-metrics|boot-micrometer|reactor|reactive-streams|webflux|jdbc|aspectj|springdoc|kotlin|jetty"
                    + "|graphql|messaging|websocket|spring-cloud|context-propagation|netty|mustache";

    @EnableAutoConfiguration
    static class Application {

        @RateLimited(limit = 2, window = "1h")
        public void callLimitedMethod() {}

        public static void main(String[] arguments) {
            try (var context = SpringApplication.run(Application.class, arguments)) {
                System.out.println("passed="
                        + Contexts.countAllowedCalls(3, context.getBean(Application.class)::callLimitedMethod));
            }
        }
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                OPTIONAL_JARS_REGEX,
                OPTIONAL_JARS_REGEX + "|webmvc",
                OPTIONAL_JARS_REGEX + "|spring-web|servlet|tomcat|boot-web|boot-http"
            })
    void startsAndEnforcesLimitsWithoutOptionalLibraries(String excludedJarsRegex) throws Exception {
        Pattern excludedJarsPattern = Pattern.compile(excludedJarsRegex);
        String classPath = Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
                .filter(classPathEntry -> !excludedJarsPattern
                        .matcher(Path.of(classPathEntry).getFileName().toString())
                        .find())
                .collect(Collectors.joining(File.pathSeparator));
        assertThat(runInForkedJvm(classPath, "--server.port=0", "--server.address=127.0.0.1"))
                .contains("store=memory limits=1", "passed=2");
    }

    /** Runs {@link Application} in a forked JVM with {@code classPath}, and returns the process output. */
    static String runInForkedJvm(String classPath, String... arguments) throws IOException {
        String javaExecutable =
                Path.of(System.getProperty("java.home"), "bin", "java").toString();
        String[] command = {javaExecutable, "-XX:TieredStopAtLevel=1", "-cp", classPath, Application.class.getName()};
        Process process = new ProcessBuilder(StringUtils.concatenateStringArrays(command, arguments))
                .redirectErrorStream(true)
                .start();
        return new String(process.getInputStream().readAllBytes(), UTF_8);
    }
}

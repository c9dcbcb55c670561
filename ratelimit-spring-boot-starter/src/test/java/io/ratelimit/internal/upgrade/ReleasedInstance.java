package io.ratelimit.internal.upgrade;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.ratelimit.RateLimiter;
import io.ratelimit.annotation.RateLimited;
import io.ratelimit.fixtures.JavaProcess;
import io.ratelimit.fixtures.TestHttpClient;
import io.ratelimit.internal.adapter.http.TestApp;
import io.ratelimit.internal.platform.clock.ManualTicker;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.springframework.core.io.ClassPathResource;
import org.springframework.util.Assert;
import org.springframework.util.ClassUtils;

/** An application on version 0.2.0, which is compiled from the repository's history and runs in another JVM. */
final class ReleasedInstance implements AutoCloseable {
    private static final String COMMIT = "d8086b1";
    private static final Path DIRECTORY = Path.of("target", "release-" + COMMIT).toAbsolutePath();
    private static final Path CLASSES = DIRECTORY.resolve("classes");
    private static final String PORT_PREFIX = "port=";

    private final Process process;
    private final TestHttpClient http;

    ReleasedInstance(String properties) throws IOException, InterruptedException {
        compileReleaseOnce();
        String classPath = String.join(
                File.pathSeparator,
                CLASSES.toString(),
                DIRECTORY
                        .resolve("ratelimit-spring-boot-starter/src/main/resources")
                        .toString(),
                getLibraryClassPath());
        process = new ProcessBuilder(JavaProcess.buildCommand(
                        List.of("-cp", classPath, ReleasedInstance.class.getName(), properties)))
                .redirectErrorStream(true)
                .start();
        List<String> output = new ArrayList<>();
        String portLine = process.inputReader()
                .lines()
                .peek(output::add)
                .filter(line -> line.startsWith(PORT_PREFIX))
                .findFirst()
                .orElseThrow(
                        () -> new IllegalStateException("Version 0.2.0 did not start: " + String.join("\n", output)));
        http = new TestHttpClient(Integer.parseInt(portLine.substring(PORT_PREFIX.length())));
    }

    /** Runs in the other JVM, until its standard input is closed. */
    public static void main(String[] arguments) throws IOException {
        Assert.state(
                !ClassUtils.isPresent("io.ratelimit.LoginLockouts", null),
                "The class path has a version later than 0.2.0");
        try (TestApp app = UpgradeApplication.start(arguments[0])) {
            System.out.println(PORT_PREFIX + app.getHttpClient().getPort());
            System.in.read();
        }
    }

    /** Returns the test class path without the current version's classes. */
    private static String getLibraryClassPath() {
        List<Path> currentVersionPaths = Stream.of(RateLimiter.class, RateLimited.class)
                .map(type -> Path.of(URI.create(
                        type.getProtectionDomain().getCodeSource().getLocation().toString())))
                .toList();
        return Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
                .filter(entry -> !currentVersionPaths.contains(Path.of(entry).toAbsolutePath()))
                .collect(Collectors.joining(File.pathSeparator));
    }

    private static synchronized void compileReleaseOnce() throws IOException, InterruptedException {
        if (Files.exists(CLASSES.resolve("io/ratelimit/RateLimiter.class"))) {
            return;
        }
        Path archive = Files.createDirectories(DIRECTORY).resolve("sources.tar");
        assumeTrue(
                runCommand(
                                "git",
                                "-C",
                                "..",
                                "archive",
                                "-o",
                                archive.toString(),
                                COMMIT,
                                "ratelimit-annotations/src/main",
                                "ratelimit-spring-boot-starter/src/main")
                        == 0,
                "The checkout has no history, so commit " + COMMIT + " is not available");
        assertThat(runCommand("tar", "-xf", archive.toString(), "-C", DIRECTORY.toString()))
                .isZero();
        List<String> arguments = new ArrayList<>(List.of(
                "-parameters", "-proc:none", "-nowarn", "-d", CLASSES.toString(), "-cp", getLibraryClassPath()));
        try (Stream<Path> files = Files.walk(DIRECTORY)) {
            files.map(Path::toString).filter(file -> file.endsWith(".java")).forEach(arguments::add);
        }
        assertThat(ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments.toArray(String[]::new)))
                .isZero();
        // Version 0.2.0 has ManualTicker in a different package, so the current class files are copied for TestApp.
        Path clockDirectory =
                CLASSES.resolve(ManualTicker.class.getPackageName().replace('.', '/'));
        Files.createDirectories(clockDirectory);
        for (Class<?> type : ManualTicker.class.getNestMembers()) {
            String fileName = ClassUtils.getClassFileName(type);
            Files.write(
                    clockDirectory.resolve(fileName), new ClassPathResource(fileName, type).getContentAsByteArray());
        }
    }

    private static int runCommand(String... command) throws IOException, InterruptedException {
        return new ProcessBuilder(command)
                .redirectOutput(ProcessBuilder.Redirect.DISCARD)
                .start()
                .waitFor();
    }

    TestHttpClient getHttp() {
        return http;
    }

    /** Kills the process, so that it releases no permit. */
    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}

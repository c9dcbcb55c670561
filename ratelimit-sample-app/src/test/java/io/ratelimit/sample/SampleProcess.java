package io.ratelimit.sample;

import static org.awaitility.Awaitility.await;

import io.ratelimit.fixtures.JavaProcess;
import io.ratelimit.fixtures.Servers;
import io.ratelimit.fixtures.TestHttpClient;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;

/** Runs the sample in a child JVM on a free loopback port. The log file is {@code target/sample-<port>.log}. */
final class SampleProcess implements AutoCloseable {

    static final String CLASS_PATH = System.getProperty("java.class.path");

    private final int port = Servers.findFreePort();
    private final Path logFile = Path.of("target", "sample-" + port + ".log");
    private final Process process;

    /**
     * Starts the process without waiting for readiness, so that several processes can start in parallel. Each element
     * of {@code properties} has the form {@code name=value}.
     */
    SampleProcess(List<String> properties) throws IOException {
        this(List.of("-cp", CLASS_PATH), properties);
    }

    SampleProcess(List<String> jvmOptions, List<String> properties) throws IOException {
        List<String> command = JavaProcess.buildCommand(jvmOptions);
        command.addAll(List.of(PaymentsApplication.class.getName(), "--server.port=" + port));
        properties.forEach(property -> command.add("--" + property));
        process = new ProcessBuilder(command)
                .redirectErrorStream(true)
                .redirectOutput(logFile.toFile())
                .start();
        Runtime.getRuntime().addShutdownHook(new Thread(this::close));
    }

    String readLog() throws IOException {
        return Files.readString(logFile);
    }

    /** Waits until the sample is ready. If the process exits first, throws an exception that contains its log. */
    void waitUntilReady() throws IOException {
        await().atMost(Duration.ofMinutes(3))
                .ignoreExceptions()
                .until(() -> !process.isAlive()
                        || getHttpClient().get("/actuator/health/readiness").status() == 200);
        if (!process.isAlive()) {
            throw new IllegalStateException("The sample did not start:\n" + readLog());
        }
    }

    /**
     * Signs in as {@code user} with the password from the log, and returns the name and value of the
     * {@code Authorization} header.
     */
    String[] signIn(String user) throws IOException {
        String password = readLog()
                .split("password for this run is ", 2)[1]
                .lines()
                .findFirst()
                .orElseThrow();
        return new String[] {
            "Authorization",
            "Bearer "
                    + getHttpClient()
                            .sendRequest("POST", "/login?user=" + user + "&password=" + password, null)
                            .body()
        };
    }

    TestHttpClient getHttpClient() {
        return new TestHttpClient(port);
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}

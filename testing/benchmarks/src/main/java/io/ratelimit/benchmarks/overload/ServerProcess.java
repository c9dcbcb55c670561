package io.ratelimit.benchmarks.overload;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import org.jspecify.annotations.Nullable;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.web.client.RestClient;

/** Starts an {@link OverloadServer}, and changes its conditions. */
final class ServerProcess implements AutoCloseable {
    private static final Duration COMMAND_TIMEOUT = Duration.ofSeconds(30);

    private final Stack stack;
    private final Process process;
    private final int port;

    ServerProcess(Stack stack, String jdbcUrl) throws IOException {
        this.stack = stack;
        process = new ProcessBuilder(
                        // CPU-bound request threads would otherwise starve the load generator, which must stay
                        // open-loop.
                        "nice",
                        "-n",
                        stack.isCpuBound() ? "19" : "0",
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-Xms1g",
                        "-Xmx1g",
                        "-XX:+UseG1GC",
                        "--enable-native-access=ALL-UNNAMED",
                        "--sun-misc-unsafe-memory-access=allow",
                        "-cp",
                        System.getProperty("java.class.path"),
                        OverloadServer.class.getName(),
                        stack.name(),
                        jdbcUrl)
                .redirectError(ProcessBuilder.Redirect.INHERIT)
                .start();
        port = Integer.parseInt(process.inputReader(UTF_8)
                .lines()
                .filter(line -> line.startsWith(OverloadServer.PORT_PREFIX))
                .findFirst()
                .orElseThrow()
                .substring(OverloadServer.PORT_PREFIX.length()));
    }

    Scenario createScenario(Protection protection, Scenario.Traffic traffic) throws IOException {
        return new Scenario(port, stack, protection, traffic);
    }

    /** Makes every limiter forget what it has learned. The call waits behind the backlog of the previous scenario. */
    void resetLimiters(int fixedLimit) {
        sendCommand("/reset?fixedLimit=" + fixedLimit);
    }

    void withholdConnections(int connectionCount) {
        sendCommand("/withhold?count=" + connectionCount);
    }

    /** Returns the total time for which the server's JIT compiler has run. */
    long getCompilationMillis() {
        return Long.parseLong(requireNonNull(sendCommand("/compilation-millis")));
    }

    private @Nullable String sendCommand(String path) {
        SimpleClientHttpRequestFactory requestFactory = new SimpleClientHttpRequestFactory();
        requestFactory.setConnectTimeout(COMMAND_TIMEOUT);
        requestFactory.setReadTimeout(COMMAND_TIMEOUT);
        return RestClient.builder()
                .requestFactory(requestFactory)
                .build()
                .get()
                .uri("http://127.0.0.1:" + port + path)
                .retrieve()
                .body(String.class);
    }

    /** Suspends the process for half a second, as a garbage collection would. This method does not wait. */
    void pauseBriefly() throws IOException {
        new ProcessBuilder("sh", "-c", "kill -STOP $0; sleep 0.5; kill -CONT $0", Long.toString(process.pid())).start();
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}

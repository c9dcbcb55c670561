package io.ratelimit.benchmarks.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.benchmarks.contender.BenchmarkServer;
import io.ratelimit.benchmarks.plan.Metric;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.util.Assert;

/** Measures the time from the launch of a new JVM until its web application is ready. */
record StartupMeasurement(Job.Open job) implements Measurement {
    @Override
    public Sample measureRound(Duration duration) throws IOException {
        long startNanos = System.nanoTime();
        Process process = new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "--enable-native-access=ALL-UNNAMED",
                        "-cp",
                        System.getProperty("java.class.path"),
                        StartupMeasurement.class.getName(),
                        MessageCodec.encode(job))
                .redirectError(ProcessBuilder.Redirect.INHERIT)
                .start();
        try (Stream<String> outputLines = process.inputReader(UTF_8).lines()) {
            Assert.state(outputLines.anyMatch(MessageCodec::isMessage), "The application did not start");
            return new Sample(1, Map.of(Metric.ADDED_STARTUP_TIME, (System.nanoTime() - startNanos) / 1e6));
        } finally {
            process.destroyForcibly().onExit().join();
        }
    }

    public static void main(String[] args) throws IOException {
        Job.Open job = MessageCodec.decode(args[0], Job.Open.class);
        BenchmarkServer server = new BenchmarkServer(job.workload(), job.contender(), job.redisPort());
        System.out.println(MessageCodec.encode(Sample.NONE));
        server.close();
    }
}

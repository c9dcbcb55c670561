package io.ratelimit.benchmarks;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.benchmarks.driver.Job;
import io.ratelimit.benchmarks.driver.MessageCodec;
import io.ratelimit.benchmarks.driver.Sample;
import io.ratelimit.benchmarks.driver.Worker;
import io.ratelimit.benchmarks.plan.Contender;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Path;

/** A child JVM that runs the jobs of one contender. The JVM is idle between jobs. */
final class WorkerProcess implements AutoCloseable {

    private final Contender contender;
    private final Process process;
    private final PrintWriter jobWriter;
    private final BufferedReader outputReader;

    WorkerProcess(Contender contender, String heapSize, String classPath) throws IOException {
        this.contender = contender;
        // The heap size is fixed so that the heap does not shrink while the JVM is idle. The diagnostic flags make the
        // line numbers in a flight recording accurate.
        process = new ProcessBuilder(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-Xms" + heapSize,
                        "-Xmx" + heapSize,
                        "-XX:+UseG1GC",
                        "--enable-native-access=ALL-UNNAMED",
                        "--sun-misc-unsafe-memory-access=allow",
                        "-XX:+UnlockDiagnosticVMOptions",
                        "-XX:+DebugNonSafepoints",
                        // Two contenders on one Redis must not share buckets.
                        "-Dratelimit.redis.key-prefix=ratelimit:"
                                + (contender == Contender.STARTER ? "application" : contender) + ":",
                        "-cp",
                        classPath,
                        Worker.class.getName())
                .redirectError(ProcessBuilder.Redirect.INHERIT)
                .start();
        jobWriter = new PrintWriter(process.outputWriter(UTF_8), true);
        outputReader = process.inputReader(UTF_8);
    }

    Sample runJob(Job job) throws IOException {
        jobWriter.println(MessageCodec.encode(job));
        for (String line = outputReader.readLine(); line != null; line = outputReader.readLine()) {
            if (MessageCodec.isMessage(line)) {
                return MessageCodec.decode(line, Sample.class);
            }
            System.err.println(line);
        }
        throw new IllegalStateException(contender + " failed in " + job + ". Its stack trace is printed above");
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}

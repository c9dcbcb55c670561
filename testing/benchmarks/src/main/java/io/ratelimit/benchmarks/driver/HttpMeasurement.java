package io.ratelimit.benchmarks.driver;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.benchmarks.contender.BenchmarkServer;
import io.ratelimit.benchmarks.plan.Metric;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.springframework.core.io.ClassPathResource;
import org.springframework.util.Assert;

/**
 * Measures an HTTP workload with {@code wrk}, which uses less CPU than a Java client and so leaves more for the server.
 */
final class HttpMeasurement implements Measurement {
    private static final Pattern RESULT_PATTERN = Pattern.compile("result (\\d+) (\\d+) (\\d+) (\\d+)");

    private final Workload workload;
    private final BenchmarkServer server;
    private final Path scriptFile = Files.createTempFile("ratelimit-", ".lua");

    HttpMeasurement(Job.Open job) throws IOException {
        workload = job.workload();
        server = new BenchmarkServer(workload, job.contender(), job.redisPort());
        Files.write(scriptFile, new ClassPathResource("requests.lua").getContentAsByteArray());
    }

    /**
     * Starts with two connections, because more request threads would leave the JIT compiler too little CPU time. The
     * requests are not throttled, because a low rate would not trigger the compilation.
     */
    @Override
    public void warmUp(Duration maxDuration) throws Exception {
        JitCompiler.runUntilIdle(() -> sendRequests(2, 0, JitCompiler.WARM_UP_ROUND), maxDuration);
        JitCompiler.runUntilIdle(() -> sendRequests(workload.callerCount(), 0, JitCompiler.WARM_UP_ROUND), maxDuration);
    }

    @Override
    public Sample measureRound(Duration duration) throws IOException {
        double pauseMillis =
                workload.callsPerSecond() > 0 ? 1000.0 * workload.callerCount() / workload.callsPerSecond() : 0;
        return sendRequests(workload.callerCount(), pauseMillis, duration);
    }

    private Sample sendRequests(int connectionCount, double pauseMillis, Duration duration) throws IOException {
        OptionalLong initialCheckCount = server.getCheckCount();
        Map<Long, Long> initialCpuNanos = readCpuNanosByThread();
        List<String> command = new ArrayList<>(List.of(
                "wrk",
                "-t1",
                "-c" + connectionCount,
                "-d" + Math.max(1, duration.toSeconds()),
                "--timeout=10",
                "-s",
                scriptFile.toString(),
                "http://127.0.0.1:" + server.getPort(),
                "--",
                "" + workload.keyCount(),
                "" + workload.hasOption(WorkloadOption.SKEWED),
                "" + pauseMillis));
        command.addAll(server.getRequestTemplate());
        String output = new String(
                new ProcessBuilder(command)
                        .redirectErrorStream(true)
                        .start()
                        .getInputStream()
                        .readAllBytes(),
                UTF_8);
        Matcher matcher = RESULT_PATTERN.matcher(output);
        Assert.state(matcher.find() && matcher.group(4).equals("0"), output);

        long responseCount = Long.parseLong(matcher.group(1));
        long allowedCount = responseCount - Long.parseLong(matcher.group(3));
        Assert.state(
                workload.hasOption(WorkloadOption.REJECTED)
                        ? allowedCount <= workload.keyCount()
                        : allowedCount == responseCount,
                () -> "Wrong count:\n" + output);
        if (initialCheckCount.isPresent()) {
            // A request that is in flight at the end of a round is counted by the limit, but not by wrk.
            long inFlightCount = server.getCheckCount().orElseThrow() - initialCheckCount.getAsLong() - responseCount;
            Assert.state(
                    inFlightCount >= 0 && inFlightCount <= 2L * workload.callerCount(),
                    () -> "Wrong count: the check count exceeds the response count by " + inFlightCount);
        }
        return new Sample(
                responseCount,
                Map.of(
                        Metric.RATE,
                        responseCount * 1e6 / Long.parseLong(matcher.group(2)),
                        Metric.ADDED_CPU,
                        computeCpuNanosSince(initialCpuNanos) / 1e3 / responseCount));
    }

    /**
     * Returns the CPU time of each Java thread, by thread ID. The threads of the garbage collector and of the JIT compiler are excluded.
     */
    private static Map<Long, Long> readCpuNanosByThread() {
        ThreadMXBean threadBean = ManagementFactory.getThreadMXBean();
        return LongStream.of(threadBean.getAllThreadIds())
                .boxed()
                .collect(Collectors.toMap(id -> id, threadBean::getThreadCpuTime));
    }

    private static long computeCpuNanosSince(Map<Long, Long> initialCpuNanos) {
        return readCpuNanosByThread().entrySet().stream()
                .mapToLong(entry -> Math.max(0, entry.getValue() - initialCpuNanos.getOrDefault(entry.getKey(), 0L)))
                .sum();
    }

    @Override
    public void close() throws IOException {
        server.close();
        Files.delete(scriptFile);
    }
}

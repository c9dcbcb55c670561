package io.ratelimit.benchmarks;

import io.lettuce.core.api.sync.RedisCommands;
import io.ratelimit.benchmarks.driver.Job;
import io.ratelimit.benchmarks.driver.Sample;
import io.ratelimit.benchmarks.plan.BenchmarkRow;
import io.ratelimit.benchmarks.plan.Contender;
import io.ratelimit.benchmarks.plan.Metric;
import io.ratelimit.benchmarks.plan.Workload;
import io.ratelimit.benchmarks.plan.WorkloadOption;
import io.ratelimit.fixtures.LatencyProxy;
import io.ratelimit.fixtures.RedisCluster;
import io.ratelimit.fixtures.RedisServer;
import java.io.File;
import java.io.IOException;
import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Runs the selected benchmark rows and prints a table of the results. A missed target is only reported in the table. An
 * incorrect permit count or an exception aborts the run.
 */
public final class Benchmarks {

    private final BenchmarkOptions options;
    private final RedisServer redis;
    private final Map<Contender, WorkerProcess> jvms = new EnumMap<>(Contender.class);
    private final ResultTable results = new ResultTable();

    private Benchmarks(BenchmarkOptions options, RedisServer redis) {
        this.options = options;
        this.redis = redis;
    }

    public static void main(String[] args) throws IOException {
        if (List.of(args).contains("--help")) {
            System.out.print(BenchmarkOptions.buildUsageText());
            return;
        }
        BenchmarkOptions options;
        try {
            options = BenchmarkOptions.parse(args);
        } catch (IllegalArgumentException e) {
            System.err.print(e.getMessage() + "\n\n" + BenchmarkOptions.buildUsageText());
            System.exit(2);
            return;
        }
        try (RedisServer redis = RedisServer.start()) {
            new Benchmarks(options, redis).runBenchmarks();
        }
    }

    private void runBenchmarks() throws IOException {
        System.out.println(ResultTable.formatHeader());
        for (List<BenchmarkRow> group : groupRows(BenchmarkRow::getGroup, options.rows())) {
            try {
                for (List<BenchmarkRow> rows : groupRows(BenchmarkRow::workload, group)) {
                    compareContenders(rows);
                    rows.forEach(row -> System.out.println(results.formatRow(row)));
                }
            } finally {
                jvms.values().forEach(WorkerProcess::close);
                jvms.clear();
            }
        }
        if (options.chartFile() != null) {
            Files.writeString(options.chartFile(), SvgChart.renderSvg(options.rows(), results));
        }
        System.out.printf(
                "%nMedians of %d rounds of %d ms. %d cores, %s, Java %s, Redis %s.%n",
                options.roundCount(),
                options.roundDuration().toMillis(),
                Runtime.getRuntime().availableProcessors(),
                System.getProperty("os.arch"),
                System.getProperty("java.version"),
                readRedisInfo("server").getProperty("redis_version"));
    }

    private static Collection<List<BenchmarkRow>> groupRows(
            Function<BenchmarkRow, Object> classifier, List<BenchmarkRow> rows) {
        return rows.stream()
                .collect(Collectors.groupingBy(classifier, LinkedHashMap::new, Collectors.toList()))
                .values();
    }

    /**
     * Measures {@code rows}, which share a workload. The contenders run one at a time, and their order rotates after
     * each round.
     */
    private void compareContenders(List<BenchmarkRow> rows) throws IOException {
        BenchmarkRow firstRow = rows.getFirst();

        List<Contender> contenders = Stream.concat(
                        firstRow.metric().isOverhead()
                                ? Stream.of(Contender.STARTER, Contender.NO_LIMITER)
                                : Stream.of(Contender.STARTER),
                        rows.stream().flatMap(row -> row.peers().stream()).filter(peer -> !options.skipPeers()))
                .distinct()
                .collect(Collectors.toCollection(ArrayList::new));
        redis.runCommands(RedisCommands::flushall);
        if (firstRow.workload().style() == Workload.Style.KEY_FLOOD) {
            measureKeyFlood(firstRow);
            return;
        }
        Duration delay = firstRow.workload().getNetworkDelay();
        try (RedisCluster cluster =
                        firstRow.workload().hasOption(WorkloadOption.CLUSTER) ? RedisCluster.start() : null;
                LatencyProxy delayProxy = delay.isZero() ? null : new LatencyProxy(redis.getPort(), delay)) {
            runRounds(
                    firstRow,
                    contenders,
                    cluster != null
                            ? cluster.getPorts().getFirst()
                            : delayProxy != null ? delayProxy.getPort() : redis.getPort());
        }
    }

    private void runRounds(BenchmarkRow firstRow, List<Contender> contenders, int redisPort) throws IOException {
        for (Contender contender : contenders) {
            Contender effectiveContender = contender == Contender.OTHER_BUILD ? Contender.STARTER : contender;
            getOrStartJvm(contender).runJob(new Job.Open(effectiveContender, firstRow.workload(), redisPort));
            getOrStartJvm(contender).runJob(new Job.WarmUp(options.maxWarmUp()));
        }
        for (int round = 1; round <= options.roundCount(); round++) {
            for (Contender contender : contenders) {
                measureRound(
                        firstRow,
                        contender,
                        contender == Contender.STARTER ? createProfilePath(firstRow, round) : null);
            }
            Collections.rotate(contenders, -1);
        }
        for (Contender contender : contenders) {
            getOrStartJvm(contender).runJob(new Job.Close());
        }
    }

    private void measureKeyFlood(BenchmarkRow row) throws IOException {
        try (WorkerProcess smallHeapJvm =
                new WorkerProcess(Contender.STARTER, "256m", getClassPath(Contender.STARTER))) {
            smallHeapJvm.runJob(new Job.Open(Contender.STARTER, row.workload(), redis.getPort()));
            smallHeapJvm
                    .runJob(new Job.Round(options.roundDuration(), null))
                    .metrics()
                    .forEach((metric, value) -> results.addValue(row, Contender.STARTER, metric, value));
        }
    }

    private void measureRound(BenchmarkRow row, Contender contender, @Nullable String profilePath) throws IOException {
        double cpuBeforeMicros = readRedisCpuMicros();
        Sample sample = getOrStartJvm(contender).runJob(new Job.Round(options.roundDuration(), profilePath));
        double redisCpuPerCallMicros = (readRedisCpuMicros() - cpuBeforeMicros) / sample.callCount();
        results.addValue(row, contender, Metric.REDIS_CPU, redisCpuPerCallMicros);
        sample.metrics()
                .forEach((metric, value) -> results.addValue(
                        row, contender, metric, metric == Metric.ADDED_CPU ? value + redisCpuPerCallMicros : value));
    }

    private WorkerProcess getOrStartJvm(Contender contender) throws IOException {
        WorkerProcess jvm = jvms.get(contender);
        if (jvm == null) {
            jvm = new WorkerProcess(contender, "1g", getClassPath(contender));
            jvms.put(contender, jvm);
        }
        return jvm;
    }

    private String getClassPath(Contender contender) throws IOException {
        Path otherBuildDirectory = options.otherBuildDirectory();
        return contender == Contender.OTHER_BUILD && otherBuildDirectory != null
                ? otherBuildDirectory.resolve("classes")
                        + File.pathSeparator
                        + Files.readString(otherBuildDirectory.resolve("classpath"))
                : System.getProperty("java.class.path");
    }

    private @Nullable String createProfilePath(BenchmarkRow row, int round) throws IOException {
        Path directory = options.profileDirectory();
        return directory == null
                ? null
                : Files.createDirectories(directory)
                        .resolve(row.id() + "-" + round + ".jfr")
                        .toString();
    }

    private double readRedisCpuMicros() throws IOException {
        Properties cpuInfo = readRedisInfo("cpu");
        return 1e6
                * (Double.parseDouble(cpuInfo.getProperty("used_cpu_sys"))
                        + Double.parseDouble(cpuInfo.getProperty("used_cpu_user")));
    }

    private Properties readRedisInfo(String section) throws IOException {
        Properties info = new Properties();
        info.load(new StringReader(redis.runCommands(commands -> commands.info(section))));
        return info;
    }
}

package io.ratelimit.benchmarks.overload;

import io.ratelimit.benchmarks.overload.Scenario.Phase;
import io.ratelimit.benchmarks.overload.Scenario.Traffic;
import io.ratelimit.fixtures.Postgres;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;
import org.springframework.util.Assert;

/**
 * Runs the overload scenarios on each {@link Stack} that the arguments name, or on all stacks, and prints a table. The
 * option {@code --alone} skips the peers, and {@code --chart=file} draws the results of the platform stack.
 */
public final class OverloadBenchmark {
    private static final String CHART_OPTION = "--chart=";
    private static final List<Double> CHART_LOADS = List.of(0.7, 1.5, 3.0, 10.0);
    private static final int ADAPTATION_SECONDS = 5;
    private static final int MEASUREMENT_SECONDS = 8;
    private static final int MAX_WARM_UP_ROUNDS = 8;

    /** The compilation time in one warm-up round, of about 20 s, below which the compiler counts as idle. */
    private static final long MAX_IDLE_COMPILATION_MILLIS = 1000;

    private final Stack stack;
    private final ServerProcess server;
    private int fixedLimit = 10;

    private OverloadBenchmark(Stack stack, ServerProcess server) {
        this.stack = stack;
        this.server = server;
    }

    public static void main(String[] args) throws IOException {
        List<Stack> stacks = Stream.of(args)
                .filter(argument -> !argument.startsWith("--"))
                .map(name -> Stack.valueOf(name.toUpperCase(Locale.ROOT)))
                .toList();
        Optional<Path> chartFile = Stream.of(args)
                .filter(argument -> argument.startsWith(CHART_OPTION))
                .map(argument -> Path.of(argument.substring(CHART_OPTION.length())))
                .findFirst();
        String jdbcUrl = new Postgres().getUrl() + "?user=" + Postgres.USER + "&password=" + Postgres.PASSWORD;
        System.out.println(
                "| Stack | Scenario | Limiter | Goodput/s | Shed % | Protected % | Protected p99 ms | p50 ms | Slowest probe ms |");
        try {
            warmUpClient(jdbcUrl);
            for (Stack stack : stacks.isEmpty() ? List.of(Stack.values()) : stacks) {
                try (ServerProcess server = new ServerProcess(stack, jdbcUrl)) {
                    OverloadBenchmark benchmark = new OverloadBenchmark(stack, server);
                    benchmark.runHealthyScenarios();
                    benchmark.compareLimiters(
                            List.of(args).contains("--alone"), chartFile.filter(_ -> stack == Stack.PLATFORM));
                    benchmark.runOverloadScenarios();
                }
            }
        } finally {
            Postgres.stopServer();
        }
    }

    /** Lets the JIT compile the load generator, so that only the server is cold in the first scenario. */
    private static void warmUpClient(String jdbcUrl) throws IOException {
        try (ServerProcess server = new ServerProcess(Stack.PLATFORM, jdbcUrl);
                Scenario scenario = server.createScenario(Protection.STARTER, Traffic.QUIET_TENANTS)) {
            scenario.runPhase(3, 12);
        }
    }

    private void runHealthyScenarios() throws IOException {
        // This is the JVM's first request, as a readiness probe would be.
        server.resetLimiters(fixedLimit);
        Map<String, Phase> phases = new LinkedHashMap<>();
        try (Scenario scenario = server.createScenario(Protection.STARTER, Traffic.QUIET_TENANTS)) {
            phases.put("0.7x, cold JVM", scenario.runPhase(0.7, 2 * MEASUREMENT_SECONDS));
        }
        Assert.state(phases.values().iterator().next().getGoodput() > 0, "The server answered no request");
        printRows(Protection.STARTER, phases);
        warmUp();
        try (Scenario scenario = startScenario(Protection.STARTER, Traffic.QUIET_TENANTS)) {
            phases.put("0.45x, the unloaded latency", scenario.runPhase(Scenario.PROTECTED_LOAD, MEASUREMENT_SECONDS));
            server.pauseBriefly();
            phases.put("0.7x, a pause of 500 ms", scenario.runPhase(0.7, MEASUREMENT_SECONDS));
            if (!stack.isCpuBound()) {
                phases.put("0.7x, three times slower", scenario.runPhase(0.7, MEASUREMENT_SECONDS, "delayed"));
            }
        }
        if (!stack.isCpuBound()) {
            try (Scenario scenario = startScenario(Protection.STARTER, Traffic.QUIET_TENANTS)) {
                phases.put("0.7x, 2 ms and 200 ms", scenario.runPhase(0.7, 2 * MEASUREMENT_SECONDS, "mixed"));
            }
        }
        printRows(Protection.STARTER, phases);
    }

    /**
     * Lets the JIT compile the paths that admit and reject requests, until the compiler is idle. The warm-up uses queries,
     * because CPU-bound requests would starve the compiler.
     */
    private void warmUp() throws IOException {
        for (int round = 0; round < MAX_WARM_UP_ROUNDS; round++) {
            long initialMillis = server.getCompilationMillis();
            applyWarmUpLoad(Protection.VEGAS, Traffic.QUIET_TENANTS, Stack.PLATFORM.workload);
            applyWarmUpLoad(Protection.STARTER, Traffic.QUIET_TENANTS, Stack.PLATFORM.workload);
            applyWarmUpLoad(Protection.STARTER, Traffic.PRIORITIES, Stack.PLATFORM.workload);
            if (stack.isCpuBound()) {
                applyWarmUpLoad(Protection.STARTER, Traffic.QUIET_TENANTS, stack.workload);
            }
            if (server.getCompilationMillis() - initialMillis < MAX_IDLE_COMPILATION_MILLIS) {
                return;
            }
        }
        LoggerFactory.getLogger(OverloadBenchmark.class)
                .warn("The JIT compiler is still busy after the warm-up: stack={}", stack);
    }

    private void applyWarmUpLoad(Protection protection, Traffic traffic, String workload) throws IOException {
        try (Scenario scenario = startScenario(protection, traffic)) {
            scenario.runPhase(0.7, 1, workload);
            scenario.runPhase(10, 5, workload);
        }
    }

    private void compareLimiters(boolean skipsPeers, Optional<Path> chartFile) throws IOException {
        if (!skipsPeers) {
            tuneFixedLimit();
        }
        List<Double> loads = chartFile.isPresent() ? CHART_LOADS : List.of(3.0, 10.0);
        Map<Protection, List<Phase>> phasesByProtection = new EnumMap<>(Protection.class);
        for (double load : loads) {
            for (Protection protection : skipsPeers ? List.of(Protection.STARTER) : List.of(Protection.values())) {
                Phase phase = measureLoad(protection, Traffic.QUIET_TENANTS, load, MEASUREMENT_SECONDS);
                phasesByProtection
                        .computeIfAbsent(protection, _ -> new ArrayList<>())
                        .add(phase);
                printRow(load + "x, quiet tenants", protection, phase);
            }
        }
        if (chartFile.isPresent()) {
            Files.writeString(chartFile.get(), OverloadChart.renderSvg(loads, phasesByProtection));
        }
    }

    /** Selects the lowest fixed limit whose goodput at 3x is within 1% of the highest goodput. */
    private void tuneFixedLimit() throws IOException {
        Map<Integer, Double> goodputByLimit = new TreeMap<>();
        for (int limit : stack.isCpuBound() ? List.of(2, 4, 8, 16) : List.of(10, 14, 20, 40)) {
            fixedLimit = limit;
            goodputByLimit.put(
                    limit,
                    measureLoad(Protection.FIXED, Traffic.ONE_TENANT, 3, 3).getGoodput());
        }
        double bestGoodput = Collections.max(goodputByLimit.values());
        goodputByLimit.values().removeIf(goodput -> goodput < 0.99 * bestGoodput);
        fixedLimit = Collections.min(goodputByLimit.keySet());
    }

    /** Applies a healthy load, then {@code load}, and measures after the time for adaptation. */
    private Phase measureLoad(Protection protection, Traffic traffic, double load, int seconds) throws IOException {
        try (Scenario scenario = startScenario(protection, traffic)) {
            scenario.runPhase(0.7, 1);
            scenario.runPhase(load, protection == Protection.FIXED ? 1 : ADAPTATION_SECONDS);
            return scenario.runPhase(load, seconds);
        }
    }

    private void runOverloadScenarios() throws IOException {
        Map<String, Phase> phases = new LinkedHashMap<>();
        for (double load : List.of(3.0, 10.0)) {
            phases.put(
                    load + "x, priorities",
                    measureLoad(Protection.STARTER, Traffic.PRIORITIES, load, MEASUREMENT_SECONDS));
        }
        try (Scenario scenario = startScenario(Protection.STARTER, Traffic.QUIET_TENANTS)) {
            scenario.runPhase(3, 2 * ADAPTATION_SECONDS);
            phases.put("3x from the start", scenario.runPhase(3, MEASUREMENT_SECONDS));
        }
        try (Scenario scenario = startScenario(Protection.STARTER, Traffic.ONE_TENANT)) {
            scenario.runPhase(0.7, 1);
            phases.put("3x, one tenant", adaptAndMeasure(scenario, 3));
            if (!stack.isCpuBound()) {
                server.withholdConnections(5);
                phases.put("3x, half the capacity", adaptAndMeasure(scenario, 3));
                server.withholdConnections(0);
                phases.put("3x, the capacity returns", adaptAndMeasure(scenario, 3));
            }
            phases.put("0.7x, the overload ends", adaptAndMeasure(scenario, 0.7));
        }
        printRows(Protection.STARTER, phases);
    }

    private static Phase adaptAndMeasure(Scenario scenario, double load) throws IOException {
        scenario.runPhase(load, ADAPTATION_SECONDS);
        return scenario.runPhase(load, ADAPTATION_SECONDS);
    }

    private Scenario startScenario(Protection protection, Traffic traffic) throws IOException {
        server.resetLimiters(fixedLimit);
        return server.createScenario(protection, traffic);
    }

    /** Prints and removes {@code phases}. */
    private void printRows(Protection protection, Map<String, Phase> phases) {
        phases.forEach((scenarioName, phase) -> printRow(scenarioName, protection, phase));
        phases.clear();
    }

    private void printRow(String scenarioName, Protection protection, Phase phase) {
        System.out.printf(
                Locale.ROOT,
                "| %s | %s | %s | %.0f | %.2f | %.1f | %.0f | %.0f | %.0f |%n",
                stack,
                scenarioName,
                protection == Protection.FIXED ? protection.label + " (" + fixedLimit + ")" : protection.label,
                phase.getGoodput(),
                phase.all().getShedPercentage(),
                phase.protectedCalls().getSuccessPercentage(),
                phase.protectedCalls().getLatencyMillis(99),
                phase.all().getLatencyMillis(50),
                phase.probes().getSuccessPercentage() < 100
                        ? Double.POSITIVE_INFINITY
                        : phase.probes().getLatencyMillis(100));
    }
}

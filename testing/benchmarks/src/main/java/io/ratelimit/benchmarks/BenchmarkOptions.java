package io.ratelimit.benchmarks;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.benchmarks.plan.BenchmarkRow;
import io.ratelimit.benchmarks.plan.BenchmarkRows;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.core.env.SimpleCommandLinePropertySource;

/** The parsed command-line arguments of {@link Benchmarks}. */
record BenchmarkOptions(
        List<BenchmarkRow> rows,
        int roundCount,
        Duration maxWarmUp,
        Duration roundDuration,
        boolean skipPeers,
        @Nullable Path otherBuildDirectory,
        @Nullable Path profileDirectory,
        @Nullable Path chartFile) {

    static String buildUsageText() {
        return """
                Usage: scripts/benchmark [ROW...] [OPTION...]

                  ROW                 a row ID, or a prefix of several row IDs (default: all rows)
                  --rounds=3          number of rounds per contender in each row
                  --time=2s           duration of a round
                  --warm-up=2m        maximum duration of a warm-up, which ends when the JIT compiler is idle
                  --alone             skips the peers (the other rate limiters)
                  --against=TARGET    replaces the peers with the build in another checkout's testing/benchmarks/target
                  --chart=FILE        writes an SVG chart of the main rows to FILE
                  --jfr=DIRECTORY     saves a flight recording of each round of this starter, which slows the round

                Rows:
                """
                + BenchmarkRows.listAllRows().stream()
                        .map(row -> "  %-24s%s%n".formatted(row.id(), row.title()))
                        .collect(Collectors.joining());
    }

    static BenchmarkOptions parse(String... args) {
        SimpleCommandLinePropertySource commandLine = new SimpleCommandLinePropertySource(args);
        for (String optionName : commandLine.getPropertyNames()) {
            if (!Set.of("rounds", "time", "warm-up", "alone", "against", "chart", "jfr")
                    .contains(optionName)) {
                throw new IllegalArgumentException("Unknown option --" + optionName);
            }
        }
        String roundCountText = requireNonNullElse(commandLine.getProperty("rounds"), "3");
        if (!roundCountText.matches("[1-9]\\d{0,3}")) {
            throw new IllegalArgumentException(
                    "--rounds is '" + roundCountText + "', but must be an integer from 1 to 9999");
        }

        return new BenchmarkOptions(
                selectRows(Arrays.stream(args)
                                .filter(arg -> !arg.startsWith("--"))
                                .toList())
                        .stream()
                        .map(row -> commandLine.containsProperty("against") ? row.withOtherBuildAsPeer() : row)
                        .toList(),
                Integer.parseInt(roundCountText),
                parseDuration(commandLine, "warm-up", "2m"),
                parseDuration(commandLine, "time", "2s"),
                commandLine.containsProperty("alone"),
                parsePath(commandLine.getProperty("against")),
                parsePath(commandLine.getProperty("jfr")),
                parsePath(commandLine.getProperty("chart")));
    }

    private static @Nullable Path parsePath(@Nullable String text) {
        return text == null ? null : Path.of(text);
    }

    private static List<BenchmarkRow> selectRows(List<String> idPrefixes) {
        for (String idPrefix : idPrefixes) {
            if (BenchmarkRows.listAllRows().stream().noneMatch(row -> row.id().startsWith(idPrefix))) {
                throw new IllegalArgumentException("No row ID starts with '" + idPrefix + "'");
            }
        }
        return BenchmarkRows.listAllRows().stream()
                .filter(row -> idPrefixes.isEmpty() || idPrefixes.stream().anyMatch(row.id()::startsWith))
                .toList();
    }

    private static Duration parseDuration(
            SimpleCommandLinePropertySource commandLine, String optionName, String defaultValue) {
        String text = requireNonNullElse(commandLine.getProperty(optionName), defaultValue);
        if (!text.matches("[1-9]\\d{0,5}(ms|s|m)")) {
            throw new IllegalArgumentException(
                    "--%s is '%s', but must be a positive duration in ms, s or m, such as --%s=%s"
                            .formatted(optionName, text, optionName, defaultValue));
        }
        return DurationStyle.SIMPLE.parse(text);
    }
}

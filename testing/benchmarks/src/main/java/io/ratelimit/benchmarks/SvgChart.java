package io.ratelimit.benchmarks;

import io.ratelimit.benchmarks.plan.BenchmarkRow;
import io.ratelimit.benchmarks.plan.Contender;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/**
 * Renders an SVG bar chart that compares the speed of this starter with that of the best peer. Each pair of bars has
 * its own scale, which starts at zero.
 */
final class SvgChart {
    private static final Set<String> CHARTED_ROW_IDS = Set.of(
            "memory-keyed",
            "memory-refused",
            "redis-rate",
            "redis-instances",
            "redis-latency-alone",
            "tolerance-rate",
            "http-tolerance-redis",
            "cpu-tolerance");
    private static final int ROW_HEIGHT = 48;
    private static final int MAX_BAR_WIDTH = 300;

    private SvgChart() {}

    static String renderSvg(List<BenchmarkRow> rows, ResultTable results) {
        List<BenchmarkRow> chartedRows = rows.stream()
                .filter(row -> CHARTED_ROW_IDS.contains(row.id())
                        && !results.getMeasuredPeers(row).isEmpty())
                .toList();
        StringBuilder svg = new StringBuilder("""
                <svg xmlns="http://www.w3.org/2000/svg" width="820" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
                <rect width="100%%" height="100%%" fill="#fff"/>
                <text x="12" y="24" font-weight="bold">Speed of this starter and of the fastest alternative. A longer bar is faster.</text>
                """.formatted(44 + ROW_HEIGHT * chartedRows.size()));
        int y = 40;
        for (BenchmarkRow row : chartedRows) {
            Contender peer = results.getMeasuredPeers(row).getFirst();
            double speedup = results.computeSpeedup(row, peer);
            svg.append("<text x=\"12\" y=\"%d\">%s</text>\n".formatted(y + 22, row.title()))
                    .append(renderBar(
                            y,
                            Math.min(1, speedup),
                            "#0969da",
                            String.format(
                                    Locale.ROOT,
                                    "this starter, %s (%.1fx)",
                                    row.metric().formatWithUnit(results.computeMedian(row, Contender.STARTER)),
                                    speedup)))
                    .append(renderBar(
                            y + 18,
                            Math.min(1, 1 / speedup),
                            "#8c959f",
                            peer.getLabel() + ", " + row.metric().formatWithUnit(results.computeMedian(row, peer))));
            y += ROW_HEIGHT;
        }
        return svg + "</svg>\n";
    }

    private static String renderBar(int y, double widthFraction, String color, String label) {
        long width = Math.round(widthFraction * MAX_BAR_WIDTH);
        return "<rect x=\"300\" y=\"%d\" width=\"%d\" height=\"16\" fill=\"%s\"/><text x=\"%d\" y=\"%d\">%s</text>\n"
                .formatted(y, width, color, 306 + width, y + 13, label);
    }
}

package io.ratelimit.benchmarks.overload;

import java.util.List;
import java.util.Map;
import java.util.function.ToDoubleFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Renders the goodput and the latency of each contender against the offered load, as two SVG line charts. */
final class OverloadChart {
    private static final List<String> COLORS = List.of("#cf222e", "#8c959f", "#bf8700", "#8250df", "#0969da");
    private static final int PLOT_WIDTH = 300;
    private static final int PLOT_HEIGHT = 200;
    private static final int PLOT_BOTTOM = 250;

    private OverloadChart() {}

    /** @param phases for each contender, one phase for each element of {@code loads} */
    static String renderSvg(List<Double> loads, Map<Protection, List<Scenario.Phase>> phases) {
        StringBuilder svg = new StringBuilder("""
                <svg xmlns="http://www.w3.org/2000/svg" width="1140" height="330" font-family="sans-serif" font-size="13" fill="#1f2328">
                <rect width="100%" height="100%" fill="#fff"/>
                """);
        svg.append(renderPlot(
                50,
                "Goodput, answers per second",
                List.of(0, 250, 500),
                loads,
                phases,
                phase -> phase.getGoodput() / 500));
        svg.append(renderPlot(
                430,
                "Quiet tenants' calls that succeed, %",
                List.of(0, 50, 100),
                loads,
                phases,
                phase -> phase.protectedCalls().getSuccessPercentage() / 100));
        svg.append(renderPlot(810, "Quiet tenants' p99 latency, ms", List.of(10, 100, 1000), loads, phases, phase -> {
            double latencyMillis = phase.protectedCalls().getLatencyMillis(99);
            return Double.isNaN(latencyMillis) ? 1 : Math.log10(latencyMillis / 10) / 2;
        }));
        int x = 50;
        for (Protection protection : phases.keySet()) {
            svg.append("<text x=\"%d\" y=\"315\" font-weight=\"bold\" fill=\"%s\">%s</text>\n"
                    .formatted(x, getColor(protection), protection.label));
            x += 160;
        }
        return svg + "</svg>\n";
    }

    private static String getColor(Protection protection) {
        return COLORS.get(List.of(Protection.values()).indexOf(protection));
    }

    /** @param heightFunction returns a phase's position on the vertical axis, from 0 to 1 */
    private static String renderPlot(
            int left,
            String title,
            List<Integer> ticks,
            List<Double> loads,
            Map<Protection, List<Scenario.Phase>> phases,
            ToDoubleFunction<Scenario.Phase> heightFunction) {
        StringBuilder svg =
                new StringBuilder("<text x=\"%d\" y=\"28\" font-weight=\"bold\">%s</text>\n".formatted(left, title));
        for (int i = 0; i < ticks.size(); i++) {
            int y = PLOT_BOTTOM - i * PLOT_HEIGHT / (ticks.size() - 1);
            svg.append(
                    "<path d=\"M%d %dh%d\" stroke=\"#d0d7de\"/><text x=\"%d\" y=\"%d\" text-anchor=\"end\">%d</text>\n"
                            .formatted(left, y, PLOT_WIDTH, left - 6, y + 4, ticks.get(i)));
        }
        int stepWidth = PLOT_WIDTH / (loads.size() - 1);
        for (int i = 0; i < loads.size(); i++) {
            svg.append("<text x=\"%d\" y=\"268\" text-anchor=\"middle\">%sx</text>\n"
                    .formatted(left + i * stepWidth, loads.get(i)));
        }
        svg.append(
                "<text x=\"%d\" y=\"286\" text-anchor=\"middle\">Offered load, as a multiple of the capacity</text>\n"
                        .formatted(left + PLOT_WIDTH / 2));
        phases.forEach((protection, series) ->
                svg.append("<polyline fill=\"none\" stroke-width=\"2.5\" stroke=\"%s\" points=\"%s\"/>\n"
                        .formatted(
                                getColor(protection),
                                IntStream.range(0, series.size())
                                        .mapToObj(i -> (left + i * stepWidth) + ","
                                                + Math.round(PLOT_BOTTOM
                                                        - PLOT_HEIGHT
                                                                * Math.clamp(
                                                                        heightFunction.applyAsDouble(series.get(i)),
                                                                        0,
                                                                        1)))
                                        .collect(Collectors.joining(" ")))));
        return svg.toString();
    }
}

package io.ratelimit.internal.adapter.http.route;

import io.ratelimit.internal.config.ConfigValue;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.http.server.PathContainer;
import org.springframework.web.util.pattern.PathPattern;
import org.springframework.web.util.pattern.PathPatternParser;

/**
 * Parses a limit's path patterns in the same way as Spring's router, and rejects values that use another syntax, such
 * as URLs and regular expressions.
 */
final class RoutePatternParser {
    private static final Logger log = LoggerFactory.getLogger(RoutePatternParser.class);
    private static final Pattern PATH_VARIABLE = Pattern.compile("\\{\\*?([^:{}]+)");
    private static final Pattern REGEX_SYNTAX = Pattern.compile("^\\^|(^|/)\\.[*+]|\\.\\+|[\\\\|\\[]|\\([./?]|\\$$");

    private final RoutingContext routing;

    RoutePatternParser(RoutingContext routing) {
        this.routing = routing;
    }

    PathPattern parse(ConfigValue pathValue) {
        String patternText = pathValue.text();
        if (patternText.contains("://") || patternText.matches("[^{]*(\\s|\\?\\w+=).*")) {
            throw pathValue.createInvalidException(
                    "which is not a path", "Specify only the path, without a host, query or whitespace: /api/**");
        }
        validateSyntax(pathValue);
        PathPattern pattern;
        try {
            pattern = parse(patternText);
        } catch (IllegalArgumentException e) {
            throw pathValue.createInvalidException(
                    "which is not a path pattern (" + e.getMessage() + ")", "Write it as in @RequestMapping");
        }
        validateAgainstHandlers(pathValue, pattern.getPatternString());
        return pattern;
    }

    PathPattern parse(String patternText) {
        PathPatternParser parser = routing.parser().get();
        return parser.parse(parser.initFullPathPattern(patternText));
    }

    private static void validateSyntax(ConfigValue pathValue) {
        String patternText = pathValue.text();
        // A path variable may contain a valid regular expression, so variables are excluded from these checks.
        String textWithoutVariables = patternText.replaceAll("\\{(?:[^{}]|\\{[^{}]*})*}", "x");
        if (REGEX_SYNTAX.matcher(textWithoutVariables).find()) {
            String literalPrefix =
                    patternText.replaceFirst("^\\^?/?", "/").replaceFirst("/?(\\.[*+]|[\\\\|\\[({$]).*", "");
            throw pathValue.createInvalidException(
                    "which is a regular expression",
                    "Write it as in @RequestMapping, such as " + literalPrefix + "/**");
        }
        if (textWithoutVariables.matches(".*/:\\w.*")) {
            throw pathValue.createInvalidException(
                    "but a colon does not declare a path variable",
                    "Write " + patternText.replaceAll("/:(\\w+)", "/{$1}"));
        }
        if (textWithoutVariables.matches(".*%\\p{XDigit}{2}.*")) {
            throw pathValue.createInvalidException(
                    "but patterns are matched against the decoded path", "Remove the percent-encoding");
        }
    }

    /**
     * Detects patterns that are valid but probably mistaken. In most cases a pattern is reported only if it matches no
     * handler and the corrected pattern matches a handler.
     */
    private void validateAgainstHandlers(ConfigValue pathValue, String patternText) {
        String basePath = routing.basePath();
        if (!basePath.isEmpty() && patternText.startsWith(basePath + "/")) {
            String relativePattern = patternText.substring(basePath.length());
            if (!matchesAnyHandler(patternText) && matchesAnyHandler(relativePattern)) {
                throw pathValue.createInvalidException(
                        "but patterns are relative to the base path " + basePath, "Write " + relativePattern);
            }
        }
        if (patternText.endsWith("/*") && !matchesAnyHandler(patternText) && matchesAnyHandler(patternText + "*")) {
            log.warn(
                    "{} is '{}', which matches only one path segment, but the handlers have longer paths. To match"
                            + " all subpaths, write {}*",
                    pathValue.origin(),
                    patternText,
                    patternText);
        }
        if (patternText.matches(".*\\w\\.\\*") && !matchesAnyHandler(patternText)) {
            String recursivePattern = patternText.substring(0, patternText.length() - ".*".length()) + "/**";
            if (!recursivePattern.contains("**/") && matchesAnyHandler(recursivePattern)) {
                throw pathValue.createInvalidException(
                        "which is a regular expression", "Write it as in @RequestMapping: " + recursivePattern);
            }
            log.warn(
                    "{} is '{}', which matches only a path segment with a dot. To match all subpaths, write {}",
                    pathValue.origin(),
                    patternText,
                    recursivePattern);
        }
    }

    private boolean matchesAnyHandler(String patternText) {
        PathPattern limitPattern = parse(patternText);
        return routing.handlerPatterns().get().stream()
                .anyMatch(handlerPattern -> limitPattern.matches(toPathContainer(handlerPattern))
                        || parse(handlerPattern).matches(toPathContainer(patternText)));
    }

    static PathContainer toPathContainer(String pattern) {
        return PathContainer.parsePath(pattern.replace("%", "%25"));
    }

    static Set<String> extractVariableNames(List<PathPattern> patterns) {
        return patterns.stream()
                .flatMap(pattern ->
                        PATH_VARIABLE.matcher(pattern.getPatternString()).results())
                .map(match -> match.group(1))
                .collect(Collectors.toSet());
    }
}

package io.ratelimit.internal.startup;

import io.ratelimit.internal.config.NameSuggester;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.LimitRegistry;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.boot.context.properties.source.IterableConfigurationPropertySource;
import org.springframework.core.env.Environment;

/** Logs a warning at startup for configuration that has no effect because of a probable misspelling. */
final class MisspellingReporter {
    private static final Logger log = LoggerFactory.getLogger(MisspellingReporter.class);

    /**
     * Matches a limit property under a prefix that resembles {@code ratelimit}. Group 1 is the prefix, and group 2 is
     * the limit name.
     */
    private static final Pattern LIMIT_PROPERTY =
            Pattern.compile("((?:spring\\.)?rate[.-]?limit(?:s|er|ers|ing)?)\\.limits\\.([^.]+)\\..+");

    private MisspellingReporter() {}

    /** Reports each configured limit that no method or path uses, if an annotation declares a similar name. */
    static void reportSimilarNames(LimitRegistry limits) {
        List<String> annotatedNames = limits.getLimits().stream()
                .map(Limit::getName)
                .filter(name -> limits.findConfiguredDeclaration(name) == null)
                .toList();
        for (Limit limit : limits.getLimits()) {
            if (limit.getBindings().isEmpty() && limits.findConfiguredDeclaration(limit.getName()) != null) {
                NameSuggester.findNearestName(limit.getName(), annotatedNames)
                        .ifPresent(nearestName -> log.warn(
                                "ratelimit.limits.{} is not bound to any method or path, and @RateLimited declares the similar name '{}'."
                                        + " If both names mean the same limit, correct the name.",
                                limit.getName(),
                                nearestName));
            }
        }
    }

    static void reportSimilarPrefixes(Environment environment) {
        StreamSupport.stream(ConfigurationPropertySources.get(environment).spliterator(), false)
                .flatMap(source -> source instanceof IterableConfigurationPropertySource iterableSource
                        ? iterableSource.stream()
                        : Stream.empty())
                .map(name -> LIMIT_PROPERTY.matcher(name.toString()))
                .filter(matcher ->
                        matcher.matches() && !matcher.group(1).replace("-", "").equals("ratelimit"))
                .map(matcher -> matcher.replaceFirst(
                        "$1.limits.$2 is ignored. If it is a rate limit, write ratelimit.limits.$2."))
                .distinct()
                .forEach(log::warn);
    }
}

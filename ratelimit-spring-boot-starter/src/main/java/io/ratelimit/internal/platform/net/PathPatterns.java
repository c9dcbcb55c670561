package io.ratelimit.internal.platform.net;

import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;
import org.springframework.http.server.PathContainer;
import org.springframework.web.util.pattern.PathPattern;
import org.springframework.web.util.pattern.PathPatternParser;

/** Matches paths against the patterns that expressions contain. This class needs {@code spring-web}. */
public final class PathPatterns {
    private static final LoadingCache<String, PathPattern> PATTERN_CACHE = Caffeine.newBuilder()
            .maximumSize(1000)
            .executor(Runnable::run)
            .build(PathPatternParser.defaultInstance::parse);

    private PathPatterns() {}

    public static boolean isValidPattern(String pattern) {
        try {
            return PATTERN_CACHE.get(pattern).getPatternString().startsWith("/");
        } catch (IllegalArgumentException e) {
            return false;
        }
    }

    public static boolean matchesPath(String pattern, PathContainer path) {
        return PATTERN_CACHE.get(pattern).matches(path);
    }
}

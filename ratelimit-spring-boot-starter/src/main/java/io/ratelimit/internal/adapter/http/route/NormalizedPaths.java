package io.ratelimit.internal.adapter.http.route;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.http.server.PathContainer;
import org.springframework.util.StringUtils;
import org.springframework.web.util.UriUtils;

/**
 * The possible interpretations of one request path. Spring's router matches the raw path, whereas a server behind a
 * gateway may merge slashes, decode encoded slashes, resolve dot segments and ignore a trailing slash. A limit must
 * apply under every interpretation.
 *
 * @param paths the raw path, followed by each normalized path that differs from the raw path
 */
record NormalizedPaths(List<PathContainer> paths) {
    // Servers differ in which of these steps they apply before they resolve dot segments, and each step can change the
    // resolved path.
    private static final int STRIP_PARAMETERS = 1;
    private static final int DECODE_SLASHES = 2;
    private static final int CONVERT_BACKSLASHES = 4;
    private static final int MERGE_SLASHES = 8;
    private static final int FLAG_COMBINATION_COUNT = 16;

    private static final Pattern INVALID_PERCENT_ESCAPE = Pattern.compile("%(?!\\p{XDigit}{2})");

    static NormalizedPaths of(PathContainer path) {
        String rawPath = path.value();
        if (!rawPath.contains("//")
                && !rawPath.contains("/.")
                && !rawPath.contains("/;")
                && !rawPath.contains("%2")
                && !rawPath.contains("%5")) {
            return new NormalizedPaths(List.of(path));
        }
        // Spring does not validate the escapes in a path parameter that has no name.
        String decodablePath = INVALID_PERCENT_ESCAPE.matcher(rawPath).replaceAll("%25");
        boolean hasDotSegments = StringUtils.uriDecode(decodablePath, UTF_8).contains("..");
        Stream<PathContainer> variants = IntStream.range(
                        hasDotSegments ? 0 : FLAG_COMBINATION_COUNT - 1, FLAG_COMBINATION_COUNT)
                .mapToObj(flags -> normalizePath(decodablePath, flags))
                .distinct()
                .filter(normalizedPath -> !normalizedPath.equals(rawPath))
                .map(PathContainer::parsePath);
        return new NormalizedPaths(Stream.concat(Stream.of(path), variants).toList());
    }

    private static String normalizePath(String rawPath, int flags) {
        Deque<String> segments = new ArrayDeque<>();
        for (String segment : rawPath.split("/", -1)) {
            String decodedSegment =
                    StringUtils.uriDecode(hasFlag(flags, STRIP_PARAMETERS) ? stripParameters(segment) : segment, UTF_8);
            decodedSegment = hasFlag(flags, CONVERT_BACKSLASHES) ? decodedSegment.replace('\\', '/') : decodedSegment;
            for (String segmentName :
                    hasFlag(flags, DECODE_SLASHES) ? decodedSegment.split("/", -1) : new String[] {decodedSegment}) {
                if (segmentName.equals("..")) {
                    segments.pollLast();
                } else if (!segmentName.equals(".") && !(segmentName.isEmpty() && hasFlag(flags, MERGE_SLASHES))) {
                    segments.add(segmentName);
                }
            }
        }
        String normalizedPath = segments.stream()
                .map(segmentName -> hasFlag(flags, STRIP_PARAMETERS) ? segmentName : stripParameters(segmentName))
                .filter(segmentName -> !segmentName.isEmpty())
                .map(segmentName -> "/" + UriUtils.encode(segmentName, UTF_8))
                .collect(Collectors.joining());
        return normalizedPath.isEmpty() || rawPath.endsWith("/") ? normalizedPath + "/" : normalizedPath;
    }

    private static boolean hasFlag(int flags, int flag) {
        return (flags & flag) != 0;
    }

    private static String stripParameters(String segment) {
        int semicolonIndex = segment.indexOf(';');
        return semicolonIndex < 0 ? segment : segment.substring(0, semicolonIndex);
    }

    /**
     * Returns {@code path} without its trailing slash, or null if {@code path} has no trailing slash or is the root.
     */
    static @Nullable PathContainer stripTrailingSlash(PathContainer path) {
        String rawPath = path.value();
        return rawPath.length() > 1 && rawPath.endsWith("/")
                ? path.subPath(0, path.elements().size() - 1)
                : null;
    }
}

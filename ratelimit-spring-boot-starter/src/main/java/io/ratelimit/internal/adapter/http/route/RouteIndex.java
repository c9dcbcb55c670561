package io.ratelimit.internal.adapter.http.route;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.http.server.PathContainer;
import org.springframework.util.StringUtils;
import org.springframework.web.util.pattern.PathPattern;

/**
 * A trie of routes, keyed by the leading literal segments of their patterns, so that each request is matched against
 * only a few routes.
 */
final class RouteIndex {

    private static final Pattern WILDCARD = Pattern.compile("[*?{]");

    private final Map<String, RouteIndex> children = new HashMap<>();
    private final List<Route> nodeRoutes = new ArrayList<>();

    static RouteIndex of(Stream<Route> routes) {
        RouteIndex root = new RouteIndex();
        routes.forEach(route -> route.paths().stream()
                .map(root::getOrCreateNode)
                .distinct()
                .forEach(node -> node.nodeRoutes.add(route)));
        return root;
    }

    private RouteIndex getOrCreateNode(PathPattern pattern) {
        RouteIndex node = this;
        for (String segment : StringUtils.tokenizeToStringArray(pattern.getPatternString(), "/", false, true)) {
            if (WILDCARD.matcher(segment).find()) {
                break;
            }
            node = node.children.computeIfAbsent(foldCase(segment), missingSegment -> new RouteIndex());
        }
        return node;
    }

    /** Folds case in the same way as {@link String#equalsIgnoreCase}, because the router may be case-insensitive. */
    private static String foldCase(String segment) {
        for (int i = 0; i < segment.length(); i++) {
            if (segment.charAt(i) > 127) {
                return segment.codePoints()
                        .map(codePoint -> Character.toLowerCase(Character.toUpperCase(codePoint)))
                        .mapToObj(Character::toString)
                        .collect(Collectors.joining());
            }
        }
        return segment.toLowerCase(Locale.ROOT);
    }

    boolean isEmpty() {
        return nodeRoutes.isEmpty() && children.isEmpty();
    }

    /** Returns the routes that might match any of {@code normalizedPaths}, without duplicates. */
    List<Route> findCandidates(NormalizedPaths normalizedPaths) {
        return normalizedPaths.paths().size() == 1
                ? findCandidates(normalizedPaths.paths().getFirst())
                : normalizedPaths.paths().stream()
                        .flatMap(path -> findCandidates(path).stream())
                        .distinct()
                        .toList();
    }

    private List<Route> findCandidates(PathContainer path) {
        List<Route> candidates = nodeRoutes;
        RouteIndex node = this;
        for (PathContainer.Element element : path.elements()) {
            if (element instanceof PathContainer.PathSegment segment) {
                node = node.children.isEmpty() ? null : node.children.get(foldCase(segment.valueToMatch()));
                if (node == null) {
                    break;
                }
                candidates = mergeRoutes(candidates, node.nodeRoutes);
            }
        }
        return candidates;
    }

    /** Returns the union of {@code firstRoutes} and {@code secondRoutes}, without modifying either list. */
    private static List<Route> mergeRoutes(List<Route> firstRoutes, List<Route> secondRoutes) {
        if (firstRoutes.isEmpty() || secondRoutes.isEmpty()) {
            return firstRoutes.isEmpty() ? secondRoutes : firstRoutes;
        }
        List<Route> mergedRoutes = new ArrayList<>(firstRoutes);
        for (Route route : secondRoutes) {
            if (route.paths().size() == 1 || !firstRoutes.contains(route)) {
                mergedRoutes.add(route);
            }
        }
        return mergedRoutes;
    }
}

package io.ratelimit.internal.config;

import java.util.Collection;
import java.util.Comparator;
import java.util.Optional;
import java.util.function.ToIntFunction;

/** Suggests the intended name for a misspelled one. */
public final class NameSuggester {
    private NameSuggester() {}

    /**
     * Returns the candidate with the smallest edit distance to {@code name}. A candidate qualifies if the distance is
     * at most one edit per four characters of {@code name}, and at most three edits.
     */
    public static Optional<String> findNearestName(String name, Collection<String> candidates) {
        ToIntFunction<String> distance =
                candidate -> computeEditDistance(Names.canonicalizeName(name), Names.canonicalizeName(candidate));
        return candidates.stream()
                .filter(candidate -> distance.applyAsInt(candidate) <= Math.min(3, name.length() / 4))
                .min(Comparator.comparingInt(distance));
    }

    /** Counts insertions, deletions, substitutions and transpositions of adjacent characters. */
    private static int computeEditDistance(String source, String target) {
        int[][] distances = new int[source.length() + 1][target.length() + 1];
        for (int i = 0; i <= source.length(); i++) {
            for (int j = 0; j <= target.length(); j++) {
                if (i == 0 || j == 0) {
                    distances[i][j] = i + j;
                    continue;
                }
                int substitutionCost = distances[i - 1][j - 1] + (source.charAt(i - 1) == target.charAt(j - 1) ? 0 : 1);
                distances[i][j] = Math.min(substitutionCost, Math.min(distances[i - 1][j], distances[i][j - 1]) + 1);
                if (i > 1
                        && j > 1
                        && source.charAt(i - 1) == target.charAt(j - 2)
                        && source.charAt(i - 2) == target.charAt(j - 1)) {
                    distances[i][j] = Math.min(distances[i][j], distances[i - 2][j - 2] + 1);
                }
            }
        }
        return distances[source.length()][target.length()];
    }
}

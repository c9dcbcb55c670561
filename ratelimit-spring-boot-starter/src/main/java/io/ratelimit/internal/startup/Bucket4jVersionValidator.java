package io.ratelimit.internal.startup;

import io.ratelimit.internal.algorithm.Bucket4jProbe;
import io.ratelimit.internal.config.InvalidLimitException;
import java.io.IOException;

/**
 * Fails startup if an older Bucket4j precedes the starter's Bucket4j on the class path. Older versions have a different
 * artifact id, so Maven keeps both JARs.
 */
public final class Bucket4jVersionValidator {
    private Bucket4jVersionValidator() {}

    public static void validateVersion() {
        try {
            Bucket4jProbe.verifyLinkage();
        } catch (LinkageError | IOException e) {
            throw new InvalidLimitException(
                    "Bucket4j in " + Bucket4jProbe.getLibraryLocation(),
                    "is too old, and precedes the starter's Bucket4j on the class path (" + e + ")",
                    "Exclude bucket4j-core, of the group com.bucket4j or com.github.vladimir-bukhtoyarov, from the dependency"
                            + " that brings it. The starter's bucket4j_jdk17-core has the same classes");
        }
    }
}

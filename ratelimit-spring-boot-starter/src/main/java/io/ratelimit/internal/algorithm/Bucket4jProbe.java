package io.ratelimit.internal.algorithm;

import io.github.bucket4j.BucketState;
import io.ratelimit.annotation.Algorithm;
import io.ratelimit.annotation.Mode;
import io.ratelimit.internal.model.CallerQuotaParameters;
import io.ratelimit.internal.model.Quota;
import io.ratelimit.internal.model.Window;
import java.io.IOException;
import java.net.URL;
import java.util.List;

/** Detects an incompatible version of Bucket4j on the class path. */
public final class Bucket4jProbe {
    private Bucket4jProbe() {}

    /**
     * Calls each part of Bucket4j that a bucket uses. An incompatible version throws a {@link LinkageError} or an
     * {@link IOException}.
     */
    public static void verifyLinkage() throws IOException {
        for (Algorithm algorithm : List.of(Algorithm.TOKEN_BUCKET, Algorithm.FIXED_WINDOW)) {
            Quota quota =
                    new Quota("", algorithm, 2, 0, new Window(1_000_000_000), Mode.ENFORCE, CallerQuotaParameters.NONE);
            Bucket bucket = Bucket.create(quota, 0);
            bucket.drainTo(1, quota, 0);
            BucketFormat.decode(BucketFormat.encode(bucket.copy(), 0), quota);
        }
    }

    /** Returns the location of the JAR file from which Bucket4j was loaded. */
    public static URL getLibraryLocation() {
        return BucketState.class.getProtectionDomain().getCodeSource().getLocation();
    }
}

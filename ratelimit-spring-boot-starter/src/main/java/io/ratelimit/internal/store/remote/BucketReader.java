package io.ratelimit.internal.store.remote;

import io.ratelimit.internal.algorithm.Bucket;
import io.ratelimit.internal.algorithm.BucketFormat;
import io.ratelimit.internal.platform.log.LogThrottle;
import io.ratelimit.internal.store.BucketRequest;
import io.ratelimit.internal.store.driver.StoreClock;
import io.ratelimit.internal.store.driver.StoreDriver;
import java.io.IOException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** Decodes the values that a store returns, and logs the values that cannot be decoded. */
record BucketReader(StoreDriver store, StoreClock clock, LogThrottle logThrottle) {

    private static final Logger log = LoggerFactory.getLogger(BucketReader.class);

    byte @Nullable [] getVersion(byte @Nullable [] value) {
        return value == null ? null : store.getVersion(value);
    }

    /**
     * Decodes {@code value}. Returns null, which represents a full bucket, if {@code value} is null or cannot be
     * decoded.
     */
    @Nullable
    Bucket readBucket(byte @Nullable [] value, BucketRequest request) {
        try {
            return value == null ? null : BucketFormat.decode(value, request.quota());
        } catch (IOException e) {
            logUnreadableBucket(request, e.getMessage());
            return null;
        }
    }

    void logUnreadableBucket(BucketRequest request, @Nullable String cause) {
        logBucketProblem("cannot be read, and is treated as a full bucket", request, cause);
    }

    void logNewerFormat(BucketRequest request) {
        logBucketProblem(
                "is not overwritten, and its limit's failure policy applies",
                request,
                "the stored format version is newer");
    }

    void logUnconfirmedWrite(BucketRequest request, long permits, boolean presumedApplied) {
        log.warn(
                "A write got no reply, and the bucket's write log does not show its outcome: limit={} bucketId={} permits={} presumedApplied={}",
                request.getLimit().getName(),
                // The ID of a long-term quota is needed to correct an invoice.
                request.getLimit().hasSecretIds() || request.quota().window().isLongTerm()
                        ? request.key().getId()
                        : "(hidden)",
                permits,
                presumedApplied);
    }

    private void logBucketProblem(String consequence, BucketRequest request, @Nullable String cause) {
        long occurrenceCount = logThrottle.recordOccurrence();
        log.atLevel(occurrenceCount > 0 ? Level.WARN : Level.DEBUG)
                .log(
                        "A stored bucket {}: limit={} bucketId={} cause=\"{}\" count={}",
                        consequence,
                        request.getLimit().getName(),
                        request.getLimit().hasSecretIds() ? request.key() : "(hidden)",
                        cause,
                        Math.max(1, occurrenceCount));
    }
}

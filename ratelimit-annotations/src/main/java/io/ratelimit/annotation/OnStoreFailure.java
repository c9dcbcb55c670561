package io.ratelimit.annotation;

/** The failure policy of a limit, which determines how calls are handled while the store is unavailable. */
public enum OnStoreFailure {
    /** Not set. The policy in {@code ratelimit.on-store-failure} applies. */
    DEFAULT,
    /** Falls back to counting in each instance, starting from the last known state of the bucket. */
    LOCAL,
    /** Fails open: calls are allowed without being counted. */
    ALLOW,
    /** Fails closed: calls throw {@code RateLimitUnavailableException}, which is a 503 response over HTTP. */
    DENY
}

package io.ratelimit.internal.definition;

/** Whether a limit protects this application from its callers, or a provider from this application. */
public enum Direction {
    INBOUND,
    OUTBOUND
}

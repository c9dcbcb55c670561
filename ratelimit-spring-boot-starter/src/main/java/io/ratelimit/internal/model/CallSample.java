package io.ratelimit.internal.model;

/**
 * Describes a completed call to an adaptive limit.
 *
 * @param handler identifies the code that served the call. Calls with equal handlers have the same baseline latency.
 */
public record CallSample(Object handler, Kind kind) {
    /** The sample of a stream, or of a call that was refunded before it ran. */
    public static final CallSample NONE = new CallSample("", Kind.IGNORED);

    public enum Kind {
        SUCCESS,
        /** The call failed or was cancelled, so it may have done only a part of its work. */
        FAILURE,
        /** The call's duration does not depend on the load, as for a stream. */
        IGNORED
    }
}

package io.ratelimit.internal.engine.plan;

import java.util.function.LongSupplier;

/**
 * Caps the maximum wait on a thread that must not block past a deadline. The cap applies to every limit that throws on
 * rejection, and not to a limit with a fallback method.
 */
public final class WaitDeadline {
    /** Bound to a supplier of the nanoseconds until the deadline. */
    public static final ScopedValue<LongSupplier> REMAINING_NANOS = ScopedValue.newInstance();

    private WaitDeadline() {}

    static long clampMaxWait(long maxWaitNanos) {
        return maxWaitNanos > 0 && REMAINING_NANOS.isBound()
                ? Math.clamp(REMAINING_NANOS.get().getAsLong(), 1, maxWaitNanos)
                : maxWaitNanos;
    }
}

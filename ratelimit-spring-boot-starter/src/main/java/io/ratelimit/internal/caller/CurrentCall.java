package io.ratelimit.internal.caller;

import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Holds the {@link CallContext} of the current thread. The state is static because a call can cross application
 * contexts: beans of a parent context serve the requests of a child context.
 */
public final class CurrentCall {
    private static final ThreadLocal<@Nullable CallContext> CURRENT = new ThreadLocal<>();

    private CurrentCall() {}

    public static @Nullable CallContext get() {
        return CURRENT.get();
    }

    /** Sets the current thread's call. Returns the previous call, which the caller must restore. */
    public static @Nullable CallContext set(@Nullable CallContext call) {
        CallContext previousCall = CURRENT.get();
        CURRENT.set(call);
        return previousCall;
    }

    public static <T> T runWithCall(CallContext call, Supplier<T> action) {
        CallContext previousCall = set(call);
        try {
            return action.get();
        } finally {
            set(previousCall);
        }
    }
}

package io.ratelimit.internal.caller;

import io.micrometer.context.ThreadLocalAccessor;
import org.jspecify.annotations.Nullable;

/**
 * Lets Micrometer context propagation copy the {@link CallContext} between threads and the Reactor context, as Spring
 * for GraphQL does for every field. This class is loaded by {@code ServiceLoader}.
 */
public final class CallPropagation implements ThreadLocalAccessor<CallContext> {
    @Override
    public Object key() {
        return CallContext.class;
    }

    @Override
    public @Nullable CallContext getValue() {
        CallContext call = CurrentCall.get();
        return call == null ? null : call.toDetachedCall();
    }

    @Override
    public void setValue(CallContext call) {
        CurrentCall.set(call);
    }

    @Override
    public void setValue() {
        CurrentCall.set(null);
    }
}

package io.ratelimit.internal.caller;

import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Resolves the {@link CallContext} of the current thread, for any protocol. */
public final class CallResolver implements Supplier<CallContext> {
    /** Finds the request that the web framework has bound to the current thread. */
    public interface RequestLocator {
        @Nullable
        CallContext findCurrentCall();
    }

    private final RequestLocator requestLocator;
    private final IdentityResolver identityResolver;
    private final CallContext nonRequestCall = new CallContext() {
        @Override
        public Identity getIdentity() {
            return identityResolver.getCurrentIdentity();
        }
    };

    public CallResolver(RequestLocator requestLocator, IdentityResolver identityResolver) {
        this.requestLocator = requestLocator;
        this.identityResolver = identityResolver;
    }

    public IdentityResolver getIdentityResolver() {
        return identityResolver;
    }

    @Override
    public CallContext get() {
        CallContext call = requestLocator.findCurrentCall();
        call = call != null ? call : CurrentCall.get();
        if (call instanceof DetachedCall) {
            // The thread's identity takes precedence: a connection may authenticate after its handshake, and a task may
            // run as another user.
            Identity currentIdentity = identityResolver.getCurrentIdentity();
            return currentIdentity.getName() == null ? call : DetachedCall.of(call, currentIdentity);
        }
        return call != null ? call : nonRequestCall;
    }
}

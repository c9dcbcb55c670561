package io.ratelimit.internal.admin;

import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.Identity;
import org.jspecify.annotations.Nullable;

/**
 * The caller whose buckets a request queries. If the caller is not the requester, only the user name is known.
 *
 * @param httpMethod the HTTP method of the call to check, or null for any method
 */
public record Subject(
        @Nullable String user,
        CallContext requesterContext,
        boolean isRequester,
        @Nullable String httpMethod) implements CallContext {
    @Override
    public @Nullable String getIp() {
        return isRequester ? requesterContext.getIp() : null;
    }

    @Override
    public Identity getIdentity() {
        return isRequester ? requesterContext.getIdentity() : Identity.ANONYMOUS;
    }

    /** Returns the caller that the allowlist and the denylist are matched against. */
    CallContext toListedCaller() {
        record NamedCaller(Identity getIdentity) implements CallContext {}
        return isRequester || user == null ? requesterContext : new NamedCaller(new Identity.NamedIdentity(user));
    }

    @Override
    public @Nullable String getHttpMethod() {
        return httpMethod;
    }
}

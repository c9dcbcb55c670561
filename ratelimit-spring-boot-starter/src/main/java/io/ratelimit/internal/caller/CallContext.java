package io.ratelimit.internal.caller;

import org.jspecify.annotations.Nullable;

/** The caller and the request of one call. The default methods describe a call outside any request. */
public interface CallContext {

    CallContext NONE = new CallContext() {};

    int UNBOUNDED = Integer.MAX_VALUE;

    /** The prefix of {@link #getCaller} for an authenticated user. {@link #IP_PREFIX} is the prefix for an address. */
    String USER_PREFIX = "user:";

    String IP_PREFIX = "ip:";

    /** Returns the client's address. An IPv6 address is reduced to its network prefix. */
    default @Nullable String getIp() {
        return null;
    }

    /** Returns the client's exact address. */
    default @Nullable String getAddress() {
        return null;
    }

    /** Returns whether {@link #getAddress} is neither chosen by the client nor the address of an unlisted proxy. */
    default boolean isAddressVerified() {
        return false;
    }

    default Identity getIdentity() {
        return Identity.ANONYMOUS;
    }

    default @Nullable String getCaller() {
        String userName = getIdentity().getName();
        if (userName != null) {
            return USER_PREFIX + userName;
        }
        String ip = getIp();
        return ip == null ? null : IP_PREFIX + ip;
    }

    /** Returns the key under which a call is counted if its key is null or blank. */
    default @Nullable String getDefaultKey() {
        return getCaller();
    }

    default @Nullable String getHeader(String name) {
        return null;
    }

    default @Nullable String getParameter(String name) {
        return null;
    }

    default @Nullable String getPathVariable(String name) {
        return null;
    }

    /** Returns the web framework's request object, or null outside a request. */
    default @Nullable Object getRequest() {
        return null;
    }

    /** Returns the request attribute {@code name}, or null if it is not set. */
    default @Nullable Object getAttribute(String name) {
        return null;
    }

    default @Nullable String getHttpMethod() {
        return null;
    }

    /** Returns whether the request's path matches {@code pattern}, which has the syntax of {@code @RequestMapping}. */
    default boolean matchesPath(String pattern) {
        return false;
    }

    /** Returns a value that identifies the code that serves this request. The number of distinct values should be small. */
    default Object getHandlerId() {
        return "";
    }

    /** Returns the response header {@code name}, or null if it is not set or there is no response yet. */
    default @Nullable String getResponseHeader(String name) {
        return null;
    }

    /** Returns the response status, or 0 if there is no response yet. */
    default int getResponseStatus() {
        return 0;
    }

    /** Sets the identity of this request, for a user who was authenticated at a later stage of request processing. */
    default void onAuthenticated(Identity identity) {}

    /** Returns a context that other threads may retain, for work that can outlive the request. */
    default CallContext toDetachedCall() {
        return this;
    }

    /**
     * Returns whether this request is for the actuator or the management API, which a runtime override must never
     * block.
     */
    default boolean isManagementRequest() {
        return false;
    }

    /**
     * Returns the size of the bounded server thread pool to which the current thread belongs, or {@link #UNBOUNDED} if
     * there is no such pool.
     */
    default int getServerThreadCount() {
        return UNBOUNDED;
    }

    /** Returns the number of requests that hold or await a thread of the server's bounded pool, or 0 if this request has no such thread. */
    default int getThreadDemand() {
        return 0;
    }

    /** Releases the request's adaptive permits early, because the request waits or streams and so uses no capacity. */
    default void releaseAdaptivePermits() {}

    /** Prevents HTTP caches from storing the response. */
    default void disableCaching() {}
}

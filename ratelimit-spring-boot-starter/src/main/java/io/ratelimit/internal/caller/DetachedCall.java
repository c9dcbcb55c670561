package io.ratelimit.internal.caller;

import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The caller of a call without a reference to a request. It is used for messages and for work on another thread.
 *
 * @param headers the first value of each header, by case-insensitive name
 * @param serverThreadCount the size of the thread pool that handles the message
 */
public record DetachedCall(
        @Nullable String ip,
        @Nullable String address,
        boolean isAddressVerified,
        Identity identity,
        Map<String, String> headers,
        int serverThreadCount)
        implements CallContext {

    /** Creates a context with the client address of {@code sourceCall} and with {@code userIdentity}. */
    public static CallContext of(CallContext sourceCall, Identity userIdentity) {
        return of(
                sourceCall,
                userIdentity,
                sourceCall instanceof DetachedCall ? sourceCall.getServerThreadCount() : UNBOUNDED);
    }

    public static CallContext of(CallContext sourceCall, Identity userIdentity, int serverThreadCount) {
        Map<String, String> headers = sourceCall instanceof DetachedCall detachedCall ? detachedCall.headers : Map.of();
        return new DetachedCall(
                sourceCall.getIp(),
                sourceCall.getAddress(),
                sourceCall.isAddressVerified(),
                userIdentity,
                headers,
                serverThreadCount);
    }

    @Override
    public @Nullable String getIp() {
        return ip;
    }

    @Override
    public @Nullable String getAddress() {
        return address;
    }

    @Override
    public Identity getIdentity() {
        return identity;
    }

    @Override
    public int getServerThreadCount() {
        return serverThreadCount;
    }

    @Override
    public CallContext toDetachedCall() {
        return of(this, identity, UNBOUNDED);
    }

    @Override
    public @Nullable String getHeader(String name) {
        return headers.get(name);
    }

    /** Omits the headers, because they may contain credentials. */
    @Override
    public String toString() {
        return "DetachedCall";
    }
}

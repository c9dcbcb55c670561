package io.ratelimit.internal.adapter.outbound;

import java.net.URI;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.util.StringUtils;

/**
 * An outgoing HTTP request, independent of the client library that sends it.
 *
 * @param nativeRequest the request object of the client library, which expressions read as {@code request}
 * @param headerLookup returns the first value of a request header, or null if the header is absent
 */
public record OutboundRequest(
        Object nativeRequest, String method, URI url, Function<String, @Nullable String> headerLookup) {

    /**
     * Returns whether {@code other} has the same method, authority and path. The query is ignored and an empty path
     * equals "/", because the layers of one client can represent these parts differently.
     */
    boolean hasSameTarget(OutboundRequest other) {
        return method.equals(other.method)
                && Objects.equals(url.getRawAuthority(), other.url.getRawAuthority())
                && getPath().equals(other.getPath());
    }

    private String getPath() {
        return StringUtils.hasLength(url.getPath()) ? url.getPath() : "/";
    }
}

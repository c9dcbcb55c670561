package io.ratelimit.internal.adapter.http.reactive;

import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver.Origin;
import io.ratelimit.internal.platform.boot.BootHeaders;
import org.springframework.http.server.reactive.HttpHandler;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpRequestDecorator;

/** Resolves the {@link Origin} of a WebFlux request, before Spring applies the forwarding headers. */
public final class OriginCapture {
    private OriginCapture() {}

    /** Wraps {@code handler} to capture each request's {@link Origin} before Spring applies the forwarding headers. */
    public static HttpHandler wrapHandler(HttpHandler handler, ClientAddressResolver addressResolver) {
        return (request, response) -> {
            Origin origin = resolveOrigin(request, addressResolver);
            return handler.handle(request, response).contextWrite(context -> context.put(Origin.class, origin));
        };
    }

    static Origin resolveOrigin(ServerHttpRequest request, ClientAddressResolver addressResolver) {
        return addressResolver.resolveOrigin(
                getNativeRequest(request),
                request.getRemoteAddress(),
                name -> BootHeaders.getHeaderValues(request.getHeaders(), name));
    }

    static Object getNativeRequest(ServerHttpRequest request) {
        try {
            return ServerHttpRequestDecorator.getNativeRequest(request);
        } catch (IllegalArgumentException | IllegalStateException e) {
            return request;
        }
    }
}

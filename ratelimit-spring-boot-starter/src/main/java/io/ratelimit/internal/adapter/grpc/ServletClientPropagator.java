package io.ratelimit.internal.adapter.grpc;

import static java.util.Objects.requireNonNullElse;

import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.ServerStreamTracer;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver.Client;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.engine.HttpCall;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * Passes the client of a servlet request to the gRPC call that the request carries. The gRPC servlet's own peer address
 * is not used, because Spring's forwarded header filter replaces it with the address that the client claims. A tracer
 * factory is the only extension point that runs on the request's thread.
 */
public final class ServletClientPropagator extends ServerStreamTracer.Factory {
    private static final Context.Key<Client> CLIENT_KEY = Context.key("io.ratelimit.client");

    private static final Context.Key<HttpCall> REQUEST_KEY = Context.key("io.ratelimit.request");

    /** Refunds the path limits of the servlet request that carries the current gRPC call, which has been shed. */
    static CompletableFuture<Void> refundCurrentRequest() {
        HttpCall request = findCurrentRequest();
        if (request == null) {
            return Futures.COMPLETED;
        }
        request.markShed();
        return request.refundPathLimits();
    }

    /** Returns the servlet request of the current gRPC call, or null if the call did not pass through the servlet filter. */
    static @Nullable HttpCall findCurrentRequest() {
        return REQUEST_KEY.get();
    }

    /** Returns the client of the current gRPC call, or null if the call did not pass through the servlet filter. */
    static @Nullable Client findCurrentClient() {
        return CLIENT_KEY.get();
    }

    @Override
    public ServerStreamTracer newServerStreamTracer(String fullMethodName, Metadata headers) {
        CallContext request = requireNonNullElse(CurrentCall.get(), CallContext.NONE);
        String ip = request.getIp();
        String address = request.getAddress();
        Client client = ip == null || address == null ? null : new Client(ip, address, request.isAddressVerified());
        return new ServerStreamTracer() {
            @Override
            public Context filterContext(Context context) {
                return context.withValues(
                        CLIENT_KEY, client, REQUEST_KEY, request instanceof HttpCall httpCall ? httpCall : null);
            }
        };
    }
}

package io.ratelimit.internal.adapter.grpc;

import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.ratelimit.CallerDeniedException;
import org.springframework.core.Ordered;

/** Rejects a denylisted address before Spring Security authenticates the call. */
public final class GrpcDenylistInterceptor implements ServerInterceptor, Ordered {
    private static final int ORDER_BEFORE_SECURITY = -1000;

    private final GrpcSupport support;

    public GrpcDenylistInterceptor(GrpcSupport support) {
        this.support = support;
    }

    @Override
    public int getOrder() {
        return ORDER_BEFORE_SECURITY;
    }

    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
            ServerCall<Q, R> serverCall, Metadata headers, ServerCallHandler<Q, R> next) {
        GrpcCall call = new GrpcCall(support, serverCall, headers);
        try {
            support.rejectIfDenylisted(call);
        } catch (CallerDeniedException e) {
            if (call.needsHeadersBeforeStatus) {
                serverCall.sendHeaders(new Metadata());
            }
            Metadata trailers = new Metadata();
            serverCall.close(GrpcStatuses.toStatus(e, trailers), trailers);
            return new ServerCall.Listener<>() {};
        }
        return next.startCall(serverCall, headers);
    }
}

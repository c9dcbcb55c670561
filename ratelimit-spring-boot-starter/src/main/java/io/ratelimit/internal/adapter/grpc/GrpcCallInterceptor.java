package io.ratelimit.internal.adapter.grpc;

import static java.util.Objects.requireNonNullElseGet;

import io.grpc.ForwardingServerCall;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.ratelimit.RateLimitExceededException;
import io.ratelimit.RateLimitException;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.platform.thread.Futures;
import java.util.concurrent.atomic.AtomicBoolean;
import org.springframework.core.Ordered;

/** Binds a {@link GrpcCall} to the threads that run a service method. It is the innermost global interceptor. */
public final class GrpcCallInterceptor implements ServerInterceptor, Ordered {
    private final GrpcSupport support;
    private final GrpcOverloadLimit overloadLimit;

    public GrpcCallInterceptor(GrpcSupport support, GrpcOverloadLimit overloadLimit) {
        this.support = support;
        this.overloadLimit = overloadLimit;
    }

    @Override
    public int getOrder() {
        return LOWEST_PRECEDENCE;
    }

    @Override
    public <Q, R> ServerCall.Listener<Q> interceptCall(
            ServerCall<Q, R> serverCall, Metadata headers, ServerCallHandler<Q, R> next) {
        GrpcCall call = new GrpcCall(support, serverCall, headers);
        LimitedListener<Q, R> listener = new LimitedListener<>(call, new CompletingServerCall<>(serverCall, call));
        listener.runInCall(() -> {
            support.rejectIfDenylisted(call);
            listener.delegate = next.startCall(listener.serverCall, headers);
        });
        return listener;
    }

    /** Completes the permits when the service closes the call, and converts a rejection that it passes to {@code onError}. */
    private static final class CompletingServerCall<Q, R>
            extends ForwardingServerCall.SimpleForwardingServerCall<Q, R> {
        private final GrpcCall call;
        private final AtomicBoolean closed = new AtomicBoolean();
        private volatile boolean headersSent;

        CompletingServerCall(ServerCall<Q, R> delegate, GrpcCall call) {
            super(delegate);
            this.call = call;
        }

        @Override
        public void sendHeaders(Metadata headers) {
            headersSent = true;
            super.sendHeaders(headers);
        }

        @Override
        public void close(Status status, Metadata trailers) {
            if (closed.getAndSet(true)) {
                return;
            }
            Status finalStatus = status;
            if (status.getCode() == Status.Code.UNKNOWN
                    && Futures.unwrapCause(requireNonNullElseGet(status.getCause(), status::asException))
                            instanceof RateLimitException rejection) {
                finalStatus = GrpcStatuses.toStatus(rejection, trailers).withCause(rejection);
                if (rejection instanceof RateLimitExceededException exceeded
                        && exceeded.isOverloaded()
                        && !headersSent) {
                    Futures.joinUnlessOnEventLoop(ServletClientPropagator.refundCurrentRequest());
                }
                if (call.needsHeadersBeforeStatus && !headersSent) {
                    sendHeaders(new Metadata());
                }
            }
            call.completeCall(finalStatus);
            super.close(finalStatus, trailers);
        }
    }

    private final class LimitedListener<Q, R> extends ServerCall.Listener<Q> {
        private final GrpcCall call;
        private final ServerCall<Q, R> serverCall;
        private ServerCall.Listener<Q> delegate = new ServerCall.Listener<>() {};
        private boolean rejected;

        LimitedListener(GrpcCall call, ServerCall<Q, R> serverCall) {
            this.call = call;
            this.serverCall = serverCall;
        }

        /** Runs {@code action} with the call bound to the current thread, and closes the call if a limit rejects it. */
        void runInCall(Runnable action) {
            CallContext previousCall = CurrentCall.set(call);
            try {
                action.run();
            } catch (RuntimeException | Error e) {
                if (!(Futures.unwrapCause(e) instanceof RateLimitException rejection)) {
                    // An outer interceptor closes the call, and does not pass through serverCall.
                    call.completeCall(Status.fromThrowable(e));
                    throw e;
                }
                rejected = true;
                serverCall.close(Status.UNKNOWN.withCause(rejection), new Metadata());
            } finally {
                CurrentCall.set(previousCall);
            }
        }

        @Override
        public void onMessage(Q message) {
            if (!rejected) {
                runInCall(() -> {
                    support.rejectIfDenylisted(call);
                    delegate.onMessage(message);
                });
            }
        }

        @Override
        public void onHalfClose() {
            if (!rejected) {
                runInCall(() -> {
                    if (serverCall.getMethodDescriptor().getType() == MethodDescriptor.MethodType.UNARY) {
                        overloadLimit.admitCall(call);
                    }
                    delegate.onHalfClose();
                });
            }
        }

        @Override
        public void onReady() {
            if (!rejected) {
                runInCall(delegate::onReady);
            }
        }

        @Override
        public void onCancel() {
            call.cancelCall();
            runInCall(delegate::onCancel);
        }

        /** Reports a rejected stream as cancelled, so that the service releases its resources. */
        @Override
        public void onComplete() {
            // The permits are still held if another interceptor has closed the call.
            call.cancelCall();
            runInCall(rejected ? delegate::onCancel : delegate::onComplete);
        }
    }
}

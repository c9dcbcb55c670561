package io.ratelimit.internal.adapter.grpc;

import static java.util.Objects.requireNonNullElseGet;

import io.grpc.Grpc;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.ServerCall;
import io.grpc.Status;
import io.ratelimit.Permit;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.config.Names;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.engine.HttpCall;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.platform.thread.Futures;
import java.lang.reflect.Method;
import java.net.SocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.util.AntPathMatcher;

/** The caller and the permits of one gRPC call. The permits are held until the call's stream closes. */
final class GrpcCall implements HttpCall {
    private static final AntPathMatcher PATH_MATCHER = new AntPathMatcher();
    private static final Pattern TEXT_HEADER_NAME = Pattern.compile("[\\w.-]+(?<!-bin)", Pattern.CASE_INSENSITIVE);

    private final GrpcSupport support;
    private final MethodDescriptor<?, ?> descriptor;
    private final @Nullable SocketAddress peerAddress;

    /** Whether a rejection must send response headers, because the server cannot send a status without them. */
    final boolean needsHeadersBeforeStatus;

    /** The servlet request that carries this call, or null if the gRPC server has its own port. */
    final @Nullable HttpCall servletRequest = ServletClientPropagator.findCurrentRequest();

    /** Metadata is not thread-safe, so its monitor guards each read. */
    private final Metadata headers;

    private final List<CallPermit> permits = new CopyOnWriteArrayList<>();
    private final CompletableFuture<Void> endFuture = new CompletableFuture<>();
    private volatile @Nullable CallPermit overloadPermit;
    private volatile ClientAddressResolver.@Nullable Client client;
    private volatile Identity identity;
    private volatile @Nullable Status closeStatus;

    GrpcCall(GrpcSupport support, ServerCall<?, ?> serverCall, Metadata headers) {
        this.support = support;
        this.descriptor = serverCall.getMethodDescriptor();
        this.peerAddress = serverCall.getAttributes().get(Grpc.TRANSPORT_ATTR_REMOTE_ADDR);
        this.headers = headers;
        this.client = ServletClientPropagator.findCurrentClient();
        this.needsHeadersBeforeStatus = client != null && !GrpcStatuses.SERVLET_SENDS_TRAILERS_ONLY;
        this.identity = support.identityResolver().getCurrentIdentity();
        if (servletRequest != null) {
            servletRequest.holdPermitsUntil(endFuture);
        }
    }

    boolean isHealthCheck() {
        return GrpcSupport.HEALTH_SERVICE.equals(descriptor.getServiceName());
    }

    private ClientAddressResolver.Client getClient() {
        ClientAddressResolver.Client resolvedClient = client;
        if (resolvedClient == null) {
            ClientAddressResolver resolver = support.addressResolver();
            resolvedClient =
                    resolver.resolveClient(resolver.resolveOrigin(descriptor, peerAddress, this::getHeaderValues));
            client = resolvedClient;
        }
        return resolvedClient;
    }

    @Override
    public String getIp() {
        return getClient().ip();
    }

    @Override
    public String getAddress() {
        return getClient().address();
    }

    @Override
    public boolean isAddressVerified() {
        return getClient().isVerified();
    }

    /** Adopts the identity of this call's own thread, because an inner interceptor may authenticate the call. */
    @Override
    public Identity getIdentity() {
        Identity currentIdentity = support.identityResolver().getCurrentIdentity();
        if (currentIdentity.getName() != null && identity.getName() == null && equals(CurrentCall.get())) {
            identity = currentIdentity;
        }
        return identity;
    }

    @Override
    public @Nullable String getHeader(String name) {
        List<String> values = getHeaderValues(name);
        return values.isEmpty() ? null : values.getFirst();
    }

    private List<String> getHeaderValues(String name) {
        List<String> values = new ArrayList<>(0);
        if (TEXT_HEADER_NAME.matcher(name).matches()) {
            synchronized (headers) {
                Optional.ofNullable(headers.getAll(Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER)))
                        .ifPresent(foundValues -> foundValues.forEach(values::add));
            }
        }
        return values;
    }

    /** Returns {@code /package.Service/Method}. */
    String getPath() {
        return "/" + descriptor.getFullMethodName();
    }

    /** Uses Ant patterns, because a gRPC application may not have spring-web. */
    @Override
    public boolean matchesPath(String pattern) {
        return PATH_MATCHER.match(pattern, getPath());
    }

    @Override
    public Object getHandlerId() {
        return descriptor.getFullMethodName();
    }

    @Override
    public int getResponseStatus() {
        Status status = closeStatus;
        return status == null ? 0 : GrpcStatuses.toHttpStatus(status);
    }

    /** Compares the names as gRPC's code generator derives them, without case and underscores. */
    @Override
    public boolean isHandler(Method method) {
        return Names.canonicalizeName(method.getName())
                .equals(Names.canonicalizeName(String.valueOf(descriptor.getBareMethodName())));
    }

    void recordOverloadPermit(CallPermit permit) {
        overloadPermit = permit;
        recordPermit(permit, true);
    }

    @Override
    public void recordPermit(CallPermit permit, boolean oncePerRequest) {
        if (oncePerRequest) {
            permits.add(permit);
            if (closeStatus != null) {
                permit.completeCancelledCall();
            }
        }
    }

    @Override
    public @Nullable Permit findPermit(Limit limit) {
        return permits.stream()
                .map(permit -> permit.findPermit(limit))
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
    }

    @Override
    public CompletableFuture<Void> refundPathLimits() {
        CallPermit permit = overloadPermit;
        return permit == null ? Futures.COMPLETED : permit.refundPermits(_ -> true);
    }

    @Override
    public void releaseAdaptivePermits() {
        if (servletRequest != null) {
            servletRequest.releaseAdaptivePermits();
        }
        if (overloadPermit != null) {
            support.engine().getCallbackExecutor().execute(this::refundPathLimits, false);
        }
    }

    @Override
    public boolean deferCompletionToResponse(CallPermit permit, @Nullable Object returnValue) {
        return true;
    }

    /** Completes the permits before the client receives {@code status}, so that its next call finds them released. */
    void completeCall(Status status) {
        closeStatus = status;
        endFuture.complete(null);
        Throwable failure = status.isOk() ? null : requireNonNullElseGet(status.getCause(), status::asRuntimeException);
        for (CallPermit permit : permits) {
            if (permit.requiresCompletion()) {
                Futures.joinUnlessOnEventLoop(permit.completeCall(null, failure));
            }
        }
    }

    /** Completes the permits of a call that was cancelled, or whose deadline has passed. The call stays counted. */
    void cancelCall() {
        closeStatus = Status.CANCELLED;
        endFuture.complete(null);
        permits.stream().filter(CallPermit::requiresCompletion).forEach(CallPermit::completeCancelledCall);
    }
}

package io.ratelimit.internal.adapter.http.servlet;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.adapter.grpc.GrpcStatuses;
import io.ratelimit.internal.adapter.http.WebCall;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.ResponseHeaders;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.DetachedCall;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.platform.thread.Futures;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.lang.reflect.Method;
import java.security.Principal;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;
import org.springframework.http.server.PathContainer;
import org.springframework.http.server.RequestPath;
import org.springframework.util.LinkedCaseInsensitiveMap;
import org.springframework.util.StringUtils;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;
import org.springframework.web.context.request.async.AsyncRequestNotUsableException;
import org.springframework.web.context.request.async.WebAsyncManager;
import org.springframework.web.context.request.async.WebAsyncUtils;
import org.springframework.web.util.ServletRequestPathUtils;

/** The {@link WebCall} of a servlet request. A request attribute stores the call, so all dispatches share it. */
public final class ServletCall extends WebCall {
    private static final String CALL_ATTRIBUTE = ServletCall.class.getName();

    // These attribute names are literals, because Spring MVC and Spring Security are optional dependencies.
    private static final String HANDLER_ATTRIBUTE =
            "org.springframework.web.servlet.HandlerMapping.bestMatchingHandler";
    private static final String PATTERN_ATTRIBUTE =
            "org.springframework.web.servlet.HandlerMapping.bestMatchingPattern";
    private static final String PATH_VARIABLES_ATTRIBUTE =
            "org.springframework.web.servlet.HandlerMapping.uriTemplateVariables";
    private static final String SECURITY_CONTEXT_ATTRIBUTE =
            "org.springframework.security.web.context.RequestAttributeSecurityContextRepository.SPRING_SECURITY_CONTEXT";

    private final @Nullable HttpServletResponse response;
    private final boolean grpcRequest;
    private HttpServletRequest request;
    private @Nullable PathContainer path;
    private Identity cachedIdentity = Identity.ANONYMOUS;
    private boolean hasUnhandledException;
    private @Nullable DeferredCompletion deferredCompletion;
    private @Nullable FormRequest formRequest;
    private @Nullable Thread serverThread;
    private CompletableFuture<Void> handlerFuture = Futures.COMPLETED;

    private ServletCall(WebSupport webSupport, HttpServletRequest request, @Nullable HttpServletResponse response) {
        super(webSupport);
        this.request = request;
        this.response = response;
        this.grpcRequest = GrpcServlet.isTargetOf(request);
    }

    public static ServletCall of(
            WebSupport webSupport, HttpServletRequest request, @Nullable HttpServletResponse response) {
        if (request.getAttribute(CALL_ATTRIBUTE) instanceof ServletCall call) {
            call.request = request;
            return call;
        }
        ServletCall call = new ServletCall(webSupport, request, response);
        request.setAttribute(CALL_ATTRIBUTE, call);
        return call;
    }

    /** Returns the call of the request that Spring has bound to the current thread, or null if there is none. */
    public static @Nullable CallContext findCurrentCall(WebSupport webSupport) {
        if (RequestContextHolder.getRequestAttributes() instanceof ServletRequestAttributes attributes) {
            try {
                return of(webSupport, attributes.getRequest(), attributes.getResponse());
            } catch (IllegalStateException e) {
                // The request attributes were propagated to a task that has outlived the request.
                return null;
            }
        }
        return null;
    }

    /** Returns a snapshot of this call, because the container recycles the request as soon as it completes. */
    @Override
    public CallContext toDetachedCall() {
        Map<String, String> headers = new LinkedCaseInsensitiveMap<>();
        request.getHeaderNames().asIterator().forEachRemaining(name -> headers.put(name, request.getHeader(name)));
        Identity identity = getIdentity();
        // Only a Spring Security principal can report its roles without the request.
        return new DetachedCall(
                getIp(),
                getAddress(),
                isAddressVerified(),
                identity.getAuthentication() instanceof Principal principal
                        ? webSupport.identityResolver().fromPrincipal(principal, role -> false)
                        : identity,
                headers,
                UNBOUNDED);
    }

    @Override
    public PathContainer getPath() {
        if (path == null) {
            String servletName = request.getHttpServletMapping().getServletName();
            // The servlet path prefix is excluded from pattern matching only for the DispatcherServlet.
            path = (!StringUtils.hasLength(servletName) || servletName.equals("dispatcherServlet")
                            ? ServletRequestPathUtils.parse(request)
                            : RequestPath.parse(request.getRequestURI(), request.getContextPath()))
                    .pathWithinApplication();
        }
        return path;
    }

    @Override
    protected String getUri() {
        return request.getRequestURI();
    }

    @Override
    public boolean isGrpcRequest() {
        return grpcRequest;
    }

    @Override
    protected ClientAddressResolver.Origin getOrigin() {
        HttpServletRequest nativeRequest = unwrapRequest();
        return webSupport
                .addressResolver()
                .resolveOrigin(nativeRequest, null, name -> Collections.list(nativeRequest.getHeaders(name)));
    }

    /**
     * Returns the container's native request. Spring's forwarded header wrapper reports the address that the client
     * claims, and hides the forwarding header.
     */
    private HttpServletRequest unwrapRequest() {
        HttpServletRequest innerRequest = request;
        while (innerRequest instanceof HttpServletRequestWrapper wrapper) {
            innerRequest = (HttpServletRequest) wrapper.getRequest();
        }
        return innerRequest;
    }

    @Override
    public Identity getIdentity() {
        Identity currentIdentity = webSupport.identityResolver().getCurrentIdentity();
        if (currentIdentity.getName() != null) {
            return currentIdentity;
        }
        Identity storedIdentity = cachedIdentity.getName() != null
                ? cachedIdentity
                : webSupport.identityResolver().fromSecurityContext(request.getAttribute(SECURITY_CONTEXT_ATTRIBUTE));
        if (storedIdentity.getName() != null) {
            return storedIdentity;
        }
        // Spring Security's request wrapper hides the principal that the container authenticated.
        HttpServletRequest principalSource = request.getUserPrincipal() != null ? request : unwrapRequest();
        Principal principal = principalSource.getUserPrincipal();
        return principal == null
                ? currentIdentity
                : webSupport.identityResolver().fromPrincipal(principal, principalSource::isUserInRole);
    }

    @Override
    public void onAuthenticated(Identity identity) {
        cachedIdentity = identity;
    }

    /**
     * Caches the current identity for {@code countWhen}, which is evaluated after Spring Security has cleared its
     * security context.
     */
    void cacheIdentity() {
        cachedIdentity = webSupport.identityResolver().getCurrentIdentity();
    }

    @Override
    public @Nullable String getHeader(String name) {
        return request.getHeader(name);
    }

    @Override
    public @Nullable String getParameter(String name) {
        return formRequest == null ? request.getParameter(name) : formRequest.peekParameter(name);
    }

    /** Records the current thread as the container's thread, and returns the request to pass to the filter chain. */
    HttpServletRequest beginDispatch() {
        serverThread = Thread.currentThread();
        if (isFormPost()) {
            formRequest = new FormRequest(request, webSupport.containerLimits().maxFormBytes());
            request = formRequest;
        }
        return request;
    }

    /** Releases the adaptive permits of an asynchronous response that is already committed or streaming. */
    void endDispatch() {
        if (holdsAdaptivePermits()
                && request.isAsyncStarted()
                && response != null
                && (response.isCommitted() || isStreamContentType(response.getContentType()))) {
            releaseAdaptivePermits();
        }
    }

    @Override
    public int getThreadDemand() {
        if (!Thread.currentThread().equals(serverThread)
                || Thread.currentThread().isVirtual()) {
            return 0;
        }
        return ServerThreadPool.countRequests(unwrapRequest());
    }

    @Override
    public Object getHandlerId() {
        if (grpcRequest) {
            return isUnaryGrpcRequest() ? getPath().value() : "";
        }
        return toHandlerId(request.getAttribute(HANDLER_ATTRIBUTE), request.getAttribute(PATTERN_ATTRIBUTE));
    }

    @Override
    public @Nullable Object getAttribute(String name) {
        return request.getAttribute(name);
    }

    @Override
    public int getServerThreadCount() {
        return Thread.currentThread().equals(serverThread)
                ? webSupport.containerLimits().threadCount()
                : UNBOUNDED;
    }

    @Override
    public @Nullable String getPathVariable(String name) {
        return request.getAttribute(PATH_VARIABLES_ATTRIBUTE) instanceof Map<?, ?> variables
                ? (String) variables.get(name)
                : null;
    }

    @Override
    public HttpServletRequest getRequest() {
        return request;
    }

    @Override
    public String getHttpMethod() {
        return request.getMethod();
    }

    @Override
    public int getResponseStatus() {
        if (hasUnhandledException || response == null) {
            return HttpServletResponse.SC_INTERNAL_SERVER_ERROR;
        }
        String grpcStatus = grpcRequest ? GrpcServlet.findStatus(response) : null;
        return grpcStatus == null ? response.getStatus() : GrpcStatuses.toHttpStatus(grpcStatus);
    }

    @Override
    public @Nullable String getResponseHeader(String name) {
        return response == null ? null : response.getHeader(name);
    }

    /** Records an exception that propagates to the container, which has not yet set the error status. */
    void recordFailure(Throwable failure) {
        markFailed();
        hasUnhandledException = response == null || !response.isCommitted();
        if (isClientDisconnect(failure) || (!hasUnhandledException && failure instanceof IOException)) {
            onClientDisconnect();
        }
    }

    @Override
    public boolean isHandler(Method method) {
        return matchesHandlerMethod(request.getAttribute(HANDLER_ATTRIBUTE), method);
    }

    /** Refunds the path limits only during the initial dispatch. After a forward, a handler has already started. */
    @Override
    public synchronized CompletableFuture<Void> refundPathLimits() {
        return request.getDispatcherType() == DispatcherType.REQUEST ? super.refundPathLimits() : Futures.COMPLETED;
    }

    /**
     * Defers the completion of {@code permit} if {@code returnValue} is asynchronous. Returns false if
     * {@link RateLimitFilter} did not process the request, because only that filter detects the completion of the
     * response.
     */
    @Override
    public synchronized boolean deferCompletionToResponse(CallPermit permit, @Nullable Object returnValue) {
        if (!DeferredCompletion.isAsynchronous(returnValue) || serverThread == null || deferredCompletion != null) {
            return false;
        }
        cacheIdentity();
        deferredCompletion = new DeferredCompletion(permit, returnValue, null);
        return true;
    }

    /** Records the result or failure of asynchronous processing, before Spring MVC clears it. */
    synchronized void captureAsyncResult() {
        WebAsyncManager asyncManager = WebAsyncUtils.getAsyncManager(request);
        Object asyncResult = asyncManager.hasConcurrentResult() ? asyncManager.getConcurrentResult() : null;
        if (asyncResult instanceof Throwable failure && isClientDisconnect(failure)) {
            onClientDisconnect();
        }
        if (deferredCompletion != null) {
            deferredCompletion = deferredCompletion.withAsyncResult(asyncResult);
        }
    }

    /**
     * Returns true if Spring has attributed {@code failure} to the client's connection. A broken pipe alone is not
     * sufficient, because it could come from an upstream connection.
     */
    private static boolean isClientDisconnect(Throwable failure) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .anyMatch(AsyncRequestNotUsableException.class::isInstance);
    }

    @Override
    public synchronized boolean requiresCompletion() {
        return deferredCompletion != null || super.requiresCompletion() || holdsConcurrencyPermits();
    }

    /** Holds the permits only if {@link RateLimitFilter} processed the request, because that filter releases them. */
    @Override
    public synchronized boolean holdPermitsForBody(@Nullable Object returnValue) {
        return serverThread != null && super.holdPermitsForBody(returnValue);
    }

    @Override
    public synchronized CompletableFuture<Void> completeCall() {
        return CompletableFuture.allOf(
                deferredCompletion == null ? Futures.COMPLETED : deferredCompletion.completeCall(),
                super.completeCall(),
                releasePermitsAfterHandler());
    }

    @Override
    public synchronized void holdPermitsUntil(CompletableFuture<Void> newHandlerFuture) {
        handlerFuture = newHandlerFuture;
    }

    /** A gRPC deadline ends the response while the handler is still using the resource that the permits protect. */
    private CompletableFuture<Void> releasePermitsAfterHandler() {
        if (handlerFuture.isDone()) {
            return releaseConcurrencyPermits();
        }
        markFailed();
        handlerFuture.thenRun(this::releaseConcurrencyPermits);
        return Futures.COMPLETED;
    }

    @Override
    protected ResponseHeaders getResponseHeaders() {
        return new ServletResponseHeaders(response);
    }

    public void sendError(HttpError error, HttpServletResponse targetResponse) throws IOException {
        targetResponse.setStatus(error.status().value());
        if (!isErrorResponse()) {
            writeErrorHeaders(error);
        }
        sendBody(webSupport.errorFormat().getContentType(), serializeErrorBody(error), targetResponse);
    }

    /**
     * Writes {@code body} without {@code Content-Length}, because setting the length would commit the response. Jetty
     * closes a connection whose request body has not fully arrived, and can add {@code Connection: close} only to an
     * uncommitted response.
     */
    public void sendBody(String contentType, byte[] body, HttpServletResponse targetResponse) throws IOException {
        targetResponse.setContentType(contentType);
        targetResponse.setHeader(HttpHeaders.CONTENT_LENGTH, null);
        try {
            targetResponse.getOutputStream().write(body);
        } catch (IllegalStateException e) {
            targetResponse.getWriter().write(new String(body, UTF_8));
        }
    }
}

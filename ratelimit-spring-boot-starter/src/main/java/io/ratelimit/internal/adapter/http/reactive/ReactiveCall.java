package io.ratelimit.internal.adapter.http.reactive;

import static java.util.Objects.requireNonNullElse;

import io.ratelimit.internal.adapter.http.DeferredChecks;
import io.ratelimit.internal.adapter.http.WebCall;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver.Origin;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.ResponseHeaders;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.platform.boot.BootHeaders;
import io.ratelimit.internal.platform.thread.Threads;
import java.lang.reflect.Method;
import java.util.Collection;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.codec.FormHttpMessageReader;
import org.springframework.http.server.PathContainer;
import org.springframework.http.server.reactive.ServerHttpRequest;
import org.springframework.http.server.reactive.ServerHttpResponse;
import org.springframework.util.Assert;
import org.springframework.util.LinkedMultiValueMap;
import org.springframework.util.MultiValueMap;
import org.springframework.web.reactive.HandlerMapping;
import org.springframework.web.server.ServerWebExchange;
import reactor.core.publisher.Mono;
import reactor.core.publisher.SignalType;
import reactor.core.scheduler.Schedulers;
import reactor.util.context.ContextView;

/**
 * The {@link WebCall} of a WebFlux exchange. The call is stored in an exchange attribute, and in the Reactor context
 * for the methods that serve the request.
 */
public final class ReactiveCall extends WebCall {
    private static final String CALL_ATTRIBUTE = ReactiveCall.class.getName();
    private static final int MAX_SMALL_BODY_BYTES = 16_384;
    private static final String SECURITY_CONTEXT_ATTRIBUTE = "SPRING_SECURITY_CONTEXT";

    final HandlerExecution handlerExecution = new HandlerExecution();

    private final Origin origin;
    private final ResponseHeaders responseHeaders = new ReactiveResponseHeaders();

    private volatile ServerWebExchange exchange;
    private volatile Identity identity = Identity.ANONYMOUS;
    private volatile MultiValueMap<String, String> formData = new LinkedMultiValueMap<>(0);
    private volatile @Nullable Object initialSecurityContext;

    private volatile boolean handlerCompleted;
    private volatile boolean disconnected;
    private boolean committing;

    private ReactiveCall(WebSupport webSupport, ServerWebExchange exchange, Origin origin) {
        super(webSupport);
        this.origin = origin;
        this.exchange = exchange;
    }

    static ReactiveCall of(WebSupport webSupport, ServerWebExchange exchange, ContextView context) {
        ReactiveCall existingCall = findCall(exchange);
        if (existingCall != null) {
            existingCall.exchange = exchange;
            return existingCall;
        }
        ReactiveCall call = new ReactiveCall(
                webSupport,
                exchange,
                context.<Origin>getOrEmpty(Origin.class)
                        .orElseGet(() ->
                                OriginCapture.resolveOrigin(exchange.getRequest(), webSupport.addressResolver())));
        exchange.getAttributes().put(CALL_ATTRIBUTE, call);
        exchange.getResponse().beforeCommit(call::onBeforeCommit);
        return call;
    }

    public static @Nullable ReactiveCall findCall(ServerWebExchange exchange) {
        return exchange.getAttribute(CALL_ATTRIBUTE);
    }

    /** Reads a posted form, so that {@link #getParameter} can return its fields. A malformed form has no fields. */
    Mono<Void> readForm(FormHttpMessageReader reader) {
        return FormExchange.readForm(exchange, reader).flatMap(formExchange -> {
            exchange = formExchange;
            return formExchange instanceof FormExchange
                    ? formExchange
                            .getFormData()
                            .doOnNext(fields -> formData = fields)
                            .onErrorComplete()
                            .then()
                    : Mono.empty();
        });
    }

    @Override
    public @Nullable Object getAttribute(String name) {
        return exchange.getAttribute(name);
    }

    @Override
    public int getServerThreadCount() {
        return Threads.isEventLoop() ? 0 : Schedulers.DEFAULT_BOUNDED_ELASTIC_SIZE;
    }

    @Override
    public boolean canDeferResult() {
        return handlerExecution.canSuspend();
    }

    @Override
    public void deferResult(
            CompletableFuture<CallPermit> permitFuture,
            @Nullable Object[] arguments,
            HandlerContinuation continuation) {
        handlerExecution.suspendHandler(permitFuture, arguments, continuation);
    }

    @Override
    public void acquireArgumentOwnership(@Nullable Object[] arguments) {
        handlerExecution.retainArguments(arguments);
    }

    @Override
    public void releaseArgumentOwnership() {
        handlerExecution.retainArguments(new Object[0]);
    }

    /**
     * Records the session's security context before authentication. A failed login leaves the previous user in the
     * session, and must not be treated as a successful login.
     */
    Mono<Void> captureSecurityContext() {
        return exchange.getSession()
                .doOnNext(session -> initialSecurityContext = session.getAttribute(SECURITY_CONTEXT_ATTRIBUTE))
                .onErrorComplete()
                .then();
    }

    private Mono<Void> onBeforeCommit() {
        DeferredChecks deferredChecks = findDeferredChecks();
        return deferredChecks == null
                ? prepareCommit()
                : Mono.fromFuture(deferredChecks.countUnlessEnded(), true).then(Mono.defer(this::prepareCommit));
    }

    private Mono<Void> prepareCommit() {
        if (holdsAdaptivePermits()
                && (isStreamContentType(getResponseHeader(HttpHeaders.CONTENT_TYPE))
                        || "websocket".equalsIgnoreCase(getHeader(HttpHeaders.UPGRADE)))) {
            releaseAdaptivePermits();
        }
        Mono<Void> commitStep = Mono.fromRunnable(this::writeQuotaHeadersAtCommit);
        Mono<Void> headerWrite =
                isWritingBody() ? releasePermitsBeforeSmallBody().then(commitStep) : commitStep;
        // Unless the response is still streaming, complete the path limits before the commit, so that the response
        // headers and the client's next request reflect any refund.
        return requiresCompletion() && (handlerCompleted || !isStreamingResponse())
                ? completePathLimits().then(headerWrite)
                : headerWrite;
    }

    /**
     * Releases the concurrency permits before a body of at most {@link #MAX_SMALL_BODY_BYTES} is written. Such a body
     * is sent immediately, and the client's next request must not be rejected because the permits are still held.
     */
    private Mono<Void> releasePermitsBeforeSmallBody() {
        long contentLength = exchange.getResponse().getHeaders().getContentLength();
        boolean isShort = contentLength >= 0 && contentLength <= MAX_SMALL_BODY_BYTES;
        return isShort
                ? Mono.defer(() -> Mono.fromFuture(
                        webSupport.engine().getCallbackExecutor().dispatchCompletion(releaseConcurrencyPermits()),
                        true))
                : Mono.empty();
    }

    private boolean isStreamingResponse() {
        HttpHeaders httpHeaders = exchange.getResponse().getHeaders();
        return httpHeaders.getContentLength() < 0 && httpHeaders.getFirst(HttpHeaders.CONTENT_TYPE) != null;
    }

    /**
     * Records whether the client has disconnected. Must run before the server receives the completion signal, because
     * Netty reports the connection of a completed exchange as closed.
     */
    void detectDisconnect() {
        disconnected =
                requiresCompletion() && NettyConnections.isDisconnected(OriginCapture.getNativeRequest(getRequest()));
    }

    /**
     * Releases the concurrency permits, and completes the path limits of a streaming response. The path limits of any
     * other response complete at commit, which an error page may trigger later.
     */
    void onFilterChainTerminated(SignalType signal) {
        handlerExecution.cancelAndReleaseArguments();
        handlerCompleted = true;
        endDeferralIfTerminated();
        if (signal != SignalType.ON_COMPLETE) {
            markFailed();
        }
        if (holdsConcurrencyPermits()
                && exchange.getResponse().getHeaders().getContentLength() > MAX_SMALL_BODY_BYTES) {
            NettyConnections.runAfterResponse(
                    OriginCapture.getNativeRequest(getRequest()),
                    () -> handlerExecution.runAfterHandler(this::releaseConcurrencyPermits));
        } else {
            handlerExecution.runAfterHandler(this::releaseConcurrencyPermits);
        }
        if (!requiresCompletion()) {
            return;
        }
        if (signal == SignalType.CANCEL || disconnected) {
            onClientDisconnect();
        } else if (exchange.getResponse().isCommitted()) {
            completePathLimits().subscribe();
        }
    }

    /** Counts the deferred checks if the filter chain has ended. A cancellation on another thread can precede their deferral. */
    void endDeferralIfTerminated() {
        DeferredChecks deferredChecks = findDeferredChecks();
        if (deferredChecks != null && handlerCompleted) {
            deferredChecks.countUnlessEnded();
        }
    }

    private Mono<Void> completePathLimits() {
        // A form login authenticates the user inside Spring Security's filters, so the inner filter never runs and the
        // identity must be read from the session.
        Mono<Identity> sessionIdentity = identity.getName() != null
                ? Mono.empty()
                : exchange.getSession()
                        .mapNotNull(session -> session.<Object>getAttribute(SECURITY_CONTEXT_ATTRIBUTE))
                        .filter(this::isNewInSession)
                        .map(webSupport.identityResolver()::fromSecurityContext)
                        .onErrorComplete();
        return sessionIdentity
                .doOnNext(this::onAuthenticated)
                .then(Mono.defer(() -> Mono.fromFuture(
                        webSupport.engine().getCallbackExecutor().dispatchCompletion(completeCall()), true)));
    }

    @SuppressWarnings("ReferenceEquality") // The same user may have logged in again.
    private boolean isNewInSession(Object securityContext) {
        return securityContext != initialSecurityContext;
    }

    private synchronized void writeQuotaHeadersAtCommit() {
        committing = true;
        writeQuotaHeaders();
        committing = false;
    }

    ServerWebExchange getExchange() {
        return exchange;
    }

    @Nullable
    Object getHandler() {
        return exchange.getAttribute(HandlerMapping.BEST_MATCHING_HANDLER_ATTRIBUTE);
    }

    @Override
    public Object getHandlerId() {
        return toHandlerId(getHandler(), exchange.getAttribute(HandlerMapping.BEST_MATCHING_PATTERN_ATTRIBUTE));
    }

    @Override
    public void onAuthenticated(Identity authenticatedIdentity) {
        identity = authenticatedIdentity;
    }

    @Override
    public Identity getIdentity() {
        return identity;
    }

    @Override
    public PathContainer getPath() {
        return getRequest().getPath().pathWithinApplication();
    }

    @Override
    protected String getUri() {
        return getRequest().getPath().value();
    }

    @Override
    protected Origin getOrigin() {
        return origin;
    }

    @Override
    public @Nullable String getHeader(String name) {
        return getRequest().getHeaders().getFirst(name);
    }

    @Override
    public @Nullable String getParameter(String name) {
        String queryValue = getRequest().getQueryParams().getFirst(name);
        String formValue = formData.getFirst(name);
        // A login reads only the form and @RequestParam reads only the query, so conflicting values are ambiguous.
        Assert.isTrue(
                queryValue == null || formValue == null || queryValue.equals(formValue),
                () -> "The parameter '" + name + "' has different values in the query string and the form");
        return queryValue != null ? queryValue : formValue;
    }

    @Override
    public @Nullable String getPathVariable(String name) {
        return exchange.getAttribute(HandlerMapping.URI_TEMPLATE_VARIABLES_ATTRIBUTE) instanceof Map<?, ?> variables
                ? (String) variables.get(name)
                : null;
    }

    @Override
    public ServerHttpRequest getRequest() {
        return exchange.getRequest();
    }

    @Override
    public String getHttpMethod() {
        return getRequest().getMethod().name();
    }

    @Override
    public @Nullable String getResponseHeader(String name) {
        return exchange.getResponse().getHeaders().getFirst(name);
    }

    @Override
    public int getResponseStatus() {
        return requireNonNullElse(exchange.getResponse().getStatusCode(), HttpStatus.OK)
                .value();
    }

    @Override
    public boolean isHandler(Method method) {
        return matchesHandlerMethod(getHandler(), method);
    }

    @Override
    protected ResponseHeaders getResponseHeaders() {
        return responseHeaders;
    }

    /** Writes the body of {@code error} and completes the response. The caller must have set the error headers. */
    public Mono<Void> sendError(HttpError error) {
        return sendBody(webSupport.errorFormat().getContentType(), serializeErrorBody(error));
    }

    public Mono<Void> sendBody(String contentType, byte[] body) {
        ServerHttpResponse response = exchange.getResponse();
        response.getHeaders().set(HttpHeaders.CONTENT_TYPE, contentType);
        response.getHeaders().setContentLength(body.length);
        return response.writeWith(Mono.just(response.bufferFactory().wrap(body)));
    }

    private final class ReactiveResponseHeaders implements ResponseHeaders {
        @Override
        public Collection<String> getNames() {
            return BootHeaders.getHeaderNames(exchange.getResponse().getHeaders());
        }

        @Override
        public Collection<String> getValues(String name) {
            return BootHeaders.getHeaderValues(exchange.getResponse().getHeaders(), name);
        }

        @Override
        public void set(String name, @Nullable String value) {
            if (isWritable() && value == null) {
                BootHeaders.removeHeader(exchange.getResponse().getHeaders(), name);
            } else if (isWritable()) {
                exchange.getResponse().getHeaders().set(name, value);
            }
        }

        @Override
        public void add(String name, String value) {
            if (isWritable()) {
                exchange.getResponse().getHeaders().add(name, value);
            }
        }

        private boolean isWritable() {
            return committing || !exchange.getResponse().isCommitted();
        }
    }
}

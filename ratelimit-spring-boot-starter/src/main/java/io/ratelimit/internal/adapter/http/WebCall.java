package io.ratelimit.internal.adapter.http;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

import io.ratelimit.Permit;
import io.ratelimit.internal.adapter.http.address.ClientAddressResolver;
import io.ratelimit.internal.adapter.http.response.CacheHeaders;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.QuotaHeaders;
import io.ratelimit.internal.adapter.http.response.ResponseHeaders;
import io.ratelimit.internal.adapter.http.route.ReservedPaths;
import io.ratelimit.internal.adapter.http.route.Route;
import io.ratelimit.internal.definition.BucketKey;
import io.ratelimit.internal.definition.Limit;
import io.ratelimit.internal.definition.access.AccessLists;
import io.ratelimit.internal.engine.HttpCall;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.permit.UnlimitedPermit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.platform.json.Json;
import io.ratelimit.internal.platform.net.PathPatterns;
import io.ratelimit.internal.platform.thread.Futures;
import io.ratelimit.spi.Ticker;
import java.lang.reflect.Method;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.http.HttpEntity;
import org.springframework.http.HttpHeaders;
import org.springframework.http.HttpStatus;
import org.springframework.http.MediaType;
import org.springframework.http.server.PathContainer;
import org.springframework.util.StringUtils;
import org.springframework.web.method.HandlerMethod;

/**
 * The state of one HTTP request across all its dispatches: the permits that the request has acquired, and the quota
 * headers of its response.
 */
public abstract class WebCall implements HttpCall {
    private static final Logger log = LoggerFactory.getLogger(WebCall.class);

    private static final Pattern STREAM_CONTENT_TYPE = Pattern.compile(
            "text/event-stream|application/(x-ndjson|jsonl|stream\\+)|multipart/(mixed|x-mixed-replace)");

    protected final WebSupport webSupport;

    // A request may continue on other threads, so this object's monitor guards these fields. A store's event loop never
    // acquires the monitor.
    private @Nullable RequestPermits permits;
    private boolean errorResponse;
    private boolean responseComplete;
    private boolean permitsReleased;
    private volatile boolean writingBody;

    /** The path permits that include an adaptive limit. A store's event loop may read this field. */
    private volatile List<CallPermit> adaptivePermits = List.of();

    private volatile @Nullable DeferredChecks deferredChecks;
    private ClientAddressResolver.@Nullable Client client;

    protected WebCall(WebSupport webSupport) {
        this.webSupport = webSupport;
    }

    /** Returns the path within the application, against which the router matches patterns. */
    public abstract PathContainer getPath();

    @Override
    public abstract String getHttpMethod();

    /** Returns the raw request path, as the client sent it. */
    protected abstract String getUri();

    protected abstract ClientAddressResolver.Origin getOrigin();

    protected abstract ResponseHeaders getResponseHeaders();

    @Override
    public final String getIp() {
        return getClient().ip();
    }

    @Override
    public final String getAddress() {
        return getClient().address();
    }

    @Override
    public final boolean isAddressVerified() {
        return getClient().isVerified();
    }

    private ClientAddressResolver.Client getClient() {
        if (client == null) {
            client = webSupport.addressResolver().resolveClient(getOrigin());
        }
        return client;
    }

    @Override
    public final boolean isManagementRequest() {
        return webSupport.reservedPaths().get().isManagementPath(getPath());
    }

    /** Returns whether the container routes this request to Spring Boot's gRPC servlet. */
    public boolean isGrpcRequest() {
        return false;
    }

    public final boolean isUnaryGrpcRequest() {
        return isGrpcRequest()
                && webSupport.grpcMethods().isUnaryMethod(getPath().value());
    }

    /** Returns true for a POST of a URL-encoded form, whose body may contain request parameters. */
    public final boolean isFormPost() {
        return "POST".equals(getHttpMethod())
                && StringUtils.startsWithIgnoreCase(
                        getHeader(HttpHeaders.CONTENT_TYPE), MediaType.APPLICATION_FORM_URLENCODED_VALUE);
    }

    /** Returns true if {@code handler}, which the web framework selected for the request, invokes {@code method}. */
    protected static boolean matchesHandlerMethod(@Nullable Object handler, Method method) {
        return handler instanceof HandlerMethod handlerMethod
                && handlerMethod.getMethod().getName().equals(method.getName())
                && handlerMethod.getMethod().getParameterCount() == method.getParameterCount()
                && method.getDeclaringClass().isAssignableFrom(handlerMethod.getBeanType());
    }

    /** Returns the checks that were deferred until after authentication, or null if there are none. */
    public final @Nullable DeferredChecks findDeferredChecks() {
        return deferredChecks;
    }

    final void setDeferredChecks(DeferredChecks deferredChecks) {
        this.deferredChecks = deferredChecks;
    }

    /** Refunds the limits that counted this request before authentication showed that its user is on the allowlist. */
    final synchronized void refundExemptLimits() {
        if (permits != null
                && !webSupport.accessLists().getList(AccessLists.ALLOWLIST).isEmpty()) {
            permits.refundPathLimits(result -> result.getKey()
                    .getLimit()
                    .exemptsCaller(() -> this, webSupport.engine().getTicker()));
        }
    }

    @Override
    public final boolean matchesPath(String pattern) {
        return PathPatterns.matchesPath(pattern, getPath());
    }

    /** Returns the method of an annotated {@code handler}, and otherwise the path {@code pattern} that selected it. */
    protected static Object toHandlerId(@Nullable Object handler, @Nullable Object pattern) {
        return handler instanceof HandlerMethod handlerMethod
                ? handlerMethod.getMethod()
                : requireNonNullElse(pattern, "");
    }

    protected static boolean isStreamContentType(@Nullable String contentType) {
        return contentType != null && STREAM_CONTENT_TYPE.matcher(contentType).lookingAt();
    }

    protected final boolean holdsAdaptivePermits() {
        return !adaptivePermits.isEmpty();
    }

    @Override
    public final void releaseAdaptivePermits() {
        List<CallPermit> heldPermits = adaptivePermits;
        if (!heldPermits.isEmpty()) {
            adaptivePermits = List.of();
            webSupport
                    .engine()
                    .getCallbackExecutor()
                    .execute(
                            () -> heldPermits.forEach(permit -> permit.refundPermits(
                                    result -> result.getQuota().isAdaptive())),
                            false);
        }
    }

    @Override
    public final synchronized void markShed() {
        getOrCreatePermits().markShed();
    }

    /** Records that the request has failed or was cancelled. */
    protected final synchronized void markFailed() {
        if (permits != null) {
            permits.markFailed();
        }
    }

    private RequestPermits getOrCreatePermits() {
        if (permits == null) {
            permits = new RequestPermits(webSupport.quotaHeaders());
        }
        return permits;
    }

    final synchronized @Nullable LimitRequest prepareRequest(Route.Match match, Variables.EvaluationPhase phase) {
        Route route = match.route();
        ReservedPaths reservedPaths = webSupport.reservedPaths().get();
        // Limit administration has a separate bucket scope, so that metrics scraping cannot exhaust its quota.
        String bucketPurpose = !reservedPaths.matchesManagementEndpoint(route, getPath())
                ? null
                : reservedPaths.isLimitAdminPath(getPath()) ? "runbook" : "actuator";
        Variables variables = new Variables(this, new Object[0], match::getVariable, null, phase);
        LimitRequest request =
                route.binding().prepareRequest(variables, webSupport.engine().getQuotaResolver(), bucketPurpose);
        if (request == null || hasChargedBucket(request.key())) {
            return null;
        }
        if (route.refundable()) {
            getOrCreatePermits().addRefundableKey(request.key());
        }
        if (bucketPurpose != null) {
            getOrCreatePermits().addManagementKey(request.key());
        }
        return request;
    }

    @Override
    public final synchronized boolean hasChargedBucket(BucketKey key) {
        return permits != null && permits.hasChargedBucket(key);
    }

    /** Records the permit of one stage's path limits. The permit is held until the response completes. */
    public final synchronized void recordPathPermit(CallPermit permit) {
        getOrCreatePermits().addPathPermit(permit);
        recordPermit(permit, true);
        LimitResult rejection = permit.findRejection();
        if (rejection != null && rejection.isShed()) {
            markShed();
        } else if (permit.holdsAdaptivePermits()) {
            adaptivePermits = adaptivePermits.isEmpty() ? List.of(permit) : List.of(adaptivePermits.getFirst(), permit);
        }
    }

    /**
     * Returns this request's permit for {@code limit}. If there is none, returns a no-op permit for a path limit, and
     * null for any other limit.
     */
    @Override
    public final synchronized @Nullable Permit findPermit(Limit limit) {
        return Optional.ofNullable(permits)
                .flatMap(heldPermits -> heldPermits.findPermit(limit))
                .orElseGet(() -> webSupport.pathLimits().hasRoute(limit) ? UnlimitedPermit.INSTANCE : null);
    }

    @Override
    public final synchronized void recordPermit(CallPermit permit, boolean oncePerRequest) {
        if (oncePerRequest) {
            getOrCreatePermits().addRequestScopedPermit(permit);
            if (permitsReleased) {
                permit.releaseConcurrencyPermits();
            }
        }
        getOrCreatePermits().getHeaderWriter().addPermit(permit);
        writeQuotaHeaders();
    }

    @Override
    public final synchronized void writeQuotaHeaders() {
        if (responseComplete) {
            return;
        }
        if (permits != null && permits.getHeaderWriter().writeHeaders(getResponseHeaders(), getResponseStatus())) {
            exposeQuotaHeaders();
        }
        if (errorResponse) {
            disableCaching();
        }
    }

    /**
     * Sets whether the response is complete, in which case quota headers are no longer written. The container recycles
     * a completed response, although asynchronous work that the handler started may still be running.
     */
    public final synchronized void setResponseComplete(boolean responseComplete) {
        this.responseComplete = responseComplete;
    }

    /** Adds the quota headers to {@code Access-Control-Expose-Headers}, so that cross-origin scripts can read them. */
    private void exposeQuotaHeaders() {
        if (getHeader(HttpHeaders.ORIGIN) != null) {
            String exposedHeaders = webSupport.quotaHeaders().formatExposedHeaders();
            if (!getResponseHeaders()
                    .getValues(HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS)
                    .contains(exposedHeaders)) {
                getResponseHeaders().add(HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS, exposedHeaders);
            }
        }
    }

    @Override
    public final void disableCaching() {
        CacheHeaders.disableCaching(getResponseHeaders());
    }

    @Override
    public synchronized CompletableFuture<Void> refundPathLimits() {
        DeferredChecks checks = deferredChecks;
        if (checks != null) {
            checks.endWithoutCounting();
        }
        return permits == null ? Futures.COMPLETED : permits.refundPathLimits();
    }

    /** Returns true if {@link #completeCall} must be called for this request. */
    public synchronized boolean requiresCompletion() {
        return permits != null && permits.requiresCompletion();
    }

    /** Completes the permits of the path limits. Must be called after the response status is final. */
    public synchronized CompletableFuture<Void> completeCall() {
        return permits == null ? Futures.COMPLETED : permits.completePathLimits(this::isAuthorizedManagementRequest);
    }

    /** Marks the permits as abandoned after a client disconnect, so that no limit refunds them. */
    public synchronized void onClientDisconnect() {
        if (permits != null) {
            permits.markAbandoned();
        }
    }

    /** Releases the request's concurrency permits, after the handler has returned and the response is complete. */
    public synchronized CompletableFuture<Void> releaseConcurrencyPermits() {
        permitsReleased = true;
        return permits == null ? Futures.COMPLETED : permits.releaseConcurrencyPermits();
    }

    protected final synchronized boolean holdsConcurrencyPermits() {
        return permits != null && permits.holdsConcurrencyPermits();
    }

    @Override
    public boolean holdPermitsForBody(@Nullable Object returnValue) {
        Object body = returnValue instanceof HttpEntity<?> entity ? entity.getBody() : returnValue;
        writingBody = body != null && !"HEAD".equals(getHttpMethod());
        return writingBody;
    }

    /**
     * Returns true if the handler has returned, and its concurrency permits are held only until the response body is
     * written.
     */
    public final boolean isWritingBody() {
        return writingBody;
    }

    /** Releases the concurrency permits if they are held only until the body is written. */
    public final CompletableFuture<Void> releasePermitsAfterBody() {
        return writingBody ? releaseConcurrencyPermits() : Futures.COMPLETED;
    }

    /**
     * Returns true if a request to the actuator or the management API was authorized, and therefore was not a password
     * guess.
     */
    private boolean isAuthorizedManagementRequest() {
        boolean accessDenied =
                getResponseStatus() == 401 || getResponseStatus() == 403 || getResponseStatus() / 100 == 3;
        return !accessDenied
                && (getIdentity().getName() != null
                        || webSupport.reservedPaths().get().isLimitAdminPath(getPath()));
    }

    /**
     * Sets the response headers for {@code error}, regardless of the body's format and of which component writes the
     * body.
     */
    public final synchronized void writeErrorHeaders(HttpError error) {
        if (error.status() == HttpStatus.INTERNAL_SERVER_ERROR) {
            log.error(
                    "Responding with status 500 because the application used a limit incorrectly: {}", error.message());
        }
        errorResponse = true;
        getOrCreatePermits()
                .getHeaderWriter()
                .setRejectingLimitName(error.details().resource());
        writeQuotaHeaders();
        if (error.retryAfter() != null) {
            // A retry must also pass the limits that remain charged for this request.
            long retryAfterNanos = Math.max(
                    Math.max(1, error.retryAfter().toNanos()),
                    getOrCreatePermits().getMaxRetryNanos());
            getResponseHeaders()
                    .set(HttpHeaders.RETRY_AFTER, Long.toString(QuotaHeaders.toSecondsRoundedUp(retryAfterNanos)));
            exposeQuotaHeaders();
        }
    }

    protected final synchronized boolean isErrorResponse() {
        return errorResponse;
    }

    public final byte[] serializeErrorBody(HttpError error) {
        return Json.write(webSupport.errorFormat().buildBody(error, this, getUri(), getCurrentInstant()))
                .getBytes(UTF_8);
    }

    public final Map<String, Object> buildErrorModel(HttpError error) {
        return error.toErrorPageModel(getUri(), getCurrentInstant());
    }

    private Instant getCurrentInstant() {
        return Ticker.instant(webSupport.engine().getTicker().now());
    }
}

package io.ratelimit.internal.adapter.outbound;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ratelimit.internal.adapter.http.route.Route;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.Identity;
import io.ratelimit.internal.engine.RateLimitEngine;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.expression.Variables;
import io.ratelimit.internal.platform.net.PathPatterns;
import java.util.List;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.springframework.http.HttpHeaders;
import org.springframework.http.server.PathContainer;
import org.springframework.util.StringUtils;
import org.springframework.web.util.UriComponentsBuilder;

/**
 * The context in which the expressions of an outgoing request are evaluated. The client address and the user come from
 * {@code inboundCall}, the call that the application is serving.
 */
final class OutboundCall implements CallContext {

    private final RateLimitEngine engine;
    private final OutboundRequest outboundRequest;
    private final String host;
    private final CallContext inboundCall;
    private List<LimitRequest> limitRequests = List.of();
    private volatile int status;
    private volatile HttpHeaders responseHeaders = HttpHeaders.EMPTY;

    OutboundCall(RateLimitEngine engine, OutboundRequest outboundRequest, String host, CallContext inboundCall) {
        this.engine = engine;
        this.outboundRequest = outboundRequest;
        this.host = host;
        this.inboundCall = inboundCall;
    }

    void addLimitRequest(Route route) {
        UnaryOperator<@Nullable String> pathVariables = route.findPathVariables(outboundRequest.url(), getHttpMethod());
        if (pathVariables != null) {
            Variables variables = new Variables(this, new Object[] {host}, pathVariables, null, null);
            limitRequests = LimitRequest.addIfAbsent(
                    limitRequests, route.binding().prepareRequest(variables, engine.getQuotaResolver(), null));
        }
    }

    List<LimitRequest> getLimitRequests() {
        return limitRequests;
    }

    OutboundRequest getOutboundRequest() {
        return outboundRequest;
    }

    CallContext getInboundCall() {
        return inboundCall;
    }

    /** Stores the response status and headers for the expressions that are evaluated when the call completes. */
    void setResponse(int responseStatus, HttpHeaders headers) {
        status = responseStatus;
        responseHeaders = headers;
    }

    @Override
    public @Nullable String getIp() {
        return inboundCall.getIp();
    }

    @Override
    public @Nullable String getAddress() {
        return inboundCall.getAddress();
    }

    @Override
    public Identity getIdentity() {
        return inboundCall.getIdentity();
    }

    @Override
    public boolean matchesPath(String pattern) {
        String rawPath = outboundRequest.url().getRawPath();
        return PathPatterns.matchesPath(
                pattern, PathContainer.parsePath(StringUtils.hasLength(rawPath) ? rawPath : "/"));
    }

    /** Returns the host and the HTTP method. The path is omitted, because it may contain identifiers. */
    @Override
    public Object getHandlerId() {
        return List.of(host, getHttpMethod());
    }

    /** Returns the host, because all clients of this application share the provider's quota. */
    @Override
    public String getDefaultKey() {
        return host;
    }

    @Override
    public @Nullable String getHeader(String name) {
        return outboundRequest.headerLookup().apply(name);
    }

    @Override
    public @Nullable String getParameter(String name) {
        String value = UriComponentsBuilder.fromUri(outboundRequest.url())
                .build()
                .getQueryParams()
                .getFirst(name);
        return value == null ? null : StringUtils.uriDecode(value, UTF_8);
    }

    @Override
    public Object getRequest() {
        return outboundRequest.nativeRequest();
    }

    @Override
    public String getHttpMethod() {
        return outboundRequest.method();
    }

    @Override
    public @Nullable String getResponseHeader(String name) {
        return responseHeaders.getFirst(name);
    }

    @Override
    public int getResponseStatus() {
        return status;
    }
}

package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.DeferredChecks;
import io.ratelimit.internal.adapter.http.PathLimitSelector;
import io.ratelimit.internal.adapter.http.WebSupport;
import io.ratelimit.internal.adapter.http.response.HttpError;
import io.ratelimit.internal.adapter.http.response.RateLimitExceptionFinder;
import io.ratelimit.internal.adapter.http.route.Stage;
import io.ratelimit.internal.caller.CallContext;
import io.ratelimit.internal.caller.CurrentCall;
import io.ratelimit.internal.engine.permit.CallPermit;
import io.ratelimit.internal.engine.plan.LimitRequest;
import io.ratelimit.internal.engine.plan.LimitResult;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.util.List;
import org.springframework.http.HttpHeaders;
import org.springframework.util.StringUtils;

/**
 * Applies the path limits of one {@link Stage}. One instance runs before Spring Security and another runs after it. The
 * outer instance also handles rate limit exceptions that are thrown outside Spring MVC, and completes the call when the
 * response completes.
 */
public record RateLimitFilter(WebSupport webSupport, Stage stage, ServletRejectionHandler rejectionHandler)
        implements Filter {

    @Override
    public void doFilter(ServletRequest servletRequest, ServletResponse servletResponse, FilterChain chain)
            throws IOException, ServletException {
        HttpServletResponse response = (HttpServletResponse) servletResponse;
        ServletCall call = ServletCall.of(webSupport, (HttpServletRequest) servletRequest, response);
        if (stage == Stage.AFTER_AUTHENTICATION) {
            if (tryAdmitRequest(call, response)) {
                if (call.requiresCompletion()) {
                    call.cacheIdentity();
                }
                chain.doFilter(servletRequest, servletResponse);
            }
            return;
        }
        call.setResponseComplete(false);
        try {
            switch (servletRequest.getDispatcherType()) {
                case REQUEST -> filterInitialDispatch(call, response, chain);
                case ASYNC -> filterAsyncDispatch(call, response, chain);
                default -> {
                    // The container may have cleared the headers before the error dispatch.
                    call.writeQuotaHeaders();
                    try {
                        chain.doFilter(servletRequest, servletResponse);
                    } finally {
                        // An error page's handler may have a concurrency limit.
                        call.releasePermitsAfterBody().join();
                    }
                }
            }
        } finally {
            call.setResponseComplete(!servletRequest.isAsyncStarted());
        }
    }

    private void filterInitialDispatch(ServletCall call, HttpServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        HttpServletRequest request = call.beginDispatch();
        CallContext previousCall = CurrentCall.set(call);
        Runnable unbindAction =
                request instanceof FormRequest formRequest ? formRequest.bindToCurrentThread(response) : () -> {};
        try {
            if (tryAdmitRequest(call, response)) {
                chain.doFilter(
                        request, new QuotaHeaderResponseWrapper(new PermitReleasingResponse(response, call), call));
            }
        } catch (IOException | ServletException | RuntimeException e) {
            RateLimitException exception =
                    RateLimitExceptionFinder.findRateLimitException(e instanceof ServletException ? e.getCause() : e);
            if (exception == null || response.isCommitted()) {
                call.recordFailure(e);
                throw e;
            }
            rejectionHandler.handleFilterRejection(call, response, exception);
        } finally {
            CurrentCall.set(previousCall);
            call.endDispatch();
            unbindAction.run();
            DeferredChecks deferredChecks = call.findDeferredChecks();
            if (deferredChecks != null) {
                deferredChecks.countUnlessEnded().join();
            }
            if (call.requiresCompletion() && request.isAsyncStarted()) {
                request.getAsyncContext().addListener(new CompletionListener(call));
            }
            completeCallUnlessAsync(call);
        }
    }

    private static void filterAsyncDispatch(ServletCall call, HttpServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        call.captureAsyncResult();
        try {
            chain.doFilter(call.getRequest(), response);
        } catch (IOException | ServletException | RuntimeException e) {
            call.recordFailure(e);
            throw e;
        } finally {
            completeCallUnlessAsync(call);
        }
    }

    /**
     * Completes a synchronous call before the container completes the response, so that any refund is applied before
     * the client's next request.
     */
    private static void completeCallUnlessAsync(ServletCall call) {
        if (call.requiresCompletion() && !call.getRequest().isAsyncStarted()) {
            call.completeCall().join();
            call.writeQuotaHeaders();
        }
    }

    /**
     * Acquires the permits of this stage's path limits. Returns false if the request was rejected, in which case the
     * error response has been written.
     */
    private boolean tryAdmitRequest(ServletCall call, HttpServletResponse response)
            throws IOException, ServletException {
        RateLimitException exception;
        try {
            if (webSupport.pathLimits().hasRoutesAtStage(stage) && !hasValidPath(call)) {
                call.sendError(
                        HttpError.ofInvalidRequest("The path is not validly encoded", HttpError.Details.of(null, null)),
                        response);
                return false;
            }
            List<LimitRequest> requests = PathLimitSelector.prepareRequests(call, stage);
            if (requests.isEmpty()) {
                return true;
            }
            CallPermit permit = webSupport.engine().admitCall(requests, call);
            call.recordPathPermit(permit);
            LimitResult rejection = permit.findRejection();
            if (rejection == null) {
                return true;
            }
            exception = rejection.toException();
        } catch (RateLimitException e) {
            exception = e;
        }
        call.refundPathLimits().join();
        rejectionHandler.handleFilterRejection(call, response, exception);
        return false;
    }

    /** Returns false if the request path cannot be parsed. Such a path must not bypass the limits. */
    private static boolean hasValidPath(ServletCall call) {
        try {
            call.getPath();
            return true;
        } catch (IllegalArgumentException e) {
            return false;
        }
    }

    /**
     * Rewrites the quota headers after a response reset, after Spring's CORS support replaces the exposed headers, and
     * after the application sets its own quota headers.
     */
    private static final class QuotaHeaderResponseWrapper extends HttpServletResponseWrapper {

        private final ServletCall call;

        QuotaHeaderResponseWrapper(HttpServletResponse response, ServletCall call) {
            super(response);
            this.call = call;
        }

        @Override
        public void setHeader(String name, String value) {
            super.setHeader(name, value);
            if (HttpHeaders.ACCESS_CONTROL_EXPOSE_HEADERS.equalsIgnoreCase(name) || isQuotaHeader(name)) {
                call.writeQuotaHeaders();
            }
        }

        @Override
        public void addHeader(String name, String value) {
            super.addHeader(name, value);
            if (isQuotaHeader(name)) {
                call.writeQuotaHeaders();
            }
        }

        private static boolean isQuotaHeader(String name) {
            return StringUtils.startsWithIgnoreCase(name, "X-RateLimit")
                    || StringUtils.startsWithIgnoreCase(name, "RateLimit");
        }

        @Override
        public void reset() {
            super.reset();
            call.writeQuotaHeaders();
        }
    }

    /** Completes the call if an asynchronous response ends without another dispatch, and records client disconnects. */
    private record CompletionListener(ServletCall call) implements AsyncListener {

        @Override
        public void onComplete(AsyncEvent event) {
            call.setResponseComplete(true);
            call.completeCall();
        }

        @Override
        public void onStartAsync(AsyncEvent event) {
            event.getAsyncContext().addListener(this);
        }

        @Override
        public void onTimeout(AsyncEvent event) {}

        @Override
        public void onError(AsyncEvent event) {
            call.onClientDisconnect();
        }
    }
}

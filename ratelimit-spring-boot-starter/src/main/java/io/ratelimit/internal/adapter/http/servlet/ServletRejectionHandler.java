package io.ratelimit.internal.adapter.http.servlet;

import io.ratelimit.RateLimitException;
import io.ratelimit.internal.adapter.http.response.HttpError;
import jakarta.servlet.Filter;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.List;
import java.util.function.Function;
import org.springframework.http.HttpHeaders;

/** Writes the response to a rejected request, using the application's CORS filters. */
public class ServletRejectionHandler {

    private final Function<HttpServletRequest, List<? extends Filter>> corsFilters;

    /** @param corsFilters returns the CORS filters that apply to a request */
    public ServletRejectionHandler(Function<HttpServletRequest, List<? extends Filter>> corsFilters) {
        this.corsFilters = corsFilters;
    }

    /** Runs the application's CORS filters, which a rejected request does not reach, and writes the rejection. */
    final void handleFilterRejection(ServletCall call, HttpServletResponse response, RateLimitException exception)
            throws IOException, ServletException {
        if (call.isGrpcRequest()) {
            GrpcServlet.writeRejection(response, exception);
            return;
        }
        if (isMissingCorsHeaders(call, response)) {
            for (Filter corsFilter : corsFilters.apply(call.getRequest())) {
                corsFilter.doFilter(call.getRequest(), response, (request, _) -> {});
            }
        }
        writeRejectionOutsideHandler(call, response, exception);
    }

    static boolean isMissingCorsHeaders(ServletCall call, HttpServletResponse response) {
        return call.getHeader(HttpHeaders.ORIGIN) != null
                && !response.isCommitted()
                && !response.containsHeader(HttpHeaders.ACCESS_CONTROL_ALLOW_ORIGIN);
    }

    void writeRejectionOutsideHandler(ServletCall call, HttpServletResponse response, RateLimitException exception)
            throws IOException, ServletException {
        if (prepareErrorResponse(call, response, exception)) {
            call.sendError(HttpError.of(exception), response);
        }
    }

    /**
     * Sets the error status and headers. Returns false if the response is already committed, for example because CORS
     * processing rejected the origin.
     */
    static boolean prepareErrorResponse(ServletCall call, HttpServletResponse response, RateLimitException exception) {
        if (response.isCommitted()) {
            return false;
        }
        response.resetBuffer();
        HttpError error = HttpError.of(exception);
        response.setStatus(error.status().value());
        call.writeErrorHeaders(error);

        return true;
    }
}
